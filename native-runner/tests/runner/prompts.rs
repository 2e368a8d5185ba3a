//! What the runner adds to a prompt, and that no system message is lost, under real chat templates too.

use std::sync::Arc;

use railmask::runner::{Runner, RunnerOptions};
use railmask_protocol::Header;
use serde_json::{Value, json};

use crate::support::*;

const CHAT_ML: &str = "{% for m in messages %}<{{ m.role }}>{{ m.content }}{% endfor %}<assistant>";
const LINE: &str = r#"- coupon (string or null): The code, if any. If there is none, write "coupon": null"#;

fn runner(template: &str, context: usize) -> Arc<Runner> {
    let mut model = babbles();
    (model.template, model.limits.context) = (Some(template.into()), context);
    let (model, decoder) = model.load();
    Runner::start(model, decoder, RunnerOptions::default())
}

#[track_caller]
fn header(runner: &Arc<Runner>, request: Value) -> Header {
    new_runtime().block_on(runner.prepare(serde_json::from_value(request).unwrap())).unwrap().header(runner)
}

fn chat(messages: &[(&str, &str)]) -> Value {
    let messages: Value = messages.iter().map(|(role, content)| json!({"role": role, "content": content})).collect();
    json!({"prompt": {"chat": {"messages": messages}}})
}

fn order_schema() -> Value {
    object(json!({"coupon": {"type": ["string", "null"], "description": "The code, if any"}}))
}

fn order() -> Value {
    json!({"constraint": {"schema": order_schema().to_string()}})
}

/// Each template of the test data, by name.
fn real_templates() -> Vec<(String, Arc<Runner>)> {
    let Some(folder) = railmask_test_data::find("templates") else { return Vec::new() };
    let paths = std::fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    let load =
        |path: std::path::PathBuf| (path.display().to_string(), runner(&std::fs::read_to_string(path).unwrap(), 16384));
    paths.map(load).collect()
}

#[test]
fn a_schema_or_a_choice_is_described_ahead_of_the_users_text() {
    let runner = runner(CHAT_ML, 4096);
    let shown = header(&runner, with(chat(&[("system", "Be brief."), ("user", "Hi")]), order()));
    let added = shown.added_to_prompt.unwrap();
    assert_says(&added, &[LINE]);
    assert_eq!(shown.prompt, format!("<system>Be brief.\n\n{added}<user>Hi<assistant>"));
    assert_eq!(shown.request.settings.schema_in_prompt, Some(true));
    let choice = header(&runner, with(chat(&[("user", "Hi")]), json!({"constraint": {"choice": ["yes", "no"]}})));
    assert_eq!(choice.prompt, "<system>Answer with exactly one of these:\nyes\nno<user>Hi<assistant>");
}

