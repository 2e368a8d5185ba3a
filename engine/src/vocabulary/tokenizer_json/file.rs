//! The parts of a `tokenizer.json` that matter here.
//!
//! The vocabulary and the merges hold several hundred thousand strings, so they are read straight into flat buffers.

use std::fmt;

use serde::Deserialize;
use serde::de::{self, DeserializeSeed, Deserializer, MapAccess, SeqAccess, Visitor};
use serde_json::Value;

use crate::vocabulary::TokenId;
use crate::vocabulary::tokens::Strings;

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct File {
    pub added_tokens: Vec<AddedToken>,
    pub normalizer: Value,
    pub pre_tokenizer: Value,
    pub decoder: Value,
    pub model: Option<Model>,
}

#[derive(Deserialize)]
pub(super) struct AddedToken {
    pub id: TokenId,
    pub content: String,
    #[serde(default)]
    pub special: bool,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Model {
    /// The kind of model, such as `BPE`. Older files do not say.
    #[serde(rename = "type")]
    pub kind: Option<String>,
    pub vocab: Vocab,
    pub merges: Merges,
    pub unk_token: Option<String>,
    pub unk_id: Option<TokenId>,
    pub byte_fallback: bool,
    pub ignore_merges: bool,
    pub continuing_subword_prefix: Option<String>,
    pub end_of_word_suffix: Option<String>,
    pub max_input_chars_per_word: Option<u64>,
}

/// `{"piece": id, …}` for BPE, or `[["piece", score], …]` for Unigram.
#[derive(Default)]
pub(super) struct Vocab {
    pub pieces: Strings,
    pub ids: Vec<TokenId>,
    pub scores: Vec<f64>,
}

impl<'de> Deserialize<'de> for Vocab {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(Self::default())
    }
}

impl<'de> Visitor<'de> for Vocab {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a map from tokens to ids, or a list of tokens with scores")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<Self, A::Error> {
        while map.next_key_seed(Piece(&mut self.pieces))?.is_some() {
            self.ids.push(map.next_value()?);
        }
        Ok(self)
    }

    fn visit_seq<A: SeqAccess<'de>>(mut self, mut list: A) -> Result<Self, A::Error> {
        while let Some((piece, score)) = list.next_element::<(String, f64)>()? {
            self.ids.push(self.pieces.len() as TokenId);
            self.pieces.push(piece.as_bytes());
            self.scores.push(score);
        }
        Ok(self)
    }
}

/// The left and the right piece of each merge, in turn.
#[derive(Default)]
pub(super) struct Merges(pub Strings);

impl<'de> Deserialize<'de> for Merges {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_seq(Self::default())
    }
}

impl<'de> Visitor<'de> for Merges {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a list of merges")
    }

    fn visit_seq<A: SeqAccess<'de>>(mut self, mut list: A) -> Result<Self, A::Error> {
        while list.next_element_seed(Merge(&mut self.0))?.is_some() {}
        Ok(self)
    }
}

/// Appends the two pieces of `"left right"` or `["left", "right"]`.
struct Merge<'a>(&'a mut Strings);

impl<'de> DeserializeSeed<'de> for Merge<'_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<(), D::Error> {
        deserializer.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for Merge<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a merge of two tokens")
    }

    fn visit_str<E: de::Error>(self, merge: &str) -> Result<(), E> {
        let (left, right) = merge.split_once(' ').ok_or_else(|| E::invalid_length(1, &self))?;
        self.0.push(left.as_bytes());
        self.0.push(right.as_bytes());
        Ok(())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut pair: A) -> Result<(), A::Error> {
        for found in 0..2 {
            pair.next_element_seed(Piece(self.0))?.ok_or_else(|| de::Error::invalid_length(found, &self))?;
        }
        Ok(())
    }
}

/// Appends one string.
struct Piece<'a>(&'a mut Strings);

impl<'de> DeserializeSeed<'de> for Piece<'_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<(), D::Error> {
        deserializer.deserialize_str(self)
    }
}

impl Visitor<'_> for Piece<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a token")
    }

    fn visit_str<E: de::Error>(self, piece: &str) -> Result<(), E> {
        self.0.push(piece.as_bytes());
        Ok(())
    }
}
