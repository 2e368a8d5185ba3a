//! What is known of some families of models, and cannot be seen in what their templates write.

use railmask_protocol::{CallFormat, Wrapper};

use super::Formats;
use super::probe::TOOL;

/// Markers of a think block. Many templates only mention them, and never write one with reasoning in it.
const THINK_MARKERS: [(&str, &str); 6] = [
    ("<think>", "</think>"),
    ("[THINK]", "[/THINK]"),
    ("<seed:think>", "</seed:think>"),
    ("<|START_THINKING|>", "<|END_THINKING|>"),
    ("<|channel>thought", "<channel|>"),
    ("<|inner_prefix|>", "<|inner_suffix|>"),
];

/// Tokens that end a turn of calls, where an answer ends with another or with none.
pub(super) const ENDS_OF_CALLS: [&str; 6] =
    ["<|call|>", "<|calls|>", "<|eom_id|>", "<|observation|>", "<|tool_response>", "[e~["];

/// The name of a family, by a text in its calls' start or markup. The first that fits counts.
const NAMES: [(&str, &str); 19] = [
    ("<seed:tool_call>", "seed"),
    ("<parameter=", "qwen-xml"),
    ("<arg_key>", "glm"),
    ("<minimax:", "minimax"),
    ("minimax_m3_xml", "minimax"),
    ("｜DSML｜", "deepseek-dsml"),
    ("<｜tool▁call", "deepseek"),
    ("<|tool_calls_section_begin|>", "kimi"),
    ("[TOOL_CALLS]", "mistral"),
    ("\"tool_name\"", "command-r"),
    ("gemma", "gemma"),
    ("<|tool_call_start|>", "lfm2"),
    ("<|tool_call|>", "granite"),
    ("<TOOLCALL>", "nemotron"),
    ("<|tools_prefix|>", "apertus"),
    ("<function=", "functionary"),
    ("<|action_start|>", "internlm"),
    ("<tool_call>\n{\"name\": \"{name}\", \"arguments\": ", "hermes"),
    (LLAMA, "llama"),
];

const LLAMA: &str = r#"{"name": "{name}", "parameters": "#;

pub(super) fn think_markers(source: &str) -> Option<(String, String)> {
    let known = THINK_MARKERS.into_iter().find(|(open, close)| source.contains(open) || source.contains(close));
    known.map(|(open, close)| (open.into(), close.into()))
}

/// The channels of gpt-oss. Its template names the function before the channel, and the model mostly does so after it.
pub(super) fn harmony(source: &str) -> Option<Formats> {
    const NEXT_MESSAGE: &str = "<|end|><|start|>assistant";
    let heads = [" to=functions.{name}<|channel|>commentary", "<|channel|>commentary to=functions.{name}"];
    let types = [" json<|message|>", " <|constrain|>json<|message|>", "<|constrain|>json<|message|>", "<|message|>"];
    let calls = CallFormat {
        starts: heads.iter().flat_map(|head| types.map(|kind| [head, kind].concat())).collect(),
        next: None,
        end: String::new(),
        trigger: None,
        preamble: Some(Wrapper { open: "<|channel|>commentary<|message|>".into(), close: NEXT_MESSAGE.into() }),
        ..CallFormat::default()
    };
    ["<|start|>assistant", "<|channel|>final", "<|message|>"].iter().all(|it| source.contains(it)).then(|| Formats {
        name: "harmony",
        think_markers: Some(("<|channel|>analysis<|message|>".into(), NEXT_MESSAGE.into())),
        wrapper: Some(Wrapper { open: "<|channel|>final<|message|>".into(), close: String::new() }),
        calls,
    })
}

/// The calls of a model whose template lists tools, as the prompt `question` shows, but writes no call.
pub(super) fn described(source: &str, question: &str) -> Option<CallFormat> {
    let list = |trigger: &str, start: &str, next: &str, end: &str| CallFormat {
        starts: vec![[trigger, start].concat()],
        next: Some(next.into()),
        end: end.into(),
        trigger: Some(trigger.into()),
        ..CallFormat::default()
    };
    if !question.contains(TOOL) {
        None
    } else if question.contains("List of tools: ") || question.contains("<|tool_list_start|>") {
        let calls = list("<|tool_call_start|>", "[{name}", ", {name}", "]<|tool_call_end|>");
        Some(CallFormat { markup: "python".parse().ok(), ..calls })
    } else if source.contains("<|start_of_role|>") && !source.contains("<tool_call>") {
        let call = r#"{"name": "{name}", "arguments": "#;
        let mut calls = list("<|tool_call|>", &["[", call].concat(), &["}, ", call].concat(), "}]");
        calls.starts.push(["<|tool_call|> [", call].concat());
        Some(calls)
    } else {
        (question.contains("<tool_call>") && question.contains("\"arguments\"")).then(CallFormat::default)
    }
}

/// The name of the family of `calls`, to which it adds the other ways in which that family's models start one.
pub(super) fn recognise(source: &str, calls: &mut CallFormat) -> &'static str {
    let text = calls.starts.concat() + &calls.markup.as_ref().map(ToString::to_string).unwrap_or_default();
    if calls.starts == [LLAMA] && source.contains("ipython") {
        let typed = LLAMA.replacen('{', r#"{"type": "function", "#, 1);
        calls.starts.extend([["<|python_tag|>", LLAMA].concat(), ["<|python_tag|>", &typed].concat(), typed]);
    }
    NAMES.iter().find(|named| text.contains(named.0)).map_or("derived", |named| named.1)
}
