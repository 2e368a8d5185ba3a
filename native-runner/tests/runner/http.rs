//! The HTTP API's fields and routes.

use railmask::runner::RunnerOptions;
use railmask::server::{Server, ServerOptions};
use railmask_engine::Vocabulary;
use railmask_tiny_model::{Template, TinyModel};
use serde_json::{Value, json};

use crate::support::*;

#[test]
fn a_reply_has_openais_shape() {
    let served = Served::new(writes("Hi"));
    let messages = json!([
        {"role": "developer", "content": "Be brief."},
        {"role": "user", "content": [{"type": "text", "text": "a"}, {"type": "text", "text": "b"}], "name": "ada"},
    ]);
    let mut reply = served
        .post(CHAT, &json!({"model": "gpt-4o", "messages": messages, "user": "x", "store": true, "stop": null}))
        .ok();
    let link = reply["replay_url"].take();
    assert!(link.as_str().unwrap().starts_with(&format!("http://127.0.0.1:{}/#request=", served.port)));
    assert!(reply["id"].as_str().unwrap().starts_with("chatcmpl-") && reply["created"].as_u64().unwrap() > 1 << 30);
    assert_eq!((&reply["object"], &reply["model"]), (&json!("chat.completion"), &json!("scripted")));
    let message = json!({"role": "assistant", "content": "Hi", "refusal": null});
    let choice = json!({"index": 0, "message": message, "logprobs": null, "finish_reason": "stop", "steered": false, "cut": [], "cut_by": [], "replay_url": link});
    assert_eq!(reply["choices"], json!([choice]));
    assert_eq!(reply["usage"]["prompt_tokens"], "Be brief.a\nb".len() + 5);
}

#[test]
fn a_seed_fixes_the_output_and_choices_differ() {
    let served = Served::new(babbles());
    let contents = |seed: Value| {
        let answers =
            Answer::of_reply(&served.post(CHAT, &ask(json!({"seed": seed, "n": 2, "max_completion_tokens": 20}))).ok());
        answers.into_iter().map(|answer| answer.content).collect::<Vec<_>>()
    };
    let first = contents(json!(u64::MAX));
    assert_eq!(first, contents(json!(u64::MAX)));
    assert!(first[0] != first[1] && first[0].len() == 20);
    assert_ne!(contents(Value::Null), contents(Value::Null));
}

