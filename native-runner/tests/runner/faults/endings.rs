//! Outputs that never ended, or ended in the wrong place.

use railmask_chat::hermes;
use serde_json::json;

use crate::support::*;

const SPACE: u32 = b' ' as u32;
const NEWLINE: u32 = b'\n' as u32;

#[test]
fn whitespace_is_bounded_and_the_document_completes() {
    let schema = object(json!({"a": {"type": "array", "items": {"type": "boolean"}, "minItems": 2, "maxItems": 2}}));
    let answer = Served::new(prefers(&[NEWLINE, SPACE])).chat(&ask(json!({"json_schema": schema, "budget": false})));
    assert_valid(&schema, &answer.content);
    let longest = answer.content.split(|character: char| !character.is_whitespace()).map(str::len).max();
    assert_eq!((longest, answer.finish.as_str()), (Some(41), "stop"));
}

#[test]
fn only_the_end_follows_the_closing_brace_and_each_choice_finishes_once() {
    let served = Served::new(prefers(&[NEWLINE, SPACE]));
    let answers = Answer::of_stream(&served.stream(&ask(json!({"json_schema": score_schema(), "n": 3}))));
    assert_eq!(answers.len(), 3);
    assert!(answers.iter().all(|answer| answer.content.ends_with('}') && answer.finish == "stop"), "{answers:?}");
    let last = served.socket().ask(start(1, Some(&score_schema()), json!({}))).steps.pop().unwrap().odds.unwrap();
    assert_eq!(
        (last.allowed, last.after.iter().map(|end| end.token.id).collect::<Vec<_>>()),
        (2, vec![END, OTHER_END])
    );
}

#[test]
fn the_zeros_of_a_number_stop() {
    let model = scripted(|_, output, logits| {
        let next = if output.is_empty() { &b"1"[..] } else { b"0.e" };
        (0u8..).zip(next).for_each(|(rank, &byte)| logits[usize::from(byte)] = 60.0 - 15.0 * f32::from(rank));
    });
    let answer = Served::new(model).chat(&ask(json!({"json_schema": {"type": "number"}, "budget": false})));
    assert_eq!(answer.content, format!("1{}.{}e000", "0".repeat(19), "0".repeat(20)));
    assert_eq!(answer.finish, "stop");
}

#[test]
fn a_cut_tool_call_is_length_in_both_modes() {
    let arguments = r#"{"name": "Ada", "admin": true}"#;
    let served = Served::new(writes(&hermes::write("add", arguments)));
    let body =
        ask(json!({"tools": [tool("add", person_schema())], "tool_choice": "required", "parallel_tool_calls": false}));
    let full = served.post(CHAT, &body).ok()["usage"]["completion_tokens"].as_u64().unwrap();
    let mut closed = 0;
    for max_tokens in 1..=full {
        let cut = served.chat_both_ways(&with(body.clone(), json!({"max_tokens": max_tokens, "budget": false})));
        assert_eq!(
            (cut.finish.as_str(), cut.steered),
            (if max_tokens < full { "length" } else { "tool_calls" }, false)
        );
        assert!(
            cut.calls.iter().all(|(_, written)| arguments.starts_with(written)) && cut.content.is_empty(),
            "{cut:?}"
        );

        // With the budget on, the call is refused at once or is whole.
        let body = with(body.clone(), json!({"max_tokens": max_tokens}));
        if closed == 0 && served.post(CHAT, &body).status == 400 {
            assert_says(served.stream(&body).error(400), &["needs"]);
            continue;
        }
        let answer = served.chat_both_ways(&body);
        assert_valid(&person_schema(), &answer.calls[0].1);
        assert_eq!(answer.finish, if answer.steered { "length" } else { "tool_calls" });
        assert!(answer.steered || answer.calls[0].1 == arguments);
        closed += usize::from(answer.steered);
    }
    assert!(closed > 0);
}

#[test]
fn no_end_token_or_stop_token_ends_a_string_whatever_its_bias() {
    let stop = u32::from(b'x');
    let schema = object(json!({"text": {"type": "string", "minLength": 5, "maxLength": 8}}));
    let bias = json!({END.to_string(): 100, OTHER_END.to_string(): 100, stop.to_string(): 1e9});
    let body = ask(json!({"json_schema": schema, "stop_token_ids": [stop], "logit_bias": bias}));
    let answer = Served::new(prefers(&[OTHER_END, END, stop])).chat_both_ways(&body);
    assert_valid(&schema, &answer.content);
    assert_eq!(answer.finish, "stop");
}

#[test]
fn each_end_token_stops_a_complete_text_and_is_not_content() {
    for end in [END, OTHER_END, u32::from(b'!')] {
        let served = Served::new(prefers(&[end, b'a'.into()]));
        let answer = served.chat_both_ways(&ask(json!({"guided_regex": "a{3,}", "stop_token_ids": [b'!']})));
        assert_eq!((answer.content.as_str(), answer.finish.as_str()), ("aaa", "stop"));
    }
}

#[test]
fn min_tokens_yields_to_the_constraint() {
    let served = Served::new(prefers(&[END, b'a'.into()]));
    let content = |more| served.chat(&with(ask(json!({"min_tokens": 5})), more)).content;
    assert_eq!(content(json!({})), "aaaaa");
    assert_eq!(content(json!({"guided_regex": "a+"})), "aaaaa");
    assert_eq!(content(json!({"guided_regex": "a{1,2}"})), "aa");
    let mut message = start(1, None, json!({"min_tokens": 5}));
    message["request"]["constraint"] = json!({"regex": "a{1,2}"});
    assert_eq!(served.socket().ask(message).tokens(), [97, 97, END]);
}
