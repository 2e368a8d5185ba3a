//! Keeps the text of a message from being read as special tokens.
//!
//! A template pastes messages between its own markers, and the result is one string. So before rendering, a *fence* is
//! put inside every marker's name that a message contains; afterwards the prompt is cut at the fences and each piece is
//! tokenised alone. The model sees the same text, in ordinary tokens. A text that a template might complete to a marker
//! is fenced too, and the prompt is cut there only if it did.

use std::collections::HashSet;

use aho_corasick::AhoCorasick;
use railmask_engine::{TokenId, TokenKind, Vocabulary};
use railmask_protocol::{Message, Role, Tool};
use serde_json::Value;

use super::Tokenizer;
use super::jinja::spaced_json;

/// Unicode's noncharacters, which are set aside for such internal use.
pub(super) const FENCES: std::ops::RangeInclusive<char> = '\u{FDD0}'..='\u{FDEF}';

/// The words with which a message turns reasoning off or on, in the order in which SmolLM3's template deletes them.
const SWITCHES: [&str; 2] = ["/no_think", "/think"];

/// The names that a model's tokenizer treats as markers.
pub(super) struct Markers {
    names: AhoCorasick,
    /// The names without their brackets, as `think` for `</think>`. A template may make a tag of any text.
    words: HashSet<String>,
}

impl Markers {
    /// Collects the names of control tokens, and of those ordinary tokens (`<think>`) that are markers: the tags that
    /// occur in one of `sources`, and the names between bars.
    pub fn new(vocabulary: &Vocabulary, sources: &[&str]) -> Result<Self, aho_corasick::BuildError> {
        let names = (0..vocabulary.len() as TokenId).filter_map(|token| {
            let name = str::from_utf8(vocabulary.bytes(token)?).ok()?;
            let is_tag = name.len() > 4 && name.starts_with(['<', '[']) && name.ends_with(['>', ']']);
            let inside = name.trim_start_matches('<').trim_end_matches('>');
            let is_barred = inside.starts_with(['|', '｜']) && inside.ends_with(['|', '｜']);
            let is_marker = vocabulary.kind(token)? != TokenKind::Ordinary
                || is_tag && sources.iter().any(|source| source.contains(name))
                || is_barred && inside.contains(char::is_alphabetic);
            (is_marker && name.chars().nth(1).is_some()).then_some(name)
        });
        Self::of_names(&Vec::from_iter(names), sources)
    }

    fn of_names(names: &[&str], sources: &[&str]) -> Result<Self, aho_corasick::BuildError> {
        let is_in_word = |char: char| char.is_alphanumeric() || char == '_';
        // A word that a template looks up or compares has to stay equal to itself.
        let mut known = HashSet::new();
        for source in sources {
            for (at, _) in source.match_indices(['.', '\'', '"']) {
                let (before, rest) = source[at..].split_at(1);
                let (word, after) = rest.split_at(rest.find(|char| !is_in_word(char)).unwrap_or(rest.len()));
                known.extend((before == "." || after.starts_with(before)).then_some(word));
            }
        }
        let words = names.iter().map(|name| name.trim_matches(|char| !is_in_word(char)));
        let words = words.filter(|word| !word.is_empty() && !known.contains(word)).map(String::from).collect();
        Ok(Self { names: AhoCorasick::new(names)?, words })
    }

    /// A quoter whose fence does not occur in `text`, which is all that the client sent.
    pub fn quoter(&self, text: &str) -> Option<Quoter<'_>> {
        // Tools and arguments are JSON text, in which a fence may be escaped.
        let escaped = |fence: char| format!("\\u{:x}", u32::from(fence));
        let lower = if text.contains("\\u") { text.to_ascii_lowercase() } else { String::new() };
        let fence = FENCES.into_iter().find(|&fence| !text.contains(fence) && !lower.contains(&escaped(fence)))?;
        Some(Quoter { markers: self, fence })
    }
}

/// Puts a fence inside each marker's name in what a client sent, so that the name is tokenised as plain text.
pub(super) struct Quoter<'a> {
    markers: &'a Markers,
    pub fence: char,
}

