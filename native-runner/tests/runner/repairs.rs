//! What keeps a mask from spoiling an answer: token healing, a draft first, and the default sampling.

use railmask::runner::RunnerOptions;
use railmask::server::ServerOptions;
use railmask_engine::{TokenId, TokenKind, Vocabulary};
use railmask_tiny_model::{Template, TinyModel};
use serde_json::{Value, json};

use crate::scripted_model::Scripted;
use crate::support::*;

/// A model that knows `Label: yes` and `Label: 4`, as its tokenizer splits them, and otherwise leans to `no` and `1`.
fn labeller() -> Served {
    let words = [" yes", " no", "yes", "no", "://", "is", "isn"].map(|word| (word.into(), TokenKind::Ordinary));
    let bytes = (0..=255).map(|byte| (vec![byte], TokenKind::Ordinary));
    let vocabulary = Vocabulary::new(bytes.chain([("<|end|>".into(), TokenKind::End)]).chain(words)).unwrap();
    let known = vocabulary.clone();
    Served::new(Scripted::new(vocabulary, move |tokens, logits| {
        let wanted: &[&str] = match known.bytes(tokens[tokens.len() - 1]).unwrap() {
            b":" => &[" yes", " ", "no", "1"],
            b" " => &["4", "no", "1"],
            _ => &["<|end|>", "://", "isn", "no", "1"],
        };
        for (rank, text) in (0u8..).zip(wanted) {
            let token = (0..known.len() as TokenId).find(|&token| known.bytes(token) == Some(text.as_bytes()));
            logits[token.unwrap() as usize] = 100.0 - 15.0 * f32::from(rank);
        }
    }))
}

/// The text and the tokens of a completion.
#[track_caller]
fn complete(served: &Served, prompt: &str, regex: &str, more: Value) -> Value {
    let body = with(json!({"prompt": prompt, "guided_regex": regex, "logprobs": 0}), more);
    let choice = served.post("/v1/completions", &body).ok()["choices"][0].take();
    assert_eq!(choice["finish_reason"], "stop");
    json!([choice["text"], choice["logprobs"]["tokens"]])
}

#[test]
fn a_token_may_span_the_seam_and_its_lead_in_is_no_part_of_the_text() {
    let served = labeller();
    for (prompt, regex, healed, unhealed) in [
        ("Label: ", "yes|no", json!(["yes", [" yes"]]), "no"),
        ("Label:", "yes|no", json!(["yes", [" yes"]]), "no"),
        ("Label:", "[1-5]", json!(["4", [" ", "4"]]), "1"),
        ("http:", "//1", json!(["//1", ["://", "1"]]), "//1"),
        // Nothing spans these, or the space is the answer's own, or the prompt ends in a word or is one token.
        ("Label: ", "[1-5]", json!(["4", ["4"]]), "4"),
        ("Label:", " ?(yes|no)", json!([" yes", [" yes"]]), " yes"),
        ("It is", "yes|no", json!(["no", ["no"]]), "no"),
        (" ", "yes|no", json!(["no", ["no"]]), "no"),
    ] {
        assert_eq!(complete(&served, prompt, regex, json!({})), healed, "{prompt:?} {regex}");
        assert_eq!(complete(&served, prompt, regex, json!({"token_healing": false}))[0], unhealed);
    }
    assert_eq!(complete(&served, "Label:", "[1-5]", json!({"max_tokens": 1})), json!(["1", ["1"]]));
    assert_eq!(complete(&served, "Label: ", "yes|no", json!({"echo": true, "logprobs": null}))[0], "Label: yes");
}

#[test]
fn the_websocket_heals_only_when_asked_and_replays_what_was_healed() {
    let served = labeller();
    let (mut socket, request) =
        (served.socket(), json!({"prompt": {"raw": "Label: "}, "constraint": {"choice": ["yes", "no"]}}));
    assert_eq!(socket.ask(json!({"type": "start", "run": 1, "request": request})).text, "no");
    let request = with(request, json!({"settings": {"token_healing": true}}));
    let healed = socket.ask(json!({"type": "start", "run": 2, "request": request}));
    let header = healed.header.as_ref().unwrap();
    assert_eq!((&*healed.text, &*header.prompt), ("yes", "Label:"));
    for (run, output) in [(3, json!({"tokens": healed.tokens()})), (4, json!({"text": "yes"}))] {
        let replay = socket.ask(json!({"type": "replay", "run": run, "request": header.request, "output": output}));
        assert_eq!((&*replay.text, replay.steps[0].token.id), ("yes", healed.tokens()[0]));
    }
}

/// A model that writes `4!` if no score is asked for, and gives the score 4 only with that in view.
fn drafter() -> Scripted {
    scripted(|tokens, output, logits| {
        let text: Vec<u8> = tokens.iter().flat_map(|&token| TOY.bytes(token).unwrap()).copied().collect();
        let text = String::from_utf8_lossy(&text);
        let wanted = match (text.contains("score"), text.contains("4!"), output) {
            (true, true, _) | (false, _, []) => b'4'.into(),
            (true, false, _) => b'1'.into(),
            (false, false, _) => b'!'.into(),
            (false, true, _) => END,
        };
        logits[wanted as usize] = 50.0;
    })
}

