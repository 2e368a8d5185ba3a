//! Ends a JSON string after its last whole word, where `maxLength` has no room for the next.
//!
//! A mask alone would let the model fill the last few characters with the start of that word, or with any short token.
//! This acts only once the bound has masked the model's first choice, so a value that fits is never shortened. The price
//! is that a word of several tokens is still cut if its first token fits.

use railmask_engine::{Cut, Guide, TokenId, Vocabulary};

use super::Sequence;
use crate::sampling::{allows, check_logits};

impl Sequence {
    /// Whether a step with this cut needs its row of logits, to look for a token that closes the string.
    pub(super) fn may_close_at_word(&self, cut: Option<&Cut>) -> bool {
        !self.prepared.request.settings.mid_word_cuts && cut.is_some_and(|cut| cut.keyword == "maxLength")
    }

    /// The token to take in place of the one just sampled, if the model's first choice has met a cut between two words.
    pub(super) fn closing_token(
        &mut self,
        logits: &[f32],
        wanted: Option<TokenId>,
        cut: Option<&Cut>,
    ) -> Option<TokenId> {
        let refused = wanted.zip(cut).filter(|_| self.may_close_at_word(cut))?;
        let closing = closing_mask(self.guide.as_ref()?, &self.vocabulary, refused, logits, &self.mask)?;
        let index = self.output_len();
        self.sampler.sample(logits, &closing, index).ok().filter(|&token| self.fits(token))
    }
}

/// The tokens of `mask` that close the string, if the token `wanted` has met this `cut` between two words. `None` also
/// where the string cannot end yet, as under `minLength` or a `pattern`.
fn closing_mask(
    guide: &Guide,
    vocabulary: &Vocabulary,
    (wanted, cut): (TokenId, &Cut),
    logits: &[f32],
    mask: &[u32],
) -> Option<Vec<u32>> {
    if !is_between_words(guide.text(), vocabulary.bytes(wanted)?) {
        return None;
    }
    let mut closing = vec![0; mask.len()];
    for token in (0..vocabulary.len() as TokenId).filter(|&token| allows(mask, token)) {
        let is_quote = vocabulary.bytes(token).is_some_and(|bytes| bytes.starts_with(b"\""));
        closing[token as usize / 32] |= u32::from(is_quote) << (token % 32);
    }
    // Where arguments are written in tags, a quote is one more character of the string.
    let mut after = guide.clone();
    after.advance(check_logits(logits, &closing).ok()?).ok()?;
    (after.cut_by(wanted).as_ref() != Some(cut)).then_some(closing)
}

/// Whether no word goes on from `text`, which ends inside a string, into `next`. An empty string has no word to end at.
fn is_between_words(text: &[u8], next: &[u8]) -> bool {
    let tail = text[text.len().saturating_sub(char::MAX_LEN_UTF8)..].utf8_chunks().last();
    let last = tail.filter(|tail| tail.invalid().is_empty()).and_then(|tail| tail.valid().chars().next_back());
    let first = next.utf8_chunks().next().and_then(|chunk| chunk.valid().chars().next());
    match last {
        None | Some('\\') => false,
        Some('"') if !text.ends_with(b"\\\"") => false,
        Some(last) => {
            let ends_line = text.ends_with(b"\\n") || next.starts_with(b"\\n");
            ends_line || last.is_whitespace() || "。！？，、；".contains(last) || first.is_some_and(char::is_whitespace)
        }
    }
}

#[cfg(test)]
mod tests {
    use railmask_engine::{Compiler, ConstraintSpec, Source, Style, TokenKind};

    use super::*;

    const WORDS: [&str; 4] = ["San", " Francisco", "cisco", "\"}"];

    /// The output of a model that wants to write these tokens, and after them or in their place would rather write `x`
    /// than close a string.
    fn written(spec: &ConstraintSpec, wanted: &[&str]) -> String {
        let bytes = (0..=255).map(|byte| vec![byte]).chain(WORDS.map(Vec::from));
        let tokens = bytes.map(|token| (token, TokenKind::Ordinary)).chain([("</s>".into(), TokenKind::End)]);
        let (vocabulary, constraint) = (Vocabulary::new(tokens).unwrap(), Compiler::default().compile(spec).unwrap());
        let (mut guide, mut mask) = (Guide::new(&constraint, &vocabulary).unwrap(), vec![0; vocabulary.mask_words()]);
        while !guide.is_complete() {
            let score = |token| match vocabulary.bytes(token).unwrap() {
                bytes if wanted.get(guide.tokens().len()).is_some_and(|wanted| wanted.as_bytes() == bytes) => 3.0,
                b"x" => 2.0,
                bytes => f32::from(bytes == b"\""),
            };
            let logits = Vec::from_iter((0..vocabulary.len() as TokenId).map(score));
            let first_choice = check_logits(&logits, &crate::sampling::full_mask(vocabulary.len())).unwrap();
            guide.fill_mask(&mut mask).unwrap();
            let cut = guide.cut_by(first_choice);
            let closing = cut.and_then(|cut| closing_mask(&guide, &vocabulary, (first_choice, &cut), &logits, &mask));
            guide.advance(check_logits(&logits, closing.as_ref().unwrap_or(&mask)).unwrap()).unwrap();
        }
        String::from_utf8(guide.text().to_vec()).unwrap()
    }

    #[test]
    fn a_string_ends_at_a_word_only_where_it_may_and_the_next_word_does_not_fit() {
        let city = ["\"", "San", " Francisco", "\""];
        for (schema, wanted, expected) in [
            (r#"{"maxLength": 8}"#, &city[..], "San"),
            (r#"{"maxLength": 13}"#, &city, "San Francisco"),
            (r#"{"maxLength": 8, "minLength": 5}"#, &city, "Sanxxxxx"),
            (r#"{"maxLength": 8, "pattern": "x$"}"#, &city, "Sanx"),
            (r#"{"maxLength": 5}"#, &["\"", "San", "cisco"], "Sanxx"),
            (r#"{"maxLength": 5}"#, &["\"", " Francisco"], "xxxxx"),
        ] {
            let spec = ConstraintSpec::new(Source::Schema(schema.into()), Style::default());
            assert_eq!(written(&spec, wanted), format!("\"{expected}\""), "{schema}");
        }
    }

    #[test]
    fn no_quote_is_put_into_a_string_between_tags() {
        let schema = r#"{"properties": {"a": {"type": "string", "maxLength": 6}}, "required": ["a"]}"#;
        let spec = ConstraintSpec::in_markup(schema, Style::default(), "<{key}>{value}</>".parse().unwrap());
        assert_eq!(written(&spec, &["<", "a", ">", "San", " Francisco"]), "<a>Sanxxx</>");
    }
}
