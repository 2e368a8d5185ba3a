//! Generated schemas that declare an older draft than they are written for, held against the validator under both.

use railmask_conformance::generate::Generator;
use railmask_conformance::oracle;
use railmask_conformance::validator::Validator;
use railmask_engine::{Constraint, Guide, Source, Style};
use serde_json::Value;

use crate::seeds;

const DRAFTS: [&str; 3] = [
    "http://json-schema.org/draft-06/schema#",
    "http://json-schema.org/draft-07/schema#",
    "https://json-schema.org/draft/2019-09/schema",
];

#[test]
fn the_default_style_allows_what_is_valid_under_both_drafts() {
    let vocabulary = oracle::awkward_vocabulary(&[]);
    // Of the documents that only the later draft forbids; and of those that both allow, the rejected and the accepted.
    let (mut narrowed, mut valid) = (0, [0; 2]);
    for seed in seeds(3_000) {
        let mut generator = Generator::new(seed);
        let mut schema = generator.schema();
        let later = Validator::new(&schema.to_string()).unwrap();
        schema["$schema"] = DRAFTS[seed as usize % DRAFTS.len()].into();
        let (declared, source) = (Validator::new(&schema.to_string()).unwrap(), Source::Schema(schema.to_string()));
        let Ok(exact) = Constraint::compile(&source, &Style::exact()) else { continue };
        let Ok(both) = Constraint::compile(&source, &Style { extra_keys: Default::default(), ..Style::exact() }) else {
            continue;
        };
        let warnings = both.warnings();
        let has_yielded = warnings.iter().any(|warning| warning.to_string().contains("enforced where they can be"));
        let mut documents: Vec<Value> = (0..20).map(|_| generator.document(2)).collect();
        for (walk, constraint) in [&exact, &exact, &both, &both].into_iter().enumerate() {
            let mut guide = Guide::new(constraint, &vocabulary).unwrap();
            guide.random_walk(seed * 4 + walk as u64).unwrap();
            let Ok(mut document) = serde_json::from_str::<Value>(&oracle::finish(guide, &schema)) else { continue };
            for _ in 0..4 {
                documents.push(document.clone());
                generator.mutate(&mut document);
            }
        }
        for text in documents.iter().map(Value::to_string) {
            let (Some(old), Some(new)) = (declared.judge(&text), later.judge(&text)) else { continue };
            let context = format!("seed {seed}: {schema}\non {text}: {old:?}, {new:?}");
            // `Constraint::check` would work out an explanation for each rejection, which takes far longer.
            let tokens = vocabulary.tokenize(text.as_bytes()).unwrap();
            let accepts = |constraint: &Constraint| {
                let mut guide = Guide::new(constraint, &vocabulary).unwrap();
                tokens.iter().all(|&token| guide.advance(token).is_ok()) && guide.is_complete()
            };
            assert_eq!(accepts(&exact), old.is_ok(), "{context}");
            let is_accepted = accepts(&both);
            assert!(!is_accepted || (old.is_ok() && (new.is_ok() || has_yielded)), "{context}");
            narrowed += usize::from(old.is_ok() && !is_accepted && new.is_err());
            // The style also leaves out keys that are not declared.
            if old.is_ok() && new.is_ok() && !text.contains("\":") {
                valid[usize::from(is_accepted)] += 1;
            }
        }
    }
    println!("{narrowed} documents narrowed away; {valid:?} valid ones rejected and accepted");
    // A value is left out if it is valid under each draft by a different branch.
    assert!(narrowed > 500 && valid[0] * 500 < valid[1], "{narrowed} {valid:?}");
}
