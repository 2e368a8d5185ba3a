//! Holds a result against its row's `expected`, field by field.
//!
//! Only the fields that `expected` names are scored, so an output may hold its reasoning too. A list is one field.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use railmask_engine::{Constraint, Source, Style};
use railmask_protocol::Request;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::lenient::{self, Form};
use crate::cli::generate::bulk::record::Record;
use crate::cli::generate::bulk::{Defaults, Input, Task};

const COLUMN: &str = "expected";
/// A field with more distinct right answers than this holds free text, and not labels.
const MAX_LABELS: usize = 256;

/// A row's right answer, and what its output is held to.
pub(super) struct Expected {
    pub value: Value,
    source: Option<Source>,
    /// The constraint in its widest style. `None` too for a row's own that cannot be compiled; that row fails.
    constraint: Option<Constraint>,
    /// Where the answer is one text: those that any row expects in its place.
    labels: Arc<[String]>,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Reading {
    /// The output is the answer.
    Strict,
    /// The answer is looked for in the output, and need not have the right type or case.
    Lenient,
}

pub(super) struct Score {
    /// The answer that was read.
    pub found: Option<Value>,
    /// Whether the whole output satisfies the constraint.
    pub is_valid: bool,
    /// Whether the token limit cut the output, or closed it.
    pub is_at_limit: bool,
    pub has_error: bool,
    pub fields: Vec<FieldScore>,
    /// The tokens that were generated, those of a draft too.
    pub tokens: usize,
    pub seconds: f64,
}

pub(super) struct FieldScore {
    pub pointer: String,
    pub is_right: bool,
    /// The model's probability for the value that it gave, if the result has it.
    pub confidence: Option<f64>,
}

impl Score {
    pub fn is_exact(&self) -> bool {
        self.fields.iter().all(|field| field.is_right)
    }
}

/// The right answer of each row. A row that cannot be run or scored is an error, since leaving it out would change
/// the figures.
pub(super) fn read_expected(input: &Input, defaults: &Defaults) -> Result<Vec<Expected>, String> {
    let column = input.columns.get(COLUMN).or(input.columns.iter().find(|name| name.eq_ignore_ascii_case(COLUMN)));
    let mut compiled = HashMap::new();
    let mut all = Vec::new();
    for row in &input.rows {
        let bad = |reason: &str| format!("line {}: {reason}", row.line);
        let body = row.body.as_ref().map_err(|reason| bad(reason))?;
        let Request { constraint: source, documents, .. } =
            Task::read(body, defaults).map_err(|field| bad(&field.message))?.request;
        let json = column.and_then(|column| row.carried.get(column)).ok_or_else(|| {
            bad("\"expected\" is missing\nhelp: give each row its right answer, or the right fields of it, under that name")
        })?;
        let value =
            serde_json::from_str(json).map_err(|error| bad(&format!("\"expected\" cannot be read: {error}")))?;
        let constraint = source.as_ref().and_then(|source| {
            let compile = || Constraint::compile_with_documents(source, &Style::exact(), &documents).ok();
            compiled.entry(source.clone()).or_insert_with(compile).clone()
        });
        all.push(Expected::new(value, source, constraint));
    }
    let labels: BTreeSet<&str> =
        all.iter().filter_map(|expected| lenient::only_value(&expected.value)?.as_str()).collect();
    if labels.len() <= MAX_LABELS {
        let labels: Arc<[String]> = labels.into_iter().map(str::to_owned).collect();
        all.iter_mut().for_each(|expected| expected.labels = Arc::clone(&labels));
    }
    Ok(all)
}

impl Expected {
    fn new(value: Value, source: Option<Source>, constraint: Option<Constraint>) -> Self {
        let mut expected = Self { value, source, constraint, labels: Arc::default() };
        // A table's cell is always a text. It stands for JSON unless the constraint allows that very text.
        if let Some(text) = expected.value.as_str() {
            let as_output = if expected.is_json() { expected.value.to_string() } else { text.to_owned() };
            let is_text = expected.source.is_some() && expected.allows(&as_output);
            expected.value = match serde_json::from_str(text) {
                Ok(value) if !is_text => value,
                _ => text.into(),
            };
        }
        expected
    }

    pub fn is_constrained(&self) -> bool {
        self.source.is_some()
    }

    /// Whether no output can be right. That is not known of an object, which may leave out fields.
    pub fn is_impossible(&self) -> bool {
        match &self.value {
            Value::Object(_) | Value::Array(_) => false,
            Value::String(text) if !self.is_json() => !self.allows(text) && !self.allows(&format!(" {text}")),
            Value::String(_) => !self.allows(&self.value.to_string()),
            // A regex may spell a number in another way than JSON does.
            value => matches!(self.source, Some(Source::Schema(_))) && !self.allows(&value.to_string()),
        }
    }

