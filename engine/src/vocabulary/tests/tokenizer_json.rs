//! Vocabularies read from small `tokenizer.json` files that the tests write.

use serde_json::{Value, json};

use super::{assert_refused, assert_tokens, tokenized};
use crate::TokenKind::{End, Ordinary, Special, Unused};
use crate::Vocabulary;
use crate::VocabularyErrorKind::{Malformed, TooLarge, Unspellable, Unsupported};

fn load(file: &Value) -> Result<Vocabulary, crate::VocabularyError> {
    Vocabulary::from_tokenizer_json(file.to_string().as_bytes())
}

fn numbered(pieces: &[&str]) -> Value {
    pieces.iter().zip(0..).map(|(&piece, id)| (piece, id)).collect()
}

fn byte_level() -> Value {
    json!({
        "added_tokens": [
            {"id": 11, "content": "<|im_end|>", "special": true},
            {"id": 12, "content": "<é b>", "special": false},
            {"id": 13, "content": "<|fim_prefix|>", "special": false},
        ],
        "pre_tokenizer": {"type": "ByteLevel"},
        "model": {
            "vocab": numbered(&["a", "b", "Ġ", "ab", "Ġa", "Ġab", "bĠ", "Ã", "ÿĊġŃ", "</s>"]),
            "merges": ["b Ġ", ["a", "b"], "Ġ a"],
        },
    })
}

#[test]
fn byte_level_pieces_are_decoded_and_added_tokens_are_not() {
    #[rustfmt::skip]
    assert_tokens(&load(&byte_level()).unwrap(), &[
        (b"a", Ordinary), (b"b", Ordinary), (b" ", Ordinary), (b"ab", Ordinary), (b" a", Ordinary), (b" ab", Ordinary),
        (b"b ", Ordinary), (b"\xC3", Ordinary), (b"\xFF\n\x7F\xAD", Ordinary), (b"</s>", Ordinary), (b"", Unused),
        (b"<|im_end|>", End), ("<é b>".as_bytes(), Ordinary), (b"<|fim_prefix|>", Special),
    ]);
}

#[test]
fn merges_follow_their_ranks_inside_words() {
    let mut file = byte_level();
    let vocabulary = load(&file).unwrap();
    assert_eq!(tokenized(&vocabulary, "ab ab a<é b>a"), r"ab| |ab| a|<\xc3\xa9 b>|a");
    assert_eq!(tokenized(&vocabulary, b"ab\xC3\xC3ab\xC3"), r"ab|\xc3|\xc3|ab|\xc3");
    assert_eq!(tokenized(&vocabulary, "a</s>"), "a|</s>");
    assert_refused(vocabulary.tokenize(b"a<|im_end|>"), Unspellable, "byte 1");
    file["model"]["ignore_merges"] = true.into();
    assert_eq!(tokenized(&load(&file).unwrap(), "ab ab"), "ab| ab");
}

#[test]
fn sentencepiece_falls_back_to_bytes_and_adds_no_space() {
    let vocabulary = load(&json!({
        "normalizer": {"type": "Sequence", "normalizers": [
            {"type": "Prepend", "prepend": "▁"}, {"type": "Replace", "pattern": {"String": " "}, "content": "▁"},
        ]},
        "pre_tokenizer": {"type": "Split", "pattern": {"String": " "}, "behavior": "MergedWithPrevious"},
        "model": {
            "type": "BPE", "byte_fallback": true, "unk_token": "<unk>", "merges": ["▁ a"],
            "vocab": numbered(&["<unk>", "</s>", "<0x61>", "<0xE2>", "<0x96>", "<0x81>", "▁", "a", "▁a"]),
        },
    }))
    .unwrap();
    assert_eq!([0, 1].map(|token| vocabulary.kind(token)), [Some(Special), Some(End)]);
    assert_eq!(vocabulary.tokenize("a a▁a".as_bytes()).unwrap(), [7, 8, 3, 4, 5, 7]);
    assert_eq!(vocabulary.tokenize(b"\x96a\xE2").unwrap(), [4, 7, 3]);
}

#[test]
fn unigram_takes_the_best_total() {
    let pieces = json!([["<unk>", 0], ["▁", -1], ["a", -3], ["b", -3], ["ab", -9], ["▁a", -2], ["<0xFF>", 0]]);
    let model = json!({"type": "Unigram", "unk_id": 0, "byte_fallback": true, "vocab": pieces});
    let vocabulary = load(&json!({"pre_tokenizer": {"type": "Metaspace"}, "model": model})).unwrap();
    assert_eq!(tokenized(&vocabulary, b"ab ab\xFF"), r"a|b| a|b|\xff");
    assert!(vocabulary.end_tokens().is_empty());
}

#[test]
fn a_hopeless_pattern_costs_bounded_work_and_loses_no_text() {
    let text = "a".repeat(5000);
    for pattern in
        ["(a*)*b", "(a|aa)+$b", "(((a{99}){99}){99}){99}", "(", "(?=a)", r"(?<=a)\1", "(?:){4000000000}", "\\"]
    {
        let mut file = byte_level();
        file["decoder"] = json!({"type": "ByteLevel"});
        file["pre_tokenizer"] = json!({"type": "Split", "pattern": {"Regex": pattern}, "behavior": "Isolated"});
        assert_eq!(load(&file).unwrap().tokenize(text.as_bytes()).unwrap(), [0; 5000], "{pattern}");
    }
}

#[test]
fn a_byte_order_mark_is_tolerated() {
    let marked = Vocabulary::from_tokenizer_json(format!("\u{FEFF}\r\n{}", byte_level()).as_bytes()).unwrap();
    assert_eq!(marked.fingerprint(), load(&byte_level()).unwrap().fingerprint());
}

#[test]
fn wrong_files_are_named() {
    let json = byte_level().to_string();
    let utf16 = |text: String| text.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>();
    for (file, words) in [
        (&b""[..], "empty"),
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:0\n", "Git LFS pointer"),
        (&utf16(format!("\u{FEFF}{json}")), "UTF-16"),
        (&utf16(json.clone()), "UTF-16"),
        (b"<!doctype html>", "web page"),
        (b"GGUF\x03\0\0\0", "is a GGUF file"),
        (b"\n\x0e\n\x05<unk>", "tokenizer.model"),
        (br#"{"eos_token": "</s>"}"#, "tokenizer_config.json"),
        (br#"{"model": {"vocab": {"a": -1}}}"#, "line 1 column"),
        (br#"{"model": {"vocab": {"a": 0, "b": 0}}}"#, "id 0 to two tokens"),
        (br#"{"model": {"vocab": {"a": 0}, "merges": [["a"]]}}"#, "a merge of two tokens"),
    ] {
        assert_refused(Vocabulary::from_tokenizer_json(file), Malformed, words);
    }
    for length in 1..json.len() {
        assert_refused(Vocabulary::from_tokenizer_json(&json.as_bytes()[..length]), Malformed, "truncated");
    }
    assert_refused(load(&json!({"model": {"vocab": {"a": u32::MAX}}})), TooLarge, "limit");
}

#[test]
fn tokenizers_that_drop_spaces_are_refused() {
    for (model, name) in [
        (json!({"type": "WordPiece", "continuing_subword_prefix": "##"}), "WordPiece"),
        (json!({"continuing_subword_prefix": "##", "max_input_chars_per_word": 100}), "WordPiece"),
        (json!({"type": "WordLevel"}), "WordLevel"),
        (json!({"type": "BPE", "end_of_word_suffix": "</w>"}), "word-marking BPE"),
    ] {
        assert_refused(load(&json!({"model": model})), Unsupported, name);
    }
}
