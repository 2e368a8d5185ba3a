//! Holds a constraint to the promises that need no reference: masks, endings, budgets and explanations agree.

use std::sync::LazyLock;

use fastrand::Rng;
use railmask_engine::{CompileError, Constraint, Diagnostic, Guide, GuideError, Source, Style, Vocabulary};

use crate::oracle;

/// The second has no tokens for a tab, nor for what starts `é` and `🌵`.
pub static VOCABULARIES: LazyLock<[Vocabulary; 2]> =
    LazyLock::new(|| [oracle::awkward_vocabulary(&[]), oracle::awkward_vocabulary(b"\t\xC3\xF0")]);

/// Longer endings cost the fuzzer much time and reach no new code.
const LONGEST_ENDING: usize = 300;

/// Compiles, and checks that errors and warnings point into the source.
pub fn compile(source: &Source, style: &Style) -> Result<Constraint, CompileError> {
    let check_places = |diagnostic: &Diagnostic| {
        for label in diagnostic.labels.iter().filter(|label| label.location.document.is_none()) {
            assert!(source.text().get(label.location.span.clone()).is_some(), "{diagnostic:?} points nowhere");
        }
    };
    Constraint::compile(source, style)
        .inspect(|constraint| constraint.warnings().iter().for_each(check_places))
        .inspect_err(|error| check_places(error.diagnostic()))
}

/// `None` if the vocabulary cannot write the constraint, or if its shortest text is long.
pub fn guide(constraint: &Constraint, vocabulary: &Vocabulary) -> Option<Guide> {
    let mut guide = match Guide::new(constraint, vocabulary) {
        Err(GuideError::Unspellable { .. }) => return None,
        guide => guide.unwrap(),
    };
    (guide.finishing_tokens().len() <= LONGEST_ENDING).then_some(guide)
}

/// A whole random output, within a budget.
pub fn walk(mut guide: Guide, rng: &mut Rng) -> Guide {
    let budget = guide.finishing_tokens().len() + rng.usize(..60);
    guide.set_budget(Some(budget)).unwrap();
    let tokens = guide.random_walk(rng.u64(..)).unwrap();
    assert!(tokens.len() <= budget, "{guide:?} is over its budget of {budget}");
    guide
}

/// Walks, then goes back to `stops` places on the way and strays from each. Returns the whole outputs.
pub fn explore(constraint: &Constraint, stops: usize, rng: &mut Rng) -> Vec<Vec<u8>> {
    let vocabulary = &VOCABULARIES[usize::from(rng.u8(..4) == 0)];
    let Some(start) = guide(constraint, vocabulary) else { return Vec::new() };
    let mut walked = walk(start, rng);
    walked.set_budget(None).unwrap();
    let mut outputs = vec![walked.text().to_vec()];
    for _ in 0..stops {
        let mut guide = walked.clone();
        guide.rollback(rng.usize(..=guide.tokens().len())).unwrap();
        for _ in 0..2 {
            let allowed = oracle::check_mask(&mut guide, vocabulary, &"");
            assert!(guide.forced_tokens().first().is_none_or(|forced| allowed.contains(forced)), "after {guide:?}");
            guide.advance(rng.choice(allowed).unwrap()).unwrap();
        }
        explain(&mut guide, rng.u32(..vocabulary.len() as u32));
        let ending = guide.finishing_tokens();
        if ending.len() <= LONGEST_ENDING {
            ending.into_iter().for_each(|token| guide.advance(token).unwrap());
            assert!(guide.is_complete(), "the ending stops at {guide:?}");
            outputs.push(guide.text().to_vec());
        }
    }
    outputs
}

fn explain(guide: &mut Guide, token: u32) {
    assert_eq!(guide.why_not(token).is_none(), guide.allows(token), "token {token} after {guide:?}");
    assert_eq!(guide.position().complete, guide.is_complete(), "after {guide:?}");
    let graph = guide.graph();
    assert!(graph.edges.iter().all(|edge| edge.from.max(edge.to) < graph.nodes.len()), "after {guide:?}");
}

/// Spoils one byte of `text` and asks why that does not match.
pub fn explain_damage(constraint: &Constraint, text: &[u8], rng: &mut Rng) {
    let at = rng.usize(..=text.len());
    let byte = *rng.choice(b"\"\\,:{}[]0e-a \xC3").unwrap();
    let damaged = [&text[..at], &[byte], &text[rng.usize(at..=text.len().min(at + 1))..]].concat();
    if let Err(rejection) = constraint.check(&damaged) {
        assert!(rejection.offset <= damaged.len() && !rejection.message.is_empty(), "{rejection:?}");
    }
}

/// The whole of the two grammar targets.
pub fn check_grammar(source: &str) {
    let Ok(constraint) = compile(&Source::Grammar(source.into()), &Style::default()) else { return };
    let rng = &mut crate::rng(source);
    for text in explore(&constraint, 1, rng) {
        assert!(str::from_utf8(&text).is_ok(), "wrote {}", text.escape_ascii());
        // A token that a grammar names is not text.
        assert!(source.contains('<') || constraint.check(&text).is_ok(), "wrote {}", text.escape_ascii());
        explain_damage(&constraint, &text, rng);
    }
}
