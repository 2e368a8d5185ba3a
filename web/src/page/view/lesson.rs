//! The lesson's panel: what a step says, and the way from one step to the next.

use leptos::prelude::*;
use leptos::task::spawn_local;
use railmask_protocol::Prompt;
use railmask_protocol::site::{LessonStep, ListedLesson, Part};
use railmask_web::paths::Origin;
use railmask_web::text::counted;

use super::icons::Icon;
use super::task;
use super::widgets::{Button, all, group, heading, keyed, live, nothing, paragraph, prose, region, span, when};
use crate::app::App;
use crate::effect::effect;
use crate::lesson::{self, Sitting};
use crate::{documents, host};

pub fn view(app: App) -> AnyView {
    let look = move |look: fn(&Sitting) -> Option<&'static str>| app.sitting.read().as_ref().and_then(look);
    effect(move || {
        host::mark_page("data-highlight", look(|sitting| Some(class_of(sitting.current()?.highlight))));
        // With `:has` in its place, any change to the page would restyle every token of the path.
        host::mark_page("data-lesson", look(|_| Some("")));
        host::mark_page("data-veiled", app.shown_tokens.get().map(|_| ""));
        host::mark_page(
            "data-needs-tab",
            look(|sitting| {
                sitting.current().filter(|step| step.tab.is_some() || step.highlight == Part::Tab).map(|_| "")
            }),
        );
    });
    let place = move || {
        let sitting = app.sitting.read();
        sitting.as_ref().map(|sitting| (sitting.id.clone(), sitting.step, sitting.staged.is_some()))
    };
    keyed(place, move |_| app.sitting.get().map_or_else(nothing, |sitting| panel(app, &sitting)))
}

/// The class of the element that a part is.
fn class_of(part: Part) -> &'static str {
    match part {
        Part::Constraint => "constraint",
        Part::Style => "style",
        Part::Prompt => "prompt",
        Part::Sampling => "sampling",
        Part::Tools => "toolbar",
        Part::Path => "path",
        Part::Chart => "chart",
        Part::Step => "step",
        Part::WhyNot => "why-not",
        Part::Tab => "tabs",
    }
}

fn leave(app: App) {
    spawn_local(documents::come_back(app));
}

fn panel(app: App, sitting: &Sitting) -> AnyView {
    let leave = Button::icon(Icon::Close, "Leave the lesson").does(move || leave(app));
    let title = group("title", [heading(sitting.lesson.title.as_str()), leave]);
    let (body, ways) = match sitting.current() {
        Some(step) => (step_body(app, sitting, step), step_ways(app, sitting, step)),
        None => summary(app, sitting),
    };
    // The focus goes to what is new, so that a screen reader reads it and Tab leads on to the answers.
    if let Some(step) = sitting.current() {
        host::scroll_to("body > header", false);
        host::scroll_to(&format!("main .{} > :first-child", class_of(step.highlight)), false);
    }
    host::scroll_to(".lesson-body", true);
    let body = view! { <div class="lesson-body" tabindex="0" role="group" aria-label="Lesson step">{body}</div> };
    region("lesson", "Lesson", [title, body.into_any(), group("actions", [dots(app, sitting), ways])])
}

fn step_body(app: App, sitting: &Sitting, step: &LessonStep) -> AnyView {
    let (hint, then, hinted) = (step.hint.clone(), step.then.clone().unwrap_or_default(), RwSignal::new(false));
    let task = match (&sitting.staged, &step.predict, &step.goal) {
        (Some(staged), Some(prediction), _) => task::prediction(app, staged.clone(), prediction.clone()),
        (Some(staged), _, Some(goal)) => task::goal(app, staged.clone(), goal.clone()),
        _ => nothing(),
    };
    let after = keyed(
        move || (is_answered(app), hinted.get()),
        move |state| match (state, &hint) {
            ((true, _), _) => {
                host::scroll_to(".lesson .then", false);
                all([prose("then", &then), own_prompt(app)])
            }
            ((_, true), Some(hint)) => prose("remark", hint),
            (_, Some(_)) => Button::new("Give me a hint").class("link").does(move || hinted.set(true)),
            _ => nothing(),
        },
    );
    all([prose("say", &step.say), prose("ask", &step.ask), task, after])
}

