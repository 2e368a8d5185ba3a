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
    assert_eq!(listed, Vec::from_iter((0..=CALL).filter(|&token| guide.fits(token))));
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

#[test]
fn a_batch_fills_every_row_on_any_number_of_threads_and_a_bad_row_fails_alone() {
    for threads in [0, 1, 3] {
        let mut guides: Vec<_> = ('a'..='z').map(|letter| guide(&letter.to_string())).collect();
        let mut masks = vec![vec![u32::MAX; 9]; guides.len()];
        masks[5].pop();
        let results = fill_masks(guides.iter_mut().zip(masks.iter_mut().map(Vec::as_mut_slice)), |worker| {
            std::thread::scope(|scope| (0..threads).for_each(|_| drop(scope.spawn(worker))));
        });
        assert_eq!(results.len(), 26);
        for (row, (result, mask)) in results.iter().zip(&masks).enumerate() {
            match row {
                5 => assert_eq!(*result, Err(GuideError::MaskTooSmall { found: 8, needed: 9 })),
                _ => assert_eq!((result, &mask[..]), (&Ok(()), &[0, 0, 0, 2 << row, 0, 0, 0, 0, 0][..])),
            }
        }
    }
}

#[test]
fn the_mask_keeps_to_the_budget_and_says_so() {
    let mut guide = guide("a|bb|ccc");
    let mut mask = [0; 9];
    for (budget, letters) in [(3, 0b1110), (2, 0b110), (1, 0b10)] {
        guide.set_budget(Some(budget)).unwrap();
        guide.fill_mask(&mut mask).unwrap();
        assert_eq!((mask[3], guide.mask_was_narrowed()), (letters, budget < 3));
        let mut samples = 0;
        let pick = guide.pick(&mut mask, |mask| Ok::<_, ()>((samples += 1, 127 - mask[3].leading_zeros()).1)).unwrap();
        assert_eq!((pick.token, pick.steered, samples), (96 + budget as TokenId, budget < 3, 1));
        guide.fill_mask_without_budget(&mut mask).unwrap();
        assert_eq!(mask[3], 0b1110);
    }
}

#[test]
fn a_step_that_needs_too_much_work_fails_for_its_guide_alone() {
    let source = "root ::= node+\nnode ::= [A-Za-z ,.]+ root? \";\"? | \"(\" root \")\"";
    let (constraint, vocabulary) = (compile(Source::Grammar(source.into())), vocabulary());
    let mut guide = Guide::new(&constraint, &vocabulary).unwrap();
    let mut other = guide.clone();
    guide.set_work_limit(2_000);
    let mut text = ids("so (it goes; on) and on; ").into_iter().cycle().take(10_000);
    let (token, error) = text.find_map(|token| Some((token, guide.advance(token).err()?))).unwrap();
    assert_eq!(error, GuideError::TooMuchWork { limit: 2_000 });
    assert!(error.to_string().starts_with("the constraint is too ambiguous"));
    other.advance_all(guide.tokens()).unwrap();
    // Nothing that the failed step had found is wrong afterwards.
    guide.set_work_limit(u64::MAX);
    assert_eq!(allowed(&mut guide), allowed(&mut other));
    guide.advance(token).unwrap();
}

#[test]
fn a_mask_that_ran_out_of_work_is_empty_and_is_not_cached() {
    let tokens = tokens().into_iter().chain([(b"[1".to_vec(), TokenKind::Ordinary)]);
    let (constraint, vocabulary) = (compile(Source::Schema("{}".into())), Vocabulary::new(tokens).unwrap());
    let (mut guide, mut mask) = (Guide::new(&constraint, &vocabulary).unwrap(), [u32::MAX; 9]);
    guide.set_work_limit(1);
    assert!(matches!(guide.fill_mask(&mut mask), Err(GuideError::TooMuchWork { limit: 1 })));
    assert_eq!(mask, [0; 9]);
    Guide::new(&constraint, &vocabulary).unwrap().fill_mask(&mut mask).unwrap();
    assert_eq!(mask[8], 1 << 3);
}

#[test]
fn the_parses_of_an_ambiguous_grammar_count_against_the_compilers_memory() {
    let compiler = Compiler::with_memory_limit(4 << 20);
    let palindromes = Source::Grammar(r#"root ::= "a" root "a" | "a" root "b" | "a"?"#.into());
    let constraint = compiler.compile(&ConstraintSpec::new(palindromes, Style::default())).unwrap();
    let mut guide = Guide::new(&constraint, &vocabulary()).unwrap();
    let before = compiler.memory_use().constraints;
    let mut most = before;
    let error = (0..100_000).find_map(|_| {
        most = most.max(compiler.memory_use().constraints);
        guide.advance(b'a'.into()).err()
    });
    assert!(matches!(error, Some(GuideError::Memory { .. })), "{error:?}");
    assert!((1 << 20..4 << 20).contains(&most), "{most} bytes");
    drop(guide);
    assert!(compiler.memory_use().constraints <= before);
}
