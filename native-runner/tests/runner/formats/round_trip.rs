//! The round trip through each real chat template.

use super::*;
use crate::support::assert_says;

/// A template's file, the name of its format, the tokens that end its turns, and a text that its calls have.
type Family = (&'static str, &'static str, &'static [&'static str], &'static str);

const CHAT_ML: &[&str] = &["<|im_end|>"];
const DEEPSEEK: &[&str] = &["<｜end▁of▁sentence｜>"];
const HERMES: &str = "<tool_call>\n{\"name\": \"note\", \"arguments\": {";
const QWEN_XML: &str = "<parameter=pinned>\nTrue\n</parameter>";

const FAMILIES: [Family; 23] = [
    ("ByteDance-Seed-OSS", "seed", &["<seed:eos>"], "<parameter=tags>[{'name': 'a\"<b', 'on': False}"),
    (
        "CohereForAI-c4ai-command-r7b-12-2024-tool_use",
        "command-r",
        &["<|END_OF_TURN_TOKEN|>"],
        "\"tool_call_id\": \"1\"",
    ),
    ("GLM-4.7-Flash", "glm", &["<|observation|>"], "<tool_call>note<arg_key>zip</arg_key><arg_value>42<"),
    ("HuggingFaceTB-SmolLM3-3B", "fallback", CHAT_ML, HERMES),
    ("Kimi-K2-Thinking", "kimi", CHAT_ML, "functions.note_all:1<|tool_call_argument_begin|>"),
    ("LFM2.5-Instruct", "lfm2", CHAT_ML, "pinned=True, due=None), note_all(tags=[{\"name\""),
    ("Mistral-Small-3.2-24B-Instruct-2506", "mistral", &["</s>"], "[TOOL_CALLS]note_all[CALL_ID]"),
    ("NousResearch-Hermes-3-Llama-3.1-8B-tool_use", "hermes", CHAT_ML, HERMES),
    ("Qwen-Qwen2.5-7B-Instruct", "hermes", CHAT_ML, HERMES),
    ("Qwen-Qwen3-0.6B", "hermes", CHAT_ML, HERMES),
    ("Qwen3-Coder", "qwen-xml", CHAT_ML, QWEN_XML),
    ("Qwen3.5-4B", "qwen-xml", CHAT_ML, QWEN_XML),
    ("deepseek-ai-DeepSeek-R1-Distill-Qwen-32B", "deepseek", DEEPSEEK, "function<｜tool▁sep｜>note\n```json\n{"),
    ("deepseek-ai-DeepSeek-V3.1", "deepseek", DEEPSEEK, "<｜tool▁call▁begin｜>note<｜tool▁sep｜>{"),
    ("deepseek-ai-DeepSeek-V3.2", "deepseek-dsml", DEEPSEEK, "name=\"code\" string=\"false\">42<"),
    ("google-gemma-2-2b-it", "fallback", &["<end_of_turn>"], HERMES),
    ("google-gemma-4-31B-it", "gemma", &["<turn|>", "<|tool_response>"], "call:note{code:42,due:None,pinned:true,"),
    ("ibm-granite-granite-3.3-2B-Instruct", "granite", &["<|end_of_text|>"], "<|tool_call|>[{\"name\": \"note\""),
    ("meta-llama-Llama-3.1-8B-Instruct", "llama", &["<|eot_id|>"], "{\"name\": \"note_all\", \"parameters\": {"),
    ("microsoft-Phi-3.5-mini-instruct", "fallback", &["<|end|>"], HERMES),
    ("mistralai-Ministral-3-14B-Reasoning-2512", "mistral", &["</s>"], "[/THINK][TOOL_CALLS]note[ARGS]{"),
    ("mistralai-Mistral-Nemo-Instruct-2407", "mistral", &["</s>"], "\"}, {\"name\": \"note_all\""),
    ("openai-gpt-oss-120b", "harmony", &["<|return|>", "<|call|>"], "<|end|><|start|>assistant to=functions.note<"),
];

pub fn source(file: &str) -> Option<String> {
    Some(std::fs::read_to_string(railmask_test_data::find(&format!("templates/{file}.jinja"))?).unwrap())
}

/// Checks each family, with markers that are tokens of this kind. One that fails does not hide the others.
fn each_model(kind: Option<TokenKind>, check: impl Fn(Family, &Model) + Sync) {
    std::thread::scope(|scope| {
        for (family, source) in FAMILIES.into_iter().map_while(|family| Some((family, source(family.0)?))) {
            let (thread, check) = (std::thread::Builder::new().name(family.0.into()).stack_size(8 << 20), &check);
            thread.spawn_scoped(scope, move || check(family, &Model::new(family.0, &source, family.2, kind))).unwrap();
        }
    });
}

fn check_all(kind: Option<TokenKind>, seeds: std::ops::Range<u64>) {
    each_model(kind, |(_, format, _, sample), model| {
        assert_eq!(model.template.format_name(), format);
        let is_parallel = !["llama", "harmony"].contains(&format);
        assert_says(check_round_trip(model, is_parallel, seeds.clone()), &[sample]);
    });
}

#[test]
fn calls_come_back_where_markers_are_special_tokens() {
    check_all(Some(TokenKind::Special), 0..4);
}

