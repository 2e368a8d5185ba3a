use railmask_tiny_model::TinyModel;

use super::*;

#[track_caller]
fn lines(reply: &Reply) -> Vec<Value> {
    assert_eq!(reply.headers["content-type"], "application/x-ndjson", "{}", reply.text());
    reply.text().lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

#[test]
fn a_chat_streams_unless_told_not_to_and_each_call_comes_whole() {
    let tools = json!([tool("rate", score_schema()), tool("big", big_schema())]);
    let (served, body) = (busy_agent(), ask(json!({"tools": tools, "exact": true})));
    let (streamed, whole) =
        (served.post(OLLAMA_CHAT, &body), served.post(OLLAMA_CHAT, &with(body, json!({"stream": false}))));
    for (reply, lines) in [(&streamed, lines(&streamed)), (&whole, vec![whole.ok()])] {
        assert_eq!([joined(&lines, "/message/thinking"), joined(&lines, "/message/content")], ["Hm é.", "So."]);
        let calls = [
            r#"{"index":0,"name":"rate","arguments":{"score": 4}}"#,
            &format!(r#"{{"index":1,"name":"big","arguments":{BIG}}}"#),
        ];
        assert_says(reply.text(), &calls);
        let (last, earlier) = lines.split_last().unwrap();
        assert!(
            earlier.iter().all(|line| line["done"] == false) && last["done"] == true && last["done_reason"] == "stop"
        );
    }
}

#[test]
fn a_call_is_on_one_line_and_is_left_out_if_it_is_cut() {
    let served = Served::new(writes(&call("rate", "{\n\"score\": 4\n}")));
    let body = ask(json!({"tools": [tool("rate", score_schema())], "exact": true}));
    let whole = lines(&served.post(OLLAMA_CHAT, &body));
    assert_eq!(whole[0]["message"]["tool_calls"][0]["function"]["arguments"], json!({"score": 4}));
    let options = json!({"budget": false, "options": {"num_predict": whole[1]["eval_count"].as_u64().unwrap() - 6}});
    let cut = lines(&served.post(OLLAMA_CHAT, &with(body, options)));
    assert_eq!(
        json!([cut.len(), cut[0]["done_reason"], cut[0]["message"]]),
        json!([1, "length", {"role": "assistant", "content": ""}])
    );
}

#[test]
fn generate_goes_through_the_template_unless_it_is_raw() {
    let served = thinker("<think>Hm.</think>{}");
    let generate = |body: Value| served.post("/api/generate", &with(body, json!({"stream": false}))).ok();
    let reply = generate(json!({"prompt": "Go", "format": "json", "logprobs": true}));
    assert_eq!(json!([reply["thinking"], reply["response"], reply["prompt_eval_count"]]), json!(["Hm.", "{}", 5]));
    assert_eq!(joined(reply["logprobs"].as_array().unwrap(), "/token"), "<think>Hm.</think>{}");
    let reply = generate(json!({"prompt": "Go<|assistant|>", "raw": true}));
    assert_eq!(json!([reply["response"], reply["prompt_eval_count"]]), json!(["<think>Hm.</think>{}", 3]));
    assert_eq!(generate(json!({"model": "any"}))["done_reason"], "load");
}

#[test]
fn show_lists_what_the_model_can_do() {
    let capabilities = |served: Served| served.post("/api/show", &json!({"model": "any"})).ok()["capabilities"].take();
    assert_eq!(capabilities(thinker("")), json!(["completion", "tools", "thinking"]));
    assert_eq!(capabilities(Served::new(babbles())), json!(["completion", "tools"]));
}

#[test]
fn a_stream_that_fails_ends_with_an_error() {
    let last = lines(&failing().post(OLLAMA_CHAT, &ask(json!({})))).pop().unwrap();
    assert!(last["error"].is_string() && last["code"] == "non_finite_logits", "{last}");
}

#[test]
fn the_model_is_listed_with_the_size_of_its_weights() {
    let served = Served::tiny(TinyModel::default());
    let listed = served.get("/api/tags").ok()["models"][0].take();
    let shown = served.post("/api/show", &json!({"model": "any"})).ok();
    let parameters = shown["model_info"]["general.parameter_count"].as_u64().unwrap();
    // A tiny model's weights are 32-bit floats.
    assert!(parameters > 1000 && listed["size"] == 4 * parameters, "{listed}");
    assert_eq!(listed["details"]["parameter_size"], format!("{}K", (parameters + 500) / 1000));
}
