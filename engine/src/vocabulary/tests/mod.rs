//! Small vocabularies made for the purpose. The real ones are held against `tokenizers` and llama.cpp in other crates.

mod gguf;
mod tokenizer_json;

use super::TokenKind::{End, Ordinary, Special, Unused};
use super::{TextDecoder, TokenKind, Vocabulary, VocabularyError, VocabularyErrorKind};

fn vocabulary(words: &[&str]) -> Vocabulary {
    let ordinary = words.iter().map(|&word| (word.into(), Ordinary));
    Vocabulary::new(ordinary.chain([("<s>".into(), Special), ("</s>".into(), End)])).unwrap()
}

/// The tokens of `text`, with `|` between them.
#[track_caller]
fn tokenized(vocabulary: &Vocabulary, text: impl AsRef<[u8]>) -> String {
    let run = vocabulary.tokenize(text.as_ref()).unwrap();
    let pieces: Vec<_> = run.iter().map(|&token| vocabulary.bytes(token).unwrap().escape_ascii().to_string()).collect();
    pieces.join("|")
}

#[track_caller]
fn assert_tokens(vocabulary: &Vocabulary, expected: &[(&[u8], TokenKind)]) {
    let show = |bytes: &[u8], kind| format!("{} {kind:?}", bytes.escape_ascii());
    let tokens = (0..).map_while(|token| Some(show(vocabulary.bytes(token)?, vocabulary.kind(token)?)));
    let expected = expected.iter().map(|&(bytes, kind)| show(bytes, kind));
    assert_eq!(tokens.collect::<Vec<_>>(), expected.collect::<Vec<_>>());
}

#[track_caller]
fn assert_refused<T: std::fmt::Debug>(result: Result<T, VocabularyError>, kind: VocabularyErrorKind, words: &str) {
    let error = result.unwrap_err();
    assert!(error.kind() == kind && error.to_string().contains(words), "{error:?}");
}

#[test]
fn tokens_are_found_by_id_and_special_ones_by_name() {
    let vocabulary = vocabulary(&["a", ""]);
    assert_tokens(&vocabulary, &[(b"a", Ordinary), (b"", Unused), (b"<s>", Special), (b"</s>", End)]);
    assert_eq!((vocabulary.len(), vocabulary.mask_words(), vocabulary.bytes(u32::MAX)), (4, 1, None));
    assert_eq!(
        ["<s>", "</s>", "a", "<", "z"].map(|name| vocabulary.special_token(name)),
        [Some(2), Some(3), None, None, None]
    );
}

#[test]
fn useless_and_oversized_vocabularies_are_refused() {
    assert_refused(Vocabulary::new([]), VocabularyErrorKind::Malformed, "no ordinary tokens");
    assert_refused(Vocabulary::new([(vec![0; 65_536], Ordinary)]), VocabularyErrorKind::TooLarge, "token 0");
    assert_refused(
        Vocabulary::new(std::iter::repeat((vec![], Unused))),
        VocabularyErrorKind::TooLarge,
        "4194304 tokens",
    );
}

#[test]
fn end_tokens_are_replaced_and_stop_being_text() {
    let before = vocabulary(&["a", "aa"]);
    let after = before.clone().with_end_tokens(&[2, 1, 2]).unwrap();
    assert_tokens(&after, &[(b"a", Ordinary), (b"aa", End), (b"<s>", End), (b"</s>", Special)]);
    assert_eq!(
        (after.end_tokens(), tokenized(&after, "aa"), tokenized(&before, "aa")),
        (&[1, 2][..], "a|a".into(), "aa".into())
    );
    assert_refused(before.with_end_tokens(&[4]), VocabularyErrorKind::UnknownToken, "end token 4");
}

#[test]
fn the_fingerprint_is_pinned_and_sees_boundaries_and_kinds() {
    let fingerprint = vocabulary(&["a", "bc"]).fingerprint();
    assert_eq!(fingerprint, 0x43cd_1f79_b020_206b);
    assert_ne!(fingerprint, vocabulary(&["ab", "c"]).fingerprint());
    assert_ne!(fingerprint, vocabulary(&["a", "bc"]).with_end_tokens(&[]).unwrap().fingerprint());
}

#[test]
fn longest_match_backs_out_of_dead_ends() {
    let vocabulary = vocabulary(&["a", "aa", "ab", "abc", "cd", "<", "s>"]);
    assert_eq!(
        [tokenized(&vocabulary, "abcabcd"), tokenized(&vocabulary, "<s>"), tokenized(&vocabulary, "")],
        ["abc|ab|cd", "<|s>", ""]
    );
    let hopeless = "a".repeat(10_000) + "!";
    assert_refused(vocabulary.tokenize(hopeless.as_bytes()), VocabularyErrorKind::Unspellable, "byte 10000 (0x21)");
}

#[test]
fn the_callers_tokenizer_is_used_only_when_it_spells_the_text() {
    let answering = |run: &'static [u32]| vocabulary(&["a", "aa", "<s>"]).with_tokenizer(|_| run.to_vec());
    assert_eq!(tokenized(&answering(&[0, 0]), "aa"), "a|a");
    for wrong in [&[0][..], &[0, 0, 0], &[99]] {
        assert_eq!(tokenized(&answering(wrong), "aa"), "aa");
    }
    assert_eq!(answering(&[3]).tokenize(b"<s>").unwrap(), [2]);
}

#[test]
fn streamed_text_equals_the_whole_however_it_is_cut() {
    let bytes = ["aé€🌵".as_bytes(), b"\xF0\x9F!\x80\xC0\xED\xA0\x80\xE2\x82"].concat();
    for first in 0..=bytes.len() {
        for second in first..=bytes.len() {
            let mut decoder = TextDecoder::new();
            let text = [0..first, first..second, second..bytes.len()].map(|part| decoder.push(&bytes[part])).concat();
            assert_eq!(text + &decoder.finish(), String::from_utf8_lossy(&bytes));
        }
    }
}

#[test]
fn only_an_unfinished_character_is_held_back() {
    let mut decoder = TextDecoder::new();
    assert_eq!(b"\xF0\x9F\x8C\xB5\xFF".map(|byte| decoder.push(&[byte])), ["", "", "", "🌵", "\u{FFFD}"]);
}
