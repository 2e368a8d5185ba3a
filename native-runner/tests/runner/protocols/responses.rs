use railmask::runner::RunnerOptions;
use railmask::server::ServerOptions;

use super::*;

fn function(name: &str, parameters: Value) -> Value {
    json!({"type": "function", "name": name, "parameters": parameters})
}

/// The output items of a response, without their ids.
fn items(response: &Value) -> Vec<Value> {
    let without_ids = |mut item: Value| {
        item.as_object_mut().unwrap().retain(|name, _| !name.ends_with("id"));
        item
    };
    response["output"].as_array().unwrap().iter().cloned().map(without_ids).collect()
}

/// Asks with and without streaming, and checks that the events add up to the whole response.
#[track_caller]
fn both_ways(served: &Served, body: &Value) -> (Value, Vec<Value>) {
    let (whole, events) = (served.post(RESPONSES, body).ok(), typed_events(served, RESPONSES, body));
    let last = &events.last().unwrap()["response"];
    assert_eq!((items(last), &last["status"]), (items(&whole), &whole["status"]));
    assert!(events.iter().enumerate().all(|(number, event)| event["sequence_number"] == number));
    for (index, item) in last["output"].as_array().unwrap().iter().enumerate() {
        let own = Vec::from_iter(events.iter().filter(|event| event["output_index"] == index).cloned());
        assert_eq!((&own[0]["item"]["id"], &own[own.len() - 1]["item"]), (&item["id"], item));
        let whole_text = ["/content/0/text", "/arguments", "/input"].map(|at| joined(std::slice::from_ref(item), at));
        assert_eq!(joined(&own, "/delta"), whole_text.concat());
    }
    (whole, events)
}

