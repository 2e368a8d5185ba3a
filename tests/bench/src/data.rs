//! The vocabularies and the case files.

use std::io::Read;

use bench_contestant::Tokens;
use clap::ValueEnum;
use railmask_engine::{Source, TokenId, TokenKind, Vocabulary};
use serde::Deserialize;
use serde_json::value::RawValue;

use crate::Result;

/// A model whose vocabulary is in the test data.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, ValueEnum)]
pub enum Model {
    Llama3,
    Gemma4,
    Mistral,
}

impl Model {
    pub fn title(self) -> &'static str {
        match self {
            Self::Llama3 => "Llama 3 (128k)",
            Self::Gemma4 => "Gemma 4 (262k)",
            Self::Mistral => "Mistral (32k)",
        }
    }

    pub fn vocabulary(self) -> Result<Vocabulary> {
        Ok(match self {
            Self::Llama3 => Vocabulary::from_tokenizer_json(&public("vocab/llama3.tokenizer.json")?),
            Self::Gemma4 => Vocabulary::from_gguf(&public("vocab/gemma4.vocab.gguf")?),
            Self::Mistral => Vocabulary::from_tokenizer_json(&public("vocab/mistral.tokenizer.json")?),
        }?)
    }
}

fn public(name: &str) -> Result<Vec<u8>> {
    let path = railmask_test_data::path(name);
    Ok(std::fs::read(&path).map_err(|error| format!("{}: {error}; set RAILMASK_DATA", path.display()))?)
}

/// The line that tells a contestant the vocabulary.
pub fn tokens_line(vocabulary: &Vocabulary) -> Result<String> {
    let text = |token| vocabulary.bytes(token).filter(|_| vocabulary.kind(token) == Some(TokenKind::Ordinary));
    let bytes = (0..vocabulary.len() as TokenId).map(|token| text(token).map(<[u8]>::to_vec)).collect();
    Ok(serde_json::to_string(&Tokens { bytes, end: vocabulary.end_tokens()[0] })?)
}

/// A constraint, with the texts that it must accept and reject.
pub struct Case {
    pub id: String,
    pub source: Source,
    pub accept: Vec<String>,
    pub reject: Vec<String>,
}

/// Reads schemas and grammars in the format of `railmask test`. The runner has a full reader, but needs llama.cpp.
pub fn parse_cases(lines: &str) -> Result<Vec<Case>> {
    #[derive(Deserialize)]
    struct Line {
        id: String,
        schema: Option<Box<RawValue>>,
        grammar: Option<String>,
        #[serde(default)]
        accept: Vec<String>,
        #[serde(default)]
        reject: Vec<String>,
    }
    let case = |line| {
        let Line { id, schema, grammar, accept, reject } = serde_json::from_str(line)?;
        let source = schema.map(|schema| Source::Schema(schema.get().into())).or(grammar.map(Source::Grammar));
        Ok(Case { source: source.ok_or_else(|| format!("{id} has no schema and no grammar"))?, id, accept, reject })
    };
    lines.lines().map(case).collect()
}

pub fn maskbench() -> Result<Vec<Case>> {
    let mut text = String::new();
    flate2::read::GzDecoder::new(&public("cases/maskbench.jsonl.gz")?[..]).read_to_string(&mut text)?;
    parse_cases(&text)
}
