//! The runner's speed, as ratios in one run: `cargo bench -p railmask --bench serving [-- PART…]`.
//!
//! The parts are `sampling`, `decoding`, `drafts`, `cancelling` and `isolation`. The server is the real binary, and is
//! timed by a client over loopback. Contestants take turns, and each one's median round counts. If
//! `llama-server` is on `PATH`, or named by `LLAMA_SERVER`, it is shown beside them. `MODEL` names another model than
//! the default, and `ROUNDS` another number of rounds than 9.
//!
//! Two parts need a GPU or many cores, and run only when they are named: `batches` and `stand-in`. The arguments
//! `random-model 1b FILE`, or `8b`, write a model for a machine that cannot download one.

mod bare;
mod batches;
mod drafts;
mod isolation;
mod random_model;
mod sampling;
mod server;
mod stand_in;

use std::path::Path;
use std::time::{Duration, Instant};

use serde_json::{Map, Value, json};
use server::Server;

const TOKENS: usize = 128;
const PROMPT: &str = "Here is a list of the people who work at the museum, as JSON:\n";
const INVOICE_PROMPT: &str = "Ada Byron of London ordered 3 lamps for 120 euros, paid, by courier. As JSON:\n";

/// Something to time. It returns the tokens that it generated.
type Contestant<'a> = (&'a str, Box<dyn FnMut() -> usize + 'a>);

fn main() {
    let parts: Vec<String> = std::env::args().skip(1).filter(|argument| !argument.starts_with('-')).collect();
    if let [command, size, path] = &parts[..]
        && command == "random-model"
    {
        return random_model::write(size, path.as_ref());
    }
    let is_named = |part: &str| parts.iter().any(|named| named == part);
    let wanted = |part: &str| parts.is_empty() || is_named(part);
    let load = std::fs::read_to_string("/proc/loadavg").unwrap_or_default();
    let threads = railmask::model::llama::default_threads();
    println!(
        "{threads} threads, llama.cpp {}, load average {}",
        railmask::model::llama::version(),
        load.split(' ').next().unwrap_or_default()
    );
    if wanted("sampling") {
        sampling::run();
    }
    let model = || {
        let name = std::env::var("MODEL").ok().filter(|name| !name.is_empty());
        railmask_hub::resolve(name.as_deref().unwrap_or(railmask_hub::DEFAULT_MODEL)).unwrap()
    };
    if wanted("decoding") {
        decoding(&model());
    }
    if wanted("drafts") {
        drafts::run(&model());
    }
    if wanted("cancelling") {
        cancelling(&model());
    }
    if wanted("isolation") {
        isolation::run(&model());
    }
    if is_named("batches") {
        batches::run(&model());
    }
    if is_named("stand-in") {
        stand_in::run();
    }
}

fn rounds() -> u64 {
    std::env::var("ROUNDS").map_or(9, |rounds| rounds.parse().expect("ROUNDS is a number"))
}

fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}

/// Each contestant's tokens a second in every round. A first round, not counted, reads the prompts. Every other round
/// runs backwards, so that a drift of the machine favours nobody.
fn race(contestants: &mut [Contestant], rounds: u64) -> Vec<Vec<f64>> {
    let mut speeds = vec![Vec::new(); contestants.len()];
    for round in 0..=rounds {
        let mut turns: Vec<_> = contestants.iter_mut().zip(&mut speeds).collect();
        if round % 2 == 1 {
            turns.reverse();
        }
        for ((_, run), speeds) in turns {
            let start = Instant::now();
            let speed = run() as f64 / start.elapsed().as_secs_f64();
            speeds.extend((round > 0).then_some(speed));
        }
    }
    speeds
}

/// Prints a race. Each of `targets` is a contestant, the one that it is held against, and the least ratio wanted.
fn report(contestants: &mut [Contestant], targets: &[(usize, usize, f64)]) {
    // llama-server has rounds of its own, so that whatever it does after a request cannot slow a baseline.
    let (ours, theirs) = contestants.split_at_mut(contestants.partition_point(|(name, _)| !name.starts_with("llama-")));
    let speeds = [race(ours, rounds()), race(theirs, 3)].concat();
    for (index, (name, _)) in contestants.iter().enumerate() {
        let comparison = targets.iter().find(|target| target.0 == index).map_or("| |".into(), |&(_, base, least)| {
            let ratio = median(speeds[index].iter().zip(&speeds[base]).map(|(own, base)| own / base).collect());
            format!("{ratio:.3} of {} | {least}{} |", contestants[base].0, if ratio < least { ", missed" } else { "" })
        });
        println!("| {name} | {:.1} | {comparison}", median(speeds[index].clone()));
    }
}

