//! Any text as a `pattern`, against `regress`, a backtracking engine for ECMA-262.
#![no_main]

use railmask_engine::{CompileErrorKind, Source, Style};
use railmask_fuzz::constraint::{VOCABULARIES, compile, guide, walk};
use regress::Regex;
use serde_json::json;

/// Backtracking takes exponential time.
const LONGEST_TEXT: usize = 8;

libfuzzer_sys::fuzz_target!(|pattern: &str| {
    let schema = json!({"type": "string", "pattern": pattern}).to_string();
    let compiled = compile(&Source::Schema(schema), &Style::default());
    let Some(reference) = reference(pattern) else { return };
    let constraint = match compiled {
        Ok(constraint) => Some(constraint),
        Err(error) if error.kind() == CompileErrorKind::Unsatisfiable && !error.to_string().contains("limit") => None,
        Err(error) => return assert_ne!(error.kind(), CompileErrorKind::Malformed, "{error}"),
    };
    let rng = &mut railmask_fuzz::rng(pattern);
    let letters: Vec<char> = pattern.chars().chain("aAsSk_0 \n\r\u{2028}\u{A0}\u{8}ſéÉ🌵".chars()).collect();
    let mut texts = vec![Vec::new()];
    if let Some(start) = constraint.as_ref().and_then(|constraint| guide(constraint, &VOCABULARIES[0])) {
        let output: String = serde_json::from_slice(walk(start, rng).text()).unwrap();
        texts.push(output.chars().take(LONGEST_TEXT).collect());
    }
    for _ in 0..12 {
        let mut text = texts[rng.usize(..texts.len())].clone();
        let at = rng.usize(..=text.len());
        text.splice(at..text.len().min(at + rng.usize(..2)), rng.choice(&letters).copied());
        texts.push(text);
    }
    // The two engines may know different versions of Unicode.
    let is_old = |&letter: &char| letter < '\u{180}' || "\u{2028}🌵".contains(letter);
    let uses_tables = pattern.contains("(?") || pattern.to_lowercase().contains("\\p");
    for text in texts.iter().filter(|text| text.len() <= LONGEST_TEXT && (!uses_tables || text.iter().all(is_old))) {
        let text = String::from_iter(text);
        let accepted = constraint.as_ref().is_some_and(|it| it.check(json!(text).to_string().as_bytes()).is_ok());
        assert_eq!(accepted, reference.find(&text).is_some(), "{pattern:?} on {text:?}");
    }
});

/// The pattern under the `u` flag or, where that changes nothing, in the lenient syntax.
fn reference(pattern: &str) -> Option<Regex> {
    let has_large_count = pattern.as_bytes().windows(3).any(|three| three.iter().all(u8::is_ascii_digit));
    // It takes a repeat of half a surrogate pair for impossible, even where the repeat may be empty.
    let has_half_pair = pattern.to_lowercase().replace(r"\ud83c\udf35", "").contains(r"\ud");
    // It also lets a code point have a sign.
    if has_half_pair || pattern.contains(r"\u{+") || (has_large_count && pattern.contains('{')) {
        return None;
    }
    // Escapes and flags whose meaning depends on `u`, or which `docs/json-schema.md` reads in its own way.
    let differs = [r"\p", r"\P", r"\u", r"\c", r"\A", r"\Z", r"\z", "i"].iter().any(|part| pattern.contains(part));
    Regex::with_flags(pattern, "u").ok().or_else(|| Regex::new(pattern).ok().filter(|_| pattern.is_ascii() && !differs))
}
