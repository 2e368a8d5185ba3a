//! Reads a Hugging Face `tokenizer.json`.

mod file;

use serde_json::Value;

use self::file::{File, Model};
use super::piece::{PieceEncoding, SPACE_MARK, fallback_byte};
use super::roles::{self, Role};
use super::tokenizer::{GPT2_WORDS, Method, Ranking, Split, SplitBehavior, TokenizerConfig};
use super::tokens::{MAX_FILE_BYTES, Tokens};
use super::{TokenKind, VocabularyError};

pub(super) fn read(json: &[u8]) -> Result<(Tokens, TokenizerConfig), VocabularyError> {
    let mut file = parse(json)?;
    let Some(model) = file.model.take() else {
        return Err(VocabularyError::malformed(
            "this JSON has no \"model\", so it is not a tokenizer.json (tokenizer_config.json and vocab.json will not do)",
        ));
    };
    refuse_word_tokenizers(&model)?;
    let encoding = encoding(&file);
    let mut config = TokenizerConfig { splits: splits(&file), ..TokenizerConfig::default() };
    let (pieces, mut roles) = pieces_and_roles(&file, &model)?;

    // In a byte-level vocabulary `</s>` may be a piece of HTML, so there only the names of added tokens count.
    let candidates = (0..).zip(&pieces).zip(roles.clone());
    let candidates = candidates.filter(|(_, role)| *role != Role::Normal || encoding != PieceEncoding::ByteLevel);
    let ends = roles::apply_name_rules(&mut roles, candidates.map(|((token, piece), _)| (token, piece.text)), |_| None);

    let has_fallback = model.byte_fallback || steps(&file.decoder).iter().any(|step| step["type"] == "ByteFallback");
    let (mut tokens, mut bytes) = (Tokens::default(), Vec::new());
    for ((token, piece), role) in (0..).zip(&pieces).zip(roles) {
        let kind = if ends.binary_search(&token).is_ok() { TokenKind::End } else { role.kind(piece.text) };
        if let Some(byte) = fallback_byte(piece.text).filter(|_| has_fallback && kind == TokenKind::Ordinary) {
            config.byte_tokens.push(token);
            tokens.push(&[byte], kind)?;
            continue;
        }
        let verbatim = kind != TokenKind::Ordinary || (encoding == PieceEncoding::ByteLevel && !piece.in_model);
        (if verbatim { PieceEncoding::Plain } else { encoding }).decode(piece.text, &mut bytes);
        // An added token written with the space mark is looked for before spaces become marks, and so is never found.
        if role == Role::UserDefined && (bytes == piece.text || !piece.in_model) {
            config.added_tokens.push(token);
        }
        tokens.push(&bytes, kind)?;
    }

    let Model { vocab, mut merges, ignore_merges, .. } = model;
    merges.0.shrink_to_fit();
    config.method = if vocab.scores.is_empty() {
        Method::Bpe { encoding, ranking: Ranking::Pairs(merges.0), whole_words_first: ignore_merges }
    } else {
        Method::Unigram { scores: vocab.scores }
    };
    Ok((tokens, config))
}

fn parse(json: &[u8]) -> Result<File, VocabularyError> {
    if json.len() > MAX_FILE_BYTES {
        let message = format!("the tokenizer.json is larger than the limit of {} MiB", MAX_FILE_BYTES >> 20);
        return Err(VocabularyError::too_large(message));
    }
    let json = json.strip_prefix("\u{FEFF}".as_bytes()).unwrap_or(json);
    if !json.trim_ascii_start().starts_with(b"{") || json.get(1) == Some(&0) {
        return Err(VocabularyError::wrong_file(json, "a tokenizer.json"));
    }
    let malformed = |is_truncated: bool, error: &dyn std::fmt::Display| {
        VocabularyError::malformed(if is_truncated {
            format!(
                "the tokenizer.json is truncated: it ends, unfinished, after {} bytes; download it again",
                json.len()
            )
        } else {
            format!("this is not a valid tokenizer.json: {error}")
        })
    };
    let text = str::from_utf8(json).map_err(|error| malformed(error.error_len().is_none(), &error))?;
    serde_json::from_str(text).map_err(|error| malformed(error.is_eof(), &error))
}

/// Refuses WordPiece and its kin. They throw the spaces between words away, so their tokens stand for no fixed bytes.
fn refuse_word_tokenizers(model: &Model) -> Result<(), VocabularyError> {
    let marks = |mark: &Option<String>| mark.as_ref().is_some_and(|mark| !mark.is_empty());
    let name = match model.kind.as_deref() {
        None if model.max_input_chars_per_word.is_some() => "WordPiece",
        None | Some("BPE") if marks(&model.continuing_subword_prefix) || marks(&model.end_of_word_suffix) => {
            "word-marking BPE"
        }
        None | Some("BPE" | "Unigram") => return Ok(()),
        Some(other) => other,
    };
    Err(VocabularyError::unsupported(format!(
        "this is a {name} tokenizer, whose tokens do not stand for fixed bytes; \
         use a generative model's tokenizer: byte-level BPE or SentencePiece"
    )))
}