#[test]
fn nothing_is_added_where_it_is_switched_off_raw_or_there_already() {
    let runner = runner(CHAT_ML, 4096);
    let pretty = serde_json::to_string_pretty(&order_schema()).unwrap();
    let reordered = "{'properties': {'coupon': {'description': 'The code, if any', 'type': 'string'}}}";
    let requests = [
        with(chat(&[("user", "Hi")]), json!({"settings": {"schema_in_prompt": false}})),
        json!({"prompt": {"raw": "Hi"}}),
        chat(&[("system", &format!("Follow this:\n{pretty}")), ("user", "Hi")]),
        chat(&[("user", reordered)]),
        with(chat(&[("user", "Hi")]), json!({"constraint": {"regex": "a+"}})),
    ];
    for request in requests {
        let shown = header(&runner, with(order(), request));
        assert!(shown.added_to_prompt.is_none() && !shown.prompt.contains("Answer with"), "{}", shown.prompt);
        assert_eq!((shown.request.settings.schema_in_prompt, shown.warnings), (Some(false), vec![]));
    }
    for mention in ["These properties: coupon. The code, if any.", r#"{"properties": {"coupon": "The code, if any"}}"#]
    {
        assert_says(header(&runner, with(chat(&[("user", mention)]), order())).prompt, &[LINE]);
    }
    let asked = json!({"prompt": {"raw": "Hi"}, "settings": {"schema_in_prompt": true}});
    assert!(header(&runner, with(asked, order())).prompt.ends_with(&format!("{LINE}\n\nHi")));
}

#[test]
fn a_description_never_crowds_out_a_request_that_fits() {
    let runner = runner(CHAT_ML, 400);
    let shown = header(&runner, with(chat(&[("user", &"x".repeat(300))]), order()));
    assert_eq!(shown.added_to_prompt, None);
    assert_says(&shown.warnings[0], &["shown nothing of its constraint"]);
    let codes = object(json!({"code": {"enum": Vec::from_iter(1000..2000)}}));
    let shown = header(&runner, with(chat(&[("user", "Hi")]), json!({"constraint": {"schema": codes.to_string()}})));
    assert_says(shown.prompt, &["one of 1000 listed values, such as 1000, 1001"]);
    assert_says(&shown.warnings[0], &["only a part"]);
}

#[test]
fn the_description_is_read_once_for_many_requests() {
    let served = Served::new(babbles());
    let usage = |text: &str| {
        let body =
            json!({"messages": [{"role": "user", "content": text}], "json_schema": order_schema(), "max_tokens": 20});
        served.post(CHAT, &ask(body)).ok()["usage"].take()
    };
    usage("One");
    let second = usage("Two");
    assert!(second["prompt_tokens_details"]["cached_tokens"].as_u64().unwrap() > LINE.len() as u64, "{second}");
}

#[test]
fn the_description_of_a_response_format_reaches_the_model() {
    let served = Served::new(babbles());
    for schema in [order_schema(), with(order_schema(), json!({"description": "One order."}))] {
        let format = json!({"type": "json_schema", "json_schema": {"name": "o", "description": "For \"billing\".", "schema": schema}});
        let link = served
            .post(CHAT, &ask(json!({"response_format": format, "json_schema": schema, "max_tokens": 20})))
            .ok()["replay_url"]
            .take();
        let id = link.as_str().unwrap().split_once("#request=").unwrap().1;
        let run = served.socket().ask(json!({"type": "replay_recent", "run": 1, "id": id}));
        let inner = schema["description"].as_str().unwrap_or_default();
        assert_says(run.header.unwrap().prompt, &["For \"billing\".", inner, LINE]);
    }
}

#[test]
fn every_system_message_is_shown_once_under_every_real_template() {
    let conversations: [&[(&str, &str)]; 5] = [
        &[("user", "ALPHA"), ("system", "BETA"), ("user", "Well?")],
        &[("system", "ALPHA"), ("developer", "BETA"), ("user", "Hi")],
        &[("system", "ALPHA"), ("user", "Hi"), ("assistant", "Hello"), ("system", "BETA"), ("user", "Well?")],
        &[("user", "ALPHA"), ("assistant", "Hello"), ("system", "BETA"), ("user", "Well?")],
        &[("system", "ALPHA"), ("user", "Hi"), ("system", "BETA")],
    ];
    for (name, runner) in real_templates() {
        for messages in conversations {
            let prompt = header(&runner, with(chat(messages), order())).prompt;
            assert!(["ALPHA", "BETA", LINE].iter().all(|text| prompt.contains(text)), "{name}: {prompt}");
            assert_eq!(prompt.matches("BETA").count(), 1, "{name}: {prompt}");
        }
    }
}

#[test]
fn a_later_system_message_keeps_its_place_where_the_template_allows() {
    let messages = [("system", "a"), ("system", "b"), ("user", "c"), ("system", "d")];
    assert_eq!(header(&runner(CHAT_ML, 99), chat(&messages)).prompt, "<system>a<system>b<user>c<system>d<assistant>");
}

#[test]
fn tools_and_descriptions_displace_nothing_under_any_real_template() {
    let sloppy = r#"{"type": "object", "properties": [], "required": null}"#;
    let tools = json!([{"name": "lookup", "description": "Finds it.", "parameters": sloppy}]);
    let with_tools = json!({"prompt": {"chat": {"messages": [{"role": "user", "content": "Hi"}], "tools": tools}}});
    for (name, runner) in real_templates() {
        let bare = header(&runner, chat(&[("user", "Hi")])).prompt;
        for (request, added) in [(with_tools.clone(), "lookup"), (with(chat(&[("user", "Hi")]), order()), LINE)] {
            let prompt = header(&runner, request).prompt;
            // With tools, Granite's template ends its default system prompt with another sentence.
            let bare =
                if name.contains("granite") && added != LINE { bare.replace("helpful AI", "") } else { bare.clone() };
            let mut words = bare.split(|char: char| !char.is_alphanumeric());
            assert!(prompt.contains(added) && words.all(|word| prompt.contains(word)), "{name}:\n{bare}\n{prompt}");
        }
    }
}

#[test]
fn a_default_system_prompt_stays_however_the_template_writes_it() {
    let cases = [
        ("<system>You are <|eot|>.", "<system>You are <|eot|>.\n\nADDED<user>Hi"),
        ("[Be good]", "[Be good]<user>ADDED\n\nHi"),
    ];
    for (default, expected) in cases {
        let runner = runner(&format!("{{% if messages[0].role != 'system' %}}{default}{{% endif %}}{CHAT_ML}"), 4096);
        let request = serde_json::from_value(with(chat(&[("user", "Hi")]), order())).unwrap();
        let prepared = new_runtime().block_on(runner.prepare(request)).unwrap();
        let shown = prepared.header(&runner);
        assert_eq!(shown.prompt, expected.replace("ADDED", &shown.added_to_prompt.unwrap()) + "<assistant>");
        assert_eq!(prepared.prompt.contains(&OTHER_END), default.contains("<|eot|>"));
    }
}
