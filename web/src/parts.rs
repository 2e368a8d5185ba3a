//! Where the reasoning, the answer and the calls of a reply begin, to label its tokens.

use railmask_protocol::{Header, Step};

/// The index of each step that begins a part of the reply, with that part's name. Empty if all is the answer.
pub fn labels(header: &Header, steps: &[Step]) -> Vec<(usize, &'static str)> {
    let bytes = Vec::from_iter(steps.iter().flat_map(|step| step.token.bytes.0.iter().copied()));
    let (mut labels, mut parts, mut end) = (Vec::new(), parts(header, &bytes).into_iter().peekable(), 0);
    for (index, step) in steps.iter().enumerate() {
        end += step.token.bytes.0.len();
        // Of parts that begin in one token, the last names it.
        let begun = std::iter::from_fn(|| parts.next_if(|part| part.0 < end)).last();
        labels.extend(begun.map(|part| (index, part.1)));
    }
    labels
}

fn find(text: &[u8], from: usize, marker: &str) -> Option<usize> {
    (from..text.len()).find(|&at| text[at..].starts_with(marker.as_bytes()))
}

/// The offset in `text` and the name of each part.
fn parts(Header { composition, request, .. }: &Header, text: &[u8]) -> Vec<(usize, &'static str)> {
    let after_gap = |at: usize| text.len() - text[at..].trim_ascii_start().len();
    let (mut parts, mut start) = (Vec::new(), after_gap(0));
    if let Some(think) = &composition.thinking
        && text[start..].starts_with(think.open.as_deref().unwrap_or_default().as_bytes())
    {
        parts.push((0, "reasoning"));
        start = find(text, start, &think.close).map_or(text.len(), |at| after_gap(at + think.close.len()));
    }
    let mut calls = Vec::new();
    if let Some(format) = composition.calls.as_ref().map(|calls| &calls.format) {
        // Without a trigger, calls show by the text before the function's name.
        let heads = format.starts.iter().filter_map(|it| it.trim_start().split("{name}").next());
        let markers = format.trigger.as_deref().map_or_else(|| heads.collect(), |trigger| vec![trigger]);
        let is_anywhere = request.constraint.is_none() && (format.trigger.is_some() || format.preamble.is_some());
        let places = start..if is_anywhere { text.len() } else { text.len().min(start + 1) };
        let begins = |at: &usize| markers.iter().any(|it| !it.is_empty() && text[*at..].starts_with(it.as_bytes()));
        let first = places.into_iter().find(begins);
        calls.extend(first.into_iter().flat_map(|first| first..text.len()).filter(begins).map(|at| (at, "call")));
    }
    if calls.first().is_none_or(|call| call.0 > start) && parts.len() + calls.len() > 0 {
        parts.push((start, "answer"));
    }
    parts.extend(calls);
    parts
}

#[cfg(test)]
mod tests {
    use railmask_engine::Source;
    use railmask_protocol::{Bytes, CallFormat, Calls, StepKind, Thinking, Token};

    use super::*;

    /// The tokens, which `|` divides, that have a label.
    fn labelled(constraint: Option<Source>, output: &str) -> Vec<String> {
        let mut header = Header::default();
        header.request.constraint = constraint;
        header.composition.thinking = Some(Thinking { open: Some("<think>".into()), close: "</think>".into() });
        header.composition.calls =
            Some(Calls { tools: Vec::new(), required: false, parallel: true, format: CallFormat::default() });
        let token = |text: &str| Token { id: 0, bytes: Bytes(text.into()), special: false };
        let step = |text| Step { token: token(text), kind: StepKind::Free, chosen: false, odds: None, cut: None };
        let tokens = Vec::from_iter(output.split('|'));
        let steps = Vec::from_iter(tokens.iter().copied().map(step));
        labels(&header, &steps).into_iter().map(|(index, label)| format!("{label} {}", tokens[index])).collect()
    }

    #[test]
    fn the_first_token_of_each_part_is_labelled() {
        let output = "<think>|<tool_call>|</think>|\n|So|<tool|_call>|{}|</tool_call>|\n<tool_call>";
        assert_eq!(labelled(None, output), ["reasoning <think>", "answer So", "call <tool", "call \n<tool_call>"]);
        assert_eq!(labelled(None, "<think>|hm"), ["reasoning <think>"]);
    }

    #[test]
    fn a_plain_answer_has_no_label_whatever_it_holds() {
        assert!(labelled(Some(Source::JsonObject), "{\"|<tool_call>|\": 1}").is_empty());
    }
}
