//! Small bit sets: of bytes, and of indices kept in a slice of words.
//!
//! The playground is compiled for size, where `#[inline]` has no effect and no loop is unrolled. So what a step calls
//! often is written out word by word, and the shortest of it is always inlined.

/// A set of bytes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct ByteSet([u64; 4]);

impl ByteSet {
    pub const EMPTY: Self = Self([0; 4]);
    pub const ALL: Self = Self([u64::MAX; 4]);

    pub const fn of(bytes: &[u8]) -> Self {
        let mut set = Self::EMPTY;
        let mut at = 0;
        while at < bytes.len() {
            set.insert(bytes[at]);
            at += 1;
        }
        set
    }

    #[inline]
    pub const fn insert(&mut self, byte: u8) {
        self.0[byte as usize / 64] |= 1 << (byte % 64);
    }

    #[inline]
    pub const fn range(lo: u8, hi: u8) -> Self {
        const fn below(end: u32, word: u32) -> u64 {
            u64::MAX.unbounded_shr((64 * word + 64).saturating_sub(end))
        }
        #[inline(always)]
        const fn part(lo: u8, hi: u8, word: u32) -> u64 {
            below(hi as u32 + 1, word) & !below(lo as u32, word)
        }
        Self([part(lo, hi, 0), part(lo, hi, 1), part(lo, hi, 2), part(lo, hi, 3)])
    }

    pub fn insert_range(&mut self, lo: u8, hi: u8) {
        *self = self.union(Self::range(lo, hi));
    }

    #[inline(always)]
    pub const fn contains(&self, byte: u8) -> bool {
        self.0[byte as usize / 64] >> (byte % 64) & 1 != 0
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.0[0] | self.0[1] | self.0[2] | self.0[3] == 0
    }

    pub fn len(&self) -> usize {
        self.0.iter().map(|word| word.count_ones() as usize).sum()
    }

    #[inline]
    pub const fn union(self, other: Self) -> Self {
        Self([self.0[0] | other.0[0], self.0[1] | other.0[1], self.0[2] | other.0[2], self.0[3] | other.0[3]])
    }

    #[inline]
    pub fn intersection(self, other: Self) -> Self {
        Self([self.0[0] & other.0[0], self.0[1] & other.0[1], self.0[2] & other.0[2], self.0[3] & other.0[3]])
    }

    #[inline]
    pub fn without(self, other: Self) -> Self {
        Self([self.0[0] & !other.0[0], self.0[1] & !other.0[1], self.0[2] & !other.0[2], self.0[3] & !other.0[3]])
    }

    /// Removes and returns the least byte.
    #[inline]
    pub fn pop(&mut self) -> Option<u8> {
        let index = self.0.iter().position(|&word| word != 0)?;
        let byte = index as u32 * 64 + self.0[index].trailing_zeros();
        self.0[index] &= self.0[index] - 1;
        Some(byte as u8)
    }

    /// The set as eight `u32` words.
    pub fn halves(self) -> impl Iterator<Item = u32> {
        self.0.into_iter().flat_map(|word| [word as u32, (word >> 32) as u32])
    }

    pub fn iter(&self) -> impl Iterator<Item = u8> + '_ {
        ones(&self.0).map(|byte| byte as u8)
    }
}

impl FromIterator<u8> for ByteSet {
    fn from_iter<I: IntoIterator<Item = u8>>(bytes: I) -> Self {
        let mut set = Self::EMPTY;
        bytes.into_iter().for_each(|byte| set.insert(byte));
        set
    }
}

/// The words that hold `bits` bits.
pub(crate) fn words_for(bits: usize) -> usize {
    bits.div_ceil(64)
}

#[inline]
pub(crate) fn get(words: &[u64], bit: usize) -> bool {
    words[bit / 64] >> (bit % 64) & 1 != 0
}

#[inline]
pub(crate) fn set(words: &mut [u64], bit: usize) {
    words[bit / 64] |= 1 << (bit % 64);
}

/// Whether any bit of the non-empty range `start..end` is set.
#[inline]
pub(crate) fn any_in(words: &[u64], start: usize, end: usize) -> bool {
    let (first, last) = (start / 64, (end - 1) / 64);
    let (head, tail) = (u64::MAX << (start % 64), u64::MAX >> (63 - (end - 1) % 64));
    if first == last {
        return words[first] & head & tail != 0;
    }
    words[first] & head != 0 || words[last] & tail != 0 || words[first + 1..last].iter().any(|&word| word != 0)
}

/// The set bits, in order.
pub(crate) fn ones(words: &[u64]) -> impl Iterator<Item = usize> + '_ {
    words.iter().enumerate().flat_map(|(index, &word)| ones_of(word).map(move |bit| index * 64 + bit))
}

/// The set bits of one word, in order.
pub(crate) fn ones_of(mut word: u64) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let bit = (word != 0).then(|| word.trailing_zeros() as usize)?;
        word &= word - 1;
        Some(bit)
    })
}
