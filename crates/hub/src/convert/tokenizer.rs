//! `tokenizer.json` and the settings beside it, as GGUF metadata.

use std::collections::HashMap;
use std::path::Path;

use serde::Deserialize;
use serde_json::Value;

use super::config::Config;
use super::read_json;
use crate::gguf::{Metadata, TokenType};

/// llama.cpp does not read how a tokenizer splits words; it has a list, by name. These are the splits by one regex.
const SPLITS: [(&str, &str); 2] = [
    (
        "llama-bpe",
        r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+",
    ),
    (
        "qwen2",
        r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+",
    ),
];

#[derive(Deserialize)]
struct Tokenizer {
    model: Model,
    #[serde(default)]
    added_tokens: Vec<AddedToken>,
    #[serde(default)]
    normalizer: Value,
    #[serde(default)]
    pre_tokenizer: Value,
    #[serde(default)]
    post_processor: Value,
}

#[derive(Deserialize)]
struct Model {
    vocab: HashMap<String, u32>,
    merges: Vec<Merge>,
    #[serde(default)]
    byte_fallback: bool,
    unk_token: Option<String>,
}

#[derive(Deserialize)]
#[serde(untagged)]
enum Merge {
    Joined(String),
    Pair(String, String),
}

impl Merge {
    fn joined(&self, separator: &str) -> String {
        match self {
            Self::Joined(pair) => pair.replacen(' ', separator, 1),
            Self::Pair(left, right) => format!("{left}{separator}{right}"),
        }
    }
}

#[derive(Deserialize)]
struct AddedToken {
    id: u32,
    content: String,
    #[serde(default)]
    special: bool,
}

/// Adds the tokens, the special tokens and the chat template that `folder` holds to `metadata`.
pub(super) fn add_metadata(folder: &Path, config: &Config, metadata: &mut Metadata) -> Result<(), String> {
    let tokenizer: Tokenizer = read_json(folder, "tokenizer.json")?;
    let settings: Value = read_json(folder, "tokenizer_config.json")?;
    let generation: Value = read_json(folder, "generation_config.json")?;
    let (tokens, types) = tokenizer.tokens(config.vocab_size)?;

    if tokenizer.model.byte_fallback {
        let adds_space = steps(&tokenizer.normalizer, "normalizers").iter().any(|step| step["type"] == "Prepend")
            || (steps(&tokenizer.pre_tokenizer, "pretokenizers").iter())
                .any(|step| step["type"] == "Metaspace" && step["prepend_scheme"] != "never");
        metadata.set("tokenizer.ggml.model", "llama").set("tokenizer.ggml.add_space_prefix", adds_space);
        metadata.set("tokenizer.ggml.scores", tokenizer.scores(&tokens));
    } else {
        metadata.set("tokenizer.ggml.model", "gpt2").set("tokenizer.ggml.pre", tokenizer.pre_tokenizer_name()?);
        metadata.set("tokenizer.ggml.merges", tokenizer.model.merges.iter().map(|m| m.joined(" ")).collect::<Vec<_>>());
    }

    let named = |role: &str| {
        let name = settings[role].as_str().or(settings[role]["content"].as_str())?;
        tokens.iter().position(|token| token == name).map(|id| id as u32)
    };
    let ids = |value: &Value| -> Vec<u32> {
        let list = value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice);
        list.iter().filter_map(Value::as_u64).filter(|&id| id < tokens.len() as u64).map(|id| id as u32).collect()
    };
    let start = named("bos_token").or(ids(&config.bos_token_id).first().copied());
    let mut ends: Vec<u32> = Vec::new();
    for id in named("eos_token").into_iter().chain(ids(&generation["eos_token_id"])).chain(ids(&config.eos_token_id)) {
        if !ends.contains(&id) {
            ends.push(id);
        }
    }
    if ends.is_empty() {
        return Err("it does not say which token ends generation".into());
    }
    // The format has three places for an end token.
    let roles = [("bos", start), ("unknown", named("unk_token")), ("padding", named("pad_token"))];
    for (role, id) in roles.into_iter().chain(["eos", "eot", "eom"].into_iter().zip(ends.into_iter().map(Some))) {
        if let Some(id) = id {
            metadata.set(&format!("tokenizer.ggml.{role}_token_id"), id);
        }
    }
    let adds_start = settings["add_bos_token"].as_bool().unwrap_or_else(|| tokenizer.starts_with_special_token());
    metadata.set("tokenizer.ggml.add_bos_token", adds_start && start.is_some());

    if let Some(template) = chat_template(folder, &settings["chat_template"]) {
        metadata.set("tokenizer.chat_template", template);
    }
    metadata.set("tokenizer.ggml.tokens", tokens).set("tokenizer.ggml.token_type", types);
    Ok(())
}

