//! Tells a language model from the GGUF files that are published beside one, by name.
//!
//! A companion is a draft head for speculative decoding, a multimodal projector, an importance matrix, an adapter or a
//! bare vocabulary. Its name has a telling word, but so have some models: `mtp-x-Q8_0.gguf` is a head, while
//! `x-MTP-Q8_0.gguf` is mostly a whole model with its head built in. So a name gets a rank and not a verdict, and a
//! repository's models are its files of the best rank.

/// How likely a file is to be a model, the likeliest first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Rank {
    /// The name has no telling word.
    Model,
    /// The name has a word for something that can be built into a model, or used in making one.
    Ambiguous,
    /// The name has a word for something that is a file of its own, though not where llama.cpp would put that word.
    LikelyCompanion,
    /// Never taken for a model, even if the repository has nothing else.
    Companion,
}

/// The kinds of draft head. llama.cpp starts the name of a head's file with its kind.
const DRAFT_HEADS: [&str; 4] = ["mtp", "eagle3", "dflash", "dspark"];
const AMBIGUOUS_WORDS: [&str; 3] = ["mtp", "imatrix", "lora"];
const COMPANION_WORDS: [&str; 9] =
    ["eagle", "dflash", "dspark", "draft", "drafter", "vocoder", "projector", "adapter", "vocab"];

/// Ranks a path in a repository, given without `.gguf` and without a part number.
pub(crate) fn rank(stem: &str) -> Rank {
    let stem = stem.to_ascii_lowercase();
    let file_name = stem.rsplit('/').next().unwrap_or_default();
    let has_any = |kinds: &[&str]| words(&stem).any(|word| is_any(word, kinds));
    let starts_with_any = |name: &str, kinds: &[&str]| words(name).next().is_some_and(|word| is_any(word, kinds));

    let is_draft_head = stem.split('/').any(|name| starts_with_any(name, &DRAFT_HEADS));
    let is_gemma_draft_head = file_name.contains("-it-assistant");
    // A model that was quantised with an importance matrix may say so, but then it also names its quant.
    let is_importance_matrix =
        starts_with_any(file_name, &["imatrix"]) || (has_any(&["imatrix"]) && !words(&stem).any(is_quant));
    if is_draft_head || is_importance_matrix || stem.contains("mmproj") {
        Rank::Companion
    } else if has_any(&COMPANION_WORDS) || is_gemma_draft_head {
        Rank::LikelyCompanion
    } else if has_any(&AMBIGUOUS_WORDS) {
        Rank::Ambiguous
    } else {
        Rank::Model
    }
}

fn words(name: &str) -> impl Iterator<Item = &str> {
    name.split(|c: char| !c.is_ascii_alphanumeric())
}

/// Whether `word` is one of `kinds`, with or without a version after it, as in `dflash2`.
fn is_any(word: &str, kinds: &[&str]) -> bool {
    kinds.iter().filter_map(|kind| word.strip_prefix(kind)).any(|rest| rest.bytes().all(|byte| byte.is_ascii_digit()))
}

/// Whether `word` starts the name of a quant such as `q4_k_m` or `iq3_xs`.
fn is_quant(word: &str) -> bool {
    word.ends_with(|last: char| last.is_ascii_digit()) && is_any(word, &["q", "iq", "tq", "mxfp", "nvfp"])
}