/// With a model, the way from an answered step to a run of the learner's own under the same constraint.
fn own_prompt(app: App) -> AnyView {
    let begin = move || {
        // A step that shows no recording has no prompt, and so no box for one.
        if app.request(|request| request.prompt == Prompt::default()) {
            app.edit(|request| request.prompt = Prompt::user(None, ""));
        }
        app.mode.set(Origin::Live);
        host::scroll_to(".prompt textarea", true);
        app.say("Type a prompt, and press Run.", None);
    };
    let offer = move || Button::new("Try your own prompt").class("link").does(begin);
    when(move || app.runner.read().model().is_some(), offer)
}

fn is_answered(app: App) -> bool {
    app.sitting.read().as_ref().is_some_and(|sitting| sitting.answered)
}

fn step_ways(app: App, sitting: &Sitting, step: &LessonStep) -> AnyView {
    let (at, is_goal) = (sitting.step, step.goal.is_some());
    let again = move || Button::new("Start again").class("button quiet").does(move || lesson::go_to(app, at));
    let next = move |answered| {
        let button = if answered { Button::new("Next").class("button primary") } else { Button::new("Skip") };
        button.does(move || lesson::go_to(app, at + 1))
    };
    all([when(move || is_goal && !is_answered(app), again), keyed(move || is_answered(app), next)])
}

/// A button for each step, which also shows how it went.
fn dots(app: App, sitting: &Sitting) -> AnyView {
    let (open, count) = (sitting.step, sitting.answers.len());
    let dot = move |index: usize| {
        live(move || {
            let is_answered =
                app.sitting.read().as_ref().is_some_and(|it| it.answers.get(index).is_some_and(Option::is_some));
            let (class, state) = if is_answered { ("dot answered", ", answered") } else { ("dot", "") };
            Button::new((index + 1).to_string())
                .class(class)
                .name(format!("Lesson step {} of {count}{state}", index + 1))
                .pressed(move || index == open)
                .does(move || lesson::go_to(app, index))
        })
    };
    group("dots", (0..count).map(dot))
}

fn summary(app: App, sitting: &Sitting) -> (AnyView, AnyView) {
    let steps = || sitting.lesson.steps.iter().zip(&sitting.answers);
    let open = steps().filter(|(_, result)| result.is_none()).count();
    let predictions =
        || steps().filter(|(step, _)| step.predict.is_some()).filter_map(|(_, answer)| Some(answer.as_ref()?.right));
    let score = match predictions().count() {
        0 => String::new(),
        made => format!(
            "You got {} of {} right.",
            predictions().filter(|&right| right).count(),
            counted(made, "prediction")
        ),
    };
    let verdict = match open {
        0 => paragraph("verdict good", "✓ Lesson complete"),
        _ => paragraph("verdict", format!("{} still to answer", counted(open, "step"))),
    };
    let next = app.catalogue.read().lessons.iter().skip_while(|listed| listed.id != sitting.id).nth(1).cloned();
    let (coming, way) = match next {
        Some(ListedLesson { id, title, summary }) => (
            group("tile", [span("strong", format!("Next: {title}")), span("faint", summary)]),
            Button::new("Next lesson")
                .class("button primary")
                .does(move || spawn_local(lesson::start(app, id.clone(), 0))),
        ),
        None => (nothing(), Button::new("To the playground").class("button primary").does(move || leave(app))),
    };
    let again = Button::new("Take it again").class("link").does(move || lesson::start_over(app));
    (all([verdict, paragraph("", score), again, coming]), way)
}
