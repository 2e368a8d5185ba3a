//! The gaps between one client's tokens while another's masks are slow.

use std::path::Path;
use std::time::Instant;

use serde_json::json;

use crate::median;
use crate::server::Server;

/// The grammar is ambiguous, so its masks get slower as the output grows.
const SLOW_GRAMMAR: &str = r#"root ::= node+
node ::= [A-Za-z ,.]+ root? ";"? | "(" root ")""#;
/// The slow output runs alone until three gaps in a row are this many times the usual one. A single long gap may be
/// noise.
const SLOW_RATIO: f64 = 5.0;
/// The other client's median gap may grow by this factor.
const TARGET_RATIO: f64 = 1.5;

/// The milliseconds before each event but the first.
fn gaps(events: impl Iterator<Item = String>) -> impl Iterator<Item = f64> {
    events
        .scan(None, |last, _| Some(last.replace(Instant::now()).map(|last| last.elapsed().as_secs_f64() * 1000.0)))
        .flatten()
}

pub fn run(model: &Path) {
    let server = Server::railmask(model);
    let other_client = || {
        let body = json!({"prompt": "A story:", "max_tokens": 64, "ignore_eos": true, "seed": 1});
        // Tokens are sent in groups, and a gap within a group is no wait.
        let waits: Vec<f64> = gaps(server.stream(&body)).filter(|&gap| gap > 1.0).collect();
        (median(waits.clone()), waits.into_iter().fold(0.0, f64::max))
    };
    println!("\n| a client's gap between tokens | median ms | worst ms | target |\n|---|---|---|---|");
    let (alone, worst) = other_client();
    println!("| alone | {alone:.0} | {worst:.0} | |");

    let body =
        json!({"prompt": "A long essay:", "grammar": SLOW_GRAMMAR, "min_tokens": 4000, "max_tokens": 4000, "seed": 1});
    let mut slow = gaps(server.stream(&body));
    let mut in_a_row = 0;
    let has_slowed = slow.any(|gap| {
        in_a_row = if gap > SLOW_RATIO * alone { in_a_row + 1 } else { 0 };
        in_a_row == 3
    });
    if !has_slowed {
        return println!("| beside a slow grammar | | | it ended before its masks were slow |");
    }
    let (beside, worst) = other_client();
    let missed = if beside > TARGET_RATIO * alone { ", missed" } else { "" };
    let ended = if server.busy_slots() == 0 { "; the slow output ended meanwhile" } else { "" };
    println!("| beside a slow grammar | {beside:.0} | {worst:.0} | {:.0}{missed}{ended} |", TARGET_RATIO * alone);
}
