//! Confidence and scored options, held against probabilities that the tests work out themselves.

use std::collections::BTreeMap;
use std::sync::atomic::Ordering;

use railmask::model::BatchEntry;
use railmask::model::llama::LoadOptions;
use railmask::runner::RunnerOptions;
use railmask::server::ServerOptions;
use railmask_engine::{Constraint, Guide, Source, Style, TokenId};
use railmask_tiny_model::{Architecture, TinyModel};
use serde_json::{Value, json};

use crate::scripted_model::Scripted;
use crate::support::*;

/// For each text, the probabilities of the tokens after it.
type Table = &'static [(&'static str, &'static [(&'static str, f32)])];

fn text_of(tokens: &[TokenId]) -> String {
    String::from_utf8_lossy(&Vec::from_iter(tokens.iter().flat_map(|&it| TOY.bytes(it).unwrap().to_vec()))).into()
}

/// A model that follows the first row whose text its output ends with. `$` is the end token.
fn by_table(table: Table) -> Scripted {
    scripted(move |_, output, logits| {
        let text = text_of(output);
        let Some((_, next)) = table.iter().find(|(end, _)| text.ends_with(end)) else { return };
        logits.fill(-40.0);
        for &(token, probability) in *next {
            let token = if token == "$" { END } else { TOY.tokenize(token.as_bytes()).unwrap()[0] };
            logits[token as usize] = probability.ln();
        }
    })
}

fn choice_of(served: &Served, more: Value) -> Value {
    let body = ask(with(json!({"confidence": true, "temperature": 0, "schema_in_prompt": false}), more));
    served.post(CHAT, &body).ok()["choices"][0].take()
}

#[track_caller]
fn assert_near(found: &Value, expected: &Value) {
    fn is_near(found: &Value, expected: &Value) -> bool {
        match (found, expected) {
            (Value::Object(found), Value::Object(expected)) => {
                found.len() == expected.len()
                    && expected.iter().all(|(key, value)| found.get(key).is_some_and(|it| is_near(it, value)))
            }
            _ => found.as_f64().zip(expected.as_f64()).is_some_and(|(a, b)| (a - b).abs() < 2e-3),
        }
    }
    assert!(is_near(found, expected), "{found} is not {expected}");
}

fn shares(weights: BTreeMap<String, f64>) -> Value {
    let total: f64 = weights.values().sum();
    weights.into_iter().map(|(name, weight)| (name, weight / total)).collect()
}

