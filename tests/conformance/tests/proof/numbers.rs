//! Numbers, held against integer arithmetic on a range small enough to list.

use std::collections::HashSet;

use fastrand::Rng;
use railmask_conformance::oracle;
use railmask_engine::{Constraint, Guide, Source, Style, TokenKind, Vocabulary};

/// A number of hundredths, written with no trailing zero.
fn written(hundredths: i64) -> String {
    let text =
        format!("{}{}.{:02}", if hundredths < 0 { "-" } else { "" }, hundredths.abs() / 100, hundredths.abs() % 100);
    text.trim_end_matches('0').trim_end_matches('.').to_owned()
}

/// The ways to write it with up to three needless zeros, and with the point moved and an exponent if `any`.
fn spellings(hundredths: i64, has_fraction: bool, any: bool) -> Vec<String> {
    let mut found = Vec::new();
    for exponent in if any { -9..=9 } else { 0..=0i64 } {
        let places = 2 + exponent;
        let digits = format!(
            "{:0>width$}{}",
            hundredths.abs(),
            "0".repeat((-places).max(0) as usize),
            width = places.max(0) as usize + 1
        );
        let (whole, fraction) = digits.split_at(digits.len() - places.max(0) as usize);
        let (whole, fraction) = (whole.parse::<u64>().unwrap(), fraction.trim_end_matches('0'));
        for zeros in 0..=if has_fraction { 3 } else { 0 } {
            let point = if fraction.is_empty() && zeros == 0 { "" } else { "." };
            for sign in ["", "-"].into_iter().filter(|sign| hundredths == 0 || sign.is_empty() == (hundredths > 0)) {
                let mantissa = format!("{sign}{whole}{point}{fraction}{}", "0".repeat(zeros));
                found.push(if any { format!("{mantissa}e{exponent}") } else { mantissa });
            }
        }
    }
    found
}

#[test]
fn a_digit_is_allowed_exactly_if_a_valid_number_starts_that_way() {
    let vocabulary = oracle::awkward_vocabulary(&[]);
    let token = |byte: u8| vocabulary.tokenize(&[byte]).unwrap()[0];
    for seed in crate::seeds(150) {
        let (mut rng, any) = (Rng::with_seed(seed), seed % 2 == 0);
        let step = rng.choice([1, 5, 25, 30, 70, 100, 300, 1100]).unwrap();
        let (min, excluded) = (rng.i64(-40..60) * step + rng.i64(0..3), step * rng.i64(2..8));
        let max = min + rng.i64(0..40) * step;
        let [low, high, of, not] = [min, max, step, excluded].map(written);
        let schema = format!(
            r#"{{"type": "number", "exclusiveMinimum": {low}, "maximum": {high}, "multipleOf": {of}, "not": {{"multipleOf": {not}}}}}"#
        );
        let members: Vec<i64> = (min + 1..=max).filter(|value| value % step == 0 && value % excluded != 0).collect();
        let compiled =
            Constraint::compile(&Source::Schema(schema.clone()), &if any { Style::exact() } else { Style::default() });
        assert_eq!(compiled.is_ok(), !members.is_empty(), "{schema}");
        let Ok(constraint) = compiled else { continue };

        let has_fraction = any || members.iter().any(|value| value % 100 != 0);
        let texts: HashSet<String> = members.iter().flat_map(|&value| spellings(value, has_fraction, any)).collect();
        let prefixes: HashSet<&str> =
            texts.iter().flat_map(|text| (0..=text.len()).map(|length| &text[..length])).collect();
        // Short mantissas, after which the spellings above are all that there are.
        for prefix in prefixes.iter().filter(|prefix| prefix.len() <= 3 && !prefix.contains('e')) {
            let mut guide = Guide::new(&constraint, &vocabulary).unwrap();
            prefix
                .bytes()
                .for_each(|byte| guide.advance(token(byte)).unwrap_or_else(|_| panic!("{schema} refuses {prefix}")));
            oracle::check_mask(&mut guide, &vocabulary, &schema);
            for byte in *b"-.0123456789e" {
                let longer = format!("{prefix}{}", char::from(byte));
                assert_eq!(guide.allows(token(byte)), prefixes.contains(&*longer), "{schema} on {longer}");
            }
            let value = oracle::finish(guide, &schema).parse::<f64>().unwrap();
            assert!(members.contains(&((value * 100.0).round() as i64)), "{schema} finishes {prefix} as {value}");
        }
        texts.iter().for_each(|text| assert!(constraint.check(text.as_bytes()).is_ok(), "{schema} refuses {text}"));
    }
}

#[test]
fn a_free_number_is_allowed_exactly_if_it_is_finite_as_a_double() {
    let mantissas =
        ["1", "2", "9", "-1", "0", "10", "18", "17", "1.7", "1.8", "0.1", "0.2", "0.0", "12345678901234567890"];
    let constraint = crate::schema("{}", &Style::default());
    // Masks are shared between outputs, and how far a token reaches decides which may be.
    for longer in [&["308", "309", "08", "99"][..], &["e308", "e+309", "0e307", ".5E308"]] {
        let bytes = (0..=255).map(|byte| vec![byte]).chain(longer.iter().map(|token| token.as_bytes().to_vec()));
        let tokens = bytes.map(|token| (token, TokenKind::Ordinary)).chain([(b"</s>".to_vec(), TokenKind::End)]);
        let vocabulary = Vocabulary::new(tokens).unwrap();
        for exponent in ["e289", "e290", "e307", "e308", "E+309", "e999", "e099", "e-999"] {
            for text in mantissas.map(|mantissa| format!("{mantissa}{exponent}")) {
                let mut guide = Guide::new(&constraint, &vocabulary).unwrap();
                let is_allowed = text.bytes().all(|byte| {
                    oracle::check_mask(&mut guide, &vocabulary, &text);
                    guide.advance(byte.into()).is_ok()
                });
                assert_eq!(is_allowed, text.parse::<f64>().unwrap().is_finite(), "{text}");
            }
        }
    }
}
