//! Grammars with ignored text or with token sets, against the oracle on real vocabularies.

use std::path::Path;

use fastrand::Rng;
use railmask_conformance::{data, oracle};
use railmask_engine::{Constraint, Guide, Source, Style};

fn compile(source: &str) -> Constraint {
    Constraint::compile(&Source::Grammar(source.into()), &Style::default()).unwrap()
}

#[test]
fn masks_under_ignore_equal_the_oracle_on_a_real_vocabulary() {
    let Some(vocabulary) = data::mistral() else { return };
    for entry in Path::new(env!("CARGO_MANIFEST_DIR")).join("../clients/grammars").read_dir().unwrap() {
        let path = entry.unwrap().path();
        let constraint = compile(&std::fs::read_to_string(&path).unwrap());
        for seed in 0..4 {
            let (mut guide, mut rng) = (Guide::new(&constraint, vocabulary).unwrap(), Rng::with_seed(seed));
            guide.random_walk(seed).unwrap();
            for _ in 0..5 {
                let mut guide = guide.clone();
                guide.rollback(rng.usize(..=guide.tokens().len())).unwrap();
                let token = rng.choice(oracle::check_mask(&mut guide, vocabulary, &path.display())).unwrap();
                guide.advance(token).unwrap();
                assert!(constraint.matches(oracle::finish(guide, &path.display()).as_bytes()));
            }
        }
    }
}

#[test]
fn a_repeated_token_set_takes_a_character_as_the_tokenizer_cuts_it() {
    for vocabulary in [data::mistral(), data::llama3()].into_iter().flatten() {
        for source in ["root ::= <[*]>+", "root ::= <[^0-2]>{1,300}"] {
            let mut guide = Guide::new(&compile(source), vocabulary).unwrap();
            let mut partial = 0;
            for token in vocabulary.tokenize("a🦔𒀀".as_bytes()).unwrap() {
                assert!(oracle::check_mask(&mut guide, vocabulary, &source).contains(&token));
                guide.advance(token).unwrap();
                assert_eq!(guide.is_complete(), str::from_utf8(guide.text()).is_ok());
                partial += usize::from(!guide.is_complete());
                oracle::finish(guide.clone(), &source);
            }
            assert!(partial > 2, "the tokenizer cut no character");
        }
    }
}
