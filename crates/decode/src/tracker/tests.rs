use railmask_engine::{Source, Style};

use super::*;

const END: TokenId = 256;
const OTHER_END: TokenId = 257;
const PAD: TokenId = 258;
/// Wider than the vocabulary, as many models are.
const WIDTH: usize = 300;

fn vocabulary() -> Vocabulary {
    let bytes = (0..=255).map(|byte| (vec![byte], TokenKind::Ordinary));
    let special = [("</s>", TokenKind::End), ("<eot>", TokenKind::End), ("<pad>", TokenKind::Special)];
    Vocabulary::new(bytes.chain(special.map(|(name, kind)| (name.into(), kind)))).unwrap()
}

fn regex(regex: &str) -> Constraint {
    Constraint::compile(&Source::Regex(regex.into()), &Style::default()).unwrap()
}

fn tracker(regexes: &[&str], options: TrackerOptions) -> Tracker {
    Tracker::new(&vocabulary(), &Vec::from_iter(regexes.iter().map(|it| regex(it))), options).unwrap()
}

fn limited(max_tokens: usize) -> TrackerOptions {
    TrackerOptions { max_tokens: Some(max_tokens), ..TrackerOptions::default() }
}

/// `$` and `!` are the end tokens, and `_` is padding.
fn tokens(text: &str) -> Vec<TokenId> {
    text.bytes()
        .map(|byte| b"$!_".iter().position(|&it| it == byte).map_or(byte.into(), |at| END + at as u32))
        .collect()
}

/// What each row may take next, from a model that prefers `wanted`.
fn allowed_wanting(tracker: &mut Tracker, rows: &[&str], wanted: u8) -> Vec<String> {
    let rows = Vec::from_iter(rows.iter().map(|row| tokens(row)));
    let mut logits = Vec::from_iter((0..WIDTH * rows.len()).map(|at| f32::from(at % WIDTH == usize::from(wanted))));
    tracker.process(&Vec::from_iter(rows.iter().map(Vec::as_slice)), &mut logits).unwrap();
    let name = |token: usize| char::from(u8::try_from(token).unwrap_or_else(|_| b"$!_"[token - 256]));
    logits.chunks(WIDTH).map(|row| (0..WIDTH).filter(|&token| row[token].is_finite()).map(name).collect()).collect()
}

fn allowed(tracker: &mut Tracker, rows: &[&str]) -> Vec<String> {
    allowed_wanting(tracker, rows, b'a')
}

/// Shows one row after each token of `output`.
fn follow(tracker: &mut Tracker, prompt: &str, output: &str) {
    (0..output.len()).for_each(|len| drop(allowed(tracker, &[&format!("{prompt}{}", &output[..len])])));
}

#[test]
fn rows_are_found_by_their_tokens_wherever_they_move() {
    let tracker = &mut tracker(&["ab|cd|ce"], TrackerOptions::default());
    assert_eq!(allowed(tracker, &["_P", "_P", "QR"]), ["ac", "ac", "ac"]);
    assert_eq!(allowed(tracker, &["_Pc", "_Pa", "QRc"]), ["de", "b", "de"]);
    assert_eq!(allowed(tracker, &["_Pab", "QRce", "_Pcd"]), ["$!", "$!", "$!"]);
}

#[test]
fn each_prompt_has_its_own_constraint_even_with_equal_tokens() {
    let tracker = &mut tracker(&["ab", "ac"], TrackerOptions::default());
    allowed(tracker, &["P"; 4]);
    assert_eq!(allowed(tracker, &["Pa"; 4]), ["b", "b", "c", "c"]);
    let error = tracker.process(&[&[0], &[0], &[0]], &mut [0.0; 3 * WIDTH]).unwrap_err();
    assert_eq!(error, TrackError::Rows { rows: 3, constraints: 2 });
}

#[test]
fn a_host_may_go_back_and_may_draft_masked_tokens() {
    let tracker = &mut tracker(&["a[bc]d"], TrackerOptions::default());
    follow(tracker, "P", "abXYZ");
    assert_eq!(allowed(tracker, &["Pa"]), ["bc"]);
    assert_eq!(allowed(tracker, &["Pac"]), ["d"]);
    assert_eq!(tracker.outcome(&tokens("Pacd"), 0, 1).unwrap().text, b"acd");
}

