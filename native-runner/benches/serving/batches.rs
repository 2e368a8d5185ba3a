//! What a constraint costs at 1, 8 and 64 sequences. It is meant for a GPU, where a pass is short.

use std::path::Path;

use serde_json::{Value, json};

use crate::server::Server;
use crate::{Contestant, TOKENS, bare, object, race, report};

/// An output that goes in and out of strings and numbers all the time. The strings have a bound, because a model with
/// random weights would never close one.
pub fn schema() -> Value {
    let person = object([
        ("name", json!({"type": "string", "maxLength": 40})),
        ("age", json!({"type": "integer", "minimum": 0, "maximum": 120})),
        ("job", json!({"type": "string", "maxLength": 80})),
    ]);
    json!({"type": "array", "items": person})
}

pub fn run(model: &Path) {
    let server = Server::railmask(model, &["--parallel", "64", "--no-drafts"]);
    println!("\n{}\n\n| sequences at once | tokens/s | ratio | target |\n|---|---|---|---|", server.device());
    let weights = bare::load(model);
    // Every token is sampled, and each request has a seed of its own.
    let free = json!({"max_tokens": TOKENS, "min_tokens": TOKENS, "forced_tokens": false});
    let mut budgeted = free.clone();
    budgeted["json_schema"] = schema();
    budgeted["json_schema"]["minItems"] = 2.into();
    let mut constrained = budgeted.clone();
    (constrained["json_schema"]["minItems"], constrained["budget"]) = (40.into(), false.into());
    for clients in [1, 8, 64] {
        let prompts: Vec<String> = (0..clients).map(|client| format!("List {client}:")).collect();
        let bodies = |body: &Value| {
            let with_prompt = |prompt: &String| {
                let mut body = body.clone();
                body["prompt"] = prompt.as_str().into();
                body
            };
            prompts.iter().map(with_prompt).collect::<Vec<_>>()
        };
        let requests =
            [("unconstrained", &free), ("constrained", &constrained), ("constrained, closed by the budget", &budgeted)];
        let requests = requests.map(|(name, body)| (format!("{clients}, {name}"), bodies(body)));
        let contestants = requests
            .iter()
            .map(|(name, bodies)| -> Contestant { (name, Box::new(|| server.complete_together(bodies))) });
        report(&mut contestants.collect::<Vec<_>>(), &[(1, 0, 0.97), (2, 0, 0.97)]);
        let speeds = race(&mut [("", Box::new(bare::generator(&weights, &prompts, TOKENS / 2)))], 1);
        println!("| {clients}, a bare llama.cpp loop | {:.1} | | |", speeds[0][0]);
    }
}
