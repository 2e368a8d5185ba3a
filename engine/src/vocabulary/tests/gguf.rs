//! Vocabularies read from small GGUF files that the tests write.

use super::{assert_refused, assert_tokens, tokenized};
use crate::TokenKind::{End, Ordinary, Special, Unused};
use crate::Vocabulary;
use crate::VocabularyErrorKind::{Malformed, TooLarge, Unsupported};

const NORMAL: i32 = 1;
const UNKNOWN: i32 = 2;
const CONTROL: i32 = 3;
const USER_DEFINED: i32 = 4;
const UNUSED: i32 = 5;
const BYTE: i32 = 6;

/// The bytes of a GGUF file's metadata.
struct File(Vec<u8>);

fn string(text: &str) -> Vec<u8> {
    [&(text.len() as u64).to_le_bytes(), text.as_bytes()].concat()
}

impl File {
    fn new(model: &str, tokens: &[(&str, i32)]) -> Self {
        Self([&b"GGUF\x03\0\0\0"[..], &[0; 16]].concat())
            .entry("model", 8, &string(model))
            .array("tokens", 8, tokens.iter().map(|(piece, _)| string(piece)))
            .array("token_type", 5, tokens.iter().map(|(_, role)| role.to_le_bytes().into()))
    }

    fn entry(mut self, key: &str, value_type: u32, value: &[u8]) -> Self {
        self.0[16] += 1;
        self.0.extend([&string(&format!("tokenizer.ggml.{key}"))[..], &value_type.to_le_bytes(), value].concat());
        self
    }

    fn array(self, key: &str, item_type: u32, items: impl Iterator<Item = Vec<u8>>) -> Self {
        let items: Vec<_> = items.collect();
        self.entry(
            key,
            9,
            &[&item_type.to_le_bytes()[..], &(items.len() as u64).to_le_bytes(), &items.concat()].concat(),
        )
    }

    fn id(self, key: &str, token: u32) -> Self {
        self.entry(key, 4, &token.to_le_bytes())
    }

    #[track_caller]
    fn load(&self) -> Vocabulary {
        Vocabulary::from_gguf(&self.0).unwrap()
    }
}

fn sentencepiece() -> File {
    #[rustfmt::skip]
    let tokens = [
        ("<unk>", UNKNOWN), ("<s>", CONTROL), ("<e>", CONTROL), ("<0xC3>", BYTE), ("▁", NORMAL), ("a", NORMAL),
        ("▁a", NORMAL), ("aa", NORMAL), ("<▁>", USER_DEFINED), ("[PAD7]", UNUSED), ("<unused1>", CONTROL), ("", NORMAL),
    ];
    let scores = [0.0, 0.0, 0.0, 0.0, -1.0, -1.0, -3.0, -2.0, 0.0, 0.0, 0.0, 0.0_f32];
    File::new("llama", &tokens).array("scores", 6, scores.iter().map(|score| score.to_le_bytes().into()))
}

#[test]
fn sentencepiece_tokens_have_llama_cpps_bytes_and_kinds() {
    let vocabulary = sentencepiece().load();
    #[rustfmt::skip]
    assert_tokens(&vocabulary, &[
        (b"<unk>", Special), (b"<s>", Special), (b"<e>", End), (b"\xC3", Ordinary), (b" ", Ordinary), (b"a", Ordinary),
        (b" a", Ordinary), (b"aa", Ordinary), ("<▁>".as_bytes(), Ordinary), (b"", Unused), (b"<unused1>", Unused),
        (b"[EMPTY_11]", Ordinary),
    ]);
    assert_eq!(tokenized(&vocabulary, b" aaa a\xC3"), r" |aa|a| a|\xc3");
}

#[test]
fn each_tokenizer_model_has_its_own_spelling() {
    let tokens = [("▁", NORMAL), ("Ġ", NORMAL), ("<0x0A>", BYTE), (r"\xff\n\\", NORMAL)];
    let marked: [&[u8]; 4] = [b" ", "Ġ".as_bytes(), b"\n", br"\xff\n\\"];
    for (model, expected) in [
        ("gpt2", ["[UNK_BYTE_0xe29681▁]".as_bytes(), b" ", b"\n", br"\xff\n\\"]),
        ("gemma4", marked),
        ("t5", marked),
        ("bert", marked),
        ("plamo2", ["▁".as_bytes(), "Ġ".as_bytes(), b"\n", br"\xff\n\\"]),
        ("rwkv", ["▁".as_bytes(), "Ġ".as_bytes(), b"<0x0A>", b"\xFF\n\\"]),
        ("test", [b"0", b"1", b"2", b"3"]),
    ] {
        let vocabulary = File::new(model, &tokens).load();
        assert_eq!([0, 1, 2, 3].map(|token| vocabulary.bytes(token).unwrap()), expected, "{model}");
    }
    let dna = File::new("hybriddna", &[("<oov>", CONTROL), ("ACGT\u{E000}", NORMAL)]).load();
    assert_eq!(dna.bytes(1).unwrap(), b"ACGT");
}