#[test]
fn the_answer_is_written_with_its_draft_in_view() {
    // The draft needs no place in the queue beside that of its answer.
    let mut model = drafter();
    model.limits.slots = 1;
    let options = RunnerOptions { queue: 0, ..RunnerOptions::default() };
    let served = Served::with(model.load(), options, ServerOptions::default());
    let plain = ask(json!({"json_schema": score_schema(), "whitespace": "compact"}));
    assert_eq!(served.chat(&plain).content, r#"{"score":1}"#);
    let body = with(plain.clone(), json!({"draft_first": true}));
    let answer = served.chat_both_ways(&body);
    assert_eq!((&*answer.reasoning, &*answer.content), ("4!", r#"{"score":4}"#));
    let [plain, drafted] = [&plain, &body].map(|body| served.post("/v1/chat/completions", body).ok());
    let written = |reply: &Value| reply["usage"]["completion_tokens"].as_u64().unwrap();
    assert_eq!((written(&drafted), drafted.get("warnings")), (written(&plain) + 2, None));

    let is_valid_draft = served.chat(&ask(json!({"guided_regex": "[0-9]!", "draft_first": true})));
    assert_eq!((&*is_valid_draft.reasoning, &*is_valid_draft.content), ("", "4!"));

    let cut = served.post("/v1/chat/completions", &with(body, json!({"draft_first_tokens": 1}))).ok();
    assert_eq!(cut["choices"][0]["message"]["reasoning_content"], "4");
    assert_says(&cut["warnings"], &["the draft was cut at 1 tokens"]);
}

#[test]
fn a_request_is_refused_before_its_draft_is_written() {
    let model = drafter();
    let served = Served::new(model.clone());
    for (more, saying) in [
        (json!({}), "draft_first needs a constraint"),
        (json!({"guided_regex": "a", "tools": [tool("f", score_schema())]}), "without tools"),
        (json!({"guided_regex": "("}), "cannot compile"),
        (json!({"guided_regex": "abc", "max_tokens": 1}), "too small"),
        (json!({"guided_regex": "a", "draft_first_tokens": 0}), "at least 1"),
    ] {
        let body = with(ask(more), json!({"draft_first": true}));
        assert_says(served.post("/v1/chat/completions", &body).error(400), &[saying]);
    }
    assert_eq!(model.fed.load(std::sync::atomic::Ordering::Relaxed), 0);
}

#[test]
fn a_trace_holds_the_draft_and_eval_counts_its_tokens() {
    let workdir = Workdir::new(TinyModel::default());
    let flags = "-m tiny.gguf --json --regex [12] --seed 1 --draft-first --draft-first-tokens 5";
    let line = workdir.run(&format!("generate {flags} --trace t.json Hi"), &[]).lines().remove(0);
    let trace: Value = serde_json::from_str(&workdir.read("t.json")).unwrap();
    let request = &trace["header"]["request"];
    assert_eq!(request["prompt"]["chat"]["messages"][1], json!({"role": "assistant", "content": line["reasoning"]}));
    assert_eq!((request["settings"].get("draft_first"), &line["timings"]["draft_first_tokens"]), (None, &json!(5)));
    workdir.write("in.jsonl", json!({"prompt": "Hi", "guided_regex": "[12]", "expected": "1"}));
    let flags = flags.replace("--regex [12] ", "");
    let report = workdir.run(&format!("eval {flags} --no-baseline in.jsonl"), &[]).lines().remove(0);
    assert_eq!(report["settings"][0]["tokens"], 6.0);
}

#[test]
fn options_are_scored_after_the_lead_in() {
    let served = labeller();
    for (prompt, choices, best) in [("Label: ", ["no", "yes"], "yes"), ("Label:", ["1", "4"], "4")] {
        let body = json!({"prompt": prompt, "guided_choice": choices, "confidence": true, "temperature": 0});
        let choice = served.post("/v1/completions", &body).ok()["choices"][0].take();
        assert_eq!(choice["text"], best);
        assert!(choice["confidence"][""]["options"][best].as_f64().unwrap() > 0.99, "{choice}");
    }
}

#[test]
fn a_constrained_answer_has_a_low_default_temperature_unless_the_model_thinks_first() {
    let used = |model: TinyModel, schema: Option<&Value>, settings: Value| {
        let served = Served::tiny(model);
        let run = served.socket().ask(start(1, schema, with(settings, json!({"max_tokens": 40}))));
        run.header.unwrap().request.settings.temperature.unwrap()
    };
    let (plain, schema) = (TinyModel::default, &score_schema());
    let thinking = || TinyModel { template: Template::OpensThinking, ..plain() };
    assert_eq!(used(plain(), Some(schema), json!({})), 0.2);
    assert_eq!(used(plain(), None, json!({})), 0.8);
    assert_eq!(used(plain(), Some(schema), json!({"temperature": 0.9})), 0.9);
    assert_eq!(used(TinyModel { sampling: &[("temp", 0.1)], ..plain() }, Some(schema), json!({})), 0.1);
    assert_eq!(used(thinking(), Some(schema), json!({})), 0.8);
    assert_eq!(used(thinking(), Some(schema), json!({"think": false})), 0.2);
}
