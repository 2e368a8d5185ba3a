//! Which tokens are control tokens, and which end generation.
//!
//! Files say too little about this, and often say it wrongly, so llama.cpp also goes by the tokens' names. The runner
//! decodes with llama.cpp and both must agree on every token, so these are its rules, as of the version in use.

use rustc_hash::FxHashMap;

use super::{TokenId, TokenKind};
use crate::util::sort::CompactSort;

/// What a file declares a token to be. The names are GGUF's.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Role {
    Normal,
    Unknown,
    Control,
    UserDefined,
    Unused,
    Byte,
}

/// Tokens of these names end generation, whatever the file declares.
#[rustfmt::skip]
const END_NAMES: &[&str] = &[
    "</s>", "<eos>", "<EOT>", "_<EOT>", "[EOS]", "[EOT]", "[e~[", "<end_of_turn>", "<end_of_utterance>", "<turn|>",
    "<|call|>", "<|calls|>", "<|end|>", "<|end_of_text|>", "<|endoftext|>", "<|eom_id|>", "<|eot_id|>", "<|flush|>",
    "<|im_end|>", "<|return|>", "<|tool_response>", "<｜end▁of▁sentence｜>",
];

/// The markers of the Harmony chat format, which are shown as text.
const HARMONY_NAMES: &[&str] = &["<|channel|>", "<|constrain|>", "<|message|>", "<|start|>"];

/// One of the control tokens of fill-in-the-middle (FIM) prompts, and how to find it.
struct FimToken {
    /// The GGUF keys that name the token, the one that prevails first.
    keys: &'static [&'static str],
    /// The token's usual names, tried when no key names it.
    names: &'static [&'static str],
    /// Whether the token ends generation.
    ends: bool,
}

#[rustfmt::skip]
const FIM_TOKENS: &[FimToken] = &[
    FimToken { keys: &["prefix_token_id", "fim_pre_token_id"], ends: false, names: &[
        "<|fim_prefix|>", "<fim-prefix>", "<fim_prefix>", "<｜fim▁begin｜>", "<PRE>", "▁<PRE>", "<|code_prefix|>",
        "<|prefix|>",
    ] },
    FimToken { keys: &["suffix_token_id", "fim_suf_token_id"], ends: false, names: &[
        "<|fim_suffix|>", "<fim-suffix>", "<fim_suffix>", "<｜fim▁hole｜>", "<SUF>", "▁<SUF>", "<|code_suffix|>",
        "<|suffix|>",
    ] },
    FimToken { keys: &["middle_token_id", "fim_mid_token_id"], ends: false, names: &[
        "<|fim_middle|>", "<fim-middle>", "<fim_middle>", "<｜fim▁end｜>", "<MID>", "▁<MID>", "<|code_middle|>",
        "<|middle|>",
    ] },
    FimToken { keys: &["fim_pad_token_id"], ends: true, names: &["<|fim_pad|>", "<fim-pad>", "<fim_pad>", "<PAD>", "[PAD]"] },
    FimToken { keys: &["fim_rep_token_id"], ends: true, names: &[
        "<|fim_repo|>", "<|repo_name|>", "<fim-repo>", "<REPO>", "<reponame>",
    ] },
    FimToken { keys: &["fim_sep_token_id"], ends: true, names: &["<|file_sep|>"] },
];

/// Corrects `roles` by the tokens' names, and returns the end tokens in ascending order.
///
/// `candidates` are the tokens whose names count. `declared` gives the token that a key such as `eos_token_id` names.
pub(super) fn apply_name_rules<'a>(
    roles: &mut [Role],
    candidates: impl Iterator<Item = (TokenId, &'a [u8])>,
    declared: impl Fn(&str) -> Option<TokenId>,
) -> Vec<TokenId> {
    let bracketed = |name: &[u8]| name.len() > 3 && matches!(name.last(), Some(b'>' | b']' | b'['));
    let by_name: FxHashMap<_, _> =
        candidates.filter(|(_, name)| bracketed(name)).map(|(id, name)| (name, id)).collect();
    let named = |name: &str| by_name.get(name.as_bytes()).copied();

    let mut ends: Vec<_> = END_NAMES.iter().filter_map(|name| named(name)).collect();
    for &token in &ends {
        roles[token as usize] = Role::Control;
    }
    for fim in FIM_TOKENS {
        let token = fim.keys.iter().find_map(|key| declared(key)).or_else(|| {
            let token = fim.names.iter().find_map(|name| named(name))?;
            roles[token as usize] = Role::Control;
            Some(token)
        });
        ends.extend(token.filter(|_| fim.ends));
    }
    for token in HARMONY_NAMES.iter().filter_map(|name| named(name)) {
        roles[token as usize] = Role::UserDefined;
    }
    ends.extend(["eos_token_id", "eot_token_id", "eom_token_id"].into_iter().filter_map(&declared));

    let is_end = |name: &str| named(name).is_some_and(|token| ends.contains(&token));
    // In Harmony and its kin `<|end|>` closes one message of a reply; in Gemma 4 and PLaMo `</s>` is an HTML tag.
    let harmony = (is_end("<|call|>") || is_end("<|calls|>")) && (is_end("<|return|>") || is_end("<|flush|>"));
    let html = is_end("<|tool_response>") || is_end("<|plamo:eos|>");
    for (applies, name, role) in [(harmony, "<|end|>", Role::UserDefined), (html, "</s>", Role::Normal)] {
        if let Some(token) = named(name).filter(|_| applies) {
            ends.retain(|&end| end != token);
            roles[token as usize] = role;
        }
    }
    ends.compact_sort();
    ends.dedup();
    ends
}

/// Those of the `special` tokens, in a vocabulary of `len`, whose names say that they end generation.
pub(super) fn usual_end_tokens<'a>(len: usize, special: impl Iterator<Item = (TokenId, &'a [u8])>) -> Vec<TokenId> {
    apply_name_rules(&mut vec![Role::Control; len], special, |_| None)
}

impl Role {
    /// The kind of a token with this role that does not end generation.
    pub fn kind(self, piece: &[u8]) -> TokenKind {
        match self {
            Self::Normal | Self::UserDefined | Self::Byte => TokenKind::Ordinary,
            Self::Control if piece.windows(6).any(|word| word == b"unused") => TokenKind::Unused,
            Self::Control | Self::Unknown => TokenKind::Special,
            Self::Unused => TokenKind::Unused,
        }
    }
}
