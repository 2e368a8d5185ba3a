//! Reads a case file: one JSON object a line.

use std::collections::BTreeMap;

use railmask_decode::StyleOptions;
use railmask_engine::Source;
use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;

use super::Case;
use crate::near_miss::{distance, is_near};

/// The fields of a case. `note` is never read; the playground writes it even into a case without texts.
const FIELDS: [&str; 10] =
    ["id", "schema", "regex", "grammar", "structural_tag", "accept", "reject", "exact", "style", "note"];
const STYLE_OPTIONS: [&str; 5] = ["exact", "whitespace", "key_order", "extra_keys", "spelling"];

/// Other words for some of the fields.
const SYNONYMS: [(&str, &[&str]); 5] = [
    ("accept", &["accepted", "allow", "allowed", "good", "match", "matches", "pass", "positive", "valid"]),
    ("reject", &["rejected", "bad", "deny", "fail", "invalid", "negative", "no_match"]),
    ("schema", &["json_schema"]),
    ("regex", &["pattern"]),
    ("grammar", &["ebnf", "gbnf", "lark"]),
];

/// A case file that cannot be read.
#[derive(Debug, thiserror::Error)]
#[error("line {line}: {reason}")]
pub struct CaseFileError {
    line: usize,
    reason: String,
}

#[derive(Deserialize)]
struct Fields<'a> {
    id: Option<Value>,
    #[serde(borrow)]
    schema: Option<&'a RawValue>,
    regex: Option<String>,
    grammar: Option<String>,
    #[serde(borrow)]
    structural_tag: Option<&'a RawValue>,
    accept: Option<Vec<String>>,
    reject: Option<Vec<String>>,
    exact: Option<bool>,
    style: Option<Value>,
}

impl Case {
    /// Every case of a file, or its first fault. Blank lines are skipped, and a case may span several lines.
    pub fn parse_all(text: &str) -> Result<Vec<Self>, CaseFileError> {
        Self::parse_with_warnings(text, |_| {})
    }

    /// As [`Self::parse_all`], and tells of each note that looks like a misspelt field.
    pub(crate) fn parse_with_warnings(text: &str, mut warn: impl FnMut(String)) -> Result<Vec<Self>, CaseFileError> {
        let mut cases = Vec::new();
        let (mut rest, mut line) = (text, 1);
        loop {
            // Files that were joined with `cat` have byte-order marks in the middle.
            let start = rest.trim_start_matches(|c: char| c.is_whitespace() || c == '\u{FEFF}');
            line += rest[..rest.len() - start.len()].matches('\n').count();
            let fault = |reason: &str| CaseFileError { line, reason: reason.into() };
            match start.chars().next() {
                Some('{') => {}
                None if cases.is_empty() => return Err(fault("there are no cases")),
                None => return Ok(cases),
                Some('[') => return Err(fault("this is a JSON array; write one case a line, as `jq -c '.[]'` does")),
                Some(_) => return Err(fault("a case must be a JSON object")),
            }
            let mut stream = serde_json::Deserializer::from_str(start).into_iter::<Fields<'_>>();
            let Some(fields) = stream.next() else { return Ok(cases) };
            let fields = fields.map_err(|error| {
                // The parser counts lines from the start of the case.
                let message = error.to_string();
                let reason = message.rsplit_once(" at line ").map_or(message.as_str(), |(reason, _)| reason);
                fault(&match error.line() {
                    _ if error.is_eof() => "the case does not end".into(),
                    0 | 1 => format!("{reason}, at column {}", error.column()),
                    further => format!("{reason}, at line {}, column {}", line + further - 1, error.column()),
                })
            })?;
            let (case, after) = start.split_at(stream.byte_offset());
            let notes = notes(case);
            cases.push(fields.into_case(line, &notes).map_err(|reason| fault(&reason))?);
            for (name, meant) in notes.iter().filter_map(|name| Some((name, likely_meaning(name)?))) {
                warn(format!("line {line}: {name:?} is read as a note; did you mean {meant:?}?"));
            }
            line += case.matches('\n').count();
            rest = after;
        }
    }
}

impl Fields<'_> {
    fn into_case(self, line: usize, notes: &[String]) -> Result<Case, String> {
        let misspelt = |among: &[&str]| {
            let mut meanings = notes.iter().filter_map(|name| Some((name, likely_meaning(name)?)));
            let (name, meant) = meanings.find(|(_, meant)| among.contains(meant))?;
            Some(format!("{name:?} is not a field; did you mean {meant:?}?"))
        };
        let source = match (self.schema, self.regex, self.grammar, self.structural_tag) {
            (Some(schema), None, None, None) => Source::Schema(schema.get().to_owned()),
            (None, Some(regex), None, None) => Source::Regex(regex),
            (None, None, Some(grammar), None) => Source::Grammar(grammar),
            // Hosts pass a tag around as a string, so it may be given as one.
            (None, None, None, Some(tag)) => {
                Source::StructuralTag(serde_json::from_str(tag.get()).unwrap_or_else(|_| tag.get().to_owned()))
            }
            _ => {
                let hint =
                    misspelt(&["schema", "regex", "grammar", "structural_tag"]).map(|hint| format!(", and {hint}"));
                return Err(r#"a case needs exactly one of "schema", "regex", "grammar" and "structural_tag""#
                    .to_owned()
                    + &hint.unwrap_or_default());
            }
        };
        let id = match self.id {
            Some(Value::String(id)) => id,
            Some(other) => other.to_string(),
            None => format!("line {line}"),
        };
        let (accept, reject) = (self.accept.unwrap_or_default(), self.reject.unwrap_or_default());
        // Such a case would pass whatever its constraint allows, and its texts are likely in the unknown field.
        if let Some(name) = notes.first().filter(|_| accept.is_empty() && reject.is_empty()) {
            let hint = misspelt(&["accept", "reject"]).or_else(|| misspelt(&FIELDS)).unwrap_or_else(|| {
                format!(r#"{name:?} is not a field; texts go in "accept" and "reject", and a remark in "note""#)
            });
            return Err(format!("the case has no texts, and {hint}"));
        }
        // Any other value under this name is a note.
        let is_option = |name: &String| STYLE_OPTIONS.iter().any(|option| is_near(name, option) || name == option);
        let style = self.style.filter(|style| style.as_object().is_some_and(|options| options.keys().any(is_option)));
        let style: Option<StyleOptions> =
            style.map(serde_json::from_value).transpose().map_err(|error| format!(r#"in "style": {error}"#))?;
        let style = style.unwrap_or_default();
        Ok(Case { id, source, accept, reject, exact: style.exact || self.exact.unwrap_or_default(), style })
    }
}

/// The names in a case that are none of its fields.
fn notes(case: &str) -> Vec<String> {
    let members: BTreeMap<String, &RawValue> = serde_json::from_str(case).unwrap_or_default();
    members.into_keys().filter(|name| !FIELDS.contains(&name.as_str())).collect()
}

/// The field that a note of this name was probably meant to be.
fn likely_meaning(name: &str) -> Option<&'static str> {
    let misspelt = FIELDS.into_iter().find(|&field| field != "note" && is_near(name, field));
    let is_synonym = |words: &[&str]| words.iter().any(|word| distance(name, word) == 0);
    misspelt.or_else(|| SYNONYMS.into_iter().find(|(_, words)| is_synonym(words)).map(|(field, _)| field))
}
