//! What drafts gain on extraction, what they lose where they miss, and what a draft model buys.

use std::path::Path;

use serde_json::{Value, json};

use crate::server::Server;
use crate::{Contestant, INVOICE_PROMPT, TOKENS, bare, invoice, object, report};

/// The model that the one under test drafts for, unless `LARGER_MODEL` names another.
const LARGER_MODEL: &str = "HuggingFaceTB/SmolLM2-360M-Instruct";

const NOTICE_PROMPT: &str = "Notice\n\
    Title: Restoration of the glass roof over the eastern reading room\n\
    Posted by: Margarethe Oyelaran-Whitfield\n\
    Email: m.oyelaran@northbridge-library.example.org\n\
    Address: 14 Upper Cordwainer Street, Northbridge\n\
    Summary: The eastern reading room will be closed from the third of March until the scaffolding has been taken \
    down, and readers should collect their books from the desk in the map room.\n\n\
    The same notice as JSON:\n";

/// Short keys and long values, so that little is forced and most is copied.
fn notice() -> Value {
    object(
        ["title", "posted_by", "email", "address", "summary"]
            .map(|key| (key, json!({"type": "string", "maxLength": 250}))),
    )
}

/// Prints a race, and then how the drafts of `server` fared in it.
fn report_with_drafts(contestants: &mut [Contestant], targets: &[(usize, usize, f64)], server: &Server) {
    let counts = || ["accepted", "draft"].map(|kind| server.metric(&format!("spec_decode_num_{kind}_tokens_total")));
    let before = counts();
    report(contestants, targets);
    let [accepted, drafted] = counts();
    println!("| its guesses | | {} of {} right | |", accepted - before[0], drafted - before[1]);
}

pub fn run(model: &Path) {
    println!("\n| drafts | tokens/s | ratio | target |\n|---|---|---|---|");
    lookup(model);
    let larger = std::env::var("LARGER_MODEL").ok().filter(|name| !name.is_empty());
    draft_model(&railmask_hub::resolve(larger.as_deref().unwrap_or(LARGER_MODEL)).unwrap(), model);
}

fn lookup(model: &Path) {
    let (with, without) = (Server::railmask(model, &[]), Server::railmask(model, &["--no-drafts"]));
    let weights = bare::load(model);
    for (job, prompt, schema) in [("an invoice", INVOICE_PROMPT, invoice()), ("a notice", NOTICE_PROMPT, notice())] {
        let body = json!({"prompt": prompt, "json_schema": schema, "seed": 1});
        let names = ["a bare loop", "forced tokens", "forced tokens and drafts"].map(|way| format!("{job}, {way}"));
        let mut extraction: [Contestant; 3] = [
            (&names[0], Box::new(bare::generator(&weights, &[prompt.into()], TOKENS / 2))),
            (&names[1], Box::new(|| without.complete(&body))),
            (&names[2], Box::new(|| with.complete(&body))),
        ];
        report_with_drafts(&mut extraction, &[(1, 0, 1.0), (2, 0, 2.0)], &with);
    }
    // The prompt offers many guesses, and the penalty keeps the output from following any for long.
    for (job, clients, tokens) in [("a story", 1, TOKENS), ("eight stories", 8, TOKENS / 4)] {
        let body = |seed| {
            let prompt = format!("{NOTICE_PROMPT}(none)\n\nA story about the reading room:\nOnce upon a time,");
            json!({"prompt": prompt, "max_tokens": tokens, "seed": seed, "repeat_penalty": 1.3, "ignore_eos": true})
        };
        let bodies = Vec::from_iter((0..clients).map(body));
        let names = ["without drafts", "with drafts"].map(|way| format!("{job}, {way}"));
        let mut missing: [Contestant; 2] = [
            (&names[0], Box::new(|| without.complete_together(&bodies))),
            (&names[1], Box::new(|| with.complete_together(&bodies))),
        ];
        report_with_drafts(&mut missing, &[(1, 0, 0.97)], &with);
    }
}

fn draft_model(larger: &Path, smaller: &Path) {
    let (with, without) =
        (Server::railmask(larger, &["--draft-model", smaller.to_str().unwrap()]), Server::railmask(larger, &[]));
    let prompt = "def is_prime(n):\n    \"\"\"Tells whether n is a prime number.\"\"\"\n";
    let body = json!({"prompt": prompt, "max_tokens": TOKENS / 2, "temperature": 0, "ignore_eos": true});
    let name = format!("code by {}", larger.file_stem().unwrap().display());
    let mut contestants: [Contestant; 2] = [
        (&name, Box::new(|| without.complete(&body))),
        ("the same with a draft model", Box::new(|| with.complete(&body))),
    ];
    report_with_drafts(&mut contestants, &[(1, 0, 0.97)], &with);
}
