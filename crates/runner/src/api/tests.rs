//! What each protocol's bodies mean, as the one request type.

use railmask_engine::Source;
use railmask_protocol::{Chat, Role, Tool, ToolChoice};
use serde_json::{Value, json};

use super::anthropic::MessagesBody;
use super::responses::{Context, History, ResponsesBody};
use super::*;

type Parser = fn(&Value) -> Result<Body, BadField>;

/// It has one item, of a megabyte.
struct OneItem;

impl History for OneItem {
    fn response(&self, _: &str) -> Option<(Context, Vec<String>)> {
        None
    }

    fn item(&self, id: &str) -> Option<String> {
        (id == "large").then(|| json!({"role": "assistant", "content": "a".repeat(1 << 20)}).to_string())
    }
}

fn completion(body: &Value) -> Result<Body, BadField> {
    Body::parse(&body.to_string(), Route::Chat, &Request::default())
}

fn response(body: &Value) -> Result<Body, BadField> {
    Ok(ResponsesBody::parse(&body.to_string(), &Request::default(), &OneItem)?.body)
}

fn message(body: &Value) -> Result<Body, BadField> {
    Ok(MessagesBody::parse(&body.to_string(), &Request::default())?.body)
}

fn ollama_chat(body: &Value) -> Result<Body, BadField> {
    Ok(ollama::parse(&body.to_string(), Route::Chat, &Request::default())?.unwrap())
}

/// A body with one message, in the field that `parse` reads, and with the members of `more`.
fn greeting(field: &str, more: Value) -> Value {
    let mut body = json!({field: [{"role": "user", "content": "Hi"}]});
    body.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    body
}

#[track_caller]
fn request_of(parse: Parser, body: Value) -> Request {
    let mut body = parse(&body).unwrap();
    assert_eq!(body.warnings, [""; 0]);
    body.requests.remove(0)
}

#[track_caller]
fn chat_of(body: &Body) -> &Chat {
    match &body.requests[0].prompt {
        Prompt::Chat(chat) => chat,
        other => panic!("{other:?}"),
    }
}

fn turns(chat: &Chat) -> Vec<(Role, &str)> {
    chat.messages.iter().map(|message| (message.role, message.content.as_str())).collect()
}

