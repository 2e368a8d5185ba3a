//! The style under which a recording was made, in today's terms.
//!
//! A later release may narrow what a style option allows; the option's widest value never changes. A recording from
//! before that can hold a token that its own style now masks, such as `1e999`. Widening the option makes it whole
//! again.

use railmask_engine::{Cause, Style};
use serde::{Deserialize, Serialize};

use super::{Inspector, Question, Scene};

/// Which style allows this output of a model? The answer is `None` if the scene's own does, or if none does.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct RecordedStyle(pub Scene);

impl Question for RecordedStyle {
    const NAME: &'static str = "recorded_style";
    type Answer = Option<Style>;

    fn answer(self, inspector: &mut Inspector) -> Result<Option<Style>, String> {
        let Scene { mut rules, output } = self.0;
        let recorded = rules.style.clone();
        loop {
            let constraint = inspector.constraint(&rules)?;
            if constraint.allows_prefix(&output.text.0) {
                return Ok(Some(rules.style).filter(|style| *style != recorded));
            }
            match constraint.position(&output.text.0).map_err(|rejection| rejection.cause) {
                Err(Cause::Style { option }) if rules.style.widened(option) != rules.style => {
                    rules.style = rules.style.widened(option);
                }
                _ => return Ok(None),
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use railmask_engine::{Source, StyleOption};
    use railmask_protocol::Bytes;

    use super::*;
    use crate::inspector::{Output, Rules};

    #[test]
    fn what_the_first_release_allowed_by_default_is_allowed_by_a_wider_option() {
        let draft_7 = r##"{"$schema": "http://json-schema.org/draft-07/schema#", "$ref": "#/definitions/a", "maxLength": 1,
            "definitions": {"a": {}}}"##;
        let words = "start: \"a\" \"b\"\n%ignore \" \"";
        let cases = [
            (Source::Schema("{}".into()), "[1e999]".to_owned(), Some(StyleOption::Spelling)),
            (Source::Schema(draft_7.into()), r#""ab""#.into(), Some(StyleOption::ExtraKeys)),
            (Source::Regex(r"\d+".into()), "٢٠".into(), Some(StyleOption::Spelling)),
            (Source::Grammar(words.into()), format!("a{}b", " ".repeat(200)), Some(StyleOption::Whitespace)),
            (Source::Regex(r"\d+".into()), "20".into(), None),
            (Source::Regex(r"\d+".into()), "x".into(), None),
        ];
        for (source, text, option) in cases {
            let rules = Rules { source: Some(source), ..Rules::default() };
            let output = Output { text: Bytes(text.clone().into()), ..Output::default() };
            let style = RecordedStyle(Scene { rules, output }).answer(&mut Inspector::of_bytes().unwrap());
            assert_eq!(style, Ok(option.map(|option| Style::default().widened(option))), "{text}");
        }
    }
}
