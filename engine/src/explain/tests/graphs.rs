//! The automaton around a state.

use super::{choice, exact, regex, schema};
use crate::Constraint;

/// `moves` has a line for each: `=` is taken and `-` is not; `*` marks the current state and `!` an accepting one.
#[track_caller]
fn draws(constraint: &Constraint, prefix: &str, moves: &[&str]) {
    let graph = constraint.graph(prefix.as_bytes()).unwrap();
    let node = |index: usize| {
        let node = &graph.nodes[index];
        format!("{index}{}{}", if node.current { "*" } else { "" }, if node.accepting { "!" } else { "" })
    };
    let lines = graph.edges.iter().map(|edge| {
        let line = if edge.taken { "=" } else { "-" };
        format!("{} {line} {} {line}> {}", node(edge.from), edge.label, node(edge.to))
    });
    let mut lines: Vec<_> = lines.collect();
    lines.sort();
    assert_eq!(lines, moves);
}

#[test]
fn a_regex_is_drawn_with_classes_and_whole_words() {
    let moves = [r#"0 = "id-" => 2"#, r#"1* - " kg" -> 3!"#, "1* - [0-9] -> 1*", "2 = [0-9] => 1*"];
    draws(&regex("id-[0-9]+ kg"), "id-4", &moves);
    draws(&choice(&["yes", "no"]), "y", &[r#"0 - "no" -> 3!"#, r#"0 = "y" => 1*"#, r#"1* - "es" -> 2!"#]);
}

#[test]
fn an_object_is_drawn_member_by_member() {
    let constraint = schema(
        r#"{"type": "object", "required": ["ok"], "properties": {
            "ok": {"type": "boolean"}, "tags": {"type": "array"}, "score": {"type": "integer", "minimum": 1, "maximum": 5}}}"#,
    );
    let moves = [
        "0 = { => 1*",
        r#"1* - "ok": true | false -> 2"#,
        r#"2 - , "score": integer from 1 to 5 -> 4"#,
        r#"2 - , "tags": […] -> 3"#,
        "2 - } -> 5!",
        r#"3 - , "score": integer from 1 to 5 -> 6"#,
        "3 - } -> 5!",
        r#"4 - , "tags": […] -> 6"#,
        "4 - } -> 5!",
        "6 - } -> 5!",
    ];
    draws(&constraint, "{", &moves);
}

#[test]
fn the_open_string_is_drawn_by_characters_with_its_count() {
    let constraint = schema(r#"{"type": "string", "pattern": "^[a-z]+$", "maxLength": 9}"#);
    draws(&constraint, "\"ab", &["0 = \" => 1", "1 = [a-z] => 2*", "2* - \" -> 3!", "2* = [a-z] => 2*"]);
    assert_eq!(constraint.graph(b"\"ab").unwrap().nodes[2].label, "2 of at most 9 characters");
}

#[test]
fn a_large_constraint_gives_a_small_graph() {
    let keys: Vec<_> = (0..500).map(|key| format!(r#""k{key}": {{"type": "string"}}"#)).collect();
    let large = format!(r#"{{"type": "object", "properties": {{{}}}}}"#, keys.join(","));
    let members: String = (0..200).map(|key| format!(r#""k{key}":"","#)).collect();
    let (object, letters) = (format!("{{{members}"), "a".repeat(300));
    for (constraint, prefix) in
        [(schema(&large), &object), (exact(&large), &object), (regex("(a|bc){0,500}"), &letters)]
    {
        let graph = constraint.graph(prefix.as_bytes()).unwrap();
        assert!(graph.truncated && graph.nodes.len() <= 30 && graph.edges.len() <= 60, "{}", graph.to_dot());
        assert_eq!(graph.nodes.iter().filter(|node| node.current).count(), 1);
    }
}

#[test]
fn a_label_stays_text_in_graphviz() {
    let dot = choice(&["a\"\\&"]).graph(b"").unwrap().to_dot();
    assert!(dot.contains(r#"0 -> 1 [label="\"a\\\"\\\\&amp;\""];"#), "{dot}");
}
