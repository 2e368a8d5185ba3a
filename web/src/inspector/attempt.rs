//! A lesson's goal, held against what the learner has done so far.

use railmask_engine::{Constraint, Source, Style, Whitespace};
use railmask_protocol::Step;
use railmask_protocol::site::Goal;
use serde::{Deserialize, Serialize};

use super::{Inspector, Output, Question, Rules, Scene, language, message};
use crate::paths::word_for;
use crate::text::{counted, percent, sentence, visible};

/// Which of the goal's conditions hold?
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Attempt {
    pub goal: Goal,
    /// The output before the selected step, under the editor's constraint.
    pub scene: Scene,
    pub whole: Output,
    /// The selected step; at the end of a path, its last.
    pub step: Option<Step>,
    /// Whether the editor's constraint is no longer the lesson's.
    pub edited: bool,
}

/// How one condition stands.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Condition {
    pub met: bool,
    /// What the engine sees.
    pub text: String,
}

impl Question for Attempt {
    const NAME: &'static str = "attempt";
    type Answer = Vec<Condition>;

    fn answer(self, inspector: &mut Inspector) -> Result<Vec<Condition>, String> {
        let Self { goal, scene, whole, step, edited } = self;
        let constraint = inspector.constraint(&scene.rules)?;
        let position = inspector.position(&Scene { rules: scene.rules.clone(), output: whole.clone() })?;
        let mut conditions = Vec::new();
        let mut note = |met, text: String| conditions.push(Condition { met, text });
        if edited && !goal.is_edit() {
            note(false, "The constraint is no longer the lesson's. “Start again” brings that back.".into());
        }
        if let (Err(why), false) = (&position, goal.is_edit()) {
            note(false, format!("The output has left the constraint. {}", sentence(&why.message)));
            return Ok(conditions);
        }
        if let Some(regex) = &goal.token {
            match step.as_ref().map(|step| &step.token.bytes.0) {
                Some(bytes) => {
                    let met = matches(regex, bytes)?;
                    note(met, format!("`{}` is {}such a token", visible(bytes), if met { "" } else { "not " }));
                }
                None => note(false, "There is no token yet".into()),
            }
        }
        if let Some(kind) = goal.kind {
            let actual = step.as_ref().map(|step| step.kind);
            note(actual == Some(kind), format!("This step is {}", actual.map_or("not taken yet", word_for)));
        }
        if let Some(range) = goal.allowed {
            let allowed = inspector.allowed(&scene)?;
            note(range.contains(allowed as f32), format!("This step allows {}", counted(allowed, "token")));
        }
        if let Some(range) = goal.allowed_share {
            let share = inspector.allowed(&scene)? as f32 / inspector.vocabulary.len() as f32;
            note(range.contains(share), format!("This step allows {} of the vocabulary", percent(share)));
        }
        if let Some(range) = goal.removed {
            match step.and_then(|step| step.odds) {
                Some(odds) => {
                    note(range.contains(odds.removed), format!("The mask removed {} here", percent(odds.removed)))
                }
                None => note(false, "No model has recorded this step".into()),
            }
        }
        let not_yet = |met| if met { "" } else { "not yet " };
        if let Some(regex) = &goal.output {
            let met = matches(regex, &whole.text.0)?;
            note(met, format!("The output is {}what was asked for", not_yet(met)));
        }
        if goal.complete {
            let met = position.is_ok_and(|position| position.complete);
            note(met, format!("The output is {}whole and valid", not_yet(met)));
        }
        for (texts, wanted) in [(&goal.accepts, true), (&goal.rejects, false)] {
            for text in texts {
                let met = constraint.matches(text.as_bytes()) == wanted;
                let verdict = if wanted { "accepted" } else { "refused" };
                note(met, format!("`{}` is {}{verdict}", visible(text.as_bytes()), not_yet(met)));
            }
        }
        if let Some(wanted) = goal.language.and_then(|language| language.source()) {
            // The layout of JSON is no part of what is asked for.
            let style = Style { whitespace: Whitespace::Compact, ..Style::default() };
            let mut compile = |source| {
                let documents = scene.rules.documents.clone();
                inspector.constraint(&Rules { source, style: style.clone(), documents, ..Rules::default() })
            };
            let (ours, wanted) = (compile(scene.rules.source.clone())?, compile(Some(wanted))?);
            match language::difference([&ours, &wanted], &Inspector::of_bytes()?.vocabulary).map_err(message)? {
                None => note(true, "No text was found on which it differs from what was asked for".into()),
                Some((text, is_allowed)) => {
                    let text = if text.is_empty() { "The empty text".into() } else { format!("`{}`", visible(&text)) };
                    note(
                        false,
                        text + if is_allowed {
                            " is accepted, and should not be"
                        } else {
                            " is refused, and should not be"
                        },
                    );
                }
            }
        }
        Ok(conditions)
    }
}

fn matches(regex: &str, text: &[u8]) -> Result<bool, String> {
    Ok(Constraint::compile(&Source::Regex(regex.into()), &Style::default()).map_err(message)?.matches(text))
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::inspector::quiz::tests::{inspector, scene};
    use crate::paths::tests::recorded;

    /// Under `a+b`, at the end of a text whose last step is a free `a` with 60% removed.
    fn attempt(goal: Value, text: &str) -> Attempt {
        let (scene, step) = (scene("a+b", text), recorded(&[("a", 0.6)]).trace.steps.pop());
        Attempt { goal: serde_json::from_value(goal).unwrap(), whole: scene.output.clone(), scene, step, edited: false }
    }

    fn reached(attempt: Attempt) -> bool {
        attempt.answer(&mut inspector()).unwrap().iter().all(|condition| condition.met)
    }

    #[test]
    fn each_condition_can_hold_and_can_fail() {
        for (met, unmet) in [
            (json!({"token": "[ab]"}), json!({"token": "aa"})),
            (json!({"kind": "free"}), json!({"kind": "forced"})),
            (json!({"allowed": {"min": 3, "max": 3}}), json!({"allowed": {"max": 2}})),
            (json!({"allowed_share": {"max": 0.02}}), json!({"allowed_share": {"min": 0.9}})),
            (json!({"language": {"regex": "a*ab"}}), json!({"language": {"regex": "a{1,9}b"}})),
            (json!({"removed": {"min": 0.5}}), json!({"removed": {"min": 0.7}})),
            (json!({"output": "a{2}"}), json!({"output": "a"})),
            (json!({"accepts": ["ab"], "rejects": ["a"]}), json!({"accepts": ["ab"], "rejects": ["aab"]})),
        ] {
            assert!(reached(attempt(met.clone(), "aa")), "{met}");
            assert!(!reached(attempt(unmet.clone(), "aa")), "{unmet}");
        }
        assert_eq!(["aab", "aa"].map(|text| reached(attempt(json!({"complete": true}), text))), [true, false]);
    }

    #[test]
    fn a_goal_is_not_reached_by_leaving_or_changing_the_constraint() {
        assert!(!reached(attempt(json!({"token": "a"}), "ba")));
        assert!(!reached(Attempt { edited: true, ..attempt(json!({"complete": true}), "ab") }));
        assert!(reached(Attempt { edited: true, ..attempt(json!({"accepts": ["ab"]}), "ba") }));
    }
}
