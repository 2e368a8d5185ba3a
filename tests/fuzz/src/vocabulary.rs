//! Holds whatever a loader accepts to what a vocabulary promises.

use railmask_engine::{Constraint, Source, Style, Vocabulary};

use crate::{constraint, oracle};

pub fn check(vocabulary: &Vocabulary) {
    // A file of a few bytes can name a token with an id in the millions.
    if vocabulary.len() > 2_000 {
        return;
    }
    let spell = |tokens: &mut dyn Iterator<Item = u32>| -> Vec<u8> {
        tokens.flat_map(|token| vocabulary.bytes(token).unwrap()).copied().collect()
    };
    let rng = &mut crate::rng(&vocabulary.fingerprint());
    let own = spell(&mut (0..6).map(|_| rng.u32(..vocabulary.len() as u32)));
    for text in [&own[..], b"ab ab a", "a's 1111\n\n é🌵".as_bytes(), b" aa\xC3"] {
        if let Ok(tokens) = vocabulary.tokenize(text) {
            assert_eq!(spell(&mut tokens.into_iter()), text);
        }
    }
    let regex = Constraint::compile(&Source::Regex("(?s)a?.{1,3}".into()), &Style::default()).unwrap();
    if let Some(mut guide) = constraint::guide(&regex, vocabulary) {
        oracle::check_mask(&mut guide, vocabulary, &"");
        constraint::walk(guide, rng);
    }
}
