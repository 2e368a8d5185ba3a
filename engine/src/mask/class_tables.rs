//! Masks of the tokens with a simple property, from which the slicer puts masks together word by word.
//!
//! They divide characters into *classes*: each ASCII character, and [`NON_ASCII`] for the others. A set of classes is a
//! [`ByteSet`].

use std::sync::Arc;

use super::token_set::set_bit;
use crate::TokenId;
use crate::automata::decode::{Decoded, Decoder};
use crate::automata::reader::Encoding;
use crate::util::bits::ByteSet;
use crate::util::memo::Identity;
use crate::util::memory::Pool;

/// The class of every character beyond ASCII that is not [`UNICODE_SPACES`].
pub(super) const NON_ASCII: u8 = 0x80;
/// The spaces and line breaks beyond ASCII, which `.` and `\S` leave out. They have no class, so that those patterns
/// still take all of [`NON_ASCII`].
pub(super) const UNICODE_SPACES: [(u32, u32); 9] = [
    (0x85, 0x85),
    (0xA0, 0xA0),
    (0x1680, 0x1680),
    (0x2000, 0x200A),
    (0x2028, 0x2029),
    (0x202F, 0x202F),
    (0x205F, 0x205F),
    (0x3000, 0x3000),
    (0xFEFF, 0xFEFF),
];

type Mask = Box<[u32]>;

/// The precomputed masks of one vocabulary. They hold only the tokens that are UTF-8, or a beginning of it.
pub(super) struct ClassTables {
    /// Entry `n` has the tokens of at most `n` characters, an unfinished one included; the last entry has all.
    by_length: Vec<Mask>,
    /// By class: the tokens that start with it, and those that have it further on.
    by_class: [Vec<Mask>; 2],
    /// By encoding: the tokens that are text, but of which classes say nothing: those with an escape or one of the
    /// [`UNICODE_SPACES`].
    irregular: [Mask; 3],
    identity: Identity,
}

impl ClassTables {
    pub fn new(tokens: &[(&[u8], TokenId)], words: usize) -> Self {
        let empty = |count: usize| vec![Mask::from(vec![0; words]); count];
        let (mut by_length, mut irregular) = (empty(1), [(); 3].map(|()| Mask::from(vec![0; words])));
        let mut by_class = [empty(usize::from(NON_ASCII) + 1), empty(usize::from(NON_ASCII) + 1)];
        for &(bytes, token) in tokens {
            let Some(is_spaced) = (if bytes.is_ascii() { Some(false) } else { has_space(bytes, Decoder::utf8) }) else {
                continue;
            };
            let classes =
                bytes.iter().filter(|&byte| byte & 0xC0 != 0x80).map(|&byte| usize::from(byte.min(NON_ASCII)));
            let mut length = 0;
            for class in classes {
                set_bit(&mut by_class[length.min(1)][class], token);
                length += 1;
            }
            if by_length.len() <= length {
                by_length.extend(empty(length + 1 - by_length.len()));
            }
            set_bit(&mut by_length[length], token);
            if is_spaced {
                set_bit(&mut irregular[Encoding::Utf8 as usize], token);
            }
            if (is_spaced || bytes.contains(&b'\\')) && has_space(bytes, Decoder::json).is_some() {
                set_bit(&mut irregular[Encoding::Json as usize], token);
            }
            if (is_spaced || bytes.contains(&b'\\')) && has_space(bytes, Decoder::single_quoted).is_some() {
                set_bit(&mut irregular[Encoding::SingleQuoted as usize], token);
            }
        }
        for length in 1..by_length.len() {
            let (shorter, longer) = by_length.split_at_mut(length);
            longer[0].iter_mut().zip(&shorter[length - 1]).for_each(|(word, bits)| *word |= bits);
        }
        Self { by_length, by_class, irregular, identity: Identity::fresh() }
    }

    /// The length of a mask.
    pub fn words(&self) -> usize {
        self.irregular[0].len()
    }

    /// The tokens that have to be read one by one, because the classes of their characters do not decide them.
    pub fn irregular(&self, encoding: Encoding) -> &[u32] {
        &self.irregular[encoding as usize]
    }

    /// The tokens of at most this many characters.
    pub fn at_most(&self, chars: u32) -> &[u32] {
        &self.by_length[(chars as usize).min(self.by_length.len() - 1)]
    }

    /// The tokens whose first character is in one of the classes.
    pub fn starting_with(&self, pool: &Pool, classes: ByteSet) -> Arc<[u32]> {
        self.union(pool, 0, classes)
    }

    /// The tokens that have, after their first character, one that is in none of the classes.
    pub fn continuing_outside(&self, pool: &Pool, classes: ByteSet) -> Arc<[u32]> {
        self.union(pool, 1, ByteSet::range(0, NON_ASCII).without(classes))
    }

    /// The union of the masks that one table of `by_class` has for these classes.
    fn union(&self, pool: &Pool, table: usize, classes: ByteSet) -> Arc<[u32]> {
        pool.get_or(("class union", self.identity, table, classes), || {
            let mut union = vec![0; self.words()];
            for class in classes.iter() {
                union.iter_mut().zip(&self.by_class[table][usize::from(class)]).for_each(|(word, bits)| *word |= bits);
            }
            (union.into(), 4 * self.words())
        })
    }
}

/// Whether the bytes have one of the [`UNICODE_SPACES`], or `None` if `read` does not take them. An unfinished last
/// character can always become a [`NON_ASCII`] one.
fn has_space(bytes: &[u8], read: fn(Decoder, u8) -> Option<Decoded>) -> Option<bool> {
    let step = |(decoder, found): (Decoder, bool), &byte: &u8| match read(decoder, byte)? {
        Decoded::Partial(partial) => Some((partial, found)),
        Decoded::Char(char) => {
            Some((Decoder::Idle, found || UNICODE_SPACES.iter().any(|&(lo, hi)| (lo..=hi).contains(&char))))
        }
    };
    bytes.iter().try_fold((Decoder::Idle, false), step).map(|end| end.1)
}