#[test]
fn end_tokens_come_from_keys_and_from_names() {
    let names = ["a", "<|im_end|>", "<stop>", "<|fim_pad|>", "<|fim_prefix|>", "<think>", "<turn>"];
    let file = || File::new("gpt2", &names.map(|name| (name, USER_DEFINED)));
    let vocabulary = file().id("eos_token_id", 2).id("eot_token_id", 6).id("eom_token_id", 99).load();
    assert_eq!(vocabulary.end_tokens(), [1, 2, 3, 6]);
    assert_eq!([4, 5].map(|token| vocabulary.kind(token)), [Some(Special), Some(Ordinary)]);
    assert_eq!(file().id("fim_pad_token_id", 2).load().end_tokens(), [1, 2]);
}

#[test]
fn some_usual_end_names_are_text_in_some_models() {
    let load =
        |names: &[&str]| File::new("gemma4", &names.iter().map(|&name| (name, CONTROL)).collect::<Vec<_>>()).load();
    #[rustfmt::skip]
    assert_tokens(&load(&["<|end|>", "<|start|>", "<|call|>", "<|return|>"]), &[
        (b"<|end|>", Ordinary), (b"<|start|>", Ordinary), (b"<|call|>", End), (b"<|return|>", End),
    ]);
    assert_tokens(&load(&["</s>", "<|tool_response>"]), &[(b"</s>", Ordinary), (b"<|tool_response>", End)]);
}

#[test]
fn the_pre_tokenizer_is_chosen_by_name() {
    let tokens = ["1", "11", "1111", "a", "A", "aA"].map(|piece| (piece, NORMAL));
    for (name, expected) in [
        ("gpt-2", "1111|aA"),
        ("llama-bpe", "11|1|1|aA"),
        ("smollm", "1|1|1|1|aA"),
        ("qwen2", "1|1|1|1|aA"),
        ("gpt-4o", "11|1|1|a|A"),
        ("tiny_aya", "11|1|1|a|A"),
        ("not-yet-invented", "11|1|1|aA"),
    ] {
        let file = File::new("gpt2", &tokens).entry("pre", 8, &string(name));
        let vocabulary = file.array("merges", 8, ["1 1", "11 11", "a A"].map(string).into_iter()).load();
        assert_eq!(tokenized(&vocabulary, "1111aA"), expected, "{name}");
    }
}

#[test]
fn the_start_of_a_file_asks_for_more_until_it_is_enough() {
    let File(header) = sentencepiece();
    for length in 0..header.len() {
        let needed = Vocabulary::from_gguf(&header[..length]).unwrap_err().needs_bytes().unwrap();
        assert!(length < needed && needed <= header.len(), "{length} bytes ask for {needed}");
    }
    assert_eq!(Vocabulary::gguf_header_len(&[&header[..], b"tensors"].concat()), Ok(header.len()));
}

#[test]
fn wrong_files_are_named() {
    let read = |file: File| Vocabulary::from_gguf(&file.0);
    assert_refused(Vocabulary::from_gguf(b"version https://git-lfs.github.com/spec/v1"), Malformed, "Git LFS pointer");
    assert_refused(Vocabulary::from_gguf(b"\x10\x01\0\0\0\0\0\0{\"a\""), Malformed, "safetensors");
    assert_refused(Vocabulary::from_gguf(b"GGUF\x01\0\0\0"), Unsupported, "version 1");
    assert_refused(Vocabulary::from_gguf(b"GGUF\0\0\0\x03"), Unsupported, "big-endian");
    assert_refused(read(File::new("none", &[])), Malformed, "holds no vocabulary");
    assert_refused(read(File::new("novel", &[])), Unsupported, "\"novel\"");
    assert_refused(read(File::new("llama", &[("a", 1)]).id("scores", 0)), Malformed, "scores has the wrong type");
    assert_refused(
        read(File::new("llama", &[("a", 1)]).array("scores", 6, [].into_iter())),
        Malformed,
        "fewer entries",
    );
    assert_refused(read(sentencepiece().entry("x", 13, &[])), Malformed, "not a type");
    assert_refused(read(sentencepiece().entry("x", 8, &[0xFF; 8])), TooLarge, "512 MiB");
    assert_refused(read(sentencepiece().entry("x", 9, b"\x08\0\0\0\0\0\0\0\0\0\0\x20")), TooLarge, "512 MiB");
}

#[test]
fn a_damaged_file_is_refused_or_still_spells_exactly() {
    let File(header) = sentencepiece();
    for at in 0..header.len() {
        for byte in [0, 1, 6, 9, 0x7F, 0xFF] {
            let mut damaged = header.clone();
            damaged[at] = byte;
            let Ok(vocabulary) = Vocabulary::from_gguf(&damaged) else { continue };
            let Ok(run) = vocabulary.tokenize(b" aa a\xC3") else { continue };
            assert_eq!(
                run.iter().map(|&token| vocabulary.bytes(token).unwrap()).collect::<Vec<_>>().concat(),
                b" aa a\xC3"
            );
        }
    }
}