#[test]
fn a_later_prompt_may_hold_an_earlier_output() {
    let tracker = &mut tracker(&["ab"], TrackerOptions::default());
    follow(tracker, "P", "ab$");
    for prompt in ["P", "Pab$Q", "Pab\n", "P:"] {
        assert_eq!(allowed(tracker, &[prompt]), ["a"], "{prompt}");
        assert_eq!(allowed(tracker, &[&format!("{prompt}a")]), ["b"], "{prompt}");
        assert_eq!(tracker.outcome(&tokens(&format!("{prompt}ab")), 0, 1).unwrap().text, b"ab");
    }
}

#[test]
fn for_a_sequential_host_a_row_that_comes_again_is_a_prompt() {
    let tracker = &mut tracker(&["ab"], TrackerOptions { is_sequential: true, ..TrackerOptions::default() });
    follow(tracker, "P", "ab$");
    assert_eq!(allowed(tracker, &["Pab"]), ["a"]);
    for _ in 0..2 {
        let masks = ["P", "Pa", "Pab"].map(|row| allowed(tracker, &[row]).remove(0));
        assert_eq!(masks, ["a", "b", "$!"]);
    }
}

#[test]
fn an_ended_row_takes_padding_and_bad_logits_and_is_offered_the_other_end() {
    let tracker = &mut tracker(&["a"], TrackerOptions::default());
    follow(tracker, "P", "a!");
    assert_eq!(allowed(tracker, &["Pa!"]), ["$"]);
    let mut logits = [f32::NAN; WIDTH];
    tracker.process(&[&tokens("Pa!_")], &mut logits).unwrap();
    assert_eq!(logits[END as usize], 0.0);
    for padded in ["Pa!___", "Pa!###"] {
        let outcome = tracker.outcome(&tokens(padded), 0, 1).unwrap();
        assert_eq!(Vec::from_iter(outcome.steps.iter().map(|step| step.token.id)), [97, OTHER_END]);
    }
}

#[test]
fn the_limit_leaves_room_for_the_end_token_where_it_can_and_says_that_it_steered() {
    let roomy = &mut tracker(&["a+b"], limited(4));
    let masks = ["P", "Pa", "Paa", "Paab"].map(|row| allowed(roomy, &[row]).remove(0));
    assert_eq!(masks, ["a", "ab", "b", "$!"]);
    assert!(roomy.outcome(&tokens("Paab$"), 0, 1).unwrap().is_steered);
    assert!(!roomy.outcome(&tokens("Pab"), 0, 1).unwrap().is_steered);

    let tight = &mut tracker(&["a+b"], limited(2));
    follow(tight, "P", "ab");
    assert!(tight.outcome_of_text(b"ab", 0, 1).unwrap().is_complete);
    let error = Tracker::new(&vocabulary(), &[regex("a+b")], limited(1)).err();
    assert_eq!(error, Some(GuideError::BudgetTooSmall { budget: 1, needed: 2 }.into()));
}

#[test]
fn the_context_limits_the_output_too() {
    let tracker = &mut tracker(&["a+b"], TrackerOptions { context: Some(6), ..limited(100) });
    allowed(tracker, &["PQR"]);
    assert_eq!(allowed(tracker, &["PQRa"]), ["b"]);
}

#[test]
fn a_cut_belongs_to_the_row_whose_model_wanted_more() {
    let tracker = &mut tracker(&["a{1,3}"], TrackerOptions::default());
    for row in ["P", "Pa", "Paa"] {
        allowed(tracker, &[row; 2]);
    }
    let mut logits = [0.0; 2 * WIDTH];
    (logits[END as usize], logits[WIDTH + 97]) = (1.0, 1.0);
    tracker.process(&[&tokens("Paaa"), &tokens("Paaa")], &mut logits).unwrap();
    let by_tokens = [0, 1].map(|row| tracker.outcome(&tokens("Paaa$"), row, 2).unwrap().cuts.len());
    let by_text = [0, 1].map(|row| tracker.outcome_of_text(b"aaa", row, 2).unwrap().cuts.len());
    assert_eq!((by_tokens, by_text), ([0, 1], [0, 1]));
}

#[test]
fn an_output_that_the_host_stopped_is_incomplete_and_a_foreign_one_is_refused() {
    let tracker = &mut tracker(&["abcd"], TrackerOptions::default());
    follow(tracker, "P", "ab");
    assert!(!tracker.outcome(&tokens("Pab"), 0, 1).unwrap().is_complete);
    assert_eq!(tracker.outcome(&tokens("ab"), 0, 1).unwrap().text, b"ab");
    for foreign in ["PaX", "Qab", "abcd"] {
        assert_eq!(tracker.outcome(&tokens(foreign), 0, 1), Err(TrackError::UnknownOutput), "{foreign}");
    }
}

