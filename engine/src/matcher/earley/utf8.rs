//! How a whole token moves through UTF-8, so that a set of tokens gives only valid text.
//!
//! Some tokens begin or end inside a character. Each token set in a grammar is therefore split by what its members need
//! before them and leave after them, and the rules say which of these parts may follow which.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use crate::util::context::CompileContext;
use crate::{TokenId, TokenKind, Vocabulary};

/// The states of the automaton for valid UTF-8: what the unfinished character at the end of a text still needs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Pending {
    Nothing,
    OneByte,
    TwoBytes,
    ThreeBytes,
    // These four first bytes allow only some second ones.
    AfterE0,
    AfterED,
    AfterF0,
    AfterF4,
}

impl Pending {
    pub const ALL: [Self; 8] = [
        Self::Nothing,
        Self::OneByte,
        Self::TwoBytes,
        Self::ThreeBytes,
        Self::AfterE0,
        Self::AfterED,
        Self::AfterF0,
        Self::AfterF4,
    ];

    fn after(self, bytes: &[u8]) -> Option<Self> {
        bytes.iter().try_fold(self, |pending, byte| {
            Some(match (pending, byte) {
                (Self::Nothing, 0..=0x7F) | (Self::OneByte, 0x80..=0xBF) => Self::Nothing,
                (Self::Nothing, 0xC2..=0xDF) | (Self::TwoBytes, 0x80..=0xBF) => Self::OneByte,
                (Self::AfterE0, 0xA0..=0xBF) | (Self::AfterED, 0x80..=0x9F) => Self::OneByte,
                (Self::Nothing, 0xE1..=0xEC | 0xEE | 0xEF) | (Self::ThreeBytes, 0x80..=0xBF) => Self::TwoBytes,
                (Self::AfterF0, 0x90..=0xBF) | (Self::AfterF4, 0x80..=0x8F) => Self::TwoBytes,
                (Self::Nothing, 0xF1..=0xF3) => Self::ThreeBytes,
                (Self::Nothing, 0xE0) => Self::AfterE0,
                (Self::Nothing, 0xED) => Self::AfterED,
                (Self::Nothing, 0xF0) => Self::AfterF0,
                (Self::Nothing, 0xF4) => Self::AfterF4,
                _ => return None,
            })
        })
    }
}

/// What is pending before a token, and after it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Transition {
    pub from: Pending,
    pub to: Pending,
}

impl Transition {
    /// The transition of a token that is valid text by itself.
    pub const WHOLE: Self = Self { from: Pending::Nothing, to: Pending::Nothing };

    pub(crate) fn is_made_by(self, bytes: &[u8]) -> bool {
        self.from.after(bytes) == Some(self.to)
    }
}

/// The ordinary tokens that are no valid text by themselves and make this transition.
pub(crate) fn fragments(cx: &CompileContext<'_>, vocabulary: &Vocabulary, transition: Transition) -> Vec<TokenId> {
    let all = cx.memory.masks.get_or(("fragments", vocabulary.usable().alphabet().identity()), || {
        let mut all = FxHashMap::<Transition, Vec<TokenId>>::default();
        for token in (0..vocabulary.len() as TokenId).filter(|&it| vocabulary.kind(it) == Some(TokenKind::Ordinary)) {
            let Some(bytes) = vocabulary.bytes(token).filter(|bytes| str::from_utf8(bytes).is_err()) else { continue };
            for transition in Pending::ALL.iter().filter_map(|&from| Some(Transition { from, to: from.after(bytes)? }))
            {
                all.entry(transition).or_default().push(token);
            }
        }
        let bytes = all.values().map(|tokens| tokens.capacity() * size_of::<TokenId>()).sum();
        (Arc::new(all), bytes)
    });
    all.get(&transition).cloned().unwrap_or_default()
}
