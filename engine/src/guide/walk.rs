//! Random walks through the masks: sample outputs with no model, and a search for dead ends.
//!
//! A uniform choice among the allowed tokens would stay in the first string for ever. So a walk mixes that with choices
//! by first byte and with *detours*, which write a whole key or terminal at once. After a seeded number of steps it
//! follows the completion.

use super::{Guide, GuideError};
use crate::mask::words::{self, is_set};
use crate::util::bits::{self, ByteSet};
use crate::{TokenId, TokenKind};

/// SplitMix64. A seed gives the same walk on every platform.
struct Random(u64);

impl Random {
    fn below(&mut self, bound: usize) -> usize {
        self.0 = self.0.wrapping_add(0x9E37_79B9_7F4A_7C15);
        let mixed = (self.0 ^ self.0 >> 30).wrapping_mul(0xBF58_476D_1CE4_E5B9);
        let mixed = (mixed ^ mixed >> 27).wrapping_mul(0x94D0_49BB_1331_11EB);
        ((u128::from(mixed ^ mixed >> 31) * bound as u128) >> 64) as usize
    }

    fn pick<T: Copy>(&mut self, items: &[T]) -> Option<T> {
        items.get(self.below(items.len())).copied()
    }
}

impl Guide {
    /// Advances along a random path to a complete output, within the budget, and returns its tokens, with no end token.
    /// Each is looked up in a filled mask.
    pub fn random_walk(&mut self, seed: u64) -> Result<Vec<TokenId>, GuideError> {
        let (mut mask, start) = (vec![0; self.vocabulary.mask_words()], self.tokens.len());
        self.wander(seed, &mut mask)?;
        let ending = self.finishing_tokens();
        self.follow(&ending, &mut mask)?;
        if self.is_complete() { Ok(self.tokens[start..].to_vec()) } else { Err(self.dead_end()) }
    }

    /// The random part of a walk: up to a few hundred tokens and detours, which need not complete the output.
    pub(super) fn wander(&mut self, seed: u64, mask: &mut [u32]) -> Result<(), GuideError> {
        let mut random = Random(seed);
        let scale = 8 << random.below(6);
        for _ in 0..scale / 2 + random.below(scale) {
            if self.must_end() || (self.is_complete() && random.below(12) == 0) {
                break;
            }
            let bytes = if random.below(5) < 3 {
                self.machine.detour(&mut self.store, &self.state, &mut |bound| random.below(bound))
            } else {
                Vec::new()
            };
            let mut tokens = self.vocabulary.usable().fewest_tokens(&bytes).unwrap_or_default();
            // A detour may turn out to repeat an item, or not to fit the budget.
            tokens.truncate(self.check_draft(&tokens));
            if tokens.is_empty() {
                self.fill_mask_without_budget(mask)?;
                let token = self.random_token(mask, &mut random).ok_or_else(|| self.dead_end())?;
                let is_end = self.vocabulary.kind(token) == Some(TokenKind::End);
                tokens.extend((!is_end && (self.budget.is_none() || self.fits(token))).then_some(token));
            }
            self.follow(&tokens, mask)?;
        }
        Ok(())
    }

    /// Advances over `tokens`, and checks that each is in the constraint's mask.
    fn follow(&mut self, tokens: &[TokenId], mask: &mut [u32]) -> Result<(), GuideError> {
        for &token in tokens {
            self.fill_mask_without_budget(mask)?;
            if !is_set(mask, token) || self.advance(token).is_err() {
                return Err(self.dead_end());
            }
        }
        Ok(())
    }

    fn dead_end(&self) -> GuideError {
        GuideError::DeadEnd { text: String::from_utf8_lossy(self.text()).into_owned() }
    }

    /// A random token of the mask. `None` if the mask is empty.
    fn random_token(&self, mask: &[u32], random: &mut Random) -> Option<TokenId> {
        if random.below(3) > 0 {
            // Go down the trie through allowed ASCII tokens, so that a first byte counts the same however many tokens
            // it has.
            let (mut node, mut chosen) = (self.vocabulary.usable().root(), None);
            while chosen.is_none() || random.below(2) == 0 {
                let children = node.children(ByteSet::range(0, 0x7F)).map(|child| child.1);
                let allowed: Vec<_> =
                    children.filter(|child| child.tokens().last().is_some_and(|&token| is_set(mask, token))).collect();
                let Some(child) = random.pick(&allowed) else { break };
                (node, chosen) = (child, child.tokens().last().copied());
            }
            if chosen.is_some() {
                return chosen;
            }
        }
        let mut skipped = random.below(words::count(mask));
        mask.iter().enumerate().find_map(|(index, &word)| {
            let bit = bits::ones_of(word.into()).nth(skipped);
            skipped = skipped.saturating_sub(word.count_ones() as usize);
            Some((index * 32 + bit?) as TokenId)
        })
    }
}
