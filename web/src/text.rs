//! Bytes and numbers as people read them.

use std::fmt::Write;

use crate::json::string_len;

/// A run of a token's bytes, ready to be drawn.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Piece {
    /// Characters that show as themselves.
    Text(String),
    /// Signs for spaces, tabs and line breaks.
    Whitespace(String),
    /// The code of something with no shape: a byte that is part of a character, or an invisible character.
    Code(String),
}

/// Splits bytes so that every one of them can be seen.
pub fn pieces(bytes: &[u8]) -> Vec<Piece> {
    let mut pieces = Vec::new();
    for chunk in bytes.utf8_chunks() {
        for character in chunk.valid().chars() {
            match (pieces.last_mut(), whitespace_sign(character)) {
                (Some(Piece::Whitespace(signs)), Some(sign)) => signs.push(sign),
                (_, Some(sign)) => pieces.push(Piece::Whitespace(sign.into())),
                _ if is_invisible(character) => pieces.push(Piece::Code(format!("U+{:04X}", u32::from(character)))),
                (Some(Piece::Text(text)), None) => text.push(character),
                _ => pieces.push(Piece::Text(character.into())),
            }
        }
        pieces.extend(chunk.invalid().iter().map(|byte| Piece::Code(format!("{byte:02X}"))));
    }
    for piece in &mut pieces {
        if let Piece::Whitespace(signs) = piece {
            *signs = shortened(signs);
        }
    }
    pieces
}

/// Writes a long run of one sign as the sign and a count.
fn shortened(signs: &str) -> String {
    let signs: Vec<_> = signs.chars().collect();
    signs
        .chunk_by(|a, b| a == b)
        .map(|run| if run.len() > 4 { format!("{}×{}", run[0], run.len()) } else { run.iter().collect() })
        .collect()
}

/// The same as [`pieces`], for places that take only a string.
pub fn visible(bytes: &[u8]) -> String {
    pieces(bytes).into_iter().fold(String::new(), |mut shown, piece| {
        let _ = match piece {
            Piece::Text(text) | Piece::Whitespace(text) => write!(shown, "{text}"),
            Piece::Code(code) => write!(shown, "‹{code}›"),
        };
        shown
    })
}

fn whitespace_sign(character: char) -> Option<char> {
    match character {
        ' ' => Some('·'),
        '\n' => Some('↵'),
        '\t' => Some('→'),
        _ => None,
    }
}

/// Also the characters that would reorder or hide their neighbours.
fn is_invisible(character: char) -> bool {
    character.is_control()
        || character.is_whitespace()
        || matches!(character, '\u{ad}' | '\u{200b}'..='\u{200f}' | '\u{202a}'..='\u{202e}' | '\u{2060}'..='\u{2069}')
        || matches!(character, '\u{fe00}'..='\u{fe0f}' | '\u{feff}')
}

/// A probability, never rounded to a certainty that it is not.
pub fn percent(probability: f32) -> String {
    match probability {
        ..=0.0 => "0%".into(),
        ..0.001 => "<0.1%".into(),
        1.0.. => "100%".into(),
        0.999.. => ">99.9%".into(),
        _ => format!("{:.1}%", probability * 100.0),
    }
}

/// A count with its thousands set apart.
pub fn grouped(count: usize) -> String {
    match count {
        ..1000 => count.to_string(),
        _ => format!("{},{:03}", grouped(count / 1000), count % 1000),
    }
}

/// A count and its noun: "1 token", "2 tokens".
pub fn counted(count: usize, noun: &str) -> String {
    format!("{} {noun}{}", grouped(count), if count == 1 { "" } else { "s" })
}

/// The engine's words with quotation marks for its backticks. Those inside a JSON string are the user's, and stay.
pub fn quoted(message: &str) -> String {
    let (mut sentence, mut rest) = (String::new(), message);
    while let Some(at) = rest.find(['`', '"']) {
        let (before, quoted) = rest.split_at(at);
        let closing =
            quoted.bytes().skip(2).position(|byte| byte == b'`').map(|at| at + 2).filter(|_| quoted.starts_with('`'));
        let len = closing.map_or(if quoted.starts_with('"') { string_len(quoted) } else { 1 }, |at| at + 1);
        sentence += &closing
            .map_or_else(|| format!("{before}{}", &quoted[..len]), |at| format!("{before}“{}”", &quoted[1..at]));
        rest = &quoted[len..];
    }
    sentence + rest
}