#[test]
fn one_tool_loop_is_the_same_request_in_every_protocol() {
    let schema = json!({"type": "object", "properties": {"z": {"type": "integer"}, "a": {}}});
    let tools =
        json!([{"type": "function", "function": {"name": "f", "description": "Does it.", "parameters": schema}}]);
    let call = |id, arguments: Value| json!({"id": id, "function": {"name": "f", "arguments": arguments}});
    let expected = request_of(
        completion,
        json!({
            "messages": [
                {"role": "system", "content": "Be brief."},
                {"role": "user", "content": "Go"},
                {"role": "assistant", "reasoning_content": "Hm.", "content": "So.",
                 "tool_calls": [call("a", json!(r#"{"z":1}"#)), call("b", json!("{}"))]},
                {"role": "tool", "tool_call_id": "a", "content": "one"},
                {"role": "tool", "tool_call_id": "b", "content": "two"},
                {"role": "user", "content": "Thanks"},
            ],
            "tools": tools, "reasoning_effort": "low", "max_tokens": 9, "temperature": 0.5, "stop": ["END"],
            "response_format": {"type": "json_schema", "json_schema": {"name": "n", "schema": schema}},
        }),
    );
    assert_eq!((expected.settings.think, expected.settings.reasoning_effort.as_deref()), (Some(true), Some("low")));

    let body = json!({
        "instructions": "Be brief.",
        "input": [
            {"type": "message", "id": "msg_1", "role": "user", "content": [{"type": "input_text", "text": "Go"}]},
            {"type": "reasoning", "summary": [], "content": [{"type": "reasoning_text", "text": "Hm."}]},
            {"role": "assistant", "content": [{"type": "output_text", "text": "So.", "annotations": []}]},
            {"type": "function_call", "call_id": "a", "name": "f", "arguments": r#"{"z":1}"#},
            {"type": "function_call", "call_id": "b", "name": "f", "arguments": "{}"},
            {"type": "function_call_output", "call_id": "a", "output": "one"},
            {"type": "function_call_output", "call_id": "b", "output": [{"type": "input_text", "text": "two"}]},
            {"role": "user", "content": "Thanks"},
        ],
        "tools": [{"type": "function", "name": "f", "description": "Does it.", "parameters": schema, "strict": false}],
        "reasoning": {"effort": "low", "summary": "auto"}, "max_output_tokens": 9, "temperature": 0.5, "stop": ["END"],
        "text": {"format": {"type": "json_schema", "name": "n", "strict": true, "schema": schema}},
        "store": false, "include": ["reasoning.encrypted_content"], "prompt_cache_key": "k", "client_metadata": {"a": "b"},
    });
    assert_eq!(request_of(response, body), expected);

    let body = json!({
        "system": [
            {"type": "text", "text": "x-anthropic-billing-header: cc_version=2"},
            {"type": "text", "text": "Be brief.", "cache_control": {"type": "ephemeral"}},
        ],
        "messages": [
            {"role": "user", "content": "Go"},
            {"role": "assistant", "content": [
                {"type": "thinking", "thinking": "", "signature": "railmask:Hm."},
                {"type": "text", "text": "So."},
                {"type": "tool_use", "id": "a", "name": "f", "input": {"z": 1}},
                {"type": "tool_use", "id": "b", "name": "f", "input": {}},
            ]},
            {"role": "user", "content": [
                {"type": "tool_result", "tool_use_id": "a", "content": "one"},
                {"type": "tool_result", "tool_use_id": "b", "content": [{"type": "text", "text": "two"}]},
                {"type": "text", "text": "Thanks"},
            ]},
        ],
        "tools": [{"name": "f", "description": "Does it.", "input_schema": schema}],
        "thinking": {"type": "adaptive"}, "max_tokens": 9, "temperature": 0.5, "stop_sequences": ["END"],
        "output_config": {"effort": "low", "format": {"type": "json_schema", "schema": schema}},
        "metadata": {"user_id": "u"}, "context_management": {"edits": [{"type": "clear_thinking_20251015", "keep": "all"}]},
    });
    assert_eq!(request_of(message, body), expected);

    let body = json!({
        "messages": [
            {"role": "system", "content": "Be brief."},
            {"role": "user", "content": "Go"},
            {"role": "assistant", "thinking": "Hm.", "content": "So.",
             "tool_calls": [call("a", json!({"z": 1})), call("b", json!({}))]},
            {"role": "tool", "content": "one"},
            {"role": "tool", "content": "two"},
            {"role": "user", "content": "Thanks"},
        ],
        "tools": tools, "think": "low", "format": schema, "keep_alive": "5m",
        "options": {"num_predict": 9, "temperature": 0.5, "stop": ["END"], "num_ctx": 8192, "mirostat": 0},
    });
    assert_eq!(request_of(ollama_chat, body), expected);
}

#[test]
fn a_custom_tool_is_a_function_of_one_string() {
    let format = json!({"syntax": "regex", "definition": "on|off"});
    let nested = json!({
        "messages": [{"role": "assistant", "tool_calls": [{"id": "a", "type": "custom", "custom": {"name": "lamp", "input": "o\"n"}}]}],
        "tools": [{"type": "custom", "custom": {"name": "lamp", "format": {"type": "grammar", "grammar": format}}}],
        "tool_choice": {"type": "allowed_tools", "allowed_tools": {"mode": "required", "tools": [{"type": "custom", "custom": {"name": "lamp"}}]}},
    });
    let flat = json!({
        "input": [{"type": "custom_tool_call", "call_id": "a", "name": "lamp", "input": "o\"n"}],
        "tools": [{"type": "custom", "name": "lamp", "format": {"type": "grammar", "syntax": "regex", "definition": "on|off"}}],
        "tool_choice": {"type": "allowed_tools", "mode": "required", "tools": [{"type": "custom", "name": "lamp"}]},
    });
    let body = completion(&nested).unwrap();
    let chat = chat_of(&body);
    assert_eq!(chat.tools, [Tool::custom("lamp".into(), None, Some(Source::Regex("on|off".into())))]);
    assert_eq!(chat.messages[0].tool_calls[0].arguments, r#"{"input": "o\"n"}"#);
    assert_eq!((&chat.tool_choice, chat.allowed_tools.as_deref()), (&ToolChoice::Required, Some(&["lamp".into()][..])));
    assert_eq!(request_of(response, flat), body.requests[0]);
}

#[test]
fn tools_come_from_namespaces_searches_and_items_too() {
    let function = |name| json!({"type": "function", "name": name});
    let namespace =
        |name, tool| json!({"type": "namespace", "name": name, "description": "About.", "tools": [function(tool)]});
    let body = json!({
        "tools": [namespace("mcp__files__", "read"), {"type": "web_search"}, {"type": "tool_search", "execution": "client"}],
        "input": [
            {"type": "additional_tools", "role": "developer", "tools": [namespace("functions", "wait")]},
            {"type": "tool_search_call", "call_id": "a", "execution": "client", "arguments": {"query": "time"}},
            {"type": "tool_search_output", "call_id": "a", "tools": [namespace("clock", "sleep"), function("wait")]},
            {"type": "function_call", "call_id": "b", "namespace": "clock", "name": "sleep", "arguments": "{}"},
            {"type": "function_call_output", "call_id": "b", "output": [{"type": "input_image", "image_url": "data:"}]},
        ],
    });
    let body = response(&body).unwrap();
    let chat = chat_of(&body);
    let names = Vec::from_iter(chat.tools.iter().map(|tool| tool.name.as_str()));
    assert_eq!(names, ["mcp__files__read", "tool_search", "wait", "clock__sleep"]);
    assert_eq!(chat.tools[0].description.as_deref(), Some("About."));
    assert_eq!(chat.messages[1].content, "clock__sleep, wait can now be called.");
    assert_eq!(chat.messages[2].tool_calls[0].name, "clock__sleep");
    assert!(chat.messages[3].content.contains("not text"));
    let places = Vec::from_iter(body.warnings.iter().filter_map(|warning| warning.split(' ').next()));
    assert_eq!(places, ["input[4].output[0].type", "tools[1].type"]);
}

#[test]
fn anthropics_blocks_become_text() {
    let document = json!({"type": "document", "title": "T", "source": {"type": "text", "data": "D"}});
    let result = json!({"type": "tool_result", "tool_use_id": "a", "is_error": true, "content": "no file"});
    let body = json!({"messages": [
        {"role": "user", "content": [document, {"type": "text", "text": "Sum up"}]},
        {"role": "assistant", "content": [{"type": "redacted_thinking", "data": "x"}, {"type": "tool_use", "id": "a", "name": "f"}]},
        {"role": "user", "content": [result]},
        {"role": "system", "content": "Go on.", "output_config": {"effort": "high"}},
    ]});
    let body = message(&body).unwrap();
    let expected =
        [(Role::User, "T\nD\nSum up"), (Role::Assistant, ""), (Role::Tool, "Error: no file"), (Role::System, "Go on.")];
    assert_eq!(turns(chat_of(&body)), expected);
    assert_eq!(body.requests[0].settings.reasoning_effort.as_deref(), Some("high"));
}

#[test]
fn a_hint_that_cannot_be_followed_gets_a_warning() {
    let places =
        |body: Body| Vec::from_iter(body.warnings.iter().map(|text| text.split(' ').next().unwrap().to_owned()));
    let hints = json!({"reasoning": {"summary": "detailed"}, "text": {"verbosity": "low"}, "truncation": "auto"});
    let expected = ["reasoning.summary", "text.verbosity", "truncation"];
    assert_eq!(places(response(&greeting("input", hints)).unwrap()), expected);
    let cited = json!({"type": "document", "source": {"type": "text", "data": "D"}, "citations": {"enabled": true}});
    let edits = json!({"edits": [{"type": "clear_tool_uses_20250919"}]});
    let body = json!({"messages": [{"role": "user", "content": [cited]}], "context_management": edits});
    let expected = ["messages[0].content[0].citations", "context_management.edits[0].type"];
    assert_eq!(places(message(&body).unwrap()), expected);
    assert_eq!(places(ollama_chat(&greeting("messages", json!({"truncate": true}))).unwrap()), ["truncate"]);
}

#[test]
fn in_anthropics_api_a_model_thinks_only_when_it_is_asked_to() {
    let thinking = |more| {
        let settings = request_of(message, greeting("messages", more)).settings;
        (settings.think, settings.think_budget)
    };
    assert_eq!(thinking(json!({})), (Some(false), None));
    assert_eq!(thinking(json!({"thinking": {"type": "enabled", "budget_tokens": 7}})), (Some(true), Some(7)));
    assert_eq!(thinking(json!({"thinking": {"type": "disabled"}, "output_config": {"effort": "low"}})).0, Some(false));
}

#[test]
fn anthropic_and_ollama_continue_a_last_message_of_the_assistant() {
    let ending = |parse: Parser, text| {
        let body =
            parse(&json!({"messages": [{"role": "user", "content": "Hi"}, {"role": "assistant", "content": text}]}));
        let chat = chat_of(body.as_ref().unwrap());
        (chat.continue_final_message, chat.messages.len())
    };
    for parse in [message, ollama_chat] {
        assert_eq!([ending(parse, "One,"), ending(parse, "")], [(true, 2), (false, 1)]);
    }
    assert_eq!(ending(completion, "One,"), (false, 2));
}

#[test]
fn ollamas_results_find_their_calls_by_name() {
    let call = |name| json!({"function": {"name": name, "arguments": {}}});
    let result = |name| json!({"role": "tool", "tool_name": name, "content": ""});
    let calls = json!({"role": "assistant", "tool_calls": [call("f"), call("g"), call("f")]});
    let body = ollama_chat(&json!({"messages": [calls, result("g"), result("f"), result("f")]})).unwrap();
    let ids = Vec::from_iter(chat_of(&body).messages.iter().filter_map(|message| message.tool_call_id.as_deref()));
    assert_eq!(ids, ["call_0_1", "call_0_0", "call_0_2"]);
}

#[test]
fn what_cannot_be_honoured_is_refused_by_its_path() {
    let check = |parse: Parser, field, cases: Value| {
        for (path, more) in cases.as_object().unwrap() {
            assert_eq!(parse(&greeting(field, more.clone())).err().map(|bad| bad.name).as_ref(), Some(path), "{more}");
        }
    };
    let (function, schema) = (json!({"type": "function", "name": "f"}), json!({"type": "json_schema", "schema": {}}));
    check(
        completion,
        "messages",
        json!({
            "add_generation_prompt": {"continue_final_message": true, "add_generation_prompt": true},
            "tools[0].custom.format.grammar.syntax": {"tools": [{"type": "custom", "custom": {
                "name": "f", "format": {"type": "grammar", "grammar": {"syntax": "peg", "definition": ""}}}}]},
            "tool_choice.allowed_tools.tools": {"tool_choice": {"type": "allowed_tools", "allowed_tools": {"mode": "auto"}}},
        }),
    );
    check(
        response,
        "input",
        json!({
            "input": {"input": []},
            "background": {"background": true},
            "conversation": {"conversation": "c"},
            "previous_response_id": {"previous_response_id": "resp_1"},
            "input[0].id": {"input": [{"id": "absent"}]},
            "input[7].id": {"input": vec![json!({"type": "item_reference", "id": "large"}); 9]},
            "input[0].type": {"input": [{"type": "web_search_call"}]},
            "input[0].content[0].type": {"input": [{"role": "user", "content": [{"type": "input_file", "file_url": "u"}]}]},
            "tools[0].type": {"tools": [{"type": "web_search"}]},
            "tools[1].name": {"tools": [function, function]},
            "tools[256].name": {"tools": Vec::from_iter((0..300).map(|n| json!({"type": "custom", "name": n.to_string()})))},
            "tools[0].grammar": {"tools": [{"type": "custom", "name": "f", "grammar": "start: \"a\""}]},
            "tool_choice.type": {"tools": [function, {"type": "mcp"}], "tool_choice": {"type": "mcp"}},
            "text.format.schema": {"text": {"format": {"type": "json_schema", "name": "n"}}},
            "text.schema": {"text": {"schema": {"type": "object"}}},
            "guided_regex": {"text": {"format": schema}, "guided_regex": "a"},
            "messages": {"messages": [{"role": "user", "content": "Hi"}]},
            "top_logprobs": {"top_logprobs": 21},
            "n": {"n": 2},
        }),
    );
    check(
        message,
        "messages",
        json!({
            "messages": {"messages": []},
            "messages[0].role": {"messages": [{"role": "tool", "content": "a"}]},
            "messages[0].content[0].type": {"messages": [{"role": "user", "content": [{"type": "image"}]}]},
            "mcp_servers": {"mcp_servers": [{"name": "a"}]},
            "tools[0].type": {"tools": [{"type": "web_search_20250305", "name": "web_search"}]},
            "tools[0].parameters": {"tools": [{"name": "f", "parameters": {"type": "object"}}]},
            "tool_choice.type": {"tool_choice": {"type": "required"}},
            "thinking.type": {"thinking": {"type": "on"}},
            "output_config.format": {"output_format": schema, "output_config": {"format": schema}},
            "output_config.schema": {"output_config": {"schema": {"type": "object"}}},
        }),
    );
    check(
        ollama_chat,
        "messages",
        json!({
            "format": {"format": "yaml"},
            "messages[0].images": {"messages": [{"role": "user", "images": ["AA=="]}]},
            "options.mirostat": {"options": {"mirostat": 2}},
            "options.grammar": {"options": {"grammar": "root ::= \"a\""}},
            "template": {"template": "{{ .Prompt }}"},
            "prompt": {"messages": [], "prompt": "Hi"},
        }),
    );
}
