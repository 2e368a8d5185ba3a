//! Reads a vocabulary from a GGUF file's metadata, giving each token the bytes that llama.cpp gives it.

mod metadata;
mod pre_tokenizers;

use self::metadata::Metadata;
use super::piece::{PieceEncoding, byte_level_byte, fallback_byte};
use super::roles::{self, Role};
use super::tokenizer::{Method, Ranking, Split, SplitBehavior, TokenizerConfig};
use super::tokens::{MAX_TOKEN_BYTES, MAX_TOKENS, Strings, Tokens};
use super::{TokenId, TokenKind, VocabularyError};

/// The values of `tokenizer.ggml.model`.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Family {
    SentencePiece,
    WordPiece,
    Bpe,
    /// BPE with a block of DNA k-mers, whose pieces carry a suffix to tell them from ordinary words.
    HybridDna,
    Gemma4,
    Unigram,
    Rwkv,
    Plamo2,
    /// llama.cpp's own test models, in which a token's text is its id.
    Test,
}

const DNA_SUFFIX: &str = "\u{E000}";

impl Family {
    fn named(name: Option<&str>) -> Result<Self, VocabularyError> {
        Ok(match name {
            Some("llama") => Self::SentencePiece,
            Some("bert") => Self::WordPiece,
            Some("gpt2" | "whitespace") => Self::Bpe,
            Some("hybriddna") => Self::HybridDna,
            Some("gemma4") => Self::Gemma4,
            Some("t5") => Self::Unigram,
            Some("rwkv") => Self::Rwkv,
            Some("plamo2") => Self::Plamo2,
            Some("test") => Self::Test,
            None | Some("none" | "no_vocab") => return Err(no_vocabulary()),
            Some(other) => {
                return Err(VocabularyError::unsupported(format!(
                    "the GGUF file's tokenizer model, {other:?}, is not known; use the model's tokenizer.json"
                )));
            }
        })
    }

    /// The end token of a file that names none.
    fn default_end(self) -> Option<TokenId> {
        match self {
            Self::SentencePiece | Self::Plamo2 => Some(2),
            Self::Bpe | Self::HybridDna => Some(11),
            Self::Unigram => Some(1),
            Self::WordPiece | Self::Gemma4 | Self::Rwkv | Self::Test => None,
        }
    }

    fn encoding(self, pre_tokenizer: &str) -> PieceEncoding {
        match self {
            Self::Bpe | Self::HybridDna if !pre_tokenizers::marks_spaces(pre_tokenizer) => PieceEncoding::ByteLevel,
            Self::Rwkv => PieceEncoding::Escaped,
            Self::Plamo2 | Self::Test => PieceEncoding::Plain,
            _ => PieceEncoding::SentencePiece,
        }
    }
}

fn no_vocabulary() -> VocabularyError {
    VocabularyError::malformed(
        "the GGUF file holds no vocabulary; use the model itself (its first part, if it is split), \
         not an adapter or a projector",
    )
}

pub(super) fn header_len(file: &[u8]) -> Result<usize, VocabularyError> {
    Ok(Metadata::read(file)?.len)
}