#[test]
fn calls_come_back_where_markers_are_ordinary_tokens() {
    check_all(Some(TokenKind::Ordinary), 4..8);
}

#[test]
fn an_answer_beside_tools_is_content() {
    each_model(Some(TokenKind::Special), |_, model| check_answers(model));
}

#[test]
fn a_custom_tool_keeps_to_its_grammar_in_every_format() {
    each_model(None, |_, model| check_custom_tools(model));
}

#[test]
fn a_model_may_write_its_calls_in_the_other_ways_that_it_knows() {
    let cases = [
        ("harmony", "<|channel|>commentary to=functions.note <|constrain|>json<|message|>@", ""),
        (
            "harmony",
            "<|channel|>commentary<|message|>So.<|end|><|start|>assistant to=functions.note<|channel|>commentary<|message|>@",
            "So.",
        ),
        ("llama", r#"<|python_tag|>{"type": "function", "name": "note", "parameters": @}"#, ""),
        ("granite", r#"So. <|tool_call|>[{"name": "note", "arguments": @}]"#, "So."),
        ("granite", r#"<|tool_call|> [{"name": "note", "arguments": @}]"#, ""),
    ];
    let [arguments, _] = arguments();
    for (format, text, content) in cases {
        let (file, _, ends, _) = FAMILIES.into_iter().find(|family| family.1 == format).unwrap();
        let Some(source) = source(file) else { return };
        let model = Model::new(file, &source, ends, Some(TokenKind::Special));
        let reply = model.compile(&chat(ToolChoice::Auto), None).read(&text.replace('@', &arguments.to_string()));
        assert_eq!((parsed(&reply), reply.content.as_str()), (vec![("note", arguments.clone())], content));
    }
}

#[test]
fn a_value_gets_the_type_that_the_whole_schema_needs() {
    let Some(source) = source("Qwen3-Coder") else { return };
    let model = Model::new("Qwen3-Coder", &source, CHAT_ML, None);
    let case = |kind: &str, name: &str| crate::support::object(json!({"value": {"type": kind}, "as": {"const": name}}));
    let parameters = json!({"oneOf": [case("string", "text"), case("integer", "number")]}).to_string();
    let chat = Chat { tools: vec![Tool { name: "f".into(), parameters, ..Tool::default() }], ..chat(ToolChoice::Auto) };
    for arguments in [json!({"value": "12", "as": "text"}), json!({"value": 12, "as": "number"})] {
        let text = model.written(&chat, calling(&[("f", &arguments)]));
        assert_eq!(parsed(&model.compile(&chat, None).read(&text)), [("f", arguments)]);
    }
}

#[test]
fn calls_after_a_custom_tools_input_are_calls_if_they_are_valid() {
    each_model(Some(TokenKind::Ordinary), |(_, format, ..), model| {
        let mut chat = chat(ToolChoice::Auto);
        let custom = |name: &str, regex: &str| Tool::custom(name.into(), None, Some(Source::Regex(regex.into())));
        chat.tools.extend([custom("run", r"[\s\S]+"), custom("say", "[a-z]+")]);
        let (turn, [note, _]) = (model.compile(&chat, None), arguments());
        let [first, second] = ["first", "second"].map(|text| json!({"input": text}));
        if ["llama", "harmony"].contains(&format) {
            return;
        }
        let calls = [("say", &first), ("run", &first), ("run", &second), ("note", &note)];
        let text = model.written(&chat, calling(&calls));
        let reply = turn.parse(text.split_inclusive(|_| true));
        assert_eq!(turn.refusal(&text), None, "{text}");
        assert_eq!((parsed(&reply), &*reply.content), (calls.map(|it| (it.0, it.1.clone())).into(), ""), "{text}");

        // Where the input stands as it is, the guide may take an invalid call for more of it.
        let invalid = crate::support::with(note, json!({"code": 9}));
        for call in [("note", &invalid), ("say", &json!({"input": "UPPER"})), ("other", &second)] {
            let text = model.written(&chat, calling(&[("run", &first), call]));
            if turn.refusal(&text).is_none() {
                let reply = turn.parse([text.as_str()]);
                assert_eq!(parsed(&reply), [("run", first.clone())], "{text}");
                assert_says(reply.content, &[call.0]);
            }
        }
    });
}

#[test]
fn a_custom_tools_grammar_may_hold_a_schema_in_every_format() {
    let schema = crate::support::object(json!({"a": crate::support::object(json!({"b": {"enum": ["}\"", 1]}}))}));
    let grammar = Source::Grammar(format!("start: \"set \" value\nvalue: %json {schema}"));
    each_model(None, |_, model| {
        let mut chat = chat(ToolChoice::Required);
        chat.tools = vec![Tool::custom("set".into(), None, Some(grammar.clone()))];
        let turn = model.compile(&chat, None);
        for reply in (0..2).map(|seed| turn.walk(seed)) {
            assert!(!reply.calls.is_empty() && reply.content.is_empty(), "{reply:?}");
            for (_, arguments) in parsed(&reply) {
                assert_valid(&schema, arguments["input"].as_str().unwrap().strip_prefix("set ").unwrap());
            }
        }
    });
}
