//! A lesson's prediction, turned into choices. What is right comes from the engine, or from a model's recorded odds.

use railmask_protocol::site::Prediction;
use railmask_protocol::{Candidate, Odds};
use serde::{Deserialize, Serialize};

use super::{Inspector, Output, Question, Scene, message};
use crate::text::{counted, grouped, percent, sentence, visible};

/// How many of the model's candidates are offered.
const OFFERED: usize = 4;

/// What is the answer to this prediction?
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Predict {
    pub prediction: Prediction,
    /// The output before the selected step.
    pub scene: Scene,
    pub whole: Output,
    /// What the model thought at that step.
    pub odds: Option<Odds>,
    /// Why the run failed, if it did.
    pub fault: Option<String>,
    /// The names of the two vocabularies.
    pub names: (String, String),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Quiz {
    pub form: Form,
    pub choices: Vec<Choice>,
    /// The truth in a sentence, to be shown after the answer.
    pub finding: String,
}

/// How a quiz is answered.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Form {
    One,
    Several,
    /// With this number, and no choices.
    Number(usize),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Choice {
    pub label: String,
    /// Whether the label is a piece of output, not words.
    pub literal: bool,
    pub right: bool,
    /// Why, to be shown after the answer.
    pub note: String,
}

impl Quiz {
    /// Whether an answer is right: the indices of the choices taken in any order, or the one number.
    pub fn accepts(&self, answer: &[usize]) -> bool {
        match self.form {
            Form::Number(number) => answer == [number],
            _ => self.choices.iter().enumerate().all(|(index, choice)| choice.right == answer.contains(&index)),
        }
    }

    fn one_of(labels: &[&str], right: usize, finding: String) -> Self {
        let choice = |(index, label): (usize, &&str)| Choice {
            label: (*label).into(),
            literal: false,
            right: index == right,
            note: String::new(),
        };
        Self { form: Form::One, choices: labels.iter().enumerate().map(choice).collect(), finding }
    }

    fn number(number: usize, finding: String) -> Self {
        Self { form: Form::Number(number), choices: Vec::new(), finding }
    }

    /// The texts against which `objection` finds nothing are right.
    fn texts(texts: &[String], objection: &dyn Fn(&[u8]) -> Option<String>) -> Self {
        let choice = |text: &String| {
            let why = objection(text.as_bytes());
            let note = why.as_deref().map(sentence).unwrap_or_default();
            Choice { label: visible(text.as_bytes()), literal: true, right: why.is_none(), note }
        };
        Self { form: Form::Several, choices: texts.iter().map(choice).collect(), finding: String::new() }
    }

    fn likeliest(candidates: &[Candidate]) -> Self {
        let mut choices = Vec::<Choice>::new();
        for Candidate { token, logprob, masked } in candidates.iter().take(OFFERED) {
            let (label, right) = (visible(&token.bytes.0), *logprob >= candidates[0].logprob);
            let note = percent(logprob.exp()) + if *masked { ", and masked" } else { "" };
            // In the order of their text, so that the place gives nothing away.
            let place = choices.partition_point(|choice| choice.label < label);
            choices.insert(place, Choice { label, literal: true, right, note });
        }
        Self { form: Form::One, choices, finding: String::new() }
    }
}

impl Question for Predict {
    const NAME: &'static str = "predict";
    type Answer = Quiz;

    fn answer(self, inspector: &mut Inspector) -> Result<Quiz, String> {
        let Self { prediction, scene, whole, odds, fault, names: (first, second) } = self;
        let constraint = inspector.constraint(&scene.rules)?;
        let odds = odds.ok_or("no model has recorded this step");
        Ok(match prediction {
            Prediction::MayFollow(texts) => Quiz::texts(&texts, &|text| {
                constraint.position(&[&scene.output.text.0, text].concat()).err().map(message)
            }),
            Prediction::Matches(texts) => Quiz::texts(&texts, &|text| constraint.check(text).err().map(message)),
            Prediction::AllowedCount => {
                let (allowed, all) = (inspector.allowed(&scene)?, inspector.vocabulary.len());
                let labels = ["Under 10", "10 to 99", "100 to 999", "1,000 to 9,999", "10,000 or more"];
                let finding = format!("The mask allows {} of {}.", grouped(allowed), counted(all, "token"));
                Quiz::one_of(&labels, allowed.max(1).ilog10().min(4) as usize, finding)
            }
            Prediction::TokenCount => {
                let tokens = inspector.ids(&whole)?.len();
                let characters = counted(String::from_utf8_lossy(&whole.text.0).chars().count(), "character");
                let bytes = counted(whole.text.0.len(), "byte");
                Quiz::number(tokens, format!("{characters}, {bytes}, and {} of {first}.", counted(tokens, "token")))
            }
            Prediction::FinishCount => {
                let ids = inspector.guide_at(&scene)?.finishing_tokens();
                let tokens: String =
                    ids.iter().map(|&id| format!(" `{}`", visible(&inspector.token(id).bytes.0))).collect();
                Quiz::number(ids.len(), format!("The engine finishes in {}:{tokens}", counted(ids.len(), "token")))
            }
            Prediction::FewerTokens => {
                let (ours, theirs) = (inspector.ids(&whole)?.len(), inspector.second()?.ids(&whole)?.len());
                let right = if ours == theirs { 2 } else { usize::from(theirs < ours) };
                let finding = format!("{first}: {}. {second}: {}.", counted(ours, "token"), counted(theirs, "token"));
                Quiz::one_of(&[&first, &second, "Neither"], right, finding)
            }
            Prediction::Removed => {
                let removed = odds?.removed;
                let labels = ["Under 10%", "10% to 50%", "50% to 90%", "Over 90%"];
                let right = [0.1, 0.5, 0.9].iter().filter(|&&bound| removed >= bound).count();
                Quiz::one_of(&labels, right, format!("The mask removed {} of the probability.", percent(removed)))
            }
            Prediction::FirstChoice => Quiz::likeliest(&odds?.before),
            Prediction::FirstAllowed => Quiz::likeliest(&odds?.after),
            Prediction::Ending => {
                let tokens = counted(inspector.ids(&whole)?.len(), "token");
                let (right, finding) = match (fault, constraint.check(&whole.text.0)) {
                    (Some(fault), _) => (2, sentence(&fault)),
                    (_, Err(why)) => (1, format!("It stops after {tokens}. {}", sentence(&why.message))),
                    (_, Ok(())) => (0, format!("After {tokens}, the output is whole and valid.")),
                };
                Quiz::one_of(&["Whole and valid", "Cut short, and not valid", "With an error"], right, finding)
            }
        })
    }
}

#[cfg(test)]
pub(super) mod tests {
    use railmask_engine::{Source, TokenKind, Vocabulary};
    use railmask_protocol::Bytes;

    use super::*;
    use crate::inspector::Rules;
    use crate::paths::tests::token;

    /// The bytes, and `ab`.
    pub fn inspector() -> Inspector {
        let text =
            (0..=u8::MAX).map(|byte| vec![byte]).chain([b"ab".to_vec()]).map(|bytes| (bytes, TokenKind::Ordinary));
        Inspector::new(Vocabulary::new(text.chain([(b"<end>".to_vec(), TokenKind::End)])).unwrap())
    }

    pub fn scene(regex: &str, text: &str) -> Scene {
        let rules = Rules { source: Some(Source::Regex(regex.into())), ..Rules::default() };
        Scene { rules, output: Output { text: Bytes(text.into()), ..Output::default() } }
    }

    fn predict(prediction: Prediction, regex: &str, text: &str) -> Predict {
        let scene = scene(regex, text);
        let candidate =
            |(text, share): (&str, f32)| Candidate { token: token(text), logprob: share.ln(), masked: false };
        let (before, after) =
            ([("z", 0.6), ("b", 0.3)].map(candidate).into(), [("b", 0.8), ("c", 0.2)].map(candidate).into());
        let odds = Some(Odds { logprob: 0.0, removed: 0.6, allowed: 2, before, after });
        Predict { prediction, whole: scene.output.clone(), scene, odds, fault: None, names: ("A".into(), "B".into()) }
    }

    /// The right choices, or the number.
    fn truth(question: Predict) -> Vec<String> {
        match question.answer(&mut inspector()).unwrap() {
            Quiz { form: Form::Number(number), .. } => vec![number.to_string()],
            quiz => quiz.choices.into_iter().filter(|choice| choice.right).map(|choice| choice.label).collect(),
        }
    }

    #[test]
    fn the_answer_follows_the_constraint_and_the_vocabulary() {
        let texts = || ["a", "b", "ab"].map(String::from).to_vec();
        for (prediction, regex, text, right) in [
            (Prediction::MayFollow(texts()), "xab", "x", &["a", "ab"][..]),
            (Prediction::Matches(texts()), "a?b", "", &["b", "ab"]),
            (Prediction::AllowedCount, "[0-8]", "", &["Under 10"]),
            (Prediction::AllowedCount, "[0-9]", "", &["10 to 99"]),
            (Prediction::TokenCount, ".*", "abé", &["3"]),
            (Prediction::FinishCount, "xabc", "x", &["2"]),
            (Prediction::FewerTokens, ".*", "ab", &["A"]),
            (Prediction::FewerTokens, ".*", "ba", &["Neither"]),
            (Prediction::Ending, "ab", "ab", &["Whole and valid"]),
            (Prediction::Ending, "ab", "a", &["Cut short, and not valid"]),
        ] {
            assert_eq!(truth(predict(prediction, regex, text)), right, "{regex} after {text:?}");
        }
    }

    #[test]
    fn probabilities_come_from_the_recording_or_not_at_all() {
        assert_eq!(truth(predict(Prediction::Removed, "b", "")), ["50% to 90%"]);
        assert_eq!(truth(predict(Prediction::FirstChoice, "b", "")), ["z"]);
        assert_eq!(truth(predict(Prediction::FirstAllowed, "b", "")), ["b"]);
        assert_eq!(
            truth(Predict { fault: Some("NaN".into()), ..predict(Prediction::Ending, "b", "") }),
            ["With an error"]
        );
        assert!(Predict { odds: None, ..predict(Prediction::Removed, "b", "") }.answer(&mut inspector()).is_err());
    }

    #[test]
    fn an_answer_needs_every_right_choice_and_no_other() {
        let texts = ["a", "b", "ab"].map(String::from).to_vec();
        let quiz = predict(Prediction::Matches(texts), "a?b", "").answer(&mut inspector()).unwrap();
        assert_eq!([&[2, 1][..], &[1], &[0, 1, 2]].map(|answer| quiz.accepts(answer)), [true, false, false]);
    }
}