#[test]
fn each_value_has_its_probability_and_what_the_mask_removed_with_forced_tokens_or_without() {
    let served = Served::new(by_table(&[
        ("name", &[("\":\"", 0.25), ("x", 0.75)]),
        (":\"", &[("a", 0.8), ("b", 0.2)]),
        ("a", &[("\"}", 0.5), ("\n", 0.5)]),
        ("{\"", &[("name", 0.1), ("admin", 0.9)]),
        ("", &[("{\"", 1.0)]),
    ]));
    let expected = json!({
        "": {"probability": 0.1 * 0.25 * 0.8 * 0.5, "removed": 1.0 - 0.1 * 0.25 * 0.5},
        "/name": {"probability": 0.25 * 0.8 * 0.5, "removed": 1.0 - 0.25 * 0.5},
    });
    let schema = json!({"json_schema": object(json!({"name": {"type": "string"}})), "whitespace": "compact"});
    // The figures are the model's own, whatever the sampler does.
    let sharp = json!({"temperature": 0.01, "top_k": 1, "logit_bias": {"97": 3}});
    for more in [json!({}), json!({"forced_tokens": false}), sharp] {
        let choice = choice_of(&served, with(schema.clone(), more));
        assert_eq!((&choice["message"]["content"], &choice["logprobs"]), (&json!(r#"{"name":"a"}"#), &Value::Null));
        assert_near(&choice["confidence"], &expected);
    }
    assert_eq!(choice_of(&served, with(schema.clone(), json!({"confidence": false}))).get("confidence"), None);

    let body = ask(with(schema, json!({"confidence": true, "temperature": 0, "max_tokens": 50})));
    let stream = served.stream(&body);
    let chunks = Vec::from_iter(stream.events().into_iter().filter(|event| event.contains("confidence")));
    let last = &serde_json::from_str::<Value>(chunks[0]).unwrap()["choices"][0];
    assert_eq!((chunks.len(), &last["finish_reason"]), (1, &json!("stop")));
    assert_near(&last["confidence"], &expected);
    let ollama = served.post("/api/chat", &with(body.clone(), json!({"stream": false}))).ok();
    assert_near(&ollama["confidence"], &expected);
    assert_eq!(ollama.get("logprobs"), None);
    assert_near(&served.post("/v1/messages", &body).ok()["confidence"], &expected);
}

/// `a` is the best first token, but mostly as the start of a word that is no option.
const MISLEADING: Table = &[
    ("ab", &[("$", 1.0)]),
    ("a", &[("$", 0.1), ("b", 0.2), ("x", 0.7)]),
    ("c", &[("$", 0.9), ("x", 0.1)]),
    ("", &[("a", 0.7), ("c", 0.3)]),
];

#[test]
fn temperature_0_gives_the_most_probable_option_and_not_the_best_first_token() {
    let served = Served::new(by_table(MISLEADING));
    let ask = |more: Value| choice_of(&served, with(json!({"guided_choice": ["a", "ab", "c"]}), more));
    let choice = ask(json!({}));
    assert_eq!((&choice["message"]["content"], &choice["finish_reason"]), (&json!("c"), &json!("stop")));
    let options = json!({"c": 0.27 / 0.48, "ab": 0.14 / 0.48, "a": 0.07 / 0.48});
    assert_near(&choice["confidence"], &json!({"": {"probability": 0.27, "removed": 0.1, "options": options}}));

    let by_token = ask(json!({"score_options": false}));
    assert_eq!(by_token["message"]["content"], "ab");
    assert_near(&by_token["confidence"], &json!({"": {"probability": 0.14, "removed": 0.7}}));
    let unreported = ask(json!({"confidence": false}));
    assert_eq!((&unreported["message"]["content"], unreported.get("confidence")), (&json!("c"), None));

    let banned = ask(json!({"logit_bias": {"99": -100}}));
    assert_eq!(banned["message"]["content"], "ab");
    assert_near(&banned["confidence"][""]["options"], &options);
    let short = ask(json!({"logit_bias": {"99": -100}, "max_tokens": 1}));
    assert_eq!((&short["message"]["content"], &short["steered"]), (&json!("a"), &json!(true)));
    served.wait_idle();
}

#[test]
fn at_temperature_1_options_are_drawn_by_their_probabilities() {
    let served = Served::new(by_table(MISLEADING));
    let body =
        json!({"guided_choice": ["a", "ab", "c"], "score_options": true, "temperature": 1, "top_p": 1, "n": 125});
    let mut counts = BTreeMap::new();
    for seed in [0, 1000, 2000, 3000] {
        let answers = Answer::of_reply(&served.post(CHAT, &ask(with(body.clone(), json!({"seed": seed})))).ok());
        answers.into_iter().for_each(|answer| *counts.entry(answer.content).or_insert(0.0) += 1.0 / 500.0);
    }
    for (option, weight) in [("a", 0.07), ("ab", 0.14), ("c", 0.27)] {
        assert!((counts[option] - weight / 0.48f64).abs() < 0.07, "{counts:?}");
    }
}

/// Noise that depends on the whole slot, over every token.
fn noise(tokens: &[TokenId], logits: &mut [f32]) {
    let mut random =
        fastrand::Rng::with_seed(tokens.iter().fold(7u64, |hash, &it| hash.wrapping_mul(1009) ^ u64::from(it)));
    logits.iter_mut().for_each(|logit| *logit = 3.0 * random.f32());
    // The options below that have a longer token are all but never written without it, as with a trained model.
    [b't', b'f'].into_iter().for_each(|byte| logits[byte as usize] = -30.0);
    ["true", "false"].into_iter().for_each(|word| logits[TOY.tokenize(word.as_bytes()).unwrap()[0] as usize] -= 6.0);
}

/// Sums the probability of every run of tokens that the guide allows, until the first item of an array has ended.
fn brute_force(guide: &mut Guide, slot: &mut Vec<TokenId>, probability: f64, sums: &mut BTreeMap<String, f64>) {
    let text = String::from_utf8_lossy(&guide.text()[1..]).into_owned();
    let mut values = serde_json::Deserializer::from_str(&text).into_iter::<Value>();
    if let Some(Ok(value)) = values.next().filter(|_| text.ends_with(['"', ']'])) {
        let name = value.as_str().map_or(value.to_string(), str::to_owned);
        if text == "-0]" || text.contains('.') && text.ends_with("0]") {
            return;
        }
        return *sums.entry(name).or_default() += probability;
    }
    let mut logits = vec![0.0; TOY.len()];
    noise(slot, &mut logits);
    let total: f64 = logits.iter().map(|&logit| f64::from(logit).exp()).sum();
    for token in 0..TOY.len() as TokenId {
        if guide.advance(token).is_ok() {
            slot.push(token);
            brute_force(guide, slot, probability * f64::from(logits[token as usize]).exp() / total, sums);
            slot.pop();
            guide.rollback(1).unwrap();
        }
    }
}

#[test]
fn options_are_the_sums_over_every_way_to_write_them_in_any_number_of_slots() {
    let items = [
        json!({"enum": ["a", "ab", "abc", "b", "", "é", "q\""]}),
        json!({"type": "boolean"}),
        json!({"type": "integer", "minimum": -1, "maximum": 12}),
        json!({"enum": [1, 1.5, 15, null, "x"]}),
    ];
    let truths = items.map(|item| {
        let schema = json!({"type": "array", "items": item, "minItems": 1, "maxItems": 1});
        let style = Style { whitespace: "compact".parse().unwrap(), ..Style::default() };
        let constraint = Constraint::compile(&Source::Schema(schema.to_string()), &style).unwrap();
        let (mut guide, mut sums) = (Guide::new(&constraint, &TOY).unwrap(), BTreeMap::new());
        guide.advance(b'['.into()).unwrap();
        brute_force(&mut guide, &mut vec![USER, ASSISTANT, b'['.into()], 1.0, &mut sums);
        let best = sums.iter().max_by(|a, b| a.1.total_cmp(b.1)).unwrap().0.clone();
        (schema, best, shares(sums))
    });
    for (slots, recurrent) in [(1, false), (3, false), (16, false), (3, true)] {
        let mut model = scripted(|tokens, _, logits| noise(tokens, logits));
        (model.limits.slots, model.recurrent) = (slots, recurrent);
        let served = Served::new(model);
        for (schema, best, expected) in truths.clone() {
            let body = json!({"prompt": [USER, ASSISTANT], "json_schema": schema, "whitespace": "compact"});
            let reply = served.post(COMPLETIONS, &with(body, json!({"confidence": true, "temperature": 0}))).ok();
            let (entry, text) = (&reply["choices"][0]["confidence"]["/0"], &reply["choices"][0]["text"]);
            assert_near(&entry["options"], &expected);
            let value = &assert_valid(&schema, text.as_str().unwrap())[0];
            assert_eq!(value.as_str().map_or(value.to_string(), str::to_owned), best);
            let terms = expected.as_object().unwrap().iter();
            match terms.map(|(name, share)| Some(name.parse::<f64>().ok()? * share.as_f64()?)).sum::<Option<f64>>() {
                Some(mean) => assert_near(&entry["expected"], &mean.into()),
                None => assert_eq!(entry.get("expected"), None),
            }
        }
        served.wait_idle();
    }
}

#[test]
fn every_value_with_few_options_has_them_wherever_it_stands_and_no_other_has() {
    let label = json!({"enum": ["billing_refund", "billing_address", "other"]});
    let schema = object(json!({
        "name": {"type": "string", "maxLength": 5},
        "admin": {"type": "boolean"},
        "tags": {"type": "array", "items": label, "minItems": 3, "maxItems": 3},
        "a/b": object(json!({"score": {"type": ["integer", "null"], "minimum": 1, "maximum": 5}})),
        "age": {"type": "integer", "minimum": 0, "maximum": 120},
        "same": {"enum": ["null", null]},
        "only": {"enum": ["one"]},
        "shape": {"enum": [1, [1]]},
    }));
    let labels = ["billing_address", "billing_refund", "other"];
    let expected = json!({
        "/admin": ["false", "true"], "/tags/0": labels, "/tags/1": labels, "/tags/2": labels,
        "/a~1b/score": ["1", "2", "3", "4", "5", "null"], "/same": ["\"null\"", "null"], "/only": ["one"],
    });
    let mut thinks = scripted(|tokens, output, logits| {
        noise(tokens, logits);
        let thought = TOY.tokenize(b"<think>[true</think>\n\n").unwrap();
        thought.get(output.len()).into_iter().for_each(|&token| logits[token as usize] = 30.0);
    });
    thinks.template = Some(format!("{TEMPLATE}{{% if enable_thinking is false %}}<think></think>{{% endif %}}"));
    for (model, reasoning) in
        [(scripted(|tokens, _, logits| noise(tokens, logits)), Value::Null), (thinks, json!("[true"))]
    {
        let served = Served::new(model);
        for (seed, whitespace) in (0..12).zip(["bounded", "compact", "spaced"].into_iter().cycle()) {
            let more =
                json!({"temperature": 2, "seed": seed, "whitespace": whitespace, "forced_tokens": seed % 2 == 0});
            let choice = choice_of(&served, with(more, json!({"json_schema": schema})));
            assert_eq!(choice["message"]["reasoning_content"], reasoning);
            let value = assert_valid(&schema, choice["message"]["content"].as_str().unwrap());
            let mut found = json!({});
            for (pointer, entry) in choice["confidence"].as_object().unwrap() {
                assert!(value.pointer(pointer).is_some(), "{pointer} is not in {value}");
                // The item of `[1]` is there only if the array was picked.
                let Some(options) = entry["options"].as_object().filter(|_| pointer != "/shape/0") else { continue };
                assert_near(&options.values().filter_map(Value::as_f64).sum::<f64>().into(), &json!(1));
                found[pointer] = BTreeMap::from_iter(options).into_keys().cloned().collect();
            }
            assert_eq!(found, expected, "{}", choice["message"]);
        }
    }
}

#[test]
fn options_share_the_prompt_and_one_batch_and_a_crowd_reads_each_prompt_once() {
    let model = babbles();
    let (fed, served) = (model.fed.clone(), Served::new(model));
    let prompt = |first: u32| Vec::from_iter([first].into_iter().chain([65; 59]));
    let body = json!({"guided_choice": ["aaa", "bbb", "ccc", "ddd"], "confidence": true});
    served.post(COMPLETIONS, &with(body.clone(), json!({"prompt": prompt(0)}))).ok();
    // The prompt, the options, and the one that was picked with its end token.
    assert_eq!((served.metric("forward_passes_total"), fed.swap(0, Ordering::Relaxed)), (3, 60 + 12 + 4));
    served.post(COMPLETIONS, &with(body, json!({"prompt": Vec::from_iter((1..=12).map(prompt))}))).ok();
    assert_eq!(fed.load(Ordering::Relaxed), 12 * (60 + 12 + 4));
}

#[test]
fn too_many_options_are_not_scored_and_a_choice_says_so() {
    let served = Served::new(babbles());
    for (count, is_scored) in [(256, true), (257, false)] {
        let names = Vec::from_iter((0..count).map(|number| format!("n{number}")));
        let settings = json!({"confidence": true, "schema_in_prompt": false});
        for (constraint, may_warn) in
            [(json!({"guided_choice": names}), true), (json!({"json_schema": {"enum": names}}), false)]
        {
            let reply = served.post(CHAT, &ask(with(constraint, settings.clone()))).ok();
            let options = reply["choices"][0]["confidence"][""]["options"].as_object();
            assert_eq!(options.map(|options| options.len()), is_scored.then_some(count));
            assert_eq!(reply["warnings"].to_string().contains("256"), may_warn && !is_scored);
        }
    }
}

#[test]
fn a_fault_or_a_cancel_during_scoring_ends_the_request_and_frees_its_slots() {
    let served = Served::new(scripted(|_, output, logits| logits[0] = if output == [98] { f32::NAN } else { 0.0 }));
    let body = ask(json!({"guided_choice": ["a", "b", "c", "d", "e", "f", "g"], "confidence": true}));
    assert_says(served.post(CHAT, &body).error(500), &["NaN logits"]);
    served.wait_idle();

    let gate = Gate::default();
    let served = Served::new(gate.model());
    gate.allow(1);
    let plan = railmask::runner::GenerationPlan::default();
    let settings = railmask_protocol::Settings { confidence: true, ..Default::default() };
    let constraint = Some(Source::Choice(Vec::from_iter(('a'..='z').map(String::from))));
    let request = railmask_protocol::Request {
        prompt: railmask_protocol::Prompt::Raw("?".into()),
        constraint,
        settings,
        ..Default::default()
    };
    let generation = served.runtime.block_on(served.runner.generate(request, plan)).unwrap();
    wait_until("the options have slots", || served.runner.metrics().busy_slots.get() == 4);
    drop(generation);
    gate.open();
    served.wait_idle();
    assert_eq!((served.runner.metrics().cancelled.get(), served.runner.metrics().forward_passes.get()), (1, 2));
}

#[test]
fn models_that_cannot_be_rewound_score_what_a_fresh_context_does_and_read_the_prompt_once() {
    let options = ["zq", "zqz", "zx", "qqq", "x", "xxq"];
    for architecture in
        [Architecture::Attention, Architecture::Hybrid, Architecture::Recurrent, Architecture::SlidingWindow]
    {
        let recipe = TinyModel { architecture, ..TinyModel::default() };
        let (model, mut fresh) = load_tiny(recipe, LoadOptions::default());
        let prompt = Vec::from_iter((0..100).map(|at| 40 + at * 7 % 50));
        let mut weigh = |option: &str| {
            let tokens = [prompt.clone(), model.vocabulary.tokenize(format!("#{option}").as_bytes()).unwrap()].concat();
            let entry = |(position, &token)| BatchEntry { slot: 0, token, position, logits: true };
            fresh.wipe();
            fresh.decode(&Vec::from_iter(tokens.iter().enumerate().map(entry))).unwrap();
            let share = |at: usize| {
                let weight = |&token: &TokenId| f64::from(fresh.logits(at)[token as usize]).exp();
                let next = tokens.get(at + 1..at + 2).unwrap_or(model.vocabulary.end_tokens());
                next.iter().map(weight).sum::<f64>()
                    / fresh.logits(at).iter().map(|&it| f64::from(it).exp()).sum::<f64>()
            };
            (prompt.len()..tokens.len()).map(share).product::<f64>()
        };
        let expected = shares(options.iter().map(|option| (format!("#{option}"), weigh(option))).collect());

        let loaded = load_tiny(recipe, LoadOptions { slots: 2, ..LoadOptions::default() });
        let served = Served::with(loaded, RunnerOptions::default(), ServerOptions::default());
        let body = json!({"prompt": prompt, "guided_choice": options.map(|it| format!("#{it}")), "confidence": true});
        let found = served.post(COMPLETIONS, &body).ok()["choices"][0]["confidence"][""]["options"].take();
        for (option, share) in expected.as_object().unwrap() {
            let ratio = found[option].as_f64().unwrap() / share.as_f64().unwrap();
            assert!((ratio - 1.0).abs() < 0.05, "{architecture:?}: {found} is not {expected}");
        }
        assert!(served.runner.metrics().evaluated_tokens.get() < 125, "{architecture:?}");
    }
}

#[test]
fn the_command_line_and_batches_report_it_and_data_of_that_name_stays_data() {
    let workdir = Workdir::new(TinyModel::default());
    workdir.write("s.json", object(json!({"confidence": {"enum": ["high", "low"]}})));
    let generate = "generate -m tiny.gguf --schema s.json --temperature 0";
    let line = workdir.run(generate, &["--confidence", "--json", "Hi"]).lines().remove(0);
    let entry = &line["confidence"]["/confidence"];
    let best = entry["options"].as_object().unwrap().keys().next().unwrap();
    assert_says(&line["text"], &[best]);
    assert_says(workdir.run(generate, &["--confidence", "Hi"]).stderr, &["/confidence: probability", "high", "low"]);

    workdir.write("in.jsonl", json!({"prompt": "Hi", "confidence": 0.5}));
    let batch = |out: &str, flags: &[&str]| {
        workdir.run(&format!("{generate} --batch in.jsonl --out {out}"), flags).lines();
        workdir.read(out)
    };
    assert_eq!(json_lines(&batch("a.jsonl", &[]))[0]["confidence"], 0.5);
    let row = json_lines(&batch("b.jsonl", &["--confidence"])).remove(0);
    assert_eq!(row["input_confidence"], 0.5);
    assert_near(&row["confidence"], &line["confidence"]);
    workdir.write("in.jsonl", json!({"prompt": "Hi"}));
    assert!(batch("a.csv", &[]).contains("prompt,confidence,text,"));
    workdir.write("in.jsonl", json!({"prompt": "Hi", "confidence": true}));
    assert_says(batch("b.csv", &[]), &["prompt,confidence (value),text,", ",confidence,", "probability"]);
}
