//! Every rejection points into its source or at a style option, and says why.

use std::collections::BTreeMap;

use railmask::cases::Case;
use railmask_conformance::data;
use railmask_conformance::generate::Generator;
use railmask_engine::{Cause, Constraint, Rejection, Source, Style};

use crate::seeds;

/// The sentence for when no keyword could be found to blame.
fn is_generic(rejection: &Rejection) -> bool {
    rejection.message.contains("no valid value could be finished")
}

/// Checks a rejection against its source and its text, and returns the kind of its cause.
fn audit(source: &Source, text: &[u8], rejection: &Rejection, context: &str) -> &'static str {
    let context = format!("{context}: {rejection:?}");
    assert!(rejection.offset <= text.len() && !rejection.message.contains('\n'), "{context}");
    match &rejection.cause {
        Cause::Style { .. } => "style",
        // A built-in meta-schema, whose text is not at hand.
        Cause::Source { location, keyword: Some(keyword) } if location.document.is_some() => {
            assert!(location.pointer.as_ref().is_some_and(|pointer| pointer.contains(keyword)), "{context}");
            "keyword"
        }
        Cause::Source { location, keyword } => {
            let source_text = source.text();
            let piece = source_text.get(location.span.clone()).unwrap_or_default();
            assert!(!piece.is_empty(), "{context}");
            match (source, keyword) {
                _ if is_generic(rejection) => "generic",
                (Source::Schema(_), Some(keyword)) => {
                    let is_there = location.pointer.as_ref().is_some_and(|pointer| pointer.contains(keyword));
                    assert!(is_there || piece.ends_with("false"), "{context}");
                    "keyword"
                }
                _ => "source",
            }
        }
        _ => panic!("{context}"),
    }
}

/// Explains the texts that each case rejects under `style`. Those that it should accept are rejected only for their
/// style, or for being outside the part of a format that can be enforced.
fn explain_all(cases: &[Case], style: &Style) {
    let mut kinds = BTreeMap::<_, usize>::new();
    for case in cases {
        let style = if case.exact { &Style::exact() } else { style };
        let Ok(constraint) = Constraint::compile(&case.source, style) else { continue };
        let exact = || Constraint::compile(&case.source, &Style::exact()).unwrap();
        for (index, text) in case.reject.iter().chain(&case.accept).map(String::as_bytes).enumerate() {
            let Err(rejection) = constraint.check(text) else { continue };
            let kind = audit(&case.source, text, &rejection, &case.id);
            assert_ne!(kind, "generic", "{}: {rejection}", case.id);
            if kind == "style" || index >= case.reject.len() {
                let is_valid = exact().check(text).is_ok();
                let says_valid = rejection.message.starts_with("valid under the schema, but");
                assert_eq!(is_valid, says_valid, "{}: {rejection}", case.id);
            }
            *kinds.entry(kind).or_default() += 1;
        }
    }
    println!("{kinds:?}");
    assert!(kinds["keyword"] > cases.len() / 2, "{kinds:?}");
}

#[test]
fn every_rejection_of_a_reported_case_is_explained() {
    explain_all(&data::reported(), &Style::default());
}

#[test]
fn every_rejection_in_the_suite_is_explained() {
    let Some(cases) = data::suite() else { return };
    explain_all(&cases, &Style::exact());
    explain_all(&cases, &Style::default());
}

#[test]
fn every_rejection_in_maskbench_is_explained() {
    let Some(cases) = data::maskbench() else { return };
    explain_all(cases, &Style::exact());
    explain_all(cases, &Style::default());
}

/// Generated schemas are far more tangled than real ones, and a cut text gives less to go by than a whole one.
#[test]
fn generated_schemas_explain_cut_texts() {
    let mut kinds = BTreeMap::<_, usize>::new();
    for seed in seeds(500) {
        let mut generator = Generator::new(seed);
        let source = Source::Schema(generator.schema().to_string());
        let style = if seed % 2 == 0 { Style::exact() } else { Style::default() };
        let Ok(constraint) = Constraint::compile(&source, &style) else { continue };
        for text in (0..10).map(|_| generator.document(2).to_string().into_bytes()) {
            let context = format!("seed {seed}, {}", String::from_utf8_lossy(&text));
            let offset = constraint.check(&text).map_or_else(|rejection| rejection.offset, |()| text.len());
            let position = constraint.position(&text[..offset]).unwrap();
            assert!(!position.expected.is_empty() && !position.active.is_empty(), "{context}");
            let graph = constraint.graph(&text[..offset]).unwrap();
            assert_eq!(graph.nodes.iter().filter(|node| node.current).count(), 1, "{context}");
            if let Some(cut) = text.get(..=offset) {
                let rejection = constraint.position(cut).unwrap_err();
                assert_eq!(rejection.offset, offset, "{context}");
                *kinds.entry(audit(&source, cut, &rejection, &context)).or_default() += 1;
            }
        }
    }
    println!("{kinds:?}");
    assert!(kinds.get("generic").unwrap_or(&0) * 100 < kinds["keyword"], "{kinds:?}");
}