impl Tokenizer {
    /// One token for each row of the embedding, which may have more rows than the tokenizer has tokens.
    fn tokens(&self, rows: u32) -> Result<(Vec<String>, Vec<TokenType>), String> {
        let mut table: Vec<_> = (0..rows).map(|id| (format!("[PAD{id}]"), TokenType::Unused)).collect();
        let ordinary = self.model.vocab.iter().map(|(text, &id)| (id, text, TokenType::Normal));
        let added = self.added_tokens.iter().map(|token| {
            (token.id, &token.content, if token.special { TokenType::Control } else { TokenType::UserDefined })
        });
        for (id, text, mut kind) in ordinary.chain(added) {
            if self.model.byte_fallback && text.len() == 6 && text.starts_with("<0x") && text.ends_with('>') {
                kind = TokenType::Byte;
            } else if self.model.byte_fallback && self.model.unk_token.as_ref() == Some(text) {
                kind = TokenType::Unknown;
            }
            let beyond = || format!("its tokenizer has the token {id}, but the model has only {rows} tokens");
            *table.get_mut(id as usize).ok_or_else(beyond)? = (text.clone(), kind);
        }
        Ok(table.into_iter().unzip())
    }

    /// SentencePiece joins the pair whose result scores highest, so an early merge is a high score.
    fn scores(&self, tokens: &[String]) -> Vec<f32> {
        let merges = &self.model.merges;
        let ranks: HashMap<String, usize> = merges.iter().enumerate().rev().map(|(i, m)| (m.joined(""), i)).collect();
        tokens.iter().map(|token| -(ranks.get(token).copied().unwrap_or(merges.len()) as f32)).collect()
    }

    /// llama.cpp's name for the way in which this tokenizer splits words.
    fn pre_tokenizer_name(&self) -> Result<&'static str, String> {
        let is_bytes = |step: &Value, splits: bool| {
            step["type"] == "ByteLevel" && step["add_prefix_space"] != true && (step["use_regex"] != false) == splits
        };
        let name = match steps(&self.pre_tokenizer, "pretokenizers") {
            [bytes] if is_bytes(bytes, true) => Some("gpt-2"),
            [digits, bytes] if digits["individual_digits"] == true && is_bytes(bytes, true) => Some("smollm"),
            [split, bytes] if is_bytes(bytes, false) => {
                SPLITS.iter().find(|(_, regex)| split["pattern"]["Regex"] == *regex).map(|(name, _)| *name)
            }
            _ => None,
        };
        name.ok_or_else(|| "its tokenizer splits words in a way that is not converted".into())
    }

    fn starts_with_special_token(&self) -> bool {
        steps(&self.post_processor, "processors").iter().any(|step| step["single"][0].get("SpecialToken").is_some())
    }
}

/// The steps of a stage that is either one step or a sequence under `key`.
fn steps<'a>(stage: &'a Value, key: &str) -> &'a [Value] {
    stage[key].as_array().map_or(std::slice::from_ref(stage), Vec::as_slice)
}

fn chat_template(folder: &Path, setting: &Value) -> Option<String> {
    std::fs::read_to_string(folder.join("chat_template.jinja")).ok().or_else(|| {
        let named = setting.as_array().and_then(|list| list.iter().find(|entry| entry["name"] == "default"));
        named.map_or(setting, |entry| &entry["template"]).as_str().map(str::to_owned)
    })
}
