//! Works out a [`CallFormat`] from turns with one call and with several.
//!
//! The calls have the same arguments, so those cut a turn into its start, what stands between two calls, and its end.

use railmask_engine::{Compiler, Style};
use railmask_protocol::{CallFormat, Calls, Composition, Wrapper};
use serde_json::Value;

use super::arguments;
use super::probe::{CONTENT, IDS, KEYS, Probe, TOOL, tags};
use crate::pattern::{self, ID, INDEX, NAME};
use crate::{Reply, ReplyParser, compose_spec};

/// The format of the template's calls, and the markers that its answers have beside them.
pub(super) fn derive(probe: &Probe<'_>) -> Option<(CallFormat, Option<Wrapper>)> {
    let (compiler, sample) = (Compiler::default(), arguments::sample().to_string());
    let one = probe.calls("", 1, &sample)?;
    let (span, markup) = arguments::find(probe, &compiler, &one.text)?;
    let (start, written, after) = (&one.text[..span.start], &one.text[span.clone()], &one.text[span.end..]);
    let wrapper = probe.wrapper(&one, after);
    let preamble = wrapper.as_ref().and_then(|_| preamble(probe, &sample, start));
    let any_order = !KEYS.map(|key| written.find(key)).is_sorted();
    // Some templates refuse a second call, or end the turn after it.
    let format = [3, 2, 1].into_iter().find_map(|count| {
        let turn = probe.calls("", count, &sample)?;
        let mut parts = Vec::from_iter(turn.text.split(written));
        let [start, between @ .., end] = &mut parts[..] else { return None };
        let (before_end_token, words) = (probe.end_of_turn(&turn, end), probe.last_words(&turn, end)?);
        let padding = before_end_token.map_or("", |at| &end[words.len()..at]).to_owned();
        *end = words;
        if between.iter().any(|text| probe.end_of_turn(&turn, text).is_some()) {
            return None;
        }
        // Only a counter makes the second call differ from the third.
        let counts = matches!(between, [second, third] if to_pattern(second, false) != to_pattern(third, false));
        let start = to_pattern(start, counts);
        let format = CallFormat {
            trigger: trigger(pattern::fixed_start(start.trim_start())).map(String::from),
            starts: vec![start],
            next: between.first().map(|text| to_pattern(text, counts)),
            end: to_pattern(end, counts),
            padding,
            preamble: preamble.clone(),
            markup: markup.clone(),
            any_order,
        };
        reads_back(probe, &compiler, &format, &parts.join(written), count).then_some(format)
    })?;
    Some((format, wrapper))
}

/// `text` with a placeholder for the function's name, each id and, if the template `counts` calls, each number.
fn to_pattern(text: &str, counts: bool) -> String {
    let text = IDS.iter().fold(text.replace(TOOL, NAME), |text, id| text.replace(id, ID));
    let words = text.as_bytes().chunk_by(|a, b| a.is_ascii_alphanumeric() == b.is_ascii_alphanumeric());
    let words = words.map(|word| if counts && word.iter().all(u8::is_ascii_digit) { INDEX.as_bytes() } else { word });
    String::from_utf8_lossy(&Vec::from_iter(words).concat()).into_owned()
}

/// The beginning of a call's fixed `start` by which it can be told from text: its first tag, or its words up to the
/// JSON. A start that is bare JSON has none, since text may well hold that.
fn trigger(start: &str) -> Option<&str> {
    let words = &start[..start.find(['[', '{']).map_or(start.len(), |at| at + 1)];
    tags(start).next().filter(|tag| start.starts_with(tag)).or(Some(words).filter(|words| words.len() > 3))
}

/// The markers around content that comes before a call with this `start`.
fn preamble(probe: &Probe<'_>, sample: &str, start: &str) -> Option<Wrapper> {
    let turn = probe.calls(CONTENT, 1, sample)?;
    let (open, rest) = turn.text.split_once(CONTENT)?;
    let (open, close) = (open.trim_start(), rest.split_once(start.trim_start())?.0.trim());
    (!open.is_empty() && !close.is_empty()).then(|| Wrapper { open: open.into(), close: close.into() })
}

/// Whether the constraint of `format` accepts `text`, and its parser finds `count` calls with the sample's arguments.
fn reads_back(probe: &Probe<'_>, compiler: &Compiler, format: &CallFormat, text: &str, count: usize) -> bool {
    let calls = Calls { tools: vec![probe.tool.clone()], required: true, parallel: true, format: format.clone() };
    let (composition, style) = (Composition { calls: Some(calls), ..Composition::default() }, Style::default());
    let whole = compose_spec(&composition, None, &style).and_then(|spec| compiler.compile(&spec).ok());
    let Some(whole) = whole.filter(|whole| whole.matches(text.as_bytes())) else { return false };
    let (mut parser, mut reply) = (ReplyParser::new(composition, None, &style, whole.sources()), Reply::default());
    parser.push(text).iter().chain(&parser.finish()).for_each(|delta| reply.add(delta));
    let is_sample =
        |arguments: &str| serde_json::from_str::<Value>(arguments).is_ok_and(|it| it == arguments::sample());
    format.starts[0].contains(NAME) && reply.calls.len() == count && reply.calls.iter().all(|call| is_sample(&call.1))
}