pub(super) fn read(file: &[u8]) -> Result<(Tokens, TokenizerConfig), VocabularyError> {
    let metadata = Metadata::read(file)?;
    let family = Family::named(metadata.text("model")?.as_deref())?;
    let pre_tokenizer =
        if family == Family::Gemma4 { "gemma4".into() } else { metadata.text("pre")?.unwrap_or_default() };
    let encoding = family.encoding(&pre_tokenizer);
    let pieces: Vec<_> = metadata.strings("tokens")?.ok_or_else(no_vocabulary)?.take(MAX_TOKENS + 1).collect();
    Tokens::check_count(pieces.len())?;

    let mut roles = match metadata.numbers("token_type", pieces.len())? {
        Some(types) => types.into_iter().map(|number| role(number as i32)).collect(),
        None => vec![Role::Normal; pieces.len()],
    };
    let ends = roles::apply_name_rules(&mut roles, (0..).zip(pieces.iter().copied()), |key| {
        let default = family.default_end().filter(|_| key == "eos_token_id");
        [metadata.id(key), default].into_iter().flatten().find(|&token| (token as usize) < pieces.len())
    });
    let last_word = if family == Family::HybridDna { pieces.iter().position(|piece| piece == b"<oov>") } else { None };

    let (mut tokens, mut config, mut bytes) = (Tokens::default(), TokenizerConfig::default(), Vec::new());
    for ((token, mut piece), role) in (0..).zip(pieces).zip(roles) {
        let kind = if ends.binary_search(&token).is_ok() { TokenKind::End } else { role.kind(piece) };
        let stand_in;
        if piece.is_empty() || family == Family::Test {
            stand_in = if family == Family::Test { format!("{token:x}") } else { format!("[EMPTY_{token}]") };
            piece = stand_in.as_bytes();
        } else if last_word.is_some_and(|last| token as usize > last) && piece.len() > DNA_SUFFIX.len() {
            piece = piece.strip_suffix(DNA_SUFFIX.as_bytes()).unwrap_or(piece);
        }
        decode(piece, role, encoding, &mut bytes);
        tokens.push(&bytes, kind)?;
        match role {
            Role::UserDefined => config.added_tokens.push(token),
            Role::Byte if bytes.len() == 1 => config.byte_tokens.push(token),
            _ => {}
        }
    }

    let scores = || Ok(metadata.numbers("scores", tokens.len())?.unwrap_or_else(|| vec![0.0; tokens.len()]));
    config.method = match family {
        Family::SentencePiece => {
            Method::Bpe { encoding, ranking: Ranking::Scores(scores()?), whole_words_first: false }
        }
        Family::Unigram | Family::Plamo2 => Method::Unigram { scores: scores()? },
        Family::Bpe | Family::HybridDna | Family::Gemma4 => {
            config.splits = pre_tokenizers::patterns(&pre_tokenizer)
                .iter()
                .map(|pattern| Split::new(pattern, SplitBehavior::Isolated))
                .collect();
            let ranking = metadata.strings("merges")?.map_or(Ranking::Ids, |merges| Ranking::Pairs(pairs(merges)));
            Method::Bpe { encoding, ranking, whole_words_first: pre_tokenizers::takes_whole_words(&pre_tokenizer) }
        }
        Family::WordPiece | Family::Rwkv | Family::Test => Method::LongestMatch,
    };
    Ok((tokens, config))
}

fn role(token_type: i32) -> Role {
    match token_type {
        1 => Role::Normal,
        2 => Role::Unknown,
        3 => Role::Control,
        4 => Role::UserDefined,
        6 => Role::Byte,
        _ => Role::Unused,
    }
}

/// Replaces the contents of `bytes` with the bytes that llama.cpp gives a token of this piece and role.
fn decode(piece: &[u8], role: Role, encoding: PieceEncoding, bytes: &mut Vec<u8>) {
    bytes.clear();
    match (role, encoding) {
        (Role::Normal, _) | (_, PieceEncoding::Escaped) => {
            if !encoding.decode(piece, bytes) {
                report_stray_characters(piece, bytes);
            }
        }
        (Role::Byte, _) if fallback_byte(piece).is_some() => bytes.extend(fallback_byte(piece)),
        (_, PieceEncoding::Plain) | (Role::Control | Role::Unknown | Role::UserDefined, _) => {
            bytes.extend_from_slice(piece)
        }
        (Role::Byte | Role::Unused, _) => {}
    }
}

/// What llama.cpp prints for a byte-level piece with characters that stand for no byte.
fn report_stray_characters(piece: &[u8], bytes: &mut Vec<u8>) {
    bytes.clear();
    for character in String::from_utf8_lossy(piece).chars() {
        if bytes.len() > MAX_TOKEN_BYTES {
            return;
        } else if let Some(byte) = byte_level_byte(character) {
            bytes.push(byte);
        } else {
            let hex: String = character.to_string().bytes().map(|byte| format!("{byte:02x}")).collect();
            bytes.extend([b"[UNK_BYTE_0x", hex.as_bytes(), piece, b"]"].concat());
        }
    }
}

/// Cuts each `left right` in two. The left piece may itself be a space.
fn pairs<'a>(merges: impl Iterator<Item = &'a [u8]>) -> Strings {
    let mut pairs = Strings::default();
    for merge in merges {
        if let Some(space) = (1..merge.len()).find(|&at| merge[at] == b' ') {
            pairs.push(&merge[..space]);
            pairs.push(&merge[space + 1..]);
        }
    }
    pairs.shrink_to_fit();
    pairs
}