    fn is_json(&self) -> bool {
        matches!(self.source, Some(Source::Schema(_) | Source::JsonObject))
    }

    fn allows(&self, text: &str) -> bool {
        self.constraint.as_ref().is_none_or(|constraint| constraint.matches(text.as_bytes()))
    }

    pub fn score(&self, result: &Record, reading: Reading) -> Score {
        let text: Option<String> = field(result, "text");
        let is_valid = text.as_deref().is_some_and(|text| self.allows(text) || self.allows(text.trim()));
        // A text that a constrained run could have written scores as it would there.
        let reading = if is_valid && self.constraint.is_some() { Reading::Strict } else { reading };
        let found = text.as_deref().and_then(|text| self.read(text, reading));
        let confidence: Value = field(result, "confidence").unwrap_or_default();
        let mut fields = Vec::new();
        visit_fields(String::new(), &self.value, found.as_ref(), reading, &mut |pointer, is_right| {
            let confidence = confidence[&pointer]["probability"].as_f64();
            fields.push(FieldScore { pointer, is_right, confidence });
        });
        let timings: Value = field(result, "timings").unwrap_or_default();
        let draft_tokens = timings["draft_first_tokens"].as_u64().unwrap_or(0) as usize;
        let millis = ["prompt_ms", "decode_ms", "draft_first_ms"].iter().filter_map(|&name| timings[name].as_f64());
        Score {
            found,
            is_valid,
            is_at_limit: result.contains_key("steered")
                || field::<String>(result, "finish_reason").is_some_and(|it| it == "length"),
            has_error: text.is_none(),
            fields,
            tokens: field::<Vec<u32>>(result, "tokens").map_or(0, |tokens| tokens.len()) + draft_tokens,
            seconds: millis.sum::<f64>() / 1000.0,
        }
    }

