//! Follows the strings that an automaton must not become through a trie of tokens.

use crate::automata::decode::{Decoded, Decoder, lead_byte};
use crate::automata::names::{NameCursor, Names};
use crate::automata::string_set::{StringSet, StringSetArena};
use crate::util::bits::ByteSet;
use crate::vocabulary::trie::TrieNode;

/// The endings that would make a string one of the schema's names, or one that the output has used.
#[derive(Clone, Copy)]
pub(super) struct ExcludedStrings<'a> {
    pub names: &'a Names,
    pub sets: &'a StringSetArena,
    pub name: Option<NameCursor>,
    pub used: [StringSet; 2],
}

impl ExcludedStrings<'_> {
    /// Whether some excluded string starts with the text so far.
    pub fn may_be_excluded(self) -> bool {
        self.name.is_some() || self.used != [None; 2]
    }

    /// A superset of the bytes that can lead to an excluded string, or close one.
    pub fn next_bytes(self, decoder: Decoder) -> ByteSet {
        if decoder != Decoder::Idle {
            return decoder.next_bytes();
        }
        let mut bytes = const { ByteSet::of(b"\"\\") };
        self.name.iter().flat_map(|&at| self.names.children(at)).for_each(|child| bytes.insert(lead_byte(child.0)));
        for set in self.used {
            self.sets.children(set).for_each(|child| bytes.insert(lead_byte(child.0)));
        }
        bytes
    }

    /// Whether a token below `node` spells the rest of an excluded string and then the closing quote.
    pub fn can_be_closed(self, decoder: Decoder, node: TrieNode<'_>) -> bool {
        node.children(self.next_bytes(decoder)).any(|(byte, child)| match decoder.json(byte) {
            Some(Decoded::Partial(decoder)) => self.can_be_closed(decoder, child),
            Some(Decoded::Char(char)) => {
                let name = self.name.and_then(|at| self.names.child(at, char));
                let rest = Self { name, used: self.used.map(|set| self.sets.child(set, char)), ..self };
                rest.may_be_excluded() && rest.can_be_closed(Decoder::Idle, child)
            }
            None if decoder == Decoder::Idle && byte == b'"' => {
                self.name.is_some_and(|at| self.names.whole(at).is_some())
                    || self.used.iter().any(|&set| self.sets.is_member(set))
            }
            None => false,
        })
    }
}
