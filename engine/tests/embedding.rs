//! What a serving stack needs of a guide beyond one step: end tokens of its own, runs of tokens, and masked logits.

use railmask_engine::*;

const EOS: TokenId = 256;
const EOT: TokenId = 257;
const CALL: TokenId = 258;

/// Each byte is the token of that id. `EOS` ends generation, and the other two are special.
fn tokens() -> Vec<(Vec<u8>, TokenKind)> {
    let named = [("<eos>", TokenKind::End), ("<eot>", TokenKind::Special), ("<call>", TokenKind::Special)];
    let bytes = (0..=255).map(|byte| (vec![byte], TokenKind::Ordinary));
    bytes.chain(named.map(|(name, kind)| (name.into(), kind))).collect()
}

fn vocabulary() -> Vocabulary {
    Vocabulary::new(tokens()).unwrap()
}

fn compile(source: Source) -> Constraint {
    Constraint::compile(&source, &Style::default()).unwrap()
}

fn guide(regex: &str) -> Guide {
    Guide::new(&compile(Source::Regex(regex.into())), &vocabulary()).unwrap()
}

fn ids(text: &str) -> Vec<TokenId> {
    text.bytes().map(TokenId::from).collect()
}

fn allowed(guide: &mut Guide) -> Vec<TokenId> {
    let mut mask = [0; 9];
    guide.fill_mask(&mut mask).unwrap();
    let listed = Vec::from_iter((0..=CALL).filter(|&token| mask[token as usize / 32] >> (token % 32) & 1 == 1));
    assert_eq!(listed, Vec::from_iter((0..=CALL).filter(|&token| guide.allows(token))));
    listed
}

#[test]
fn guides_on_one_vocabulary_end_with_their_own_tokens() {
    let (constraint, vocabulary) = (compile(Source::Regex("a".into())), vocabulary());
    for ends in [&[EOT][..], &[EOS], &[EOS, CALL]] {
        let mut guide = Guide::new(&constraint, &vocabulary.clone().with_end_tokens(ends).unwrap()).unwrap();
        assert_eq!(allowed(&mut guide), ids("a"));
        guide.advance(b'a'.into()).unwrap();
        assert_eq!(allowed(&mut guide), ends);
        guide.advance(ends[0]).unwrap();
        assert!(guide.has_ended());
    }
}

#[test]
fn a_grammar_that_names_a_special_token_follows_each_guides_end_tokens() {
    let constraint = compile(Source::Grammar(r#"root ::= "a" | <call> "b" | <eos> "c""#.into()));
    let vocabulary = vocabulary();
    for (end, first) in [(EOS, &[97, CALL][..]), (CALL, &[97, EOS]), (EOT, &[97, EOS, CALL]), (EOS, &[97, CALL])] {
        let mut guide = Guide::new(&constraint, &vocabulary.clone().with_end_tokens(&[end]).unwrap()).unwrap();
        assert_eq!(allowed(&mut guide), first, "with the end token {end}");
    }
}

#[test]
fn other_end_tokens_give_the_vocabulary_that_was_made_with_them() {
    for ends in [&[EOT, CALL][..], &[b'\n'.into()], &[]] {
        let kind = |token, kind| match kind {
            _ if ends.contains(&token) => TokenKind::End,
            TokenKind::End => TokenKind::Special,
            kind => kind,
        };
        let made = (0..).zip(tokens()).map(|(token, (bytes, old))| (bytes, kind(token, old)));
        let made = Vocabulary::new(made).unwrap();
        let changed = vocabulary().with_end_tokens(&[EOT]).unwrap().with_end_tokens(ends).unwrap();
        assert_eq!((changed.end_tokens(), changed.fingerprint()), (ends, made.fingerprint()));
        assert!((0..=CALL + 1).all(|token| changed.kind(token) == made.kind(token)));
    }
}

#[test]
fn a_run_of_tokens_is_taken_whole_or_not_at_all() {
    let mut guide = guide("abc|abde");
    guide.set_budget(Some(4)).unwrap();
    assert_eq!(guide.advance_all(&ids("abdx")), Err(GuideError::NotAllowed { token: b'x'.into() }));
    assert_eq!(guide.advance_all(&[97, 999]), Err(GuideError::UnknownToken { token: 999, len: 259 }));
    assert_eq!(guide.text(), b"");
    assert_eq!(guide.finishing_tokens(), ids("abc"));
    guide.advance_all(&ids("abd")).unwrap();
    assert_eq!(guide.finishing_tokens(), ids("e"));
}

#[test]
fn rollback_and_reset_go_back_over_end_tokens() {
    let mut guide = guide("ab*");
    guide.set_budget(Some(2)).unwrap();
    guide.advance_all(&[97, EOS, EOS]).unwrap();
    guide.rollback(2).unwrap();
    assert_eq!(allowed(&mut guide), [98, EOS]);
    guide.advance_all(&[98, EOS]).unwrap();
    guide.reset();
    assert_eq!(allowed(&mut guide), ids("a"));
    assert_eq!(guide.check_draft(&ids("abbb")), 2);
}

#[test]
fn forced_bytes_run_up_to_the_first_choice() {
    let mut guide = guide("café (à|é)");
    assert_eq!(guide.forced_bytes(), b"caf\xC3\xA9 \xC3");
    assert_eq!(guide.text(), b"");
    guide.advance_all(&ids("café à")).unwrap();
    assert_eq!(guide.forced_bytes(), b"");
}

#[test]
fn masked_logits_are_minus_infinity_in_each_format() {
    let mask = [0, u32::MAX, 0b101];
    let is_allowed = |token: usize| matches!(token, 32..=64 | 66);
    let (mut single, mut half, mut brain) = ([1.5; 130], [7; 130], [7; 130]);
    mask_logits(&mut single, &mask);
    mask_logits_f16(&mut half, &mask);
    mask_logits_bf16(&mut brain, &mask);
    for token in 0..130 {
        // Minus infinity has the sign bit and all bits of the exponent. A bfloat16 is the upper half of an f32.
        let masked = (f32::NEG_INFINITY, 0b1111_1100 << 8, (f32::NEG_INFINITY.to_bits() >> 16) as u16);
        assert_eq!((single[token], half[token], brain[token]), if is_allowed(token) { (1.5, 7, 7) } else { masked });
    }
}