#[test]
fn reasoning_text_and_calls_are_items() {
    let namespace = json!({"type": "namespace", "name": "judge", "tools": [function("rate", score_schema())]});
    let served =
        thinker(&format!("<think>Hm é.</think>So.{}\n{}", call("judge__rate", r#"{"score": 4}"#), call("big", BIG)));
    let body = json!({"input": "Go", "tools": [namespace, function("big", big_schema())], "exact": true});
    let (response, events) = both_ways(&served, &body);
    let said = json!({"type": "output_text", "text": "So.", "annotations": [], "logprobs": []});
    let expected = [
        json!({"type": "reasoning", "summary": [], "content": [{"type": "reasoning_text", "text": "Hm é."}]}),
        json!({"type": "message", "role": "assistant", "content": [said]}),
        json!({"type": "function_call", "namespace": "judge", "name": "rate", "arguments": r#"{"score": 4}"#}),
        json!({"type": "function_call", "name": "big", "arguments": BIG}),
    ];
    assert_eq!(items(&response), expected.map(|item| with(item, json!({"status": "completed"}))));
    assert_ne!(response["output"][2]["call_id"], response["output"][3]["call_id"]);
    assert_eq!((&response["status"], &response["temperature"]), (&json!("completed"), &json!(0.8)));
    assert_eq!(response["usage"]["output_tokens_details"]["reasoning_tokens"], 1 + "Hm é.".len());
    let start = "created in_progress output_item.added content_part.added reasoning_text.delta reasoning_text.done \
                 content_part.done output_item.done output_item.added content_part.added output_text.delta \
                 output_text.done content_part.done output_item.done output_item.added function_call_arguments.delta \
                 function_call_arguments.done output_item.done";
    let stages = stages(&events).join(" ").replace("response.", "");
    assert!(stages.starts_with(start) && stages.ends_with("output_item.done completed"), "{stages}");
}

#[test]
fn a_custom_tool_gets_text_and_a_search_an_object() {
    let calls = [call("patch", r#"{"input": "a \"b\"\né"}"#), call("tool_search", r#"{"score": 4}"#)];
    let search = json!({"type": "tool_search", "execution": "client", "parameters": score_schema()});
    let body = json!({"input": "Go", "tools": [{"type": "custom", "name": "patch"}, search]});
    let expected = [
        json!({"type": "custom_tool_call", "name": "patch", "input": "a \"b\"\né", "status": "completed"}),
        json!({"type": "tool_search_call", "execution": "client", "arguments": {"score": 4}, "status": "completed"}),
    ];
    assert_eq!(items(&both_ways(&Served::new(writes(&calls.join("\n"))), &body).0), expected);
}

#[test]
fn a_response_at_the_limit_is_incomplete_and_says_whether_it_is_valid() {
    let served = Served::new(babbles());
    let (cut, events) = both_ways(&served, &json!({"input": "Go", "max_output_tokens": 3, "seed": 1}));
    assert_eq!(events.last().unwrap()["type"], "response.incomplete");
    let end = |response: &Value| json!([response["status"], response["output"][0]["status"], response["steered"]]);
    assert_eq!(end(&cut), json!(["incomplete", "incomplete", false]));
    assert_eq!(cut["incomplete_details"]["reason"], "max_output_tokens");

    let body = json!({"input": "Go", "max_output_tokens": 3, "guided_regex": "a+b", "logit_bias": {"97": 99}});
    assert_eq!(end(&both_ways(&served, &body).0), json!(["incomplete", "completed", true]));
    let body = with(body, json!({"steered_as_stop": true}));
    assert_eq!(end(&both_ways(&served, &body).0), json!(["completed", "completed", true]));
}

#[test]
fn log_probabilities_come_with_the_text() {
    let (response, _) = both_ways(&Served::new(writes("Hi")), &json!({"input": "Go", "top_logprobs": 2}));
    let logprobs = response["output"][0]["content"][0]["logprobs"].as_array().unwrap();
    assert_eq!((joined(logprobs, "/token"), logprobs[0]["top_logprobs"].as_array().unwrap().len()), ("Hi".into(), 2));
}

#[test]
fn a_stored_response_can_be_continued_read_and_deleted() {
    let served = Served::new(writes("Hi"));
    let first = served.post(RESPONSES, &json!({"instructions": "Only now.", "input": "One"})).ok();
    let body = json!({"previous_response_id": first["id"], "input": "Two"});
    let second = typed_events(&served, RESPONSES, &body).pop().unwrap()["response"].take();
    let count = |body: Value| served.post("/v1/responses/input_tokens", &body).ok()["input_tokens"].take();
    // Each message takes a token for each byte, and two more; one more opens the assistant's turn.
    assert_eq!(second["usage"]["input_tokens"], "OneHiTwo".len() + 7);
    assert_eq!(count(json!({"previous_response_id": second["id"], "input": "3"})), "OneHiTwoHi3".len() + 11);
    let input = json!([{"role": "user", "content": "One"}, {"id": first["output"][0]["id"]}, {"role": "user", "content": "Two"}]);
    assert_eq!(count(json!({"input": input})), second["usage"]["input_tokens"]);

    let path = format!("{RESPONSES}/{}", text(&first["id"]));
    assert_eq!(served.get(&path).ok(), first);
    assert_eq!(served.send("DELETE", &path, &[], b"").ok()["deleted"], true);
    served.get(&path).error(404);
    assert_says(served.post(RESPONSES, &body).error(400), &["previous_response_id", "send the whole conversation"]);
}

#[test]
fn a_tool_that_an_item_added_stays_for_the_responses_that_follow() {
    let served = Served::new(writes(&call("rate", r#"{"score": 4}"#)));
    let added = json!({"type": "additional_tools", "role": "developer", "tools": [function("rate", score_schema())]});
    let first = served.post(RESPONSES, &json!({"input": [added, {"role": "user", "content": "Go"}]})).ok();
    let result = json!({"type": "function_call_output", "call_id": first["output"][0]["call_id"], "output": "Again"});
    let second = served.post(RESPONSES, &json!({"previous_response_id": first["id"], "input": [result]})).ok();
    assert_eq!(second["output"][0]["name"], "rate");

    let stricter = json!({"type": "object", "properties": {"score": {"const": 2}}, "required": ["score"]});
    let body = json!({"previous_response_id": first["id"], "input": [result], "tools": [function("rate", stricter)]});
    let arguments = served.post(RESPONSES, &body).ok()["output"][0]["arguments"].take();
    assert_eq!(serde_json::from_str::<Value>(text(&arguments)).unwrap(), json!({"score": 2}));
}

#[test]
fn a_response_that_is_deleted_or_not_stored_cannot_be_replayed() {
    let served = Served::new(writes("Hi"));
    let is_listed = |word| served.get("/requests").ok().to_string().contains(word);
    let kept = served.post(RESPONSES, &json!({"input": "Kept"})).ok();
    served.post(RESPONSES, &json!({"input": "Private", "store": false})).ok();
    assert!(is_listed("Kept") && !is_listed("Private"));
    served.send("DELETE", &format!("{RESPONSES}/{}", text(&kept["id"])), &[], b"").ok();
    assert!(!is_listed("Kept"));
}

#[test]
fn nothing_is_stored_if_the_request_or_the_server_says_so() {
    for (keep_recent, store) in [(true, false), (false, true)] {
        let options = ServerOptions { keep_recent, ..ServerOptions::default() };
        let served = Served::with(writes("Hi").load(), RunnerOptions::default(), options);
        let response = served.post(RESPONSES, &json!({"input": "Go", "store": store})).ok();
        assert_eq!(response["store"], false);
        served.get(&format!("{RESPONSES}/{}", text(&response["id"]))).error(404);
    }
}

#[test]
fn a_stream_that_fails_ends_with_a_failed_response() {
    let last = typed_events(&failing(), RESPONSES, &json!({"input": "Go"})).pop().unwrap();
    let error = &last["response"]["error"];
    assert_eq!(
        json!([last["type"], error["code"], error["type"]]),
        json!(["response.failed", "server_error", "non_finite_logits"])
    );
}
