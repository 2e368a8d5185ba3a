//! Sets of whole tokens give valid UTF-8.

use super::harness::{Random, allowed, grammar, run_on, styled, token, vocabulary, walk};
use crate::{Constraint, Guide, Style, TokenId};

/// The harness's vocabulary has each byte under its own value.
fn bytes(text: &str) -> Vec<TokenId> {
    text.bytes().map(TokenId::from).collect()
}

/// Whether the tokens are allowed in turn and complete the output.
fn takes(source: &str, tokens: &[TokenId]) -> bool {
    let mut guide = Guide::new(&grammar(source), &vocabulary(&[], &[])).unwrap();
    tokens.iter().all(|&token| guide.advance(token).is_ok()) && guide.is_complete()
}

#[test]
fn a_single_set_takes_only_tokens_that_are_text() {
    let vocabulary = vocabulary(&[], &[]);
    for (source, count) in [("root ::= !<t>", None), ("root ::= <[*]>", None), ("root ::= <[0-255]>", Some(128))] {
        let tokens = allowed(&mut Guide::new(&styled(source, &Style::exact()), &vocabulary).unwrap(), &vocabulary);
        assert!(tokens.iter().all(|&token| str::from_utf8(vocabulary.bytes(token).unwrap()).is_ok()), "{source}");
        assert!(count.map_or(tokens.contains(&token(&vocabulary, "éé")), |count| tokens.len() == count), "{source}");
    }
    let guide = Guide::new(&grammar("root ::= !<t>"), &vocabulary).unwrap();
    assert_eq!(guide.why_not(0xC3).unwrap().message, "this token would leave the output with a broken UTF-8 character");
    let error = Guide::new(&grammar("root ::= <[195]> \"a\""), &vocabulary).unwrap_err();
    assert!(error.to_string().contains("only a part of a character"), "{error}");
}

#[test]
fn a_character_may_be_spelt_in_several_tokens_of_a_repeat() {
    let text = bytes("aé\u{800}\u{D7FF}€🌵\u{10FFFF}");
    for source in [
        "root ::= (!</t>)*",
        "root ::= <[0-255]>+",
        "root ::= (other | \"<\")*\nother ::= <[^7-9]>",
        "root ::= !</t> root | \"\"",
        "root ::= (!</t>){2,20}",
        "root ::= (!</t>){0,5000}",
        "start: <[*]>+\n%ignore \" \"",
    ] {
        assert!(takes(source, &text), "{source}");
        assert!(!takes(source, &text[..text.len() - 1]), "{source}");
        for broken in [&[0xA9, 0x61][..], &[0xC3, 0x61], &[0xC0, 0x80], &[0xE0, 0x80, 0x80], &[0xED, 0xA0, 0x80]] {
            assert!(!takes(source, broken), "{broken:X?} under {source}");
        }
    }
}

#[test]
fn the_tokens_of_a_character_count_one_by_one() {
    assert!(takes("root ::= <[*]>{3}", &bytes("€")) && takes("root ::= <[*]>{3}", &bytes("éa")));
    assert!(takes("root ::= <[195]> <[169]>", &bytes("é")));
    let mut guide = Guide::new(&grammar("root ::= <[*]>{1,3}"), &vocabulary(&[], &[])).unwrap();
    assert_eq!(guide.check_draft(&bytes("🌵")), 0);
    assert_eq!(guide.check_draft(&bytes("aaé")), 2);
}

#[test]
fn every_output_is_valid_text_and_no_part_of_a_character_is_a_dead_end() {
    let constraints = [
        grammar("root ::= (!</t>)* </t>"),
        grammar("root ::= <[128-255]>{2,5} \"a\""),
        grammar("root ::= (<[^128-190]> | \"é\" | <s>)+"),
        grammar("root ::= !<t> <[100-250]> !<t>"),
        Constraint::sequence([Constraint::text(), grammar("root ::= <[*]>+"), Constraint::text_until("<s>")]),
    ];
    for vocabulary in [vocabulary(&[], &["<s>"]), vocabulary(b"\xC3", &["<s>"])] {
        for (constraint, seed) in constraints.iter().flat_map(|it| (0..12).map(move |seed| (it, seed))) {
            String::from_utf8(walk(constraint, &vocabulary, &mut Random(seed), 6)).unwrap();
            let mut guide = Guide::new(constraint, &vocabulary).unwrap();
            guide.set_budget(Some(4 + seed as usize)).unwrap();
            run_on(&mut guide, &vocabulary, &mut Random(seed));
            assert!(guide.is_complete() && str::from_utf8(guide.text()).is_ok(), "{guide:?}");
        }
    }
}
