use railmask_protocol::{Bytes, Odds, StepKind, Thinking, Token, Wrapper};

use super::*;

/// The steps of the tokens that `|` divides. Step `i` has the log probability `-2^i / 1024`, so a sum tells its steps.
fn steps(output: &str) -> Vec<Step> {
    let step = |(index, text): (i32, &str)| {
        let logprob = -(2f32.powi(index - 10));
        let odds = Odds { logprob, removed: 0.5, allowed: 2, before: Vec::new(), after: Vec::new() };
        let token = Token { id: 0, bytes: Bytes(text.into()), special: false };
        Step { token, kind: StepKind::Free, chosen: false, odds: Some(odds), cut: None }
    };
    (0..).zip(output.split('|')).map(step).collect()
}

/// Each value's pointer, and the tokens whose probabilities it has.
#[track_caller]
fn check(source: Source, composition: &Composition, output: &str, expected: &[(&str, &str)]) {
    let values = of_values(&steps(output), Some(&source), composition);
    let tokens = |value: &Confidence| {
        let bits = (-value.probability.ln() * 1024.0).round() as u32;
        assert!((value.removed - (1.0 - 0.5f64.powi(bits.count_ones() as i32))).abs() < 1e-9);
        let tokens = output.split('|').enumerate().filter(|(index, _)| bits >> index & 1 == 1);
        Vec::from_iter(tokens.map(|(_, token)| token)).join("|")
    };
    let found = Vec::from_iter(values.iter().map(|value| (value.pointer.as_str(), tokens(value))));
    assert_eq!(found, Vec::from_iter(expected.iter().map(|&(pointer, tokens)| (pointer, tokens.to_owned()))));
}

#[track_caller]
fn check_json(output: &str, expected: &[(&str, &str)]) {
    check(Source::JsonObject, &Composition::default(), output, expected);
}

#[test]
fn a_value_has_its_own_tokens_the_gap_before_it_and_for_a_number_the_token_after_it() {
    let object = r#"{"|a|":| |4|,| "|b|":"|x|\"|",|"c":| true|}"#;
    let values = [("", object), ("/a", " |4|,"), ("/b", r#"":"|x|\"|","#), ("/c", " true")];
    check_json(&format!("{object}|</s>"), &values);
    check_json("4|2|</s>", &[("", "4|2|</s>")]);
    check_json("null|</s>", &[("", "null")]);
}

#[test]
fn pointers_count_items_and_escape_keys() {
    let output = r#"{"a/~\u00e9":|[|[ ]|,|{"":|1|}|]|}"#;
    let values = [
        ("", output),
        ("/a~1~0é", r#"[|[ ]|,|{"":|1|}|]"#),
        ("/a~1~0é/0", "[ ]"),
        ("/a~1~0é/1", r#"{"":|1|}"#),
        ("/a~1~0é/1/", "1|}"),
    ];
    check_json(output, &values);
}

#[test]
fn an_output_that_was_cut_off_has_the_values_that_it_began() {
    check_json(r#"{"a":|"x|y"#, &[("", r#"{"a":|"x|y"#), ("/a", r#""x|y"#)]);
}

#[test]
fn the_whole_is_the_answer_without_the_reasoning() {
    let thinking = Some(Thinking { open: Some("<think>".into()), close: "</think>".into() });
    let wrapper = Some(Wrapper { open: "<a>".into(), close: "</a>".into() });
    let plain = Composition { thinking, ..Composition::default() };
    check(Source::JsonObject, &plain, "<think>|{|</think>|\n|{|}", &[("", "{|}")]);
    check(Source::JsonObject, &plain, "{|}", &[("", "{|}")]);
    check(Source::JsonObject, &plain, "<think>|{|}", &[("", "<think>|{|}")]);
    check(Source::JsonObject, &plain, "[TOOL_CALLS]|{|}", &[("", "[TOOL_CALLS]|{|}")]);
    let wrapped = Composition { wrapper, ..plain };
    check(Source::Regex(".*".into()), &wrapped, "<think>|</think>|<a>|[1]|</a>", &[("", "[1]|</a>")]);
}

#[test]
fn a_value_with_a_step_that_was_not_measured_has_no_figures() {
    let mut steps = steps(r#"[|"a"|,|"b"|]"#);
    steps[1].odds = None;
    let values = of_values(&steps, Some(&Source::JsonObject), &Composition::default());
    assert_eq!(Vec::from_iter(values.iter().map(|value| (&*value.pointer, value.bytes.clone()))), [("/1", 5..8)]);
    assert_eq!(of_values(&[], None, &Composition::default()), []);
}

#[test]
fn pointers_stop_at_their_limit() {
    let values = of_values(&steps(&"[".repeat(100_000)), Some(&Source::JsonObject), &Composition::default());
    assert_eq!(values.len(), 1 + MAX_POINTER_BYTES / 2);
}
