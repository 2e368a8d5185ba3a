//! Decodes an output's bytes into whole characters, and ends it at its first stop string.

use railmask_engine::TextDecoder;
use railmask_protocol::LeadIn;

use crate::{ReplyParser, partial_match};

/// A streaming detokenizer for one output, which holds back unfinished characters and possible stop strings.
pub struct TextStream {
    decoder: TextDecoder,
    stops: Vec<String>,
    /// Present if the output may have tool calls, or markers around its answer. It tells them from free text, to which alone the stop strings apply.
    parser: Option<ReplyParser>,
    /// Text that may be the start of a stop string.
    held: String,
    /// The stop string that was found.
    stopped: Option<String>,
    /// The lead-in and the bytes of it that have come, until the answer has begun.
    lead_in: Option<(LeadIn, Vec<u8>)>,
}

impl TextStream {
    /// A stream that ends before the first of `stops`. With `parser`, only free text is searched for them.
    pub fn new(stops: &[String], parser: Option<ReplyParser>) -> Self {
        let parser = parser.filter(|_| !stops.is_empty());
        Self {
            decoder: TextDecoder::new(),
            stops: stops.to_vec(),
            parser,
            held: String::new(),
            stopped: None,
            lead_in: None,
        }
    }

    /// Leaves out the lead-in that the output begins with.
    #[must_use]
    pub fn without(self, lead_in: Option<LeadIn>) -> Self {
        Self { lead_in: lead_in.map(|lead_in| (lead_in, Vec::new())), ..self }
    }

    /// The text that can be shown now that `bytes` have come.
    pub fn push(&mut self, mut bytes: &[u8]) -> String {
        if let Some((lead_in, seen)) = &mut self.lead_in {
            let before = seen.len();
            seen.extend_from_slice(bytes);
            bytes = &bytes[lead_in.length_in(seen) - before..];
            self.lead_in.take_if(|_| !bytes.is_empty());
        }
        let text = self.decoder.push(bytes);
        if self.parser.is_none() {
            self.held += &text;
            return self.release(0);
        }
        let mut shown = String::new();
        for char in text.split_inclusive(|_| true) {
            let Some(parser) = self.parser.as_mut().filter(|_| self.stopped.is_none()) else { break };
            parser.push(char);
            self.held += char;
            shown += &match parser.undecided_in_free_text() {
                Some(undecided) => self.release(undecided),
                None => self.finish(),
            };
        }
        shown
    }

    /// Returns the held text that cannot be part of a stop string, or all of it before the first stop string. The last
    /// `undecided` bytes may yet turn out to be a marker, and are not searched.
    fn release(&mut self, undecided: usize) -> String {
        let text = &self.held[..self.held.len().saturating_sub(undecided)];
        if let Some((at, stop)) = self.stops.iter().filter_map(|stop| Some((text.find(stop)?, stop))).min() {
            self.stopped = Some(stop.clone());
            self.held.truncate(at);
            return self.finish();
        }
        let unsure = self.stops.iter().map(|stop| partial_match(text, stop)).max().unwrap_or(0);
        let held = self.held.split_off(text.len() - unsure);
        std::mem::replace(&mut self.held, held)
    }

    /// Whether a stop string has been found.
    pub fn has_stopped(&self) -> bool {
        self.stopped.is_some()
    }

    /// The stop string that has been found.
    pub fn stop_string(&self) -> Option<&str> {
        self.stopped.as_deref()
    }

    /// Returns the text that was held back. A character that the token limit cut in two is dropped.
    pub fn finish(&mut self) -> String {
        std::mem::take(&mut self.held)
    }
}

#[cfg(test)]
mod tests {
    use railmask_engine::Style;
    use railmask_protocol::{CallFormat, Calls, Composition, Thinking, Tool};

    use super::*;
    use crate::hermes;

    /// The text is shown up to `expected`, and has stopped or not, however its bytes are split.
    #[track_caller]
    fn check(stream: impl Fn() -> TextStream, text: &str, expected: &str, stops: bool) {
        for size in 1..=text.len() {
            let (mut stream, mut shown) = (stream(), String::new());
            for bytes in text.as_bytes().chunks(size) {
                if !stream.has_stopped() {
                    shown += &stream.push(bytes);
                }
            }
            assert_eq!((shown + &stream.finish(), stream.has_stopped()), (expected.to_owned(), stops));
        }
    }

    #[test]
    fn text_ends_before_the_first_stop_string_however_it_is_cut() {
        let stream = || TextStream::new(&["END".into(), "éé".into()], None);
        check(stream, "aé!éé!b", "aé!", true);
        check(stream, "aéENDéé", "aé", true);
        check(stream, "aEN", "aEN", false);
    }

    #[test]
    fn a_lead_in_is_left_out() {
        let after = |healed: &'static str, space| {
            move || TextStream::new(&[], None).without(Some(LeadIn { healed: healed.into(), space }))
        };
        check(after("…", true), "… é …", "é …", false);
        check(after("…", true), "…é", "é", false);
        check(after("", true), "a b", "a b", false);
        check(after(" ", false), "  a", " a", false);
    }

    #[test]
    fn beside_tools_a_stop_string_ends_free_text_and_nothing_else() {
        let tools = vec![Tool { name: "f".into(), parameters: "{}".into(), ..Tool::default() }];
        let calls = Calls { tools, required: false, parallel: true, format: CallFormat::default() };
        let stream = || {
            let thinking = Thinking { open: Some("<think>".into()), close: "</think>".into() };
            let stops = ["<END>", "\n", "call"].map(String::from);
            let composition =
                Composition { thinking: Some(thinking), calls: Some(calls.clone()), ..Composition::default() };
            TextStream::new(&stops, Some(ReplyParser::new(composition, None, &Style::default(), Vec::new())))
        };
        let call = hermes::write("f", r#"{"a": "<END>"}"#);
        let whole = format!("<think>\n<END></think>\n\nSo.{call}\n{call}\nDone.");
        check(stream, &whole, &whole, false);
        check(stream, &format!("{whole}<END> more"), &whole, true);
        check(stream, "<END> more", "", true);
        check(stream, "a <tool_calls", "a <tool_", true);
    }
}