fn object(properties: impl IntoIterator<Item = (&'static str, Value)>) -> Value {
    let properties: Map<String, Value> = properties.into_iter().map(|(key, schema)| (key.into(), schema)).collect();
    json!({"type": "object", "properties": properties, "required": Vec::from_iter(properties.keys()), "additionalProperties": false})
}

/// Long keys and short values, so that most is forced.
fn invoice() -> Value {
    object([
        ("customer_full_legal_name", json!({"type": "string", "maxLength": 30})),
        ("invoice_total_amount_in_euros", json!({"type": "integer"})),
        ("number_of_items_in_the_order", json!({"type": "integer"})),
        ("payment_has_been_received_in_full", json!({"type": "boolean"})),
        ("preferred_method_of_delivery", json!({"enum": ["courier", "collection"]})),
        ("destination_city_for_the_delivery", json!({"type": "string", "maxLength": 20})),
    ])
}

/// These rows measure masks, forced tokens and batches, so drafts are off.
fn decoding(model: &Path) {
    let (ours, theirs) = (Server::railmask(model, &["--no-drafts"]), Server::llama_server(model));
    let person = object([
        ("name", json!({"type": "string"})),
        ("age", json!({"type": "integer"})),
        ("job", json!({"type": "string"})),
    ]);
    let people = json!({"type": "array", "items": person, "minItems": 40});
    let free = json!({"prompt": PROMPT, "max_tokens": TOKENS, "seed": 1, "ignore_eos": true});
    // Every token is sampled, so that this measures the mask and not the forced tokens.
    let settings = json!({"max_tokens": TOKENS, "seed": 1, "budget": false, "forced_tokens": false});
    let mut constrained = settings.clone();
    (constrained["prompt"], constrained["json_schema"]) = (PROMPT.into(), people.clone());
    let mut confident = constrained.clone();
    confident["confidence"] = true.into();
    let traced = json!({"prompt": {"raw": PROMPT}, "constraint": {"schema": people.to_string()}, "settings": settings});
    let text = json!({"type": "object", "properties": {"text": {"type": "string"}}, "required": ["text"]});
    let budgeted = json!({"prompt": PROMPT, "max_tokens": TOKENS, "seed": 1, "json_schema": {"type": "array", "items": text}, "min_tokens": TOKENS, "forced_tokens": false});

    println!("\n| decoding | tokens/s | ratio | target |\n|---|---|---|---|");
    let weights = bare::load(model);
    let mut single: Vec<Contestant> = vec![
        ("a bare llama.cpp loop", Box::new(bare::generator(&weights, &[PROMPT.into()], TOKENS))),
        ("unconstrained", Box::new(|| ours.complete(&free))),
        ("constrained", Box::new(|| ours.complete(&constrained))),
        ("constrained, closed by the budget", Box::new(|| ours.complete(&budgeted))),
        ("constrained and traced", Box::new(|| ours.trace(&traced))),
        ("constrained, with confidence", Box::new(|| ours.complete(&confident))),
    ];
    if let Some(theirs) = &theirs {
        single.push(("llama-server, unconstrained", Box::new(|| theirs.complete(&free))));
        single.push(("llama-server, constrained", Box::new(|| theirs.complete(&constrained))));
    }
    report(&mut single, &[(1, 0, 0.97), (2, 1, 0.97), (3, 1, 0.97), (4, 1, 0.90), (5, 2, 0.93)]);

    let (prompt, invoice) = (INVOICE_PROMPT, invoice());
    let extract = |forced: bool| json!({"prompt": prompt, "json_schema": invoice, "seed": 1, "forced_tokens": forced});
    let mut extraction: Vec<Contestant> = vec![
        ("extraction without forced tokens", Box::new(|| ours.complete(&extract(false)))),
        ("extraction with them", Box::new(|| ours.complete(&extract(true)))),
    ];
    extraction.extend(
        theirs
            .as_ref()
            .map(|theirs| -> Contestant { ("llama-server, extraction", Box::new(|| theirs.complete(&extract(true)))) }),
    );
    report(&mut extraction, &[(1, 0, 1.3)]);

    let stories: Vec<String> = (0..8).map(|client| format!("Story number {client}:")).collect();
    let together = |server: &Server, clients: usize| {
        let body = |client: usize| json!({"prompt": stories[client], "max_tokens": TOKENS / 2, "ignore_eos": true});
        server.complete_together(&Vec::from_iter((0..clients).map(body)))
    };
    let mut crowd: Vec<Contestant> = vec![
        ("one client", Box::new(|| together(&ours, 1))),
        ("eight clients", Box::new(|| together(&ours, 8))),
        ("a bare loop over eight sequences", Box::new(bare::generator(&weights, &stories, TOKENS / 2))),
    ];
    crowd.extend(
        theirs
            .as_ref()
            .map(|theirs| -> Contestant { ("llama-server, eight clients", Box::new(|| together(theirs, 8))) }),
    );
    report(&mut crowd, &[(1, 0, 2.0)]);
    if theirs.is_none() {
        println!("\nllama-server was not found, so it is not shown.");
    }
}

/// The time from a client leaving until its slot is free.
fn cancelling(model: &Path) {
    let server = Server::railmask(model, &[]);
    println!("\n| a client leaves | median ms | worst ms | target |\n|---|---|---|---|");
    for (during, words, wait) in [("a prompt of 7,000 tokens", 7000, 700), ("decoding", 1, 50)] {
        let times = (0..rounds()).map(|round| {
            let body = json!({"prompt": format!("{round}{}", " word".repeat(words)), "ignore_eos": true});
            let connection = server.begin(&body);
            while server.busy_slots() == 0 {
                std::thread::sleep(Duration::from_millis(2));
            }
            std::thread::sleep(Duration::from_millis(wait * (round + 1) + 13 * round));
            drop(connection);
            let start = Instant::now();
            while server.busy_slots() > 0 {
                std::thread::sleep(Duration::from_millis(5));
            }
            start.elapsed().as_secs_f64() * 1000.0
        });
        let times: Vec<f64> = times.collect();
        let worst = times.iter().copied().fold(0.0, f64::max);
        println!(
            "| during {during} | {:.0} | {worst:.0} | 250{} |",
            median(times),
            if worst > 250.0 { ", missed" } else { "" }
        );
    }
}
