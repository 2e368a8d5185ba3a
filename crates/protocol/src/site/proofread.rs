//! Validates a lesson file, so that its author finds a mistake before a class does.

use railmask_engine::{Constraint, Source, Style};
use serde::Deserialize;
use serde_json::value::RawValue;

use super::{Goal, Lesson, LessonStep, Prediction, Range, Stage};
use crate::{Step, Trace};

/// A fault, and its place in the lesson's file.
#[derive(Debug, PartialEq, Eq)]
pub struct LessonError {
    pub line: usize,
    pub column: usize,
    pub message: String,
}

impl From<serde_json::Error> for LessonError {
    fn from(error: serde_json::Error) -> Self {
        let (line, column, message) = (error.line(), error.column(), error.to_string());
        let message = message.strip_suffix(&format!(" at line {line} column {column}")).unwrap_or(&message).into();
        Self { line, column: column.max(1), message }
    }
}

/// A recording that a lesson names.
#[derive(Clone, Copy, Debug)]
pub enum Recording<'a> {
    Example(&'a str),
    File(&'a str),
}

/// Parses a lesson, and checks each step against its constraint and its recording, which `open` fetches.
pub fn proofread(text: &str, mut open: impl FnMut(Recording) -> Result<Trace, String>) -> Result<Lesson, LessonError> {
    /// The parts of a lesson as slices of its text, which give an error its line and column.
    #[derive(Deserialize)]
    #[serde(expecting = "a lesson: an object with a version, a title and steps")]
    struct Outline<'a> {
        #[serde(borrow)]
        version: &'a RawValue,
        #[serde(borrow, default)]
        steps: Vec<&'a RawValue>,
    }
    let fault = |part: &RawValue, message: String| {
        let before = &text[..part.get().as_ptr().addr() - text.as_ptr().addr()];
        let column = before.rsplit('\n').next().unwrap_or_default().chars().count() + 1;
        LessonError { line: before.matches('\n').count() + 1, column, message }
    };

    let outline: Outline = serde_json::from_str(text)?;
    if outline.version.get() != Lesson::VERSION.to_string() {
        let (theirs, ours) = (outline.version, Lesson::VERSION);
        return Err(fault(theirs, format!("this lesson has version {theirs}, and this Railmask reads version {ours}")));
    }
    let lesson: Lesson = serde_json::from_str(text)?;
    if lesson.title.trim().is_empty() || lesson.steps.is_empty() {
        return Err(LessonError { line: 1, column: 1, message: "a lesson needs a title and at least one step".into() });
    }
    let mut shown = None;
    for (index, (step, written)) in lesson.steps.iter().zip(outline.steps).enumerate() {
        let here = |cause: String| fault(written, format!("step {}: {cause}", index + 1));
        if let Some(stage) = &step.show {
            shown = Some(set_up(stage, &mut open).map_err(here)?);
        }
        let path = shown.as_ref().ok_or_else(|| here("the first step needs `show`".into()))?;
        check_step(step, path.as_deref()).map_err(here)?;
    }
    Ok(lesson)
}

/// Validates a stage, and returns its recorded steps, or `None` if its output is written by hand.
fn set_up(stage: &Stage, open: impl FnOnce(Recording) -> Result<Trace, String>) -> Result<Option<Vec<Step>>, String> {
    let trace = match (&stage.example, &stage.trace, stage.sources().count()) {
        (Some(id), None, 0) => Some(open(Recording::Example(id))?),
        (None, Some(file), 0) => Some(open(Recording::File(file))?),
        (None, None, 1) => None,
        _ => {
            return Err(
                "`show` needs exactly one of `example`, `trace`, `schema`, `regex`, `grammar` and `choice`".into()
            );
        }
    };
    let request = stage.request(trace.as_ref().map(|trace| &trace.header.request));
    let compile = |source| Constraint::compile_with_documents(source, &request.style, &request.documents);
    let constraint = request.constraint.as_ref().map(compile).transpose();
    let constraint = constraint.map_err(|error| format!("its constraint does not compile: {error}"))?;
    match (trace, &stage.text) {
        (Some(_), None) if stage.style.is_some() => {
            Err("a recording has the style that it was made under; add `text` to write by hand under another".into())
        }
        (Some(trace), None) => Ok(Some(trace.steps)),
        (_, text) => match constraint.zip(text.as_ref()).map(|(constraint, text)| constraint.position(text.as_bytes()))
        {
            Some(Err(rejection)) => Err(format!("no valid output starts with `text`: {rejection}")),
            _ => Ok(None),
        },
    }
}

