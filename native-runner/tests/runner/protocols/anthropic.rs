use super::*;

#[test]
fn reasoning_text_and_calls_are_blocks() {
    let tools =
        json!([{"name": "rate", "input_schema": score_schema()}, {"name": "big", "input_schema": big_schema()}]);
    let (served, body) = (busy_agent(), ask(json!({"tools": tools, "thinking": {"type": "adaptive"}, "exact": true})));
    let reply = served.post(MESSAGES, &body);
    assert_says(reply.text(), &[&format!(r#""name":"big","input":{BIG}}}"#)]);
    let message = reply.ok();
    let content = message["content"].as_array().unwrap();
    assert_eq!(content[0], json!({"type": "thinking", "thinking": "Hm é.", "signature": "railmask:"}));
    assert_eq!(content[1], json!({"type": "text", "text": "So."}));
    assert_eq!(content[2], json!({"type": "tool_use", "id": content[2]["id"], "name": "rate", "input": {"score": 4}}));
    assert!(content[2]["id"] != content[3]["id"] && message["stop_reason"] == "tool_use", "{message}");

    let events = typed_events(&served, MESSAGES, &body);
    let block = ["content_block_start", "content_block_delta", "content_block_stop"];
    assert_eq!(
        stages(&events),
        [&["message_start"], &block.repeat(4)[..], &["message_delta", "message_stop"]].concat()
    );
    let texts = ["thinking", "text", "partial_json"].map(|field| joined(&events, &format!("/delta/{field}")));
    assert_eq!(texts, ["Hm é.", "So.", &format!(r#"{{"score": 4}}{BIG}"#)]);

    // The second request found the prompt in a slot.
    let usage = &events[events.len() - 2]["usage"];
    let (read, cached) = (usage["input_tokens"].as_u64().unwrap(), usage["cache_read_input_tokens"].as_u64().unwrap());
    assert!(cached > read && message["usage"]["input_tokens"] == read + cached, "{usage}");
    assert_eq!(served.post("/v1/messages/count_tokens?beta=true", &body).ok(), json!({"input_tokens": read + cached}));
}

#[test]
fn omitted_thinking_travels_in_the_signature() {
    let (served, body) =
        (thinker("<think>Hm.</think>So."), ask(json!({"thinking": {"type": "adaptive", "display": "omitted"}})));
    let expected = json!({"type": "thinking", "thinking": "", "signature": "railmask:Hm."});
    assert_eq!(served.post(MESSAGES, &body).ok()["content"][0], expected);
    let events = typed_events(&served, MESSAGES, &body);
    assert_eq!([joined(&events, "/delta/thinking"), joined(&events, "/delta/signature")], ["", "railmask:Hm."]);
}

#[test]
fn the_stop_reason_says_what_ended_the_output() {
    let end = |served: &Served, more: Value| {
        let body = ask(more);
        let (message, events) = (served.post(MESSAGES, &body).ok(), typed_events(served, MESSAGES, &body));
        let delta = &events[events.len() - 2]["delta"];
        assert_eq!(
            (&delta["stop_reason"], &delta["stop_sequence"]),
            (&message["stop_reason"], &message["stop_sequence"])
        );
        json!([message["content"][0]["text"], message["stop_reason"], message["stop_sequence"]])
    };
    let served = Served::new(writes("One. Two."));
    assert_eq!(end(&served, json!({"stop_sequences": ["Three"]})), json!(["One. Two.", "end_turn", null]));
    assert_eq!(end(&served, json!({"stop_sequences": ["Two", ". T"]})), json!(["One", "stop_sequence", ". T"]));
    assert_eq!(end(&served, json!({"stop_sequences": ["One"]})), json!(["", "stop_sequence", "One"]));
    assert_eq!(end(&served, json!({"max_tokens": 3})), json!(["One", "max_tokens", null]));
    let mut small = writes("One. Two.");
    small.limits.context = 11;
    assert_eq!(
        end(&Served::new(small), json!({"max_tokens": 99})),
        json!(["One", "model_context_window_exceeded", null])
    );
}

#[test]
fn a_prompt_that_is_too_long_can_be_counted_and_is_refused_in_the_words_that_clients_look_for() {
    let (served, body) = (Served::new(writes("Hi")), ask(json!({"system": "a".repeat(5000)})));
    assert!(served.post("/v1/messages/count_tokens", &body).ok()["input_tokens"].as_u64() > Some(5000));
    assert!(text(&served.post(MESSAGES, &body).json()["error"]["message"]).starts_with("prompt is too long"));
}

#[test]
fn a_stream_that_fails_ends_with_an_error() {
    let last = typed_events(&failing(), MESSAGES, &ask(json!({}))).pop().unwrap();
    assert_eq!([&last["type"], &last["error"]["type"]], ["error", "api_error"]);
}

#[test]
fn a_prompt_that_is_wholly_cached_still_has_an_input_token() {
    // The output starts with forced tokens, so the model need not read the prompt's last token again.
    let (served, body) = (Served::new(babbles()), ask(json!({"guided_regex": "Answer: [a-z]"})));
    let whole = served.post(MESSAGES, &body).ok()["usage"]["input_tokens"].as_u64().unwrap();
    let usage = served.post(MESSAGES, &body).ok()["usage"].take();
    assert_eq!(json!([usage["input_tokens"], usage["cache_read_input_tokens"]]), json!([1, whole - 1]));
}