#[derive(Clone, Copy, Default)]
struct Piece<'a> {
    text: &'a [u8],
    /// Whether the model's own list has it, and not just the list of added tokens.
    in_model: bool,
}

/// Each token's piece and role, by id. Ids that the file skips are unused.
fn pieces_and_roles<'a>(file: &'a File, model: &'a Model) -> Result<(Vec<Piece<'a>>, Vec<Role>), VocabularyError> {
    let ids = model.vocab.ids.iter().copied().chain(file.added_tokens.iter().map(|added| added.id));
    let count = ids.max().map_or(0, |last| (last as usize).saturating_add(1));
    Tokens::check_count(count)?;
    let (mut pieces, mut roles) = (vec![Piece::default(); count], vec![Role::Unused; count]);
    for (index, &token) in model.vocab.ids.iter().enumerate() {
        let text = model.vocab.pieces.get(index);
        if pieces[token as usize].in_model {
            return Err(VocabularyError::malformed(format!("the tokenizer.json gives the id {token} to two tokens")));
        }
        let unknown = model.unk_id == Some(token) || model.unk_token.as_ref().is_some_and(|unk| unk.as_bytes() == text);
        pieces[token as usize] = Piece { text, in_model: true };
        roles[token as usize] = if unknown { Role::Unknown } else { Role::Normal };
    }
    for added in &file.added_tokens {
        let (piece, text) = (&mut pieces[added.id as usize], added.content.as_bytes());
        *piece = Piece { text, in_model: piece.in_model && piece.text == text };
        roles[added.id as usize] =
            if added.special || looks_like_control(&added.content) { Role::Control } else { Role::UserDefined };
    }
    Ok((pieces, roles))
}

/// Whether an added token is named like a control token. Publishers often leave `special` off such tokens. They become
/// control tokens when the model is converted to GGUF.
fn looks_like_control(name: &str) -> bool {
    [("<|", "|>"), ("<｜", "｜>"), ("<unused", ">")]
        .iter()
        .any(|(open, close)| name.starts_with(open) && name.ends_with(close))
        || ["<pad>", "<mask>", "<2mass>", "[@BOS@]"].contains(&name)
}

/// A normaliser, pre-tokenizer or decoder as a flat list.
fn steps(stage: &Value) -> Vec<&Value> {
    match ["normalizers", "pretokenizers", "decoders"].iter().find_map(|key| stage[key].as_array()) {
        Some(list) => list.iter().flat_map(steps).collect(),
        None => vec![stage],
    }
}

fn marks_spaces(step: &Value) -> bool {
    step["type"] == "Metaspace" || (step["type"] == "Replace" && step["content"] == SPACE_MARK)
}

fn encoding(file: &File) -> PieceEncoding {
    let all = [&file.normalizer, &file.pre_tokenizer, &file.decoder].map(steps).concat();
    if all.iter().any(|step| step["type"] == "ByteLevel") {
        PieceEncoding::ByteLevel
    } else if all.iter().any(|step| marks_spaces(step) || step["pattern"]["String"] == SPACE_MARK) {
        PieceEncoding::SentencePiece
    } else {
        PieceEncoding::Plain
    }
}

/// The pre-tokenizer's steps. Those that only drop or add text are left out, as are the normalisers.
fn splits(file: &File) -> Vec<Split> {
    let mut spaces_are_marked = steps(&file.normalizer).into_iter().any(marks_spaces);
    let mut splits = Vec::new();
    for step in steps(&file.pre_tokenizer) {
        let behavior = match step["behavior"].as_str() {
            Some("MergedWithNext") if step["invert"] != true => SplitBehavior::MergedWithNext,
            Some("MergedWithPrevious") if step["invert"] != true => SplitBehavior::MergedWithPrevious,
            Some("Contiguous") => SplitBehavior::Contiguous,
            _ => SplitBehavior::Isolated,
        };
        splits.extend(match step["type"].as_str().unwrap_or_default() {
            "ByteLevel" if step["use_regex"] != false => Some(Split::new(GPT2_WORDS, SplitBehavior::Isolated)),
            "Metaspace" if step["split"] != false => Some(Split::new(" ", SplitBehavior::MergedWithNext)),
            "Digits" if step["individual_digits"] == true => Some(Split::new(r"\p{N}", SplitBehavior::Isolated)),
            "Digits" => Some(Split::new(r"\p{N}+", SplitBehavior::Isolated)),
            "Punctuation" => Some(Split::new(r"[\p{P}[:punct:]]", behavior)),
            "Split" => match step["pattern"]["String"].as_str() {
                Some(text) if spaces_are_marked && text.contains(' ') => None,
                Some(text) => Some(Split::new(&regex_syntax::escape(&text.replace(SPACE_MARK, " ")), behavior)),
                None => step["pattern"]["Regex"].as_str().map(|pattern| Split::new(pattern, behavior)),
            },
            _ => None,
        });
        spaces_are_marked |= marks_spaces(step);
    }
    splits
}
