//! A short run of what the fuzzers do for structural tags and Lark: their seeds, mutated, are refused with a place in
//! the source or give the oracle's masks.

use fastrand::Rng;
use railmask_conformance::oracle;
use railmask_engine::{Constraint, Guide, Source, Style};
use serde_json::{Value, json};

use crate::seeds;

fn fuzz_seeds(target: &str) -> Vec<String> {
    let folder = std::fs::read_dir(format!("{}/../fuzz/seeds/{target}", env!("CARGO_MANIFEST_DIR"))).unwrap();
    let mut texts = Vec::from_iter(folder.map(|file| std::fs::read_to_string(file.unwrap().path()).unwrap()));
    texts.sort();
    texts
}

/// Checks one mutant for each seed. Some must compile and some must not.
fn check_mutants(count: u64, mutant: impl Fn(&mut Rng) -> Source) {
    let (vocabulary, mut outcomes) = (oracle::awkward_vocabulary(&[]), [0; 2]);
    for seed in seeds(count) {
        let source = mutant(&mut Rng::with_seed(seed));
        let (text, compiled) = (source.text(), Constraint::compile(&source, &Style::default()));
        let diagnostics = compiled.as_ref().map_or_else(|error| vec![error.diagnostic().clone()], Constraint::warnings);
        for label in diagnostics.iter().flat_map(|diagnostic| &diagnostic.labels) {
            assert!(text.get(label.location.span.clone()).is_some(), "{text}\n{label:?}");
        }
        let guide = compiled.ok().and_then(|constraint| Guide::new(&constraint, &vocabulary).ok());
        outcomes[usize::from(guide.is_some())] += 1;
        let Some(mut guide) = guide else { continue };
        let mut random = Rng::with_seed(seed);
        for _ in 0..6 {
            let allowed = oracle::check_mask(&mut guide, &vocabulary, &text);
            guide.advance(random.choice(allowed).unwrap()).unwrap();
        }
        if guide.finishing_tokens().len() < 300 {
            oracle::finish(guide, &text);
        }
    }
    assert!(outcomes.iter().all(|&outcome| outcome > count / 10), "{outcomes:?}");
}

/// The JSON pointers of all that is inside `value`.
fn pointers(value: &Value) -> Vec<String> {
    let children: Vec<(String, &Value)> = match value {
        Value::Array(items) => (0..).map(|index| index.to_string()).zip(items).collect(),
        Value::Object(members) => members.iter().map(|(key, member)| (key.clone(), member)).collect(),
        _ => Vec::new(),
    };
    let below = |(key, child): (String, _)| {
        pointers(child).into_iter().chain([String::new()]).map(move |rest| format!("/{key}{rest}"))
    };
    children.into_iter().flat_map(below).collect()
}

#[test]
fn a_mutated_structural_tag_is_refused_or_followed() {
    let tags = Vec::from_iter(fuzz_seeds("structural_tag").iter().map(|text| text.parse::<Value>().unwrap()));
    let parts = tags.iter().flat_map(|tag| pointers(tag).into_iter().map(|at| tag.pointer(&at).unwrap().clone()));
    let odd = [json!(""), json!([]), json!({}), json!(null), json!(0), json!(-1), json!(u32::MAX), json!("\u{0}🌵")];
    let parts = Vec::from_iter(parts.chain(odd.iter().cloned()));
    check_mutants(300, |random| {
        let mut tag = random.choice(&tags).unwrap().clone();
        for _ in 0..random.u8(1..3) {
            let at = random.choice(pointers(&tag)).unwrap();
            let place = tag.pointer_mut(&at).unwrap();
            let alike = parts.iter().filter(|&part| std::mem::discriminant(part) == std::mem::discriminant(place));
            let options = if random.u8(..5) == 0 { Vec::from_iter(&odd) } else { alike.collect() };
            *place = random.choice(options).unwrap().clone();
        }
        Source::StructuralTag(tag.to_string())
    });
}

#[test]
fn a_mutated_lark_grammar_is_refused_or_followed() {
    let grammars = fuzz_seeds("lark");
    let words = Vec::from_iter(grammars.iter().flat_map(|grammar| grammar.split_ascii_whitespace()));
    check_mutants(400, |random| {
        let mut grammar = Vec::from_iter(random.choice(&grammars).unwrap().split_inclusive([' ', '\n']));
        let at = random.usize(..grammar.len());
        let word = [*random.choice(&words).unwrap(), " "].concat();
        let other = *random.choice(&grammar).unwrap();
        match random.u8(..4) {
            0 => drop(grammar.remove(at)),
            1 => grammar.insert(at, &word),
            2 => grammar.insert(at, other),
            _ => grammar[at] = &word,
        }
        Source::Grammar(grammar.concat())
    });
}