fn check_step(step: &LessonStep, recorded: Option<&[Step]>) -> Result<(), String> {
    match (step.at, recorded.map(<[Step]>::len)) {
        (Some(_), None) => return Err("`at` needs a recording; a path made by hand is shown at its end".into()),
        (Some(at), Some(len)) if !(1..=len.max(1)).contains(&at) => {
            return Err(format!("`at` is {at}, and the recording has steps 1 to {len}"));
        }
        _ => {}
    }
    let selected = recorded.and_then(|steps| steps.get(step.at.unwrap_or(1) - 1));
    match (&step.predict, &step.goal) {
        (Some(Prediction::MayFollow(texts) | Prediction::Matches(texts)), None) if texts.len() < 2 => {
            Err("`predict` needs at least two texts to choose from".into())
        }
        (Some(Prediction::Removed | Prediction::FirstChoice | Prediction::FirstAllowed), None)
            if selected.is_none_or(|step| step.odds.is_none()) =>
        {
            Err("this prediction is about probabilities, so it needs a step that a model recorded".into())
        }
        (Some(_), None) => Ok(()),
        (None, Some(goal)) => check_goal(goal, recorded.unwrap_or_default()),
        _ => Err("it needs exactly one of `predict` and `goal`".into()),
    }
}

fn check_goal(goal: &Goal, recorded: &[Step]) -> Result<(), String> {
    if *goal == Goal::default() {
        return Err("`goal` needs at least one condition".into());
    }
    for (name, regex) in [("token", &goal.token), ("output", &goal.output)] {
        let compiled = regex.clone().map(|regex| Constraint::compile(&Source::Regex(regex), &Style::default()));
        compiled.transpose().map_err(|error| format!("the regex of `{name}` does not compile: {error}"))?;
    }
    for (name, range) in [("allowed", goal.allowed), ("allowed_share", goal.allowed_share)] {
        if matches!(range, Some(Range { min: Some(min), max: Some(max) }) if min > max) {
            return Err(format!("`min` of `{name}` is above its `max`"));
        }
    }
    if goal.allowed_share.is_some_and(|range| range.min > Some(1.0)) {
        return Err("`allowed_share` runs from 0 to 1".into());
    }
    if let Some(language) = &goal.language {
        let source =
            language.source().ok_or("`language` needs exactly one of `schema`, `regex`, `grammar` and `choice`")?;
        Constraint::compile(&source, &Style::default())
            .map_err(|error| format!("the constraint of `language` does not compile: {error}"))?;
    }
    if let Some(text) = goal.accepts.iter().find(|text| goal.rejects.contains(text)) {
        return Err(format!("{text:?} is in both `accepts` and `rejects`"));
    }
    let fits = |step: &Step| {
        goal.kind.is_none_or(|kind| kind == step.kind)
            && goal.removed.is_none_or(|range| step.odds.as_ref().is_some_and(|odds| range.contains(odds.removed)))
    };
    if (goal.kind.is_some() || goal.removed.is_some()) && !recorded.iter().any(fits) {
        return Err("no recorded step has this `kind` and `removed` (which runs from 0 to 1)".into());
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use std::path::Path;

    use serde_json::{Value, json};

    use super::*;
    use crate::site::Example;

    fn read(text: &str) -> Result<Lesson, LessonError> {
        proofread(text, |recording| {
            let name = match recording {
                Recording::Example(id) => Example::file(id),
                Recording::File(name) => crate::site::ListedLesson::beside(name),
            };
            let text = std::fs::read_to_string(Path::new("../../web").join(&name)).map_err(|_| format!("no {name}"))?;
            Trace::from_json(&text).map_err(|error| error.to_string())
        })
    }

    /// The fault of a lesson whose one step, on line 2, is a sound one with these changes.
    #[track_caller]
    fn refused(changes: Value, cause: &str) {
        let mut step = json!({"show": {"regex": "a+"}, "highlight": "path", "say": "", "ask": "", "predict": "ending"});
        step.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
        let error = read(&format!("{{\"version\": 1, \"title\": \"T\", \"steps\": [\n{step}]}}")).unwrap_err();
        assert!(error.line == 2 && error.message.contains(cause), "{error:?}");
    }

    #[test]
    fn every_built_in_lesson_is_sound() {
        let files = std::fs::read_dir("../../web/lessons").unwrap().map(|entry| entry.unwrap().path());
        let lessons: Vec<_> = files.filter(|path| path.to_string_lossy().ends_with(".lesson.json")).collect();
        assert_eq!(lessons.len(), 9);
        for path in lessons {
            assert_eq!(read(&std::fs::read_to_string(&path).unwrap()).err(), None, "{}", path.display());
        }
    }

    #[test]
    fn a_misspelling_is_refused_with_the_spellings_that_exist() {
        refused(json!({"hnit": ""}), "unknown field `hnit`, expected one of `show`");
        refused(json!({"highlight": "paht"}), "unknown variant `paht`, expected one of `constraint`");
        refused(json!({"show": {"regex": "a", "style": {"whitespace": "some"}}}), "bounded");
    }

    #[test]
    fn a_stage_that_cannot_be_set_up_is_refused() {
        refused(json!({"show": null}), "step 1: the first step needs `show`");
        refused(json!({"show": {"example": "poem", "regex": "a"}}), "exactly one of `example`");
        refused(json!({"show": {"example": "pome"}}), "no gallery/pome");
        refused(json!({"show": {"schema": {"type": "strnig"}}}), "does not compile");
        refused(json!({"show": {"regex": "a+", "text": "b"}}), "no valid output starts with `text`");
        refused(json!({"show": {"example": "poem", "style": {}}}), "add `text`");
        refused(json!({"at": 1}), "`at` needs a recording");
        refused(json!({"show": {"example": "rating"}, "at": 0}), "`at` is 0, and the recording has steps 1 to 7");
        refused(json!({"show": {"example": "rating"}, "at": 8}), "`at` is 8");
    }

    #[test]
    fn a_question_that_has_no_answer_is_refused() {
        refused(json!({"predict": null}), "exactly one of `predict` and `goal`");
        refused(json!({"goal": {"complete": true}}), "exactly one of `predict` and `goal`");
        refused(json!({"predict": "removed"}), "a step that a model recorded");
        refused(json!({"predict": {"matches": ["a"]}}), "at least two texts");
        let goal = |goal: Value| json!({"show": {"example": "rating"}, "predict": null, "goal": goal});
        refused(goal(json!({})), "at least one condition");
        refused(goal(json!({"token": "("})), "the regex of `token`");
        refused(goal(json!({"allowed": {"min": 2, "max": 1}})), "above its `max`");
        refused(goal(json!({"accepts": ["a"], "rejects": ["a"]})), "in both");
        refused(goal(json!({"allowed_share": {"min": 90}})), "from 0 to 1");
        refused(goal(json!({"language": {}})), "`language` needs exactly one");
        refused(goal(json!({"language": {"regex": "("}})), "`language` does not compile");
        refused(goal(json!({"kind": "steered"})), "no recorded step");
        refused(goal(json!({"removed": {"min": 90}})), "from 0 to 1");
    }

    #[test]
    fn another_version_is_told_from_a_damaged_file() {
        let later = read("{\"chapters\": [],\n  \"version\": 2}").unwrap_err();
        assert_eq!((later.line, later.column), (2, 14));
        assert_eq!(later.message, "this lesson has version 2, and this Railmask reads version 1");
        let cut = read("{\"version\": 1,\n\"title\": \"T").unwrap_err();
        assert_eq!((cut.line, cut.message.as_str()), (2, "EOF while parsing a string"));
    }
}