#[test]
fn bad_logits_name_their_row_and_step() {
    for (at, logit, fault) in [(290, f32::NAN, BadLogits::Nan), (98, f32::NEG_INFINITY, BadLogits::NoneFinite)] {
        let tracker = &mut tracker(&["ab"], TrackerOptions::default());
        allowed(tracker, &["P", "Q"]);
        let mut logits = [0.0; 2 * WIDTH];
        logits[WIDTH + at] = logit;
        let error = tracker.process(&[&tokens("Pa"), &tokens("Qa")], &mut logits).unwrap_err();
        assert_eq!(error, TrackError::Logits { row: 1, step: 1, fault });
    }
}

#[test]
fn a_special_token_that_the_host_forces_first_comes_before_the_output_and_counts() {
    let tracker = &mut tracker(&["a+b"], limited(4));
    let mut logits = [f32::NEG_INFINITY; WIDTH];
    logits[PAD as usize] = 0.0;
    tracker.process(&[&tokens("P")], &mut logits).unwrap();
    assert_eq!(logits[PAD as usize], 0.0);
    assert_eq!(["P_", "P_a"].map(|row| allowed(tracker, &[row]).remove(0)), ["a", "b"]);
    assert_eq!(tracker.outcome(&tokens("P_ab"), 0, 1).unwrap().text, b"ab");
}

#[test]
fn odds_are_those_of_the_last_model_that_was_asked() {
    let tracker = &mut tracker(&["[ab]c"], TrackerOptions { candidates: Some(1), ..TrackerOptions::default() });
    for wanted in [b'a', b'b'] {
        allowed_wanting(tracker, &["P"], wanted);
        allowed_wanting(tracker, &["Pa"], wanted);
    }
    let steps = tracker.outcome(&tokens("Pac"), 0, 1).unwrap().steps;
    let odds = steps[0].odds.as_ref().unwrap();
    assert_eq!((odds.before[0].token.id, steps[1].kind), (98, StepKind::Forced));
    assert!((odds.logprob + (258.0 + 1f32.exp()).ln()).abs() < 1e-4);
}

#[test]
fn random_beams_and_drafts_get_the_masks_of_a_fresh_guide() {
    let (constraint, vocabulary, mut random) = (regex("([ab]c|d{2,4})+"), vocabulary(), fastrand::Rng::with_seed(1));
    let mut tracker = Tracker::new(&vocabulary, std::slice::from_ref(&constraint), TrackerOptions::default()).unwrap();
    let (mut reachable, words) = (vec![tokens("P"), tokens("Q")], tracker.mask_words(WIDTH));
    for _ in 0..2000 {
        let recent = &reachable[reachable.len().saturating_sub(30)..];
        let rows = Vec::from_iter((0..random.usize(1..6)).map(|_| random.choice(recent).unwrap().clone()));
        let mut masks = vec![0; rows.len() * words];
        tracker.fill_masks(&Vec::from_iter(rows.iter().map(Vec::as_slice)), WIDTH, &mut masks).unwrap();
        for (row, mask) in rows.iter().zip(masks.chunks(words)) {
            let (mut guide, mut expected) = (Guide::new(&constraint, &vocabulary).unwrap(), vec![0; words]);
            guide.advance_all(&row[1..]).unwrap();
            guide.fill_mask(&mut expected).unwrap();
            assert_eq!(mask, expected);
            let next = random.choice(Vec::from_iter((0..256).filter(|&token| allows(mask, token)))).unwrap();
            reachable.push([row.as_slice(), &[next]].concat());
        }
    }
}

#[test]
fn old_rows_are_forgotten_and_a_long_output_is_freed_without_recursion() {
    let tracker = &mut tracker(&["a*"], TrackerOptions::default());
    let mut mask = vec![0; tracker.mask_words(WIDTH)];
    (0..100_000).for_each(|prompt| tracker.fill_masks(&[&[prompt, 0]], WIDTH, &mut mask).unwrap());
    assert!(tracker.visits.all().count() <= 1 << 16);
    let first = tracker.rows[0].0.clone();
    drop((0..200_000).fold(first, |parent, _| Arc::new(tracker.after(&parent, 97, 0))));
}
