//! The case files and the real vocabularies.

use std::io::Read;
use std::sync::OnceLock;

use railmask::cases::Case;
use railmask_engine::Vocabulary;

fn public(name: &str) -> Option<Vec<u8>> {
    Some(std::fs::read(railmask_test_data::find(name)?).unwrap())
}

pub fn maskbench() -> Option<&'static [Case]> {
    static CASES: OnceLock<Option<Vec<Case>>> = OnceLock::new();
    let read = || {
        let mut text = String::new();
        flate2::read::GzDecoder::new(&public("cases/maskbench.jsonl.gz")?[..]).read_to_string(&mut text).unwrap();
        Some(Case::parse_all(&text).unwrap())
    };
    CASES.get_or_init(read).as_deref()
}

/// The official JSON Schema Test Suite.
pub fn suite() -> Option<Vec<Case>> {
    Some(Case::parse_all(str::from_utf8(&public("cases/json-schema-test-suite.jsonl")?).unwrap()).unwrap())
}

/// Our own cases, each for a fault that was reported against another engine.
pub fn reported() -> Vec<Case> {
    Case::parse_all(include_str!("../../cases/reported.jsonl")).unwrap()
}

/// Byte-level BPE, 128,256 tokens.
pub fn llama3() -> Option<&'static Vocabulary> {
    static VOCABULARY: OnceLock<Option<Vocabulary>> = OnceLock::new();
    VOCABULARY.get_or_init(|| tokenizer("llama3")).as_ref()
}

/// SentencePiece with byte fallback, 32,000 tokens.
pub fn mistral() -> Option<&'static Vocabulary> {
    static VOCABULARY: OnceLock<Option<Vocabulary>> = OnceLock::new();
    VOCABULARY.get_or_init(|| tokenizer("mistral")).as_ref()
}

fn tokenizer(name: &str) -> Option<Vocabulary> {
    Some(Vocabulary::from_tokenizer_json(&public(&format!("vocab/{name}.tokenizer.json"))?).unwrap())
}
