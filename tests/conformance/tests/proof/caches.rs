//! Whatever has been computed ahead, or by another guide, a mask is the oracle's.

use std::path::Path;

use railmask_conformance::{data, oracle};
use railmask_engine::{Compiler, Constraint, ConstraintSpec, Guide, Source, Style, Vocabulary};

fn spec(source: Source) -> ConstraintSpec {
    ConstraintSpec::new(source, Style::default())
}

/// Takes the tokens of `text`, and checks every `stride`th mask from the `first` on.
fn check_along(constraint: &Constraint, vocabulary: &Vocabulary, text: &str, first: usize, stride: usize) {
    let (mut guide, mut mask) = (Guide::new(constraint, vocabulary).unwrap(), vec![0; vocabulary.mask_words()]);
    for (step, token) in vocabulary.tokenize(text.as_bytes()).unwrap().into_iter().enumerate() {
        guide.fill_mask(&mut mask).unwrap();
        assert!(oracle::is_set(&mask, token), "step {step} of {text}");
        if step % stride == first {
            oracle::check_mask(&mut guide, vocabulary, &text);
        }
        guide.advance(token).unwrap();
    }
    assert!(guide.is_complete(), "{text}");
}

/// Checks a text beside a thread that warms the constraint, and again after it.
fn check_warming(spec: &ConstraintSpec, vocabulary: &Vocabulary, text: &str, stride: usize) {
    let constraint = Compiler::default().compile(spec).unwrap();
    std::thread::scope(|scope| {
        scope.spawn(|| constraint.warm(vocabulary));
        check_along(&constraint, vocabulary, text, 0, stride);
    });
    check_along(&constraint, vocabulary, text, stride / 2, stride);
}

#[test]
fn warming_changes_no_mask() {
    let Some(vocabulary) = data::mistral() else { return };
    let schema = r#"{"properties": {"id": {"pattern": "^[A-Z]{2}-\\d+$"}, "at": {"format": "date"}}}"#;
    let (answer, record) = (spec(Source::Schema(schema.into())), r#"{"id": "AB-120", "at": "2024-02-29"}"#);
    for (spec, text) in [
        (spec(Source::Regex(r"(\p{Lu}\p{Ll}+ ){1,3}\d{2,4}".into())), "Zoë Éluard 1984".into()),
        (ConstraintSpec::after_thinking(None, "</think>", answer.clone()), format!("If a < b, é.</think>{record}")),
        (ConstraintSpec::text_with_calls("<c>", [answer.clone()], "</c>"), format!("A <b>.<c>{record}</c> Done.")),
        (answer, record.into()),
    ] {
        check_warming(&spec, vocabulary, &text, 2);
    }
}

#[test]
fn the_masks_of_programming_languages_are_the_oracles() {
    let Some(vocabulary) = data::mistral() else { return };
    let read = |path: &str| std::fs::read_to_string(Path::new(env!("CARGO_MANIFEST_DIR")).join("../bench").join(path));
    for (grammar, program) in [("c.lark", "c/hash_table.c"), ("javascript.lark", "javascript/markdown.js")] {
        let grammar = Source::Grammar(read(&format!("grammars/{grammar}")).unwrap());
        let program = read(&format!("programs/{program}")).unwrap();
        check_warming(&ConstraintSpec::new(grammar, Style::exact()), vocabulary, &program, 23);
    }
}

#[test]
fn warming_fills_the_caches_once() {
    let (compiler, vocabulary) = (Compiler::default(), oracle::awkward_vocabulary(&[]));
    let constraint = compiler.compile(&spec(Source::Regex("[a-z]+@[a-z]+\\.(com|org)".into()))).unwrap();
    Guide::new(&constraint, &vocabulary).unwrap();
    let memory_after_warming = || {
        constraint.warm(&vocabulary);
        compiler.memory_use().total()
    };
    let (cold, warm) = (compiler.memory_use().total(), memory_after_warming());
    assert!(warm > cold);
    assert_eq!(memory_after_warming(), warm);
}

#[test]
fn a_rollback_in_free_text_has_the_mask_that_stood_there() {
    let vocabulary = oracle::awkward_vocabulary(&[]);
    let spec = ConstraintSpec::after_thinking(None, "\"}]", spec(Source::Regex("ab+".into())));
    let mut guide = Guide::new(&Compiler::default().compile(&spec).unwrap(), &vocabulary).unwrap();
    for byte in "a b é \"} c \"}]abb".bytes() {
        oracle::check_mask(&mut guide, &vocabulary, &"forwards");
        guide.advance(vocabulary.tokenize(&[byte]).unwrap()[0]).unwrap();
    }
    while guide.rollback(1).is_ok() {
        oracle::check_mask(&mut guide, &vocabulary, &"backwards");
    }
}