#[test]
fn a_stop_string_cuts_free_text_but_never_a_constrained_output() {
    let text = r#"{"name": "Ada", "admin": true}"#;
    let served = Served::new(writes(text));
    let answer = served.chat_both_ways(&ask(json!({"stop": ["da\", x", "dmi"]})));
    assert_eq!((answer.content.as_str(), answer.finish.as_str()), (r#"{"name": "Ada", "a"#, "stop"));
    assert_eq!(served.chat_both_ways(&ask(json!({"stop": "}!"}))).content, text);
    assert_eq!(served.chat_both_ways(&ask(json!({"stop": "dmi", "json_schema": person_schema()}))).content, text);
}

#[test]
fn logprobs_are_the_models_own_before_masking_bias_and_temperature() {
    let served = Served::new(scripted(|_, _, logits| {
        logits.fill(-99.0);
        [(b'x', 0.7f32), (b'a', 0.2), (0xC3, 0.1)]
            .into_iter()
            .for_each(|(byte, share)| logits[usize::from(byte)] = share.ln());
    }));
    let close = |found: &Value, share: f64| assert!((found.as_f64().unwrap() - share.ln()).abs() < 1e-4, "{found}");
    let fields = json!({"guided_regex": "a[ab]", "temperature": 0.1, "logit_bias": {"97": 5}});
    let reply = served.post(CHAT, &with(ask(fields.clone()), json!({"logprobs": true, "top_logprobs": 3}))).ok();
    let content = reply["choices"][0]["logprobs"]["content"].as_array().unwrap();
    assert_eq!(content.len(), 2);
    for entry in content {
        close(&entry["logprob"], 0.2);
        close(&entry["top_logprobs"][0]["logprob"], 0.7);
        assert_eq!((&entry["token"], &entry["bytes"]), (&json!("a"), &json!([97])));
        assert_eq!(entry["top_logprobs"][2]["token"], "bytes:\\xc3");
    }
    let reply = served.post(COMPLETIONS, &with(fields, json!({"prompt": "p", "logprobs": 1}))).ok();
    let logprobs = &reply["choices"][0]["logprobs"];
    assert_eq!((&logprobs["tokens"], &logprobs["text_offset"]), (&json!(["a", "a"]), &json!([0, 1])));
    close(&logprobs["token_logprobs"][1], 0.2);
    close(&logprobs["top_logprobs"][1]["x"], 0.7);
}

#[test]
fn bias_and_penalties_reach_the_sampler() {
    let served = Served::new(prefers(&[b'a'.into(), b'b'.into(), b'c'.into()]));
    let content = |more| served.chat(&with(ask(json!({"max_tokens": 3, "temperature": 0})), more)).content;
    assert_eq!(content(json!({"logit_bias": {"97": -100}})), "bbb");
    assert_eq!(
        content(json!({"logit_bias": [[97, false]], "guided_regex": "a[a-c]{2}", "forced_tokens": false})),
        "abb"
    );
    assert_eq!(content(json!({"presence_penalty": 50})), "abc");
    assert_eq!(content(json!({"frequency_penalty": 6})), "aab");
    assert_eq!(content(json!({"repetition_penalty": 2})), "abc");
}

#[test]
fn an_output_that_the_budget_closed_can_report_stop() {
    let schema = object(json!({"text": {"type": "string"}}));
    for (flag, field, finish) in [
        (false, Value::Null, "length"),
        (false, json!(true), "stop"),
        (true, Value::Null, "stop"),
        (true, json!(false), "length"),
    ] {
        let options = ServerOptions { steered_as_stop: flag, ..ServerOptions::default() };
        let served = Served::with(prefers(&[b'a'.into()]).load(), RunnerOptions::default(), options);
        let body = ask(json!({"max_tokens": 15, "steered_as_stop": field}));
        let answer = served.chat_both_ways(&with(body.clone(), json!({"json_schema": schema})));
        assert_valid(&schema, &answer.content);
        assert_eq!((answer.finish.as_str(), answer.steered), (finish, true));
        // What was cut is never called whole.
        for more in
            [json!({}), json!({"json_schema": schema, "budget": false}), json!({"tools": [tool("f", json!({}))]})]
        {
            let answer = served.chat(&with(body.clone(), more));
            assert_eq!((answer.finish.as_str(), answer.steered), ("length", false));
        }
    }
}

#[test]
fn completions_take_texts_and_tokens_and_can_echo() {
    let served = Served::new(prefers(&[b'a'.into()]));
    let texts = |prompt: Value| {
        let reply = served.post(COMPLETIONS, &json!({"prompt": prompt, "max_tokens": 1, "echo": true, "n": 2})).ok();
        assert_eq!(reply["object"], "text_completion");
        reply["choices"]
            .as_array()
            .unwrap()
            .iter()
            .map(|choice| choice["text"].as_str().unwrap())
            .collect::<Vec<_>>()
            .join(" ")
    };
    assert_eq!(texts(json!(["x", "y"])), "xa xa ya ya");
    assert_eq!(texts(json!([120, 121])), "xya xya");
    assert_eq!(texts(json!([[120], [121]])), "xa xa ya ya");
    let reply = served.post(COMPLETIONS, &json!({"prompt": "x", "max_tokens": 2, "stream": true}));
    let chunks =
        reply.events().iter().filter_map(|event| serde_json::from_str::<Value>(event).ok()).collect::<Vec<_>>();
    assert_eq!(chunks.iter().map(|chunk| chunk["choices"][0]["text"].as_str().unwrap()).collect::<String>(), "aa");
}

#[test]
fn a_bad_request_is_refused_with_the_field_and_the_cause() {
    let served = Served::new(babbles());
    let image =
        json!([{"role": "user", "content": [{"type": "image_url", "image_url": {"url": "data:image/png;base64,"}}]}]);
    let cases = [
        (json!({"messages": image}), "messages[0].content[0].type is \"image_url\""),
        (json!({"messages": []}), "messages is missing or empty"),
        (json!({"messages": [{"role": "robot", "content": ""}]}), "messages[0].role"),
        (json!({"messages": [{"role": "user"}]}), "messages[0].content is missing"),
        (json!({"temperature": "hot"}), "temperature is not valid"),
        (json!({"temperature": -1}), "temperature must be from 0"),
        (json!({"top_p": 1e39}), "top_p"),
        (json!({"max_tokens": 0}), "at least 1"),
        (json!({"n": 0}), "n must be"),
        (json!({"n": 129}), "at most 128"),
        (json!({"logprobs": true, "top_logprobs": 21}), "at most 20"),
        (json!({"logit_bias": {"99999": 1}}), "token 99999"),
        (json!({"logit_bias": {"a": 1}}), "logit_bias must map"),
        (json!({"stop_token_ids": [99999]}), "token 99999"),
        (json!({"stop_token_ids": vec![1; 257]}), "at most 256"),
        (json!({"logit_bias": vec![[1, 1]; 999]}), "more entries"),
        (json!({"whitespace": "wide"}), "expected bounded, compact"),
        (json!({"tool_choice": "required"}), "no tools"),
        (json!({"tools": [tool("f", json!({}))], "tool_choice": {"function": {"name": "g"}}}), "\"g\""),
        (json!({"tools": [tool("f", json!({})), tool("f", json!({}))]}), "two tools"),
        (json!({"tools": [{"type": "unknown"}]}), "tools[0].type"),
        (json!({"tools": [tool("f", json!(true))]}), "parameters is not valid"),
        (json!({"json_schema": person_schema(), "max_tokens": 2}), "a valid output needs"),
    ];
    for (fields, message) in cases {
        assert_says(served.post(CHAT, &ask(fields)).error(400), &[message]);
    }
    for body in [
        "",
        "[]",
        "{\"messages\": [",
        &"[".repeat(100_000),
        "{\"prompt\": \"\\ud800\"}",
        "{\"prompt\": []}",
        "{\"prompt\": \"\"}",
    ] {
        served.post(COMPLETIONS, &body).error(400);
    }
    served.post("/v1/embeddings", &"{}").error(404);
    assert_says(served.post("/completion", &"{}").error(404), &["no route POST /completion"]);
    served.get(CHAT).error(405);
    served.wait_idle();
}

#[test]
fn a_model_without_a_template_takes_only_raw_prompts() {
    let served = Served::tiny(TinyModel { template: Template::Missing, ..TinyModel::default() });
    assert_says(served.post(CHAT, &ask(json!({}))).error(400), &["--chat-template", "/v1/completions"]);
    served.post(COMPLETIONS, &json!({"prompt": "a", "max_tokens": 1})).ok();
}

#[test]
fn health_is_503_until_the_model_has_loaded() {
    let runtime = new_runtime();
    let server = runtime.block_on(Server::start(ServerOptions { port: 0, ..ServerOptions::default() })).unwrap();
    let client = Client::new(server.address().port());
    let health = client.get("/health");
    assert_eq!((health.status, &health.json()["status"]), (503, &json!("loading")));
    client.post(CHAT, &ask(json!({}))).error(503);
    let (model, decoder) = babbles().load();
    server.set_runner(railmask::runner::Runner::start(model, decoder, RunnerOptions::default()));
    assert_eq!(client.get("/health").ok()["model"]["device"], "a scripted device");
}

#[test]
fn the_model_its_tokens_and_its_vocabulary_can_be_asked_for() {
    let served = Served::tiny(TinyModel { adds_bos: true, ..TinyModel::default() });
    let (list, info) = (served.get("/v1/models").ok(), &served.runner.model().info);
    assert_eq!((&list["object"], &list["data"][0]["id"]), (&json!("list"), &json!(info.name)));
    assert_eq!(served.get("/v1/models/any/name").ok(), list["data"][0]);

    let text = "é the<|im_end|>";
    let tokens = served.post("/tokenize", &json!({"content": text})).ok()["tokens"].clone();
    assert_eq!(served.post("/detokenize", &json!({"tokens": tokens})).ok()["content"], text);
    assert_eq!(served.post("/tokenize", &json!({"prompt": text})).ok()["count"], 5);
    let pieces = served.post("/tokenize", &json!({"content": text, "with_pieces": true})).ok();
    assert_eq!(
        (&pieces["tokens"][0], &pieces["tokens"][2]["piece"]),
        (&json!({"id": 195, "piece": [195]}), &json!(" the"))
    );
    served.post("/detokenize", &json!({"tokens": [99999]})).error(400);

    let header = served.get("/vocabulary");
    assert_eq!(format!("{:016x}", Vocabulary::from_gguf(&header.bytes).unwrap().fingerprint()), info.vocabulary_hash);
    assert_eq!(
        served.send("GET", "/vocabulary", &[("if-none-match", header.headers["etag"].to_str().unwrap())], b"").status,
        304
    );
}

#[test]
fn metrics_are_in_prometheus_format() {
    let served = Served::new(writes("abc"));
    served.chat(&ask(json!({})));
    let reply = served.get("/metrics");
    assert_says(reply.text(), &["# TYPE railmask_tokens_generated_total counter\nrailmask_tokens_generated_total 3\n"]);
    assert_says(
        reply.text(),
        &["# TYPE railmask_slots gauge\nrailmask_slots 4\n", "railmask_outputs_total{reason=\"stop\"} 1\n"],
    );
}
