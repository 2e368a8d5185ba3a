//! Tokens that should never be sampled, and text that is not whole tokens.

use railmask_engine::{Constraint, Guide, GuideError, TokenKind};
use railmask_protocol::{FaultKind, StepKind};
use serde_json::json;

use crate::support::*;

#[test]
fn control_and_unused_tokens_are_never_sampled_even_in_a_free_string() {
    let schema = object(json!({"text": {"type": "string", "minLength": 10, "maxLength": 20}}));
    let run = Served::new(prefers(&[UNUSED, USER, ASSISTANT])).socket().ask(start(1, Some(&schema), json!({})));
    assert_valid(&schema, &run.text);
    let (end, text) = run.steps.split_last().unwrap();
    assert_eq!(TOY.kind(end.token.id), Some(TokenKind::End));
    assert!(text.iter().all(|step| !step.token.special && step.kind != StepKind::Free), "{text:?}");
}

#[test]
fn logits_past_the_vocabulary_are_always_masked() {
    let mut model = scripted(|tokens, _, logits| {
        babble(tokens, logits);
        logits[TOY.len()..].fill(99.0);
    });
    model.padding = 70;
    let (served, plain) = (Served::new(model), Served::new(babbles()));
    for body in [ask(json!({"max_tokens": 20})), ask(json!({"json_schema": person_schema()}))] {
        assert_eq!(served.chat(&body), plain.chat(&body));
    }
    let outside = TOY.len() as u32;
    let mut guide = Guide::new(&Constraint::text(), &TOY).unwrap();
    assert!(matches!(guide.advance(outside), Err(GuideError::UnknownToken { .. })));
    let run = served.socket().ask(with(start(1, None, json!({})), json!({"token": outside})));
    assert_eq!(run.end().fault.as_ref().unwrap().kind, FaultKind::Request);
}

#[test]
fn a_character_split_over_tokens_streams_whole() {
    let text = "aé, 日本 🦀";
    assert_eq!(TOY.bytes(TOY.tokenize(text.as_bytes()).unwrap()[0]), Some(&b"a\xC3"[..]));
    let served = Served::new(writes(text));
    assert_eq!(served.chat_both_ways(&ask(json!({}))).content, text);
    for max_tokens in 1..15 {
        assert!(text.starts_with(&served.chat_both_ways(&ask(json!({"max_tokens": max_tokens}))).content));
    }
}

#[test]
fn a_constraint_can_ask_for_a_character_of_several_tokens() {
    let served = Served::new(prefers(&[0xFF, 0xF0, 0xED, 0xA0, 0x80]));
    for forced_tokens in [true, false] {
        assert_eq!(
            served.chat_both_ways(&ask(json!({"guided_choice": ["🦀"], "forced_tokens": forced_tokens}))).content,
            "🦀"
        );
    }
    let (served, schema) = (
        Served::new(scripted(|_, _, logits| logits[0x80..0x100].fill(9.0))),
        json!({"type": "string", "minLength": 5, "maxLength": 12}),
    );
    let mut socket = served.socket();
    for seed in 0..20 {
        let run = socket.ask(start(1, Some(&schema), json!({"seed": seed, "top_k": 0})));
        let bytes: Vec<u8> =
            run.steps.iter().filter(|step| !step.token.special).flat_map(|step| step.token.bytes.0.clone()).collect();
        assert!(!bytes.is_ascii(), "{}", run.text);
        assert_eq!(String::from_utf8(bytes).unwrap(), run.text);
    }
}

#[test]
fn forced_tokens_are_the_tokens_that_the_model_would_have_written() {
    // `"Ada` and `":"` reach past the end of what is forced.
    for (whitespace, text) in
        [("spaced", r#"{"name": "Ada", "admin": true}"#), ("compact", r#"{"name":"Ada","admin":false}"#)]
    {
        let served = Served::new(writes(text));
        let mut passes = Vec::new();
        for (forced_tokens, trace) in [(true, true), (true, false), (false, false)] {
            let mut message = with(
                start(1, Some(&person_schema()), json!({"forced_tokens": forced_tokens})),
                json!({"trace": trace}),
            );
            message["request"]["style"] = json!({"whitespace": whitespace});
            let run = served.socket().ask(message);
            assert_eq!(
                run.tokens().strip_suffix(&[END]).unwrap_or(&run.tokens()),
                TOY.tokenize(text.as_bytes()).unwrap()
            );
            passes.push(run.end().timings.forward_passes);
        }
        assert!(passes[1] < passes[2], "{passes:?}");
    }
}

#[test]
fn a_token_that_the_model_suppresses_is_sampled_only_where_nothing_else_is_allowed() {
    let served = Served::tiny(railmask_tiny_model::TinyModel { suppressed: b"01234678", ..Default::default() });
    let write =
        |regex: &str| served.chat(&ask(json!({"regex": regex, "temperature": 5, "forced_tokens": false}))).content;
    assert!(write("[0-9]{40}").bytes().all(|digit| b"59".contains(&digit)));
    assert_eq!(write("7"), "7");
}