    fn read(&self, text: &str, reading: Reading) -> Option<Value> {
        if reading == Reading::Lenient {
            let form = match (&self.source, &self.constraint) {
                (Some(Source::Choice(options)), _) => Form::Choice(options),
                (_, Some(constraint)) if !self.is_json() => Form::Pattern(constraint),
                _ => Form::Free { labels: &self.labels },
            };
            return lenient::read(text, &self.value, form);
        }
        match serde_json::from_str(text) {
            parsed if self.is_json() => parsed.ok(),
            Ok(value) if !self.value.is_string() => Some(value),
            _ => Some(text.into()),
        }
    }
}

fn field<T: DeserializeOwned>(result: &Record, name: &str) -> Option<T> {
    serde_json::from_str(result.get(name)?).ok()
}

/// Calls `visit` with the JSON pointer of each field of `expected`, and whether `found` has it right.
fn visit_fields(
    pointer: String,
    expected: &Value,
    found: Option<&Value>,
    reading: Reading,
    visit: &mut dyn FnMut(String, bool),
) {
    match expected {
        Value::Object(members) if !members.is_empty() => {
            for (key, expected) in members {
                let pointer = format!("{pointer}/{}", key.replace('~', "~0").replace('/', "~1"));
                // A field that is left out is as good as null.
                let found = found.and_then(Value::as_object).map(|object| match reading {
                    Reading::Strict => object.get(key).unwrap_or(&Value::Null),
                    Reading::Lenient => lenient::member(object, key).unwrap_or(&Value::Null),
                });
                visit_fields(pointer, expected, found, reading, visit);
            }
        }
        _ => visit(pointer, found.is_some_and(|found| is_right(expected, found, reading))),
    }
}

fn is_right(expected: &Value, found: &Value, reading: Reading) -> bool {
    let converted = (reading == Reading::Lenient).then(|| lenient::convert(found, expected)).flatten();
    match (expected, converted.as_ref().unwrap_or(found)) {
        (Value::Array(expected), Value::Array(found)) => {
            let mut is_all_right = expected.len() == found.len();
            for (expected, found) in expected.iter().zip(found) {
                visit_fields(String::new(), expected, Some(found), reading, &mut |_, is_right| {
                    is_all_right &= is_right
                });
            }
            is_all_right
        }
        (Value::Number(a), Value::Number(b)) if a.is_f64() || b.is_f64() => a.as_f64() == b.as_f64(),
        (Value::String(a), Value::String(b)) if reading == Reading::Lenient => lenient::is_same_text(a, b),
        (Value::String(a), Value::String(b)) => a.trim() == b.trim(),
        (expected, found) => expected == found,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::cli::generate::bulk::record::quote;

    /// The pointers of the fields that `text` has wrong.
    fn wrong(source: &Source, expected: Value, text: &str, reading: Reading) -> Vec<String> {
        let constraint = Constraint::compile(source, &Style::exact()).unwrap();
        let mut expected = Expected::new(expected, Some(source.clone()), Some(constraint));
        expected.labels = ["good", "not good"].map(String::from).into();
        let score = expected.score(&Record::from([("text".into(), quote(text))]), reading);
        score.fields.into_iter().filter(|field| !field.is_right).map(|field| field.pointer).collect()
    }

    #[test]
    fn only_the_expected_fields_are_scored() {
        let expected = json!({"a/b": 1, "in": {"x": "s", "y": null}, "list": [{"k": 2}]});
        let check = |text| wrong(&Source::JsonObject, expected.clone(), text, Reading::Strict);
        assert_eq!(check(r#"{"why": "…", "a/b": 1.0, "in": {"x": "s"}, "list": [{"k": 2, "more": 3}]}"#), [""; 0]);
        assert_eq!(
            check(r#"{"a/b": "1", "in": {"x": "S", "y": "null"}, "list": []}"#),
            ["/a~1b", "/in/x", "/in/y", "/list"]
        );
        assert_eq!(check(r#"{"a/b": 1, "in": {"x": "s"#).len(), 4);
    }

    #[test]
    fn a_cell_is_json_unless_the_constraint_takes_it_as_text() {
        let schema = |text: &str| Source::Schema(text.into());
        for (source, expected, text) in [
            (Source::JsonObject, json!(r#"{"a": 1}"#), r#"{"a":1}"#),
            (schema(r#"{"type": "integer"}"#), json!("12"), "12"),
            (schema(r#"{"type": "string"}"#), json!("12"), r#""12""#),
            (Source::Choice(vec!["4".into()]), json!(4), "4"),
            (Source::Regex("[0-9.]+".into()), json!("1.50"), "1.50"),
        ] {
            assert_eq!(wrong(&source, expected, text, Reading::Strict), [""; 0], "{text}");
        }
        let large = json!(9_007_199_254_740_993_u64);
        assert_eq!(wrong(&schema("{}"), large, "9007199254740992", Reading::Strict), [""]);
    }

    #[test]
    fn a_lenient_reading_finds_the_answer_that_a_person_would() {
        let record = json!({"name": "Li Wen", "count": 1200, "fast": true, "code": null, "speaks": ["Thai", "Urdu"]});
        let options = Source::Choice(["order", "order_status", "refund"].map(String::from).into());
        let object = Source::Schema(r#"{"type": "object", "required": ["name"]}"#.into());
        let digits = Source::Regex("[0-9]+".into());
        let fenced = format!("Sure {{thing}}:\n```json\n{{\"result\": {record}}}\n```");
        for (source, expected, text, is_right) in [
            (&object, &record, fenced.as_str(), true),
            (
                &object,
                &record,
                r#"{"Name": "li wen", "count": "1,200", "fast": "yes", "speaks": "Thai and Urdu"}"#,
                true,
            ),
            (&object, &record, "{name: 'Li Wen', count: 1200, fast: True, code: None, speaks: ['Thai', 'Urdu'],", true),
            (
                &object,
                &record,
                "- **Name**: Li Wen\n- count (integer): 1200\n- fast: yes\n- code: N/A\n- speaks: Thai, Urdu",
                true,
            ),
            (&object, &record, "Li Wen wants 1200.", false),
            (&object, &json!({"name": "Li Wen"}), r#"{"name": "li wen"}"#, false),
            (&object, &json!({"answer": 17}), "20 - 3 = 17. So 17 are left.", true),
            (&object, &json!({"answer": 20}), "20 - 3 = 17. So 17 are left.", false),
            (&object, &json!({"answer": 3}), "It is 20-3", true),
            (&object, &json!({"answer": -3.5}), "Answer: $-3.50, from 2 steps", true),
            (&object, &json!({"answer": 17}), r#"{"answer": 12 + 5 = 17}"#, true),
            (&object, &json!({"mood": "not good"}), "It is not good at all.", true),
            (&object, &json!({"mood": "good"}), "It is not good at all.", false),
            (&options, &json!("order_status"), "This is about the Order Status, not a refund.", true),
            (&options, &json!("refund"), "This is about the Order Status, not a refund.", false),
            (&options, &json!("order"), "Please reorder.", false),
            (&digits, &json!("4"), "After 2 weeks I give it 4 out of 5.", true),
            (&digits, &json!(42), "6 × 7 = 42.", true),
            (&digits, &json!(42), "", false),
        ] {
            assert_eq!(wrong(source, expected.clone(), text, Reading::Lenient).is_empty(), is_right, "{text}");
        }
    }
}