/// The flags that messages name, and the controls that stand for them in the page.
const CONTROLS: [(&str, &str); 7] = [
    ("`--whitespace ", "`Whitespace: "),
    ("`--key-order ", "`Key order: "),
    ("`--extra-keys ", "`Extra keys: "),
    ("`--spelling ", "`Spelling: "),
    ("switch the budget off (--no-budget, or \"budget\": false)", "switch `Finish within the limit` off"),
    ("a raw prompt (--raw, or /v1/completions)", "a raw prompt, by `Raw, with no chat template`"),
    ("start with a larger -c", "start the runner with a larger context"),
];

/// One of the engine's or the runner's messages as sentences of its own.
pub fn sentence(message: &str) -> String {
    if let Some((message, help)) = message.split_once("\nhelp: ").or_else(|| message.split_once("; help: ")) {
        return format!("{} {}", sentence(message), sentence(help));
    }
    let mut sentence =
        quoted(&CONTROLS.iter().fold(message.to_owned(), |text, (flag, control)| text.replace(flag, control)));
    // A word with a capital inside, such as `maxLength`, is a keyword and keeps its spelling, as JSON's own words do.
    if !["true ", "false ", "null "].iter().any(|word| message.starts_with(word))
        && message.split(' ').next().is_some_and(|word| word.bytes().all(|byte| byte.is_ascii_lowercase()))
        && let Some(first) = sentence.get_mut(..1)
    {
        first.make_ascii_uppercase();
    }
    if !sentence.ends_with(['.', '?', '!']) {
        sentence.push('.');
    }
    sentence
}

/// A text without the line breaks that an editor or a shell leaves at its end.
pub fn without_final_line_breaks(text: &str) -> &str {
    text.trim_end_matches(['\r', '\n'])
}

/// Splits a text at pairs of backticks. The pieces that stood inside a pair come with `true`.
pub fn literals(mut text: &str) -> Vec<(bool, &str)> {
    let mut runs = Vec::new();
    // A pair holds at least one character, so three backticks are a literal one.
    while let Some((before, rest)) = text.split_once('`')
        && let Some((end, _)) = rest.char_indices().skip(1).find(|&(_, character)| character == '`')
    {
        runs.extend([(false, before), (true, &rest[..end])]);
        text = &rest[end + 1..];
    }
    runs.push((false, text));
    runs
}

/// Converts the engine's offsets, in bytes, to the editor's, in UTF-16 units.
pub fn utf16_offset(text: &str, offset: usize) -> usize {
    text[..text.floor_char_boundary(offset)].encode_utf16().count()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_byte_can_be_seen() {
        assert_eq!(visible(b" a\tb\r\n"), "·a→b‹U+000D›↵");
        assert_eq!(visible(b"\n       "), "↵·×7");
        assert_eq!(visible(b"\xf0\x9f"), "‹F0›‹9F›");
        assert_eq!(visible("é\u{202e}😀".as_bytes()), "é‹U+202E›😀");
    }

    #[test]
    fn only_a_certainty_reads_as_one() {
        assert_eq!([0.0, 1e-9, 0.25, 0.99999, 1.0].map(percent), ["0%", "<0.1%", "25.0%", ">99.9%", "100%"]);
    }

    #[test]
    fn counts_are_grouped() {
        assert_eq!([1, 1005, 1_128_256].map(|n| counted(n, "token")), ["1 token", "1,005 tokens", "1,128,256 tokens"]);
    }

    #[test]
    fn a_sentence_keeps_a_keyword_as_it_is_spelt() {
        assert_eq!(["the end", "maxLength is 3.", "é"].map(sentence), ["The end.", "maxLength is 3.", "é."]);
        assert_eq!(sentence("excluded by `--key-order declared`"), "Excluded by “Key order: declared”.");
        assert_eq!(sentence("it failed\nhelp: try again"), "It failed. Try again.");
        assert_eq!(sentence(r#"null or `}`, not ``` or "a`b`""#), r#"null or “}”, not “`” or "a`b`"."#);
    }

    #[test]
    fn only_a_pair_of_backticks_is_markup() {
        assert_eq!(
            literals("a `é` ``` <b>`"),
            [(false, "a "), (true, "é"), (false, " "), (true, "`"), (false, " <b>`")]
        );
    }

    #[test]
    fn the_editor_counts_utf16_units() {
        assert_eq!([0, 2, 6, 4, 99].map(|at| utf16_offset("é😀a", at)), [0, 1, 3, 1, 4]);
    }
}
