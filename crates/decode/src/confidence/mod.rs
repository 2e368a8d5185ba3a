//! How sure the model was of each value of an output, and how much the mask took from it there.
//!
//! Both figures come from the [`Odds`](railmask_protocol::Odds) of the value's steps, so they are of the model's own
//! distribution: at temperature 1, before the mask, bias, penalties and truncation.
//!
//! A value's steps are those whose tokens hold any of its bytes or of the whitespace before it, since that is where a
//! model shows that it wanted `null`. A number also has the step after it, and an answer that is not JSON runs to the
//! end token, since only there does a model show that it had more to write.

#[cfg(test)]
mod tests;

use std::fmt::Write;
use std::ops::Range;

use railmask_engine::Source;
use railmask_protocol::{Composition, Step};
use serde_json::{Value, json};

use crate::answer::{JsonReader, Role, answer_start, begins_number, is_json};
use crate::options::OptionProbabilities;

/// A value with a longer pointer is left out. Each pointer repeats those of the containers around it, so their total
/// would otherwise grow with the square of the output.
const MAX_POINTER_BYTES: usize = 1024;

/// The least share that a mask counts as having kept, so that its logarithm is finite.
const MIN_KEPT: f64 = 1e-30;

/// The confidence in one value of an output.
#[derive(Clone, Debug, PartialEq)]
pub struct Confidence {
    /// The value's JSON pointer. It is empty for the whole answer.
    pub pointer: String,
    /// Where the value is in the bytes of all the steps.
    pub bytes: Range<usize>,
    /// The product of the probabilities of its tokens.
    pub probability: f64,
    /// The share of the model's probability that the masks of its steps removed together.
    pub removed: f64,
    /// How many values begin before it.
    index: usize,
}

/// A value, while its text is being read.
struct Span {
    /// `None` if it is too long.
    pointer: Option<String>,
    /// Where the whitespace before it starts.
    gap: usize,
    bytes: Range<usize>,
    /// The values directly inside it so far.
    children: usize,
}

/// The sums over the steps up to some place.
#[derive(Clone, Copy, Default)]
struct Totals {
    bytes: usize,
    logprob: f64,
    log_kept: f64,
    without_odds: usize,
}

/// The confidence in each value of an output, in the order in which they begin. The whole answer is the first.
///
/// A value with a step that has no odds is left out.
pub fn of_values(steps: &[Step], source: Option<&Source>, composition: &Composition) -> Vec<Confidence> {
    let (mut text, mut totals, mut total) = (Vec::new(), vec![Totals::default()], Totals::default());
    for step in steps {
        text.extend_from_slice(&step.token.bytes.0);
        total.bytes = text.len();
        match &step.odds {
            Some(odds) => {
                total.logprob += f64::from(odds.logprob);
                total.log_kept += (1.0 - f64::from(odds.removed)).max(MIN_KEPT).ln();
            }
            None => total.without_odds += 1,
        }
        totals.push(total);
    }
    let start = answer_start(&text, composition);
    let in_json = start.filter(|_| is_json(source)).and_then(|start| json_spans(&text, start));
    let (is_plain, start) = (in_json.is_none(), start.unwrap_or(0));
    let whole = || vec![Span { pointer: Some(String::new()), gap: start, bytes: start..text.len(), children: 0 }];

    let weigh = |(index, Span { pointer, gap, bytes, .. }): (usize, Span)| {
        let is_open_ended = is_plain || begins_number(text[bytes.start]);
        let end = bytes.end + usize::from(is_open_ended);
        let first = totals.partition_point(|before| before.bytes <= gap) - 1;
        let last = totals.partition_point(|after| after.bytes < end).min(steps.len());
        let (before, after) = (totals[first], totals[last]);
        (first < last && before.without_odds == after.without_odds).then_some(Confidence {
            pointer: pointer?,
            bytes,
            probability: (after.logprob - before.logprob).exp(),
            removed: 1.0 - (after.log_kept - before.log_kept).exp(),
            index,
        })
    };
    in_json.unwrap_or_else(whole).into_iter().enumerate().filter_map(weigh).collect()
}

/// The values of the JSON at `start`. One that is unfinished runs to the end. `None` if the text is not JSON.
fn json_spans(text: &[u8], start: usize) -> Option<Vec<Span>> {
    let (mut reader, mut spans, mut open) = (JsonReader::default(), Vec::<Span>::new(), Vec::<usize>::new());
    let (mut key, mut gap) = (Vec::new(), None);
    for (at, &byte) in text.iter().enumerate().skip(start) {
        if reader.ends_bare_value(byte) {
            spans[open.pop()?].bytes.end = at;
        }
        match reader.read(byte) {
            Role::Gap => gap = gap.or(Some(at)),
            Role::Key => key.push(byte),
            Role::Begins => {
                let pointer = match open.last() {
                    Some(&parent) => child_pointer(&mut spans[parent], &key),
                    None => Some(String::new()),
                };
                key.clear();
                open.push(spans.len());
                spans.push(Span { pointer, gap: gap.take().unwrap_or(at), bytes: at..text.len(), children: 0 });
            }
            Role::Closes => (spans[open.pop()?].bytes.end, gap) = (at + 1, None),
            Role::Other => {}
            Role::NotJson => return None,
        }
    }
    (!spans.is_empty()).then_some(spans)
}

/// The pointer of a container's next value. `key` is a JSON string, or empty in an array.
fn child_pointer(parent: &mut Span, key: &[u8]) -> Option<String> {
    let mut pointer = parent.pointer.clone()? + "/";
    if key.is_empty() {
        let _ = write!(pointer, "{}", parent.children);
    } else {
        pointer +=
            &serde_json::from_str::<String>(str::from_utf8(key).ok()?).ok()?.replace('~', "~0").replace('/', "~1");
    }
    parent.children += 1;
    (pointer.len() <= MAX_POINTER_BYTES).then_some(pointer)
}

/// The `confidence` of a result: an entry for each value, under its pointer. `options` are in the order of the output.
pub fn to_json(values: &[Confidence], options: &[OptionProbabilities]) -> Value {
    let entry = |value: &Confidence| {
        let mut entry = json!({"probability": value.probability, "removed": value.removed});
        if let Ok(found) = options.binary_search_by_key(&value.index, |options| options.value_index) {
            entry["options"] = options[found].options.iter().cloned().collect();
            options[found].expected().into_iter().for_each(|expected| entry["expected"] = expected.into());
        }
        (value.pointer.clone(), entry)
    };
    Value::Object(values.iter().map(entry).collect())
}
