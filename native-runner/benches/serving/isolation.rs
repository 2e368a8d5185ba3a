//! The gaps between one client's tokens while another's masks are slow.

use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Instant;

use serde_json::json;

use crate::median;
use crate::server::Server;

/// The grammar is ambiguous, so its masks get slower as the output grows.
const SLOW_GRAMMAR: &str = r#"root ::= node+
node ::= [A-Za-z ,.]+ root? ";"? | "(" root ")""#;
/// The other client's median gap may grow by this factor.
const TARGET_RATIO: f64 = 1.5;

/// The milliseconds before each event but the first.
fn gaps(events: impl Iterator<Item = String>) -> impl Iterator<Item = f64> {
    events
        .scan(None, |last, _| Some(last.replace(Instant::now()).map(|last| last.elapsed().as_secs_f64() * 1000.0)))
        .flatten()
}

pub fn run(model: &Path) {
    let server = Server::railmask(model, &[]);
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
    // Each such output ends at the engine's limit on the work of a step, so they follow each other.
    let (is_done, mut last_events) = (AtomicBool::new(false), Vec::new());
    let (beside, worst) = std::thread::scope(|scope| {
        scope.spawn(|| {
            while !is_done.load(Ordering::Relaxed) {
                last_events = server.stream(&body).collect();
            }
        });
        let gaps = [other_client(), other_client(), other_client()];
        is_done.store(true, Ordering::Relaxed);
        gaps.into_iter().fold((0.0, 0.0), |most, gaps| (gaps.0.max(most.0), gaps.1.max(most.1)))
    });
    let missed = if beside > TARGET_RATIO * alone { ", missed" } else { "" };
    println!("| beside a slow grammar | {beside:.0} | {worst:.0} | {:.0}{missed} |", TARGET_RATIO * alone);
    let ending = last_events.iter().rfind(|event| event.starts_with('{'));
    println!(
        "\nThe slow output ended after {} events with {}",
        last_events.len(),
        ending.map_or("none", String::as_str)
    );
}
