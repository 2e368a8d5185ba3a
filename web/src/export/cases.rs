//! The tests as a file for `railmask test`.

use railmask_engine::Source;

use super::{json, json_array, json_object};
use crate::json::schema_json;
use crate::setup::Setup;

/// One case on one line, if there is a constraint. `vocabulary` is the name of the one in use.
pub fn case_file(Setup { request, tests, .. }: &Setup, vocabulary: &str) -> Option<String> {
    let mut fields = vec![("id", json("playground"))];
    fields.push(match request.constraint.as_ref()? {
        Source::Regex(regex) => ("regex", json(regex)),
        Source::Grammar(grammar) => ("grammar", json(grammar)),
        Source::StructuralTag(tag) => ("structural_tag", json(tag)),
        // The format has no choice, but a regex says the same.
        Source::Choice(options) => {
            ("regex", json(&options.iter().map(|option| literal(option)).collect::<Vec<_>>().join("|")))
        }
        schema => ("schema", schema_json(schema)),
    });
    for (name, accept) in [("accept", true), ("reject", false)] {
        fields.push((name, json_array(tests.iter().filter(|test| test.accept == accept).map(|test| json(&test.text)))));
    }
    fields.push(("style", json(&request.style)));
    fields.push(("note", json(&format!("checked with the vocabulary of {vocabulary}"))));
    Some(json_object(&fields) + "\n")
}

fn literal(text: &str) -> String {
    text.chars()
        .flat_map(|character| r"\.+*?()|[]{}^$/".contains(character).then_some('\\').into_iter().chain([character]))
        .collect()
}

#[cfg(test)]
mod tests {
    use railmask_protocol::site::Test;

    use super::*;

    #[test]
    fn a_choice_becomes_a_regex_and_the_style_goes_with_it() {
        let mut setup = Setup { tests: vec![Test { text: "c++".into(), accept: true }], ..Setup::default() };
        setup.request.constraint = Some(Source::Choice(vec!["c++".into(), "go".into()]));
        setup.request.style.whitespace = "compact".parse().unwrap();
        let line =
            r#"{"id":"playground","regex":"c\\+\\+|go","accept":["c++"],"reject":[],"style":{"whitespace":"compact","#;
        assert!(case_file(&setup, "").unwrap().starts_with(line));
    }
}
