//! The budget is in the mask: a loop that knows only `fill_mask` and `advance` ends validly within it.

use railmask_conformance::generate::Generator;
use railmask_conformance::validator::Validator;
use railmask_conformance::{data, oracle};
use railmask_engine::{Constraint, Guide, Source, Style, TokenId, TokenKind, Vocabulary};
use serde_json::json;

fn tokens_of(mask: &[u32]) -> Vec<TokenId> {
    let words = (0..).zip(mask).filter(|word| *word.1 != 0);
    words
        .flat_map(|(index, word)| (0..32).filter(move |bit| word >> bit & 1 == 1).map(move |bit| index * 32 + bit))
        .collect()
}

fn allowed(guide: &mut Guide, vocabulary: &Vocabulary) -> Vec<TokenId> {
    let mut mask = vec![0; vocabulary.mask_words()];
    guide.fill_mask(&mut mask).unwrap();
    tokens_of(&mask)
}

/// The number of tokens that the output owes after `token`.
fn owed_after(guide: &mut Guide, token: TokenId) -> usize {
    guide.advance(token).unwrap();
    let owed = guide.finishing_tokens().len();
    guide.rollback(1).unwrap();
    owed
}

fn grammar(source: &str) -> Constraint {
    Constraint::compile(&Source::Grammar(source.into()), &Style::default()).unwrap()
}

fn example_grammars() -> Vec<Constraint> {
    let sources = [
        include_str!("../../../../examples/grammars/arithmetic.gbnf"),
        include_str!("../../../../examples/grammars/chess.gbnf"),
        include_str!("../../../../examples/grammars/csv.lark"),
        include_str!("../../../../examples/grammars/sql.lark"),
    ];
    sources.map(grammar).into()
}

