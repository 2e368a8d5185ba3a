//! Formats as a client of the server sees them.

use railmask_chat::Tokenizer;
use railmask_engine::TokenKind;
use serde_json::{Value, json};

use super::Model;
use super::round_trip::source;
use crate::scripted_model::Scripted;
use crate::support::*;

/// A server with this real template and special tokens for its markers. After the `header` of its turn, the model
/// wants to write `text`. Wherever it is kept from that, it goes on from the next place in `text` that fits.
fn served(file: &str, end: &str, header: &'static str, text: &str) -> Option<Served> {
    let source = source(file)?;
    let model = Model::new(file, &source, &[end], Some(TokenKind::Special));
    let (vocabulary, wanted) = (model.vocabulary.clone(), [model.tokenize(text), vec![256]].concat());
    let mut scripted = Scripted::new(vocabulary.clone(), move |tokens, logits| {
        let bytes = Vec::from_iter(tokens.iter().flat_map(|&token| vocabulary.bytes(token).unwrap()).copied());
        let output = model.tokenize(String::from_utf8_lossy(&bytes).split_once(header).unwrap().1);
        let mut rest = wanted.iter();
        for token in &output {
            rest.find(|&wanted| wanted == token);
        }
        for (rank, &token) in (0..64u8).zip(rest) {
            logits[token as usize] = logits[token as usize].max(100.0 - f32::from(rank));
        }
    });
    (scripted.template, scripted.limits.context) = (Some(source), 1 << 14);
    Some(Served::new(scripted))
}

fn greedy(more: Value) -> Value {
    ask(with(json!({"temperature": 0, "max_tokens": 400}), more))
}

#[test]
fn gpt_oss_reasons_freely_and_answers_in_its_final_channel() {
    let text = "<|channel|>analysis<|message|>Five {is} fair.<|end|><|start|>assistant<|channel|>final<|message|>{\"score\":5}";
    let Some(served) = served("openai-gpt-oss-120b", "<|return|>", "<|start|>assistant", text) else { return };
    assert_eq!(served.get("/health").ok()["model"]["call_format"], "harmony");
    let schema = json!({"json_schema": score_schema()});
    for more in [json!({}), schema.clone(), json!({"tools": [tool("rate", score_schema())], "stop": "final"})] {
        let answer = served.chat_both_ways(&greedy(more));
        assert_eq!([answer.reasoning, answer.content, answer.finish], ["Five {is} fair.", "{\"score\":5}", "stop"]);
    }
    let answer = served.chat(&greedy(with(schema.clone(), json!({"think_budget": 4}))));
    assert_eq!([answer.reasoning, answer.content], ["Five", "{\"score\":5}"]);
    let answer = served.chat(&greedy(with(schema, json!({"think": false}))));
    assert_eq!(answer.reasoning, "");
    assert_valid(&score_schema(), &answer.content);
}

#[test]
fn a_line_break_before_a_think_block_is_allowed_and_keeps_its_budget() {
    let text = "\n<think>abcdefgh</think>{\"score\":5}";
    let Some(served) = served("Qwen-Qwen3-0.6B", "<|im_end|>", "<|im_start|>assistant\n", text) else { return };
    for more in [json!({"json_schema": score_schema()}), json!({})] {
        let answer = served.chat_both_ways(&greedy(with(more, json!({"think_budget": 3}))));
        assert_eq!([answer.reasoning, answer.content], ["abc", "{\"score\":5}"]);
    }
}

#[test]
fn a_client_gets_json_from_a_call_in_tags_and_its_trace_names_the_format() {
    let text = "So.\n\n<tool_call>\n<function=add>\n<parameter=name>\n<a>\n12\n</parameter>\n\
                <parameter=admin>\nTrue\n</parameter>\n</function>\n</tool_call>";
    let Some(served) = served("Qwen3-Coder", "<|im_end|>", "<|im_start|>assistant\n", text) else { return };
    let body = greedy(json!({"tools": [tool("rate", score_schema()), tool("add", person_schema())]}));
    let answer = served.chat_both_ways(&body);
    assert_eq!(answer.calls, [("add".to_owned(), r#"{"name":"<a>\n12","admin":true}"#.to_owned())]);
    assert_eq!([answer.content, answer.finish], ["So.", "tool_calls"]);

    // A reply from another server is replayed as this model would have written it.
    let output = served.post(CHAT, &body).text().to_owned();
    let replay =
        served.socket().ask(json!({"type": "replay_http", "run": 1, "body": body.to_string(), "output": output}));
    assert_eq!(replay.end().fault, None);
    let written = Vec::from_iter(replay.steps.iter().flat_map(|step| step.token.bytes.0.clone()));
    let (written, header) = (String::from_utf8(written).unwrap().replace("<|im_end|>", ""), replay.header.unwrap());
    assert_says(&written, &["<function=add>\n<parameter=name>\n<a>\n12\n</parameter>\n<parameter=admin>"]);
    let rebuilt = railmask_chat::compose(&header.composition, None, &header.request.style).unwrap().unwrap();
    assert!(rebuilt.matches(written.as_bytes()) && !rebuilt.matches(written.replace("true", "7").as_bytes()));
}
