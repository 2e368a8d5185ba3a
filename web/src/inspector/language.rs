//! Whether two constraints allow the same texts, and if not, a text on which they differ.
//!
//! Two guides are walked side by side, a byte at a time. A guide allows a byte only if a whole text can follow, so where
//! their masks differ, finishing the one that allows the byte gives a text that the other refuses.
//!
//! In general the question cannot be decided. The walk is complete, and the answer exact, where the two share at most
//! [`MAX_PREFIXES`] prefixes. Otherwise it is a search, which visits each kind of place a few times, and then repeats
//! a byte there for long enough to meet the usual bounds on a length.

use std::collections::VecDeque;
use std::hash::{DefaultHasher, Hash, Hasher};

use railmask_engine::{Constraint, Guide, GuideError, TokenId, Vocabulary};

const MAX_PREFIXES: usize = 2_000;
const MAX_SEARCHED: usize = 10_000;
/// How often the search goes on from places that look alike.
const MAX_VISITS: usize = 2;
const LONGEST_REPEAT: usize = 300;

/// A text, and whether it is the first constraint that allows it.
pub(super) type Difference = (Vec<u8>, bool);

/// `bytes` is the vocabulary in which each byte's value is its token.
pub(super) fn difference(constraints: [&Constraint; 2], bytes: &Vocabulary) -> Result<Option<Difference>, GuideError> {
    let guides = [Guide::new(constraints[0], bytes)?, Guide::new(constraints[1], bytes)?];
    let mut pair = Pair { guides, masks: [0, 1].map(|_| vec![0; bytes.mask_words()]), found: None };
    if !pair.walk(MAX_PREFIXES, false)? {
        pair.walk(MAX_SEARCHED, true)?;
    }
    Ok(pair.found)
}

struct Pair {
    guides: [Guide; 2],
    masks: [Vec<u32>; 2],
    found: Option<Difference>,
}

impl Pair {
    /// Visits the shared prefixes, the shortest first, and returns whether that has settled the question.
    fn walk(&mut self, limit: usize, is_search: bool) -> Result<bool, GuideError> {
        let (mut waiting, mut seen, mut visited) = (VecDeque::from([Vec::new()]), Vec::new(), 0);
        while let Some(mut prefix) = waiting.pop_front() {
            visited += 1;
            let mut next = self.visit(&prefix)?;
            if self.found.is_some() || visited + if is_search { 0 } else { waiting.len() } > limit {
                return Ok(self.found.is_some());
            }
            let place = is_search.then(|| self.place());
            let visits = seen.iter().filter(|&&other| Some(other) == place).count();
            if visits >= MAX_VISITS {
                continue;
            }
            seen.extend(place);
            if is_search && next.len() > 16 {
                next.retain(|&byte| b" !\"+,-.09:@AZ[\\]az{}\xC3".contains(&(byte as u8)));
            }
            waiting.extend(next.iter().map(|&byte| [&prefix[..], &[byte]].concat()));
            if let Some(&byte) =
                next.iter().find(|&&byte| (byte as u8).is_ascii_alphanumeric()).filter(|_| is_search && visits == 0)
            {
                for _ in 0..LONGEST_REPEAT {
                    prefix.push(byte);
                    if !self.visit(&prefix)?.contains(&byte) {
                        break;
                    }
                }
            }
        }
        Ok(true)
    }

    /// Compares the masks after a prefix, and returns the bytes that both allow. Once they have differed there are none.
    fn visit(&mut self, prefix: &[TokenId]) -> Result<Vec<TokenId>, GuideError> {
        for (guide, mask) in self.guides.iter_mut().zip(&mut self.masks) {
            let shared = guide.tokens().iter().zip(prefix).take_while(|(a, b)| a == b).count();
            guide.rollback(guide.tokens().len() - shared)?;
            prefix[shared..].iter().try_for_each(|&byte| guide.advance(byte))?;
            guide.fill_mask(mask)?;
        }
        let allows = |side: usize, token: TokenId| self.masks[side][token as usize / 32] >> (token % 32) & 1 == 1;
        // The end token comes first, and then what can be printed, for the plainest example.
        let differs = [256].into_iter().chain(97..256).chain(0..97).find(|&token| allows(0, token) != allows(1, token));
        let Some(token) = differs.filter(|_| self.found.is_none()) else {
            return Ok((0..256).filter(|&byte| self.found.is_none() && allows(0, byte)).collect());
        };
        let is_first = allows(0, token);
        let mut guide = self.guides[usize::from(!is_first)].clone();
        guide.advance(token)?;
        let text = [guide.tokens().to_vec(), guide.finishing_tokens()].concat();
        self.found = Some((text.into_iter().filter_map(|token| u8::try_from(token).ok()).collect(), is_first));
        Ok(Vec::new())
    }

    /// What tells kinds of places apart: what may come next, and each side's shortest way to the end.
    fn place(&mut self) -> u64 {
        let mut hasher = DefaultHasher::new();
        (&self.masks[0], self.guides.each_mut().map(Guide::finishing_tokens)).hash(&mut hasher);
        hasher.finish()
    }
}

#[cfg(test)]
mod tests {
    use railmask_engine::{Source, Style, Whitespace};
    use serde_json::{Value, json};

    use super::*;
    use crate::inspector::Inspector;

    /// Whether they are the same. A difference has to be a real one.
    #[track_caller]
    fn same(ours: Source, theirs: Source) -> bool {
        let style = Style { whitespace: Whitespace::Compact, ..Style::default() };
        let [ours, theirs] = [ours, theirs].map(|source| Constraint::compile(&source, &style).unwrap());
        let found = difference([&ours, &theirs], &Inspector::of_bytes().unwrap().vocabulary).unwrap();
        found
            .inspect(|(text, is_ours)| assert_eq!([ours.matches(text), theirs.matches(text)], [*is_ours, !is_ours]))
            .is_none()
    }

    #[test]
    fn finite_languages_are_compared_whole() {
        let nested = |regex: &str| same(Source::Regex(regex.into()), Source::Regex("<x>|<<x>>|<<<x>>>".into()));
        assert!(nested("<(x|<(x|<x>)>)>"));
        assert!(!["<{2,3}x>>>|<<x>>", "<x>|<<x>>", "<x>|<<x>>|<<<x>>>+", "<x>|<<x>>|<<<x>>>|"].into_iter().any(nested));
    }

    #[test]
    fn infinite_ones_are_searched() {
        let person = |name: Value, age: Value, required: &[&str]| {
            let properties = json!({"name": name, "age": age, "email": {"type": "string", "format": "email"}});
            Source::Schema(json!({"type": "object", "properties": properties, "required": required}).to_string())
        };
        let (text, age) = (json!({"type": "string"}), json!({"type": "integer", "minimum": 0, "maximum": 120}));
        let is_right = |theirs| same(person(text.clone(), age.clone(), &["name", "age"]), theirs);
        assert!(is_right(person(text.clone(), json!({"enum": Vec::from_iter(0..=120)}), &["age", "name"])));
        assert!(!is_right(person(text.clone(), age.clone(), &["name", "age", "email"])));
        assert!(!is_right(person(
            text.clone(),
            json!({"type": "integer", "minimum": 0, "maximum": 119}),
            &["name", "age"]
        )));
        assert!(!is_right(person(json!({"type": "string", "maxLength": 200}), age.clone(), &["name", "age"])));
    }
}