impl Quoter<'_> {
    /// Quotes a message. A think block that a client left in an earlier answer keeps its markers, for the template to
    /// find.
    pub fn message(&self, message: &Message, think_markers: Option<(&str, &str)>) -> Message {
        let mut quoted = message.clone();
        quoted.content = match think_markers {
            Some((open, close)) if message.role == Role::Assistant && message.reasoning.is_none() => {
                let rest = message.content.trim_start().strip_prefix(open).unwrap_or(&message.content);
                let parts = Vec::from_iter(rest.splitn(2, close).map(|part| self.text(part)));
                message.content[..message.content.len() - rest.len()].to_owned() + &parts.join(close)
            }
            _ => self.text(&message.content),
        };
        for text in [&mut quoted.name, &mut quoted.reasoning, &mut quoted.tool_call_id].into_iter().flatten() {
            *text = self.text(text);
        }
        for call in &mut quoted.tool_calls {
            (call.id, call.name) = (self.text(&call.id), self.text(&call.name));
            call.arguments = self.json(&call.arguments);
        }
        quoted
    }

    pub fn tool(&self, tool: Tool) -> Tool {
        let description = tool.description.as_deref().map(|text| self.text(text));
        let layout = tool.layout.as_deref().map(|layout| self.json(layout));
        Tool { name: self.text(&tool.name), description, parameters: self.json(&tool.parameters), layout, ..tool }
    }

    /// Quotes the strings and keys of `value`.
    pub fn value(&self, value: &mut Value) {
        match value {
            Value::String(text) => *text = self.text(text),
            Value::Array(items) => items.iter_mut().for_each(|item| self.value(item)),
            Value::Object(members) => {
                members.values_mut().for_each(|member| self.value(member));
                *members = std::mem::take(members).into_iter().map(|(key, value)| (self.text(&key), value)).collect();
            }
            _ => {}
        }
    }

    /// Quotes JSON text, in which a name may be spelt with escapes. Text that holds none keeps its layout.
    fn json(&self, text: &str) -> String {
        let Ok(value) = serde_json::from_str::<Value>(text) else { return self.text(text) };
        let mut quoted = value.clone();
        self.value(&mut quoted);
        self.text(&if quoted == value { text.to_owned() } else { spaced_json(&quoted) })
    }

    pub fn text(&self, text: &str) -> String {
        let mut cuts = Vec::new();
        // A template may put brackets around a text, as in `<KEY>` and `<function=NAME>`, and so complete a marker.
        for [open, close] in [["<", ">"], ["[", "]"]] {
            let bracketed = [open, text, close].concat();
            let is_word = text.chars().all(|char| char.is_alphanumeric() || char == '_');
            let names = self.markers.names.find_overlapping_iter(&bracketed).filter(|_| !is_word);
            cuts.extend(names.map(|name| text.ceil_char_boundary(name.start().max(1))));
        }
        cuts.extend(
            self.markers.names.find_overlapping_iter(text).map(|name| text.ceil_char_boundary(name.start() + 1)),
        );
        if cuts.is_empty() && self.markers.words.contains(text) {
            cuts.push(text.len());
        }
        // A template may also delete a switch, and so join the halves of a marker.
        let without_switches = SWITCHES.iter().fold(text.to_owned(), |text, switch| text.replace(switch, ""));
        if without_switches.len() < text.len() && self.markers.names.is_match(&without_switches) {
            cuts.extend(text.match_indices(['<', '[']).map(|(at, _)| at + 1));
        }
        cuts.sort_unstable();
        cuts.dedup();
        let (mut quoted, mut done) = (String::with_capacity(text.len()), 0);
        for cut in cuts {
            quoted.push_str(&text[done..cut]);
            quoted.push(self.fence);
            done = cut;
        }
        quoted + &text[done..]
    }

    /// The text of a rendered prompt without its fences, and its tokens.
    pub fn tokenize(&self, tokenizer: &dyn Tokenizer, prompt: &str) -> (String, Vec<TokenId>) {
        let (text, cuts) = self.unfenced(prompt);
        let ends = Vec::from_iter(cuts.into_iter().chain([text.len()]));
        let mut tokens = tokenizer.tokenize(&text[..ends[0]]);
        ends.windows(2).for_each(|piece| tokens.extend(tokenizer.tokenize_rest(&text[piece[0]..piece[1]])));
        (text, tokens)
    }

    /// A prompt without its fences, and the offsets of those that stood inside a marker's name.
    fn unfenced(&self, prompt: &str) -> (String, Vec<usize>) {
        let (mut text, mut fences) = (String::with_capacity(prompt.len()), Vec::new());
        for piece in prompt.split(self.fence) {
            text += piece;
            fences.push(text.len());
        }
        fences.pop();
        if fences.is_empty() {
            return (text, fences);
        }
        let mut cuts = Vec::new();
        for name in self.markers.names.find_overlapping_iter(&text) {
            let later = &fences[fences.partition_point(|&fence| fence <= name.start())..];
            cuts.extend(later.iter().take_while(|&&fence| fence < name.end()));
        }
        cuts.sort_unstable();
        cuts.dedup();
        (text, cuts)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_text_from_which_a_template_could_make_a_marker_is_fenced() {
        let names = ["<|im_end|>", "<think>", "</think>", "[/INST]", "<|user|>", "<code>"];
        let markers = Markers::of_names(&names, &["{{ '<think>' if m.role == 'user' else m.code }}"]).unwrap();
        let quoter = Quoter { markers: &markers, fence: '#' };
        for (text, quoted) in [
            ("a<|im_end|>b", "a<#|im_end|>b"),
            ("f<|im_end|", "f<#|im_end|"),
            ("|im_end|>b", "|#im_end|>b"),
            ("|im_end|", "|#im_end|"),
            ("/INST", "/#INST"),
            ("<|im_/thinkend|>", "<#|im_/thinkend|>"),
            ("think", "think#"),
            ("im_end", "im_end#"),
            ("user", "user"),
            ("code", "code"),
            ("a < b /think [c]", "a < b /think [c]"),
            ("", ""),
        ] {
            assert_eq!(quoter.text(text), quoted);
        }
        assert_eq!(quoter.unfenced("think# <think#>a<think>"), ("think <think>a<think>".into(), vec![12]));
    }
}
