//! Where the answer is in an output, and where its JSON values begin and end.

use railmask_engine::Source;
use railmask_protocol::Composition;

/// Whether an answer under this constraint is JSON.
pub fn is_json(source: Option<&Source>) -> bool {
    matches!(source, Some(Source::Schema(_) | Source::JsonObject))
}

/// The offset of what follows a lead-in, the think block and the marker that opens the answer. `None` while the output
/// has not got there, or may yet turn out to begin with one of them.
pub(crate) fn answer_start(output: &[u8], composition: &Composition) -> Option<usize> {
    // `Some(None)` if the text does not start with the marker.
    fn after_marker<'a>(text: &'a [u8], marker: &str) -> Option<Option<&'a [u8]>> {
        let (text, marker) = (text.trim_ascii_start(), marker.as_bytes());
        let rest = text.strip_prefix(marker);
        (rest.is_some() || !marker.starts_with(text)).then_some(rest)
    }
    if let Some(lead_in) = &composition.lead_in {
        return (output.len() >= lead_in.healed.len()).then(|| lead_in.length_in(output));
    }
    let mut rest = output;
    if let Some(think) = &composition.thinking
        && let Some(thought) = after_marker(rest, think.open.as_deref().unwrap_or_default())?
    {
        let close = (0..thought.len()).find(|&at| thought[at..].starts_with(think.close.as_bytes()))?;
        rest = thought[close + think.close.len()..].trim_ascii_start();
    }
    if let Some(wrapper) = composition.wrapper.as_ref().filter(|wrapper| !wrapper.open.is_empty()) {
        rest = after_marker(rest, &wrapper.open)?.unwrap_or(rest);
    }
    Some(output.len() - rest.len())
}

/// Finds the values in JSON, a byte at a time. A guide has checked the text, so this only tells JSON from what is
/// plainly something else, such as a tool call in place of the answer.
#[derive(Clone, Default)]
pub(crate) struct JsonReader {
    state: State,
    /// For each open container, whether it is an object.
    open: Vec<bool>,
}

#[derive(Clone, Copy, Default, PartialEq)]
enum State {
    #[default]
    BeforeValue,
    BeforeKey,
    BeforeColon,
    Quoted {
        is_key: bool,
        is_escaped: bool,
    },
    /// In a number, `true`, `false` or `null`.
    Bare,
    AfterValue,
    NotJson,
}

/// What a byte is to the values around it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Role {
    /// Whitespace where a value may begin.
    Gap,
    /// The first byte of a value.
    Begins,
    /// The closing quote or bracket of a value.
    Closes,
    /// A byte of a key, with its quotes.
    Key,
    Other,
    NotJson,
}

impl JsonReader {
    /// Whether a number, `true`, `false` or `null` ends before this byte.
    pub fn ends_bare_value(&self, byte: u8) -> bool {
        self.state == State::Bare && !byte.is_ascii_alphanumeric() && !matches!(byte, b'+' | b'-' | b'.')
    }

    /// Whether a string, a number or a literal has begun and not ended.
    pub fn is_in_scalar(&self) -> bool {
        matches!(self.state, State::Bare | State::Quoted { is_key: false, .. })
    }

    pub fn read(&mut self, byte: u8) -> Role {
        if self.ends_bare_value(byte) {
            self.state = State::AfterValue;
        }
        let role;
        (self.state, role) = match (self.state, byte) {
            (State::Quoted { is_key: true, is_escaped: false }, b'"') => (State::BeforeColon, Role::Key),
            (State::Quoted { is_key: false, is_escaped: false }, b'"') => (State::AfterValue, Role::Closes),
            (State::Quoted { is_key, is_escaped }, _) => {
                let role = if is_key { Role::Key } else { Role::Other };
                (State::Quoted { is_key, is_escaped: !is_escaped && byte == b'\\' }, role)
            }
            (State::NotJson, _) => (State::NotJson, Role::NotJson),
            (State::Bare, _) => (State::Bare, Role::Other),
            (State::AfterValue, _) if self.open.is_empty() => (State::AfterValue, Role::Other),
            (State::BeforeValue, _) if byte.is_ascii_whitespace() => (State::BeforeValue, Role::Gap),
            (state, _) if byte.is_ascii_whitespace() => (state, Role::Other),
            (_, b']' | b'}') if self.open.pop().is_some() => (State::AfterValue, Role::Closes),
            (State::BeforeValue, b'[' | b'{') => {
                self.open.push(byte == b'{');
                (if byte == b'{' { State::BeforeKey } else { State::BeforeValue }, Role::Begins)
            }
            (State::BeforeValue, b'"') => (State::Quoted { is_key: false, is_escaped: false }, Role::Begins),
            (State::BeforeValue, b'-' | b'0'..=b'9' | b't' | b'f' | b'n') => (State::Bare, Role::Begins),
            (State::BeforeKey, b'"') => (State::Quoted { is_key: true, is_escaped: false }, Role::Key),
            (State::AfterValue, b',') if self.open.last() == Some(&true) => (State::BeforeKey, Role::Other),
            (State::AfterValue, b',') | (State::BeforeColon, b':') => (State::BeforeValue, Role::Other),
            _ => (State::NotJson, Role::NotJson),
        };
        role
    }
}

/// Whether a JSON value that begins with this byte is a number.
pub(crate) fn begins_number(byte: u8) -> bool {
    byte == b'-' || byte.is_ascii_digit()
}
