//! A small, awkward vocabulary, and the checks that hold a guide against the slow truth.

use crate::{Constraint, Guide, Source, Style, TokenId, TokenKind, Vocabulary};

pub struct Random(pub u64);

impl Random {
    pub fn below(&mut self, bound: usize) -> usize {
        self.0 = self.0.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
        (self.0 >> 33) as usize % bound
    }

    pub fn pick<T: Copy>(&mut self, items: &[T]) -> T {
        items[self.below(items.len())]
    }
}

#[track_caller]
pub fn compile(source: Source) -> Constraint {
    Constraint::compile(&source, &Style::default()).unwrap_or_else(|error| panic!("{}\n{error}", source.text()))
}

#[track_caller]
pub fn grammar(source: &str) -> Constraint {
    compile(Source::Grammar(source.into()))
}

#[track_caller]
pub fn styled(source: &str, style: &Style) -> Constraint {
    Constraint::compile(&Source::Grammar(source.into()), style).unwrap_or_else(|error| panic!("{source}\n{error}"))
}

pub fn schema(source: &str) -> Constraint {
    compile(Source::Schema(source.into()))
}

/// Every text of `letters` with at most `length` of them.
pub fn texts(letters: &[&str], length: usize) -> Vec<String> {
    let longer = |texts: &Vec<String>| {
        Some(texts.iter().flat_map(|text| letters.iter().map(move |letter| format!("{text}{letter}"))).collect())
    };
    std::iter::successors(Some(vec![String::new()]), longer).take(length + 1).flatten().collect()
}

/// The bytes but those that it `lacks`, tokens that span terminals and cut characters, and `special` tokens.
pub fn vocabulary(lacks: &[u8], special: &[&str]) -> Vocabulary {
    const SPANNING: &[&str] = &[
        "aaaaaaaa", "abababab", "a b a b", "bbbbbba", "      ", "{\"", "\":", "\"}", "\"}a", "\"}\n", "}\n</", "}</",
        "a{\"", "1a", "12", "1,2", "12,", "1]", "1}", "],[", "\",\"", "true", "<t", "<t>", "t>", "</", "</t>", "></t>",
        "<t></t>a", "t></t>1", "a</t>", "</t>{", ">\n\n{\"", "><", "a<c>{", "<c>", "</c", "c>a", "c><c>", "\n\n", "))",
        "((", ")a(",
    ];
    let cut: [&[u8]; 4] = [b"a\xC3", b"\xA9a", b"\xA9\xC3", b"\xA9 b"];
    let words = texts(&["a", "b", "é", " "], 3).into_iter().filter(|word| word.len() > 1);
    let longer = words.chain(SPANNING.iter().map(|&word| word.into())).map(String::into_bytes);
    let ordinary = (0..=255).map(|byte| vec![byte]).chain(longer).chain(cut.map(Vec::from));
    let ordinary = ordinary.filter(|token| !matches!(token[..], [byte] if lacks.contains(&byte)));
    let special = special.iter().map(|&name| (name.into(), TokenKind::Special));
    let end = (b"<end>".to_vec(), TokenKind::End);
    Vocabulary::new(ordinary.map(|token| (token, TokenKind::Ordinary)).chain(special).chain([end])).unwrap()
}

pub fn token(vocabulary: &Vocabulary, text: &str) -> TokenId {
    (0..vocabulary.len() as TokenId).rfind(|&token| vocabulary.bytes(token) == Some(text.as_bytes())).expect(text)
}

pub fn members(mask: &[u32]) -> Vec<TokenId> {
    (0..32 * mask.len() as TokenId).filter(|token| mask[*token as usize / 32] >> (token % 32) & 1 == 1).collect()
}

pub fn allowed(guide: &mut Guide, vocabulary: &Vocabulary) -> Vec<TokenId> {
    let mut mask = vec![0; vocabulary.mask_words()];
    guide.fill_mask(&mut mask).unwrap();
    members(&mask)
}

/// Walks at random. At each step the mask must be what the tokens' bytes say, an ending must exist, and the forced
/// tokens must be allowed. Then each step is taken back and must give its mask again. Returns the finished text.
#[track_caller]
pub fn walk(constraint: &Constraint, vocabulary: &Vocabulary, random: &mut Random, steps: usize) -> Vec<u8> {
    let mut guide = Guide::new(constraint, vocabulary).unwrap();
    let (mut masks, mut finished) = (Vec::new(), Vec::new());
    for _ in 0..steps {
        let mask = allowed(&mut guide, vocabulary);
        for token in 0..vocabulary.len() as TokenId {
            let bytes = vocabulary.bytes(token).unwrap().escape_ascii();
            let is_set = mask.binary_search(&token).is_ok();
            assert_eq!(is_set, guide.allows(token), "`{bytes}` after {guide:?} under {constraint:?}");
        }
        if random.below(4) == 0 {
            let asked = random.below(vocabulary.len()) as TokenId;
            assert_eq!(
                guide.why_not(asked).is_none(),
                guide.allows(asked),
                "{asked} after {guide:?} under {constraint:?}"
            );
            assert!(!guide.position().expected.is_empty(), "after {guide:?} under {constraint:?}");
            assert_eq!(guide.graph().nodes.iter().filter(|node| node.current).count(), 1);
        }
        let mut fork = guide.clone();
        for token in guide.finishing_tokens() {
            fork.advance(token).unwrap_or_else(|_| panic!("no ending after {guide:?} under {constraint:?}"));
        }
        assert!(fork.is_complete(), "no ending after {guide:?} under {constraint:?}");
        finished = fork.text().to_vec();

        let is_long = |token: &TokenId| vocabulary.bytes(*token).unwrap().len() > 1;
        let mut choices: Vec<_> =
            mask.iter().copied().filter(|token| !vocabulary.end_tokens().contains(token)).collect();
        assert_eq!(choices.is_empty(), guide.must_end(), "after {guide:?} under {constraint:?}");
        if choices.is_empty() {
            break;
        }
        if random.below(3) > 0 && choices.iter().any(is_long) {
            choices.retain(is_long);
        }
        let hint = if random.below(4) == 0 { guide.finishing_tokens() } else { Vec::new() };
        let hint = if random.below(4) == 0 { guide.forced_tokens() } else { hint };
        guide.advance(hint.first().copied().unwrap_or_else(|| random.pick(&choices))).unwrap();
        masks.push(mask);
    }
    while let Some(mask) = masks.pop() {
        guide.rollback(1).unwrap();
        assert_eq!(allowed(&mut guide, vocabulary), mask, "back at {guide:?} under {constraint:?}");
    }
    finished
}

/// Generates with a model that never wants to stop, and holds each mask against [`Guide::fits`]. Returns whether the
/// budget steered it.
pub fn run_on(guide: &mut Guide, vocabulary: &Vocabulary, random: &mut Random) -> bool {
    let (mut mask, mut steered) = (vec![0; vocabulary.mask_words()], false);
    while !guide.must_end() {
        guide.fill_mask(&mut mask).unwrap();
        let fitting: Vec<_> = (0..vocabulary.len() as TokenId).filter(|&token| guide.fits(token)).collect();
        assert_eq!(members(&mask), fitting, "after {guide:?}");
        let sample = |mask: &[u32]| {
            let mut tokens = members(mask);
            if tokens.len() > 1 {
                tokens.retain(|token| !vocabulary.end_tokens().contains(token));
            }
            Ok::<_, ()>(random.pick(&tokens))
        };
        let pick = guide.pick(&mut mask, sample).unwrap();
        steered |= pick.steered;
        guide.advance(pick.token).unwrap();
    }
    steered
}
