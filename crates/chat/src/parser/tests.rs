use railmask_engine::Source;
use railmask_protocol::{CallFormat, Tool};

use super::*;
use crate::hermes;

struct Case {
    open: Option<Option<&'static str>>,
    tools: bool,
    answer: Option<Source>,
}

const THINKS: Case = Case { open: Some(Some("<think>")), tools: false, answer: None };
const CALLS: Case = Case { open: None, tools: true, answer: None };

/// The reply is the same wherever the output is cut.
#[track_caller]
fn check(case: Case, output: &str, reasoning: &str, content: &str, calls: &[(&str, &str)]) {
    let thinking = case.open.map(|open| Thinking { open: open.map(Into::into), close: "</think>".into() });
    let tool = |name: &str| Tool { name: name.into(), parameters: "{}".into(), ..Tool::default() };
    let tools =
        Calls { tools: vec![tool("f"), tool("fg")], required: false, parallel: true, format: CallFormat::default() };
    let composition = Composition { thinking, calls: case.tools.then_some(tools), ..Composition::default() };
    let answer = case.answer.map(|source| Constraint::compile(&source, &Style::default()).unwrap());
    let calls = calls.iter().map(|&(name, arguments)| (name.into(), arguments.into())).collect();
    let expected = Reply { reasoning: reasoning.into(), content: content.into(), calls };
    let characters: Vec<char> = output.chars().collect();
    for size in 1..=characters.len() {
        let mut parser = ReplyParser::new(composition.clone(), answer.as_ref(), &Style::default(), Vec::new());
        let mut deltas: Vec<_> =
            characters.chunks(size).flat_map(|chunk| parser.push(&String::from_iter(chunk))).collect();
        deltas.extend(parser.finish());
        let mut reply = Reply::default();
        deltas.iter().for_each(|delta| reply.add(delta));
        assert_eq!(reply, expected, "in chunks of {size}");
    }
}

#[test]
fn a_think_block_is_reasoning_and_the_rest_is_content() {
    check(THINKS, "<think>\né <b>\n</think>\n\na </think> ", "é <b>", "a </think> ", &[]);
    check(Case { open: Some(None), ..THINKS }, "hm</think>a", "hm", "a", &[]);
    check(THINKS, "<think>cut </th", "cut </th", "", &[]);
}

#[test]
fn without_a_think_block_all_is_content() {
    check(THINKS, " <thin air> <think>a</think>", "", " <thin air> <think>a</think>", &[]);
    check(THINKS, "<thi", "", "<thi", &[]);
}

#[test]
fn calls_are_cut_out_of_text() {
    let tricky = r#"{"a": {"b": "}\"\\"}, "c": "}\n</tool_call>"}"#;
    let output = format!("Let me see. \n{}\n{}\n", hermes::write("fg", tricky), hermes::write("f", "{}"));
    check(CALLS, &output, "", "Let me see.", &[("fg", tricky), ("f", "{}")]);
    check(CALLS, "no call < here \n", "", "no call < here \n", &[]);
}

#[test]
fn a_marker_inside_a_constrained_answer_is_content() {
    let object = || Case { answer: Some(Source::JsonObject), ..CALLS };
    check(object(), r#"{"a": "<tool_call>"}"#, "", r#"{"a": "<tool_call>"}"#, &[]);
    check(
        object(),
        &[hermes::write("f", "{}"), hermes::write("f", "{ }")].join("\n"),
        "",
        "",
        &[("f", "{}"), ("f", "{ }")],
    );
}

#[test]
fn an_answer_keeps_the_whitespace_and_markers_that_its_constraint_asks_for() {
    let regex = |regex: &str| Case { answer: Some(Source::Regex(regex.into())), ..THINKS };
    check(regex(" [a-z]+"), "<think>hm</think>\n\n yes", "hm", " yes", &[]);
    check(regex(".+"), " <think>a</think>", "", " <think>a</think>", &[]);
    check(regex(".+"), "<think>cut", "cut", "", &[]);
}