/// A think block, and then text with calls of these tools; with and without an opening marker.
fn thinking_with_tools(tools: &[Constraint]) -> [Constraint; 2] {
    let calls = tools.iter().enumerate().map(|(index, arguments)| {
        let head = Constraint::literal(&format!(r#"{{"name": "tool{index}", "arguments": "#));
        Constraint::sequence([head, arguments.clone(), Constraint::literal("}")])
    });
    let answer = Constraint::text_with_calls("<tool_call>", calls, "</tool_call>").unwrap();
    [Some("<think>"), None].map(|open| Constraint::after_thinking(open, "</think>", answer.clone()))
}

#[derive(Clone, Copy, Debug)]
enum Player {
    Random,
    /// Takes the token that leaves the longest ending.
    Adversary,
}

/// Plays one output with nothing but `fill_mask` and `advance`, and returns its text. The player ends only if it must.
fn play(constraint: &Constraint, vocabulary: &Vocabulary, budget: usize, player: Player, prefix: &[TokenId]) -> String {
    let mut random = fastrand::Rng::with_seed(budget as u64);
    // The adversary looks ahead with a guide of its own, which has no budget.
    let mut scout = Guide::new(constraint, vocabulary).unwrap();
    let mut guide = scout.clone();
    guide.set_budget(Some(budget)).unwrap();
    loop {
        let mut tokens = allowed(&mut guide, vocabulary);
        let ends = tokens.iter().any(|&token| vocabulary.kind(token) == Some(TokenKind::End));
        tokens.retain(|&token| vocabulary.kind(token) != Some(TokenKind::End));
        if tokens.is_empty() {
            assert!(ends, "{guide:?} has an empty mask within {budget} under {constraint:?}");
            return String::from_utf8(guide.text().to_vec()).unwrap();
        }
        assert!(guide.tokens().len() < budget, "{guide:?} goes past {budget} for {player:?} under {constraint:?}");
        let scripted = prefix.get(guide.tokens().len()).filter(|token| tokens.contains(token));
        let token = match (scripted, player) {
            (Some(&token), _) => token,
            (None, Player::Random) => tokens[random.usize(..tokens.len())],
            (None, Player::Adversary) => {
                random.shuffle(&mut tokens);
                tokens.into_iter().max_by_key(|&token| owed_after(&mut scout, token)).unwrap()
            }
        };
        guide.advance(token).unwrap();
        scout.advance(token).unwrap();
    }
}

#[test]
fn random_and_adversarial_loops_end_validly_within_a_thousand_budgets() {
    let Some((cases, mistral)) = data::maskbench().zip(data::mistral()) else { return };
    let awkward = oracle::awkward_vocabulary(&[]);
    let schemas = cases.iter().step_by(7).filter_map(|case| {
        let constraint = Constraint::compile(&case.source, &Style::default()).ok()?;
        Some((constraint, Validator::new(&case.source.text())))
    });
    let is_small = |constraint: &Constraint| Guide::new(constraint, &awkward).unwrap().finishing_tokens().len() < 80;
    let schemas: Vec<_> = schemas.filter(|schema| is_small(&schema.0)).collect();
    let tools: Vec<_> = schemas.iter().map(|schema| schema.0.clone()).collect();
    let grammars = example_grammars();
    let compositions: Vec<_> = tools.chunks(3).flat_map(thinking_with_tools).collect();

    let mut is_cut = 0;
    for round in crate::seeds(1_000).map(|round| round as usize) {
        let (constraint, validator, prefix) = match round % 10 {
            0 | 1 => (&grammars[round / 5 % grammars.len()], None, ""),
            2 | 3 => (&compositions[round / 5 % compositions.len()], None, "<think></think><tool_call>"),
            _ => (&schemas[round % schemas.len()].0, schemas[round % schemas.len()].1.as_ref(), ""),
        };
        // The adversary tries every allowed token, which it can afford only with the small vocabulary.
        for (player, vocabulary) in [(Player::Random, mistral), (Player::Adversary, &awkward)] {
            let least = Guide::new(constraint, vocabulary).unwrap().finishing_tokens().len();
            let prefix = vocabulary.tokenize(prefix.as_bytes()).unwrap();
            let budget = least + round % 31 + if round % 4 == 2 { prefix.len() + 40 } else { 0 };
            let text = play(constraint, vocabulary, budget, player, if round % 4 == 2 { &prefix } else { &[] });
            assert_eq!(constraint.check(text.as_bytes()), Ok(()), "{text}");
            assert!(validator.and_then(|it| it.judge(&text)).is_none_or(|verdict| verdict.is_ok()), "{text}");
            is_cut += usize::from(vocabulary.tokenize(text.as_bytes()).unwrap().len() + 5 > budget);
        }
    }
    assert!(is_cut > 1_000, "only {is_cut} outputs came near their budgets");
}

#[test]
fn every_budget_up_to_a_thousand_is_kept_by_an_output_that_would_go_on_for_ever() {
    let vocabulary = oracle::awkward_vocabulary(&[]);
    let tree = json!({"type": "array", "items": {"anyOf": [{"$ref": "#"}, {"type": "string", "minLength": 3}]}});
    let tree = crate::schema(tree, &Style::default());
    let [thinking, _] = thinking_with_tools(std::slice::from_ref(&tree));
    let constraints = [tree, grammar(r#"root ::= "(" root+ ")" | [a-z]+"#), thinking];
    for budget in 2..1_002 {
        let constraint = &constraints[budget % constraints.len()];
        let text = play(constraint, &vocabulary, budget, Player::Random, &[]);
        assert!(constraint.matches(text.as_bytes()), "{text}");
    }
}

/// How many masks were checked, and in how many the bounded search gave up before the highest ids.
#[derive(Default)]
struct Tally {
    checked: usize,
    cut_short: usize,
}

impl Tally {
    /// The mask may never have a token that does not fit, and may lack only tokens with high ids.
    #[track_caller]
    fn check(&mut self, mask: &[TokenId], fitting: &[TokenId], context: std::fmt::Arguments<'_>) {
        let extra = mask.iter().find(|token| fitting.binary_search(token).is_err());
        let missing = fitting.iter().find(|token| mask.binary_search(token).is_err());
        assert!(extra.is_none() && missing.is_none_or(|&token| token > 256), "{extra:?}, {missing:?} {context}");
        (self.checked, self.cut_short) = (self.checked + 1, self.cut_short + usize::from(missing.is_some()));
    }

    #[track_caller]
    fn expect(&self, least: usize) {
        let Self { checked, cut_short } = *self;
        assert!(checked > least && cut_short * 1_000 < checked, "{cut_short} of {checked} masks were cut short");
    }
}

/// Along a random walk: under each budget that makes a difference, the mask has exactly the tokens whose endings fit.
fn check_exact_masks(constraint: &Constraint, vocabulary: &Vocabulary, seed: u64, tally: &mut Tally) {
    let Ok(mut guide) = Guide::new(constraint, vocabulary) else { return };
    // By default a budget also closes a think block early, which has tests of its own.
    guide.set_think_budget(Some(usize::MAX));
    let walk = guide.clone().random_walk(seed).unwrap();
    let mut random = fastrand::Rng::with_seed(seed);
    // This one keeps its budget, and with it what it has cached.
    let mut lasting = guide.clone();
    lasting.set_budget(Some(walk.len().max(guide.finishing_tokens().len()) + random.usize(..12))).unwrap();
    for &token in walk.iter().take(40) {
        let plain = allowed(&mut guide, vocabulary);
        let fitting: Vec<_> = plain.iter().copied().filter(|&token| lasting.fits(token)).collect();
        let mask = allowed(&mut lasting, vocabulary);
        tally.check(&mask, &fitting, format_args!("after {guide:?} under {constraint:?}"));
        assert_eq!(lasting.mask_was_narrowed(), mask != plain);

        if random.usize(..4) == 0 {
            let owed: Vec<_> = plain.iter().map(|&token| (token, owed_after(&mut guide, token))).collect();
            let (ending, most) = (guide.finishing_tokens(), owed.iter().map(|it| it.1).max().unwrap());
            for budget in [ending.len(), ending.len() + 1, most, most + 1].map(|it| it.max(ending.len())) {
                let mut budgeted = guide.clone();
                budgeted.set_budget(Some(budget)).unwrap();
                let is_sure = |token| vocabulary.end_tokens().contains(&token) || ending.first() == Some(&token);
                let wanted: Vec<_> = owed.iter().filter(|it| it.1 < budget || is_sure(it.0)).map(|it| it.0).collect();
                tally.check(
                    &allowed(&mut budgeted, vocabulary),
                    &wanted,
                    format_args!("{budget} after {guide:?} under {constraint:?}"),
                );
            }
        }
        guide.advance(token).unwrap();
        lasting.advance(token).unwrap();
    }
}

#[test]
fn under_generated_schemas_a_mask_has_exactly_the_tokens_whose_endings_fit() {
    let vocabularies = [oracle::awkward_vocabulary(&[]), oracle::awkward_vocabulary(b"A\xC3")];
    let mut tally = Tally::default();
    for seed in crate::seeds(400) {
        let spaced = Style { whitespace: "spaced".parse().unwrap(), ..Style::default() };
        let style = [Style::default(), Style::exact(), spaced][seed as usize % 3].clone();
        let source = Source::Schema(Generator::new(seed).schema().to_string());
        let Ok(constraint) = Constraint::compile(&source, &style) else { continue };
        check_exact_masks(&constraint, &vocabularies[usize::from(seed % 5 == 0)], seed, &mut tally);
    }
    tally.expect(1_000);
}

#[test]
fn under_real_schemas_regexes_and_grammars_a_mask_has_exactly_the_tokens_whose_endings_fit() {
    let vocabulary = oracle::awkward_vocabulary(&[]);
    let schemas = data::maskbench().unwrap_or_default().iter().step_by(60).map(|case| case.source.clone());
    let long = json!({"type": "array", "items": {"type": "string", "minLength": 70, "maxLength": 90}});
    let regexes = ["[a-z ]{70,90}", "(ab|é{5})+c", r"\p{L}+ [^a]{3}", ""].map(|regex| Source::Regex(regex.into()));
    let sources = schemas.chain(regexes).chain([Source::Schema(long.to_string())]);
    let constraints = sources.filter_map(|source| Constraint::compile(&source, &Style::default()).ok());
    let mut tally = Tally::default();
    for constraint in constraints.chain(example_grammars()) {
        crate::seeds(2).for_each(|seed| check_exact_masks(&constraint, &vocabulary, seed, &mut tally));
    }
    tally.expect(100);
}

#[test]
fn in_free_text_around_calls_a_mask_has_exactly_the_tokens_whose_endings_fit() {
    let vocabulary = oracle::awkward_vocabulary(&[]);
    let arguments =
        json!({"properties": {"a": {"type": "string", "minLength": 9}}, "required": ["a"], "type": "object"});
    let compile = |source| Constraint::compile(&source, &Style::default()).unwrap();
    let (answer, digits) = (compile(Source::Schema(arguments.to_string())), compile(Source::Regex("[0-9]{9}".into())));
    let tags = json!([{"begin": "a:", "content": {"type": "json_schema", "json_schema": arguments}, "end": "é"}]);
    let tag = json!({"type": "structural_tag", "format": {"type": "triggered_tags", "triggers": ["a"], "tags": tags}});
    let short = Constraint::text_with_calls("a", [answer.clone()], "}").unwrap();
    let thought = Constraint::after_thinking(Some("1"), "b", digits.clone());
    let constraints = [
        compile(Source::StructuralTag(tag.to_string())),
        Constraint::after_thinking(Some("\""), "a", short.clone()),
        Constraint::after_thinking(None, "é", digits),
        Constraint::sequence([Constraint::text_without("a"), thought]),
        short,
    ];
    let mut tally = Tally::default();
    for constraint in constraints.into_iter().chain(thinking_with_tools(&[answer])) {
        crate::seeds(3).for_each(|seed| check_exact_masks(&constraint, &vocabulary, seed, &mut tally));
    }
    tally.expect(100);
}

#[test]
fn short_of_its_least_length_a_string_keeps_exactly_the_real_tokens_whose_endings_fit() {
    let Some(vocabulary) = data::mistral() else { return };
    let schema = json!({"type": "array", "items": {"type": "string", "minLength": 40, "maxLength": 50}});
    let mut guide = Guide::new(&crate::schema(schema, &Style::default()), vocabulary).unwrap();
    guide.advance_all(&vocabulary.tokenize(r#"["Fjörd"#.as_bytes()).unwrap()).unwrap();
    let (plain, ending) = (allowed(&mut guide, vocabulary), guide.finishing_tokens().len());
    for budget in [ending, ending + 1] {
        guide.set_budget(Some(budget)).unwrap();
        let mask = allowed(&mut guide, vocabulary);
        let fitting: Vec<_> = plain.iter().copied().filter(|&token| guide.fits(token)).collect();
        assert!(mask == fitting && (100..plain.len()).contains(&mask.len()), "{} of {}", mask.len(), fitting.len());
    }
}

#[test]
fn a_string_goes_on_until_only_its_ending_is_left() {
    let Some(vocabulary) = data::llama3() else { return };
    let schema = json!({"properties": {"story": {"type": "string"}, "moral": {"type": "string"}}, "required": ["story", "moral"]});
    let mut guide = Guide::new(&crate::schema(schema, &Style::default()), vocabulary).unwrap();
    guide.advance_all(&vocabulary.tokenize(br#"{"story":"Once"#).unwrap()).unwrap();
    let (ending, word) = (guide.finishing_tokens().len(), vocabulary.tokenize(b" upon").unwrap()[0]);
    guide.set_budget(Some(ending + 50)).unwrap();
    for step in 0..50 {
        let tokens = allowed(&mut guide, vocabulary);
        assert!(tokens.len() > 100_000 && tokens.contains(&word), "{} tokens at step {step}", tokens.len());
        assert!(step > 30 || !guide.mask_was_narrowed());
        guide.advance(word).unwrap();
    }
    assert!(!allowed(&mut guide, vocabulary).contains(&word) && guide.mask_was_narrowed());
}

#[test]
fn the_first_key_of_an_object_that_needs_one_is_not_narrowed_early() {
    let Some(vocabulary) = data::llama3() else { return };
    let schema =
        json!({"type": "object", "minProperties": 1, "patternProperties": {"^[a-z]{0,250}$": {"type": "null"}}});
    let mut guide = Guide::new(&crate::schema(schema, &Style::default()), vocabulary).unwrap();
    guide.advance_all(&vocabulary.tokenize(br#"{""#).unwrap()).unwrap();
    guide.set_budget(Some(200)).unwrap();
    allowed(&mut guide, vocabulary);
    assert!(!guide.mask_was_narrowed());
}

#[test]
fn a_string_that_a_later_item_must_differ_from_is_not_narrowed_early() {
    let Some(vocabulary) = data::llama3() else { return };
    let schema = json!({"type": "array", "items": {"type": "string"}, "uniqueItems": true, "minItems": 3});
    let mut guide = Guide::new(&crate::schema(schema, &Style::default()), vocabulary).unwrap();
    guide.set_budget(Some(100)).unwrap();
    for token in vocabulary.tokenize(br#"["red","rust","blue"]"#).unwrap() {
        assert!(allowed(&mut guide, vocabulary).contains(&token) && !guide.mask_was_narrowed(), "after {guide:?}");
        guide.advance(token).unwrap();
    }
}
