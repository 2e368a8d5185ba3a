//! What a lesson's step asks: a prediction to make, or a goal to reach. The worker judges both.

use std::sync::Arc;

use leptos::prelude::*;
use leptos::{ev, html};
use railmask_protocol::site::{Goal, Prediction};
use railmask_web::inspector::{Attempt, Choice, Condition, Form, Predict, Quiz, Scene, Slot};
use railmask_web::text::sentence;

use super::vocabularies;
use super::widgets::{Button, Entry, all, entry, group, keyed, named_group, nothing, paragraph, prose, span};
use crate::app::App;
use crate::effect::effect;
use crate::engine::Watch;
use crate::lesson::{self, Staged};
use crate::vocabulary;

pub fn prediction(app: App, staged: Arc<Staged>, prediction: Prediction) -> AnyView {
    let compares = prediction == Prediction::FewerTokens;
    let name = move |slot| vocabulary::is_settled(app, slot).then(|| app.loaded(slot).get().name);
    let at = Some(staged.at).filter(|&at| at != usize::MAX);
    let quiz = Watch::new(app.vocabulary_hash, move || {
        let Staged { rules, branch, at } = &*staged;
        let first = name(Slot::First)?;
        Some(Predict {
            prediction: prediction.clone(),
            scene: Scene { rules: rules.clone(), output: branch.output(*at) },
            whole: branch.output(usize::MAX),
            odds: branch.trace.steps.get(*at).and_then(|step| step.odds.clone()),
            fault: branch.fault().map(|fault| fault.message.clone()),
            names: (first, if compares { name(Slot::Second)? } else { String::new() }),
        })
    });
    let given = move || {
        let sitting = app.sitting.read();
        sitting.as_ref().and_then(|sitting| Some(sitting.answers.get(sitting.step)?.clone()?.given))
    };
    keyed(
        move || (quiz.get(), quiz.error(), given()),
        move |state| match state {
            (Some(quiz), _, Some(answer)) => judged(quiz, &answer),
            (Some(quiz), _, None) => asked(quiz.clone(), move |answer| {
                app.step.set(at);
                lesson::answer(app, quiz.accepts(&answer), answer);
            }),
            (_, error, _) => waiting(app, error),
        },
    )
}

fn waiting(app: App, error: Option<String>) -> AnyView {
    match error {
        Some(cause) => paragraph("remark bad", format!("The engine cannot check this. {}", sentence(&cause))),
        None => {
            let failures = [Slot::First, Slot::Second].map(|slot| vocabularies::failure(app, slot));
            all([paragraph("faint", "Waiting for the lesson's vocabulary…"), all(failures)])
        }
    }
}

fn label(choice: &Choice) -> AnyView {
    span(if choice.literal { "chip" } else { "" }, choice.label.as_str())
}

fn asked(Quiz { form, choices, .. }: Quiz, give: impl Fn(Vec<usize>) + Clone + 'static) -> AnyView {
    if let Form::Number(_) = form {
        let typed = RwSignal::new(String::new());
        let number = move || typed.read().trim().parse::<usize>().ok();
        let submit = move || number().map_or((), |number| give(vec![number]));
        let control =
            entry(Entry::Line(""), "Your answer", "a whole number", typed.into(), move |text| typed.set(text));
        let check =
            Button::new("Check").class("button primary").enabled(move || number().is_some()).does(submit.clone());
        let enter = move |event: ev::KeyboardEvent| (event.key() == "Enter").then(&submit).unwrap_or_default();
        return html::div().class("search").on(ev::keydown, enter).child(all([control, check])).into_any();
    }
    let taken = RwSignal::new(Vec::new());
    let choice = |(index, choice): (usize, &Choice)| {
        let (button, give) = (Button::with(label(choice)).class("choice"), give.clone());
        if form == Form::One {
            return button.does(move || give(vec![index]));
        }
        let is_taken = move || taken.read().contains(&index);
        let toggle = move || match is_taken() {
            true => taken.write().retain(|&other| other != index),
            false => taken.write().push(index),
        };
        button.pressed(is_taken).does(toggle)
    };
    let choices = named_group("choices", "Choices", all(choices.iter().enumerate().map(choice)));
    if form == Form::One {
        return choices;
    }
    let check = Button::new("Check").class("button primary").does(move || give(taken.get()));
    all([choices, group("title", [span("hint", "Tick all that apply."), check])])
}

fn judged(quiz: Quiz, answer: &[usize]) -> AnyView {
    let choice = |(index, choice): (usize, &Choice)| {
        let (class, sign) = if choice.right { ("judged right", "✓") } else { ("judged", "✕") };
        let taken = answer.contains(&index);
        // A wrong range that nobody chose has nothing to teach.
        if !(choice.right || taken || choice.literal) {
            return nothing();
        }
        let yours = match taken {
            true => span("badge", "your choice"),
            false if choice.right && quiz.form == Form::Several => span("badge", "you missed this"),
            false => nothing(),
        };
        group(class, [span("sign", sign), group("", [label(choice), yours, span("note", choice.note.as_str())])])
    };
    let verdict = match (quiz.accepts(answer), quiz.form, answer) {
        (true, ..) => paragraph("verdict good", "Right."),
        (_, Form::Number(_), [number]) => paragraph("verdict bad", format!("Not {number}.")),
        _ => paragraph("verdict bad", "Not quite."),
    };
    status([verdict, all(quiz.choices.iter().enumerate().map(choice)), prose("", &quiz.finding)])
}

fn status(parts: impl IntoIterator<Item = AnyView>) -> AnyView {
    html::div().class("result").attr("role", "status").child(all(parts)).into_any()
}

pub fn goal(app: App, staged: Arc<Staged>, goal: Goal) -> AnyView {
    let progress = Watch::new(app.vocabulary_hash, move || {
        // Until the editor's constraint has compiled, the scene is still under an earlier one.
        let scene = app
            .scene
            .get()
            .filter(|scene| scene.rules == *app.rules.read() && vocabulary::is_settled(app, Slot::First))?;
        let step = app.current.get().or_else(|| app.branch(|branch| branch.trace.steps.last().cloned()));
        let (whole, edited) = (app.branch(|branch| branch.output(usize::MAX)), scene.rules != staged.rules);
        Some(Attempt { goal: goal.clone(), scene, whole, step, edited })
    });
    let is_reached = |conditions: &[Condition]| conditions.iter().all(|condition| condition.met);
    // Once reached it stays so, wherever the learner looks next. Between two answers the last one stays.
    let conditions = Memo::new(move |before: Option<&Option<Vec<Condition>>>| match before.cloned().flatten() {
        Some(before) if is_reached(&before) => Some(before),
        before => progress.get().or(before),
    });
    effect(move || {
        if conditions.read().as_deref().is_some_and(is_reached) {
            lesson::answer(app, true, Vec::new());
        }
    });
    let line = |Condition { met, text }: &Condition| {
        let (class, sign) = if *met { ("judged right", "✓") } else { ("judged open", "○") };
        group(class, [span("sign", sign), prose("", text)])
    };
    status([keyed(
        move || (conditions.get(), progress.error()),
        move |state| match state {
            (Some(conditions), _) if is_reached(&conditions) => {
                all([paragraph("verdict good", "Done."), all(conditions.iter().map(line))])
            }
            (Some(conditions), None) => all([paragraph("faint", "So far:"), all(conditions.iter().map(line))]),
            (_, error) => waiting(app, error),
        },
    )])
}
