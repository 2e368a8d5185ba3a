//! What a user's file holds, and its text, however their editor or shell saved it.

use crate::setup::Kind;

/// How many bytes of a file [`sniff`] wants.
pub const SNIFFED: i32 = 65_536;

const BESIDE_VOCABULARY: [&str; 7] = [
    "added_tokens.json",
    "generation_config.json",
    "merges.txt",
    "special_tokens_map.json",
    "tokenizer.model",
    "tokenizer_config.json",
    "vocab.json",
];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Content {
    Vocabulary,
    Constraint(Kind),
    Lesson,
    /// One of the files that lie beside a model's `tokenizer.json`.
    BesideVocabulary,
    /// Or nothing that the page knows, which reading it as a trace will say.
    Trace,
}

/// Tells what a file is from its name and its start. A file that only tries to be a schema counts as one, because the
/// engine is best at saying what is wrong with it.
pub fn sniff(name: &str, start: &[u8]) -> Content {
    let name = name.to_ascii_lowercase();
    let named = |endings: &[&str]| endings.iter().any(|ending| name.trim_end_matches(".gz").ends_with(ending));
    // Dropping the zero bytes makes the ASCII of a UTF-16 file readable too.
    let text = String::from_utf8_lossy(start).replace('\0', "");
    let has = |keys: &[&str]| keys.iter().all(|key| text.contains(&format!("\"{key}\"")));
    let is_object = text.trim_start_matches(|first: char| !first.is_ascii_graphic()).starts_with('{');
    if text.starts_with("GGUF") || named(&[".gguf", "tokenizer.json"]) {
        Content::Vocabulary
    } else if named(&[".gbnf", ".lark"]) {
        Content::Constraint(Kind::Grammar)
    } else if named(&[".schema.json", ".yaml", ".yml"]) {
        Content::Constraint(Kind::Schema)
    } else if named(&[".trace.json"]) || has(&["version", "header", "vocabulary_hash"]) {
        Content::Trace
    } else if BESIDE_VOCABULARY.contains(&name.as_str())
        || has(&["tokenizer_class"])
        || has(&["added_tokens_decoder"])
        || has(&["architectures", "model_type"])
    {
        Content::BesideVocabulary
    } else if has(&["added_tokens"]) || has(&["pre_tokenizer"]) {
        Content::Vocabulary
    } else if named(&[".lesson.json"]) || has(&["version", "steps", "highlight", "say", "ask"]) {
        Content::Lesson
    } else if is_object && has(&["structural_tag"]) {
        Content::Constraint(Kind::StructuralTag)
    } else if is_object || (named(&[".json", ".jsonc"]) && !text.trim().is_empty()) {
        Content::Constraint(Kind::Schema)
    } else if text.contains("::=") {
        Content::Constraint(Kind::Grammar)
    } else {
        Content::Trace
    }
}

/// Whether a file is GGUF with tensors, and not a vocabulary alone. Their number follows the format's version.
pub fn has_weights(start: &[u8]) -> bool {
    start.starts_with(b"GGUF") && start.get(8..16).is_some_and(|count| count != [0; 8])
}

/// The text of a file in UTF-8, or in UTF-16 with a byte-order mark, with the line ends that the editor uses.
///
/// The standard library does the decoding, since a library of encodings would not fit in the page.
pub fn decode(bytes: Vec<u8>) -> Result<String, String> {
    let bytes = match &bytes[..] {
        [0xFF, 0xFE, ..] => from_utf16(&bytes, u16::from_le_bytes)?,
        [0xFE, 0xFF, ..] => from_utf16(&bytes, u16::from_be_bytes)?,
        _ => bytes,
    };
    // A zero byte is refused like an invalid one: it is the sign of UTF-32, or of UTF-16 without its mark.
    let text = bytes.utf8_chunks().next().and_then(|chunk| chunk.valid().split('\0').next()).unwrap_or_default();
    match bytes.get(text.len()) {
        None => Ok(text.strip_prefix('\u{FEFF}').unwrap_or(text).replace("\r\n", "\n")),
        Some(byte) => Err(format!("it is not UTF-8 text: line {} has the byte {byte:#04X}", text.split('\n').count())),
    }
}

fn from_utf16(bytes: &[u8], unit: fn([u8; 2]) -> u16) -> Result<Vec<u8>, String> {
    let (pairs, rest) = bytes.as_chunks();
    let text = String::from_utf16(&pairs.iter().copied().map(unit).collect::<Vec<_>>()).ok();
    text.filter(|_| rest.is_empty()).map(String::into_bytes).ok_or_else(|| "it is damaged UTF-16".into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn files_are_read_as_people_save_them() {
        for bytes in
            [&b"a\xc3\xa9\n"[..], b"\xef\xbb\xbfa\xc3\xa9\r\n", b"\xff\xfea\0\xe9\0\n\0", b"\xfe\xff\0a\0\xe9\0\n"]
        {
            assert_eq!(decode(bytes.into()).as_deref(), Ok("aé\n"));
        }
        assert_eq!(decode(Vec::new()).as_deref(), Ok(""));
    }

    #[test]
    fn another_encoding_is_refused_and_not_guessed() {
        for (bytes, reason) in [
            (&b"a\n\xe9"[..], "it is not UTF-8 text: line 2 has the byte 0xE9"),
            (b"a\0b\0", "it is not UTF-8 text: line 1 has the byte 0x00"),
            (b"\xff\xfe\0\0a\0\0\0", "it is not UTF-8 text: line 1 has the byte 0x00"),
            (b"\xff\xfea\0\n", "it is damaged UTF-16"),
            (b"\xfe\xff\xd8\0\0a", "it is damaged UTF-16"),
        ] {
            assert_eq!(decode(bytes.into()).unwrap_err(), reason);
        }
    }

    #[test]
    fn a_file_is_known_by_what_it_holds_where_its_name_says_little() {
        for (name, start, content) in [
            ("model.bin", "GGUF", Content::Vocabulary),
            ("llama.json.gz", r#"{"added_tokens": []"#, Content::Vocabulary),
            ("tokenizer_config (1).json", r#"{"added_tokens_decoder": {"#, Content::BesideVocabulary),
            ("vocab.json", r#"{"!": 0"#, Content::BesideVocabulary),
            ("run.json", r#"{"version": 1, "header": {"model": {"vocabulary_hash""#, Content::Trace),
            ("week1.json", r#"{"version": 1, "steps": [{"highlight": "path", "say": "", "ask""#, Content::Lesson),
            ("schema.txt", "\u{feff} {'type': 'object'}", Content::Constraint(Kind::Schema)),
            ("a.json", "// why\n{\"const\": 1}", Content::Constraint(Kind::Schema)),
            ("Tokens.Schema.json", r#"{"required": ["added_tokens"]}"#, Content::Constraint(Kind::Schema)),
            ("calls.json", r#"{"type": "structural_tag"}"#, Content::Constraint(Kind::StructuralTag)),
            ("grammar.txt", "root ::= \"a\"", Content::Constraint(Kind::Grammar)),
            ("notes.txt", "buy milk", Content::Trace),
        ] {
            assert_eq!(sniff(name, start.as_bytes()), content, "{name}");
        }
    }
}
