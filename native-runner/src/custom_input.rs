//! Takes the input of a custom tool out of the arguments `{"input": "…"}`, as they stream.

/// The quotes around the key, and the one that opens the value.
const QUOTES_BEFORE_VALUE: usize = 3;

#[derive(Default)]
pub(crate) struct CustomInput {
    /// The quotes so far that were not escaped.
    quotes: usize,
    /// An escape that is not yet whole.
    escape: String,
}

impl CustomInput {
    /// The text that `json`, the next piece of the arguments, adds to the input.
    pub fn push(&mut self, json: &str) -> String {
        let mut text = String::new();
        for char in json.chars() {
            match char {
                _ if !self.escape.is_empty() => {
                    self.escape.push(char);
                    text += &self.take_escape().unwrap_or_default();
                }
                '"' => self.quotes += 1,
                _ if self.quotes != QUOTES_BEFORE_VALUE => {}
                '\\' => self.escape.push(char),
                _ => text.push(char),
            }
        }
        text
    }

    /// The character of the escape, once that is whole. The two halves of a surrogate pair count as one escape.
    fn take_escape(&mut self) -> Option<String> {
        let length = match self.escape.as_bytes() {
            [_, b'u', b'd' | b'D', b'8' | b'9' | b'a' | b'b' | b'A' | b'B', ..] => 12,
            [_, b'u', ..] => 6,
            _ => 2,
        };
        let escape = (self.escape.len() >= length).then(|| std::mem::take(&mut self.escape))?;
        Some(serde_json::from_str(&format!("\"{escape}\"")).unwrap_or_else(|_| char::REPLACEMENT_CHARACTER.into()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_input_is_the_same_at_every_split() {
        let arguments = r#"{ "input" : "a\"b\\\n\u00e9\ud83d\ude00é\\" }"#;
        for (split, _) in arguments.char_indices() {
            let mut input = CustomInput::default();
            assert_eq!(input.push(&arguments[..split]) + &input.push(&arguments[split..]), "a\"b\\\né😀é\\");
        }
    }
}
