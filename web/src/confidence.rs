//! The confidence in each value of a path, as the page lists it.

use railmask_decode::confidence::of_values;
use railmask_protocol::Trace;

use crate::text::percent;

/// A longer value is shown by its start.
const MAX_TEXT_BYTES: usize = 60;

/// One value of the output.
#[derive(Clone, Debug, PartialEq)]
pub struct Row {
    pub pointer: String,
    pub text: String,
    /// The class that colours it.
    pub class: &'static str,
    pub probability: String,
    pub removed: String,
}

/// A row for each value whose steps all have a model's odds.
pub fn rows(Trace { header, steps, .. }: &Trace) -> Vec<Row> {
    let output = Vec::from_iter(steps.iter().flat_map(|step| step.token.bytes.0.iter().copied()));
    let mut rows = Vec::new();
    for value in of_values(steps, header.request.constraint.as_ref(), &header.composition) {
        let bytes = &output[value.bytes];
        let start = bytes[..bytes.len().min(MAX_TEXT_BYTES)].utf8_chunks().next().map_or("", |chunk| chunk.valid());
        rows.push(Row {
            pointer: if value.pointer.is_empty() { "the whole".into() } else { value.pointer },
            text: [start, if start.len() < bytes.len() { "…" } else { "" }].concat(),
            class: match (value.removed, value.probability) {
                (0.5.., _) => "value overruled",
                (_, 0.5..) => "value sure",
                _ => "value unsure",
            },
            probability: percent(value.probability as f32),
            removed: percent(value.removed as f32),
        });
    }
    rows
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_recording_has_a_row_for_each_value_and_a_path_without_odds_has_none() {
        let mut trace = Trace::from_json(include_str!("../gallery/extraction.trace.json")).unwrap();
        let text =
            Vec::from_iter(trace.steps.iter().filter(|it| !it.token.special).flat_map(|it| it.token.bytes.0.clone()));
        let (value, found) = (serde_json::from_slice::<serde_json::Value>(&text).unwrap(), rows(&trace));
        assert_eq!(found[0].pointer, "the whole");
        assert!(found.len() > value.as_object().unwrap().len());
        for row in found[1..].iter().filter(|row| !row.text.ends_with('…')) {
            assert_eq!(serde_json::from_str::<serde_json::Value>(&row.text).ok().as_ref(), value.pointer(&row.pointer));
        }
        trace.steps.iter_mut().for_each(|step| step.odds = None);
        assert_eq!(rows(&trace), []);
    }
}
