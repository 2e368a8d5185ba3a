//! The selected step: where the output stands, and what was allowed there.

use leptos::html;
use leptos::prelude::*;
use railmask_engine::Counter;
use railmask_protocol::{Step, StepKind};
use railmask_web::inspector::{Inspection, Slot, WhyNot};
use railmask_web::paths::{Branch, Origin, is_unmeasured, word_for};
use railmask_web::text::{grouped, percent, quoted, sentence};

use super::icons::Icon;
use super::reasons::reason;
use super::widgets::{
    Button, Entry, all, chip, entry, group, keyed, live, live_text, nothing, paragraph, region, span, when,
};
use super::{candidates, chips, tokens};
use crate::app::App;
use crate::engine::Watch;
use crate::manual;
use crate::runs;

pub fn view(app: App) -> AnyView {
    let has_odds = move || app.current.read().as_ref().is_some_and(|step| step.odds.is_some());
    let choices = move |has_odds| if has_odds { candidates::view(app) } else { tokens::picker(app) };
    region(
        "card step",
        "Step",
        [
            title(app),
            group(
                "scrolls",
                [
                    keyed(move || (app.inspection.get(), app.inspection.error()), move |state| facts(app, state)),
                    keyed(has_odds, choices),
                ],
            ),
            why_not(app),
        ],
    )
}

fn title(app: App) -> AnyView {
    let number = live_text(move || format!("Step {}", grouped(app.cursor.get() + 1)));
    let taken = live(move || {
        app.current.read().as_ref().map_or_else(|| span("faint", "What may come next?"), |step| taken(app, step))
    });
    let open = move || app.inspection.get().is_some();
    group(
        "title",
        [
            group(
                "stepper",
                [
                    Button::icon(Icon::Previous, "Previous step")
                        .enabled(move || app.cursor.get() > 0)
                        .does(move || app.step_by(-1)),
                    html::h2().child(number).into_any(),
                    Button::icon(Icon::Next, "Next step")
                        .enabled(move || app.cursor.get() < app.branch(Branch::tip))
                        .does(move || app.step_by(1)),
                ],
            ),
            group("outcome", [taken]),
            group(
                "ways",
                [
                    when(
                        move || app.branch(|branch| branch.origin != Origin::Manual),
                        move || {
                            Button::new("Go on by hand")
                                .class("button small")
                                .enabled(open)
                                .does(move || manual::take_over(app))
                        },
                    ),
                    when(
                        move || runs::can_go_on(app),
                        move || {
                            Button::new("Let the model go on")
                                .class("button small")
                                .enabled(move || open() && app.is_runnable())
                                .once()
                                .does(move || runs::fork(app, None))
                        },
                    ),
                ],
            ),
        ],
    )
}

fn taken(app: App, step: &Step) -> AnyView {
    let kind = chips::kind_of(app, app.cursor.get(), step);
    let story = match kind {
        StepKind::Forced => "forced",
        _ if step.chosen && step.odds.is_none() => "written by hand",
        _ if step.chosen => "picked by hand",
        _ if is_unmeasured(step) => "written by a model, with no probabilities here",
        StepKind::Free => "free",
        StepKind::Overruled => "overruled",
        StepKind::Steered => "steered by the budget",
    };
    all([html::span().class(word_for(kind)).child(chip("chip", &step.token)).into_any(), span("story", story)])
}

fn fact(name: impl Into<String>, value: AnyView) -> AnyView {
    group("fact", [html::dt().child(name.into()).into_any(), html::dd().child(value).into_any()])
}

fn counter(Counter { name, value, min, max, .. }: &Counter) -> AnyView {
    let number = |count: u64| usize::try_from(count).map_or_else(|_| count.to_string(), grouped);
    let bounds = match (*min, *max) {
        (0, None) => String::new(),
        (min, None) => format!(" of at least {}", number(min)),
        (0, Some(max)) => format!(" of at most {}", number(max)),
        (min, Some(max)) if min == max => format!(" of {}", number(max)),
        (min, Some(max)) => format!(" of {} to {}", number(min), number(max)),
    };
    fact(name, all([span("figure", number(*value)), span("faint", bounds)]))
}

fn facts(app: App, state: (Option<Inspection>, Option<String>)) -> AnyView {
    let Inspection { position, allowed, .. } = match state {
        (Some(inspection), _) => inspection,
        (_, Some(cause)) => {
            return paragraph("remark bad", format!("The output cannot get this far. {}", sentence(&cause)));
        }
        _ => return nothing(),
    };
    let allowed = live(move || {
        let (hash, size) = app.branch(|branch| {
            (branch.trace.header.model.vocabulary_hash.clone(), branch.trace.header.model.vocabulary_size)
        });
        // A trace knows the count for its own vocabulary, even when that is not the one loaded.
        let recorded =
            app.current.read().as_ref().and_then(|step| step.odds.as_ref()).map(|odds| odds.allowed as usize);
        let insisted =
            app.edited.get() || app.slot(Slot::First).choice.read().is_some() || app.sitting.read().is_some();
        let recorded = recorded.filter(|_| hash != app.vocabulary_hash.get() && !insisted);
        match recorded
            .map(|count| (count, size))
            .ok_or(())
            .or(allowed.clone().map(|count| (count, app.vocabulary.read().info.vocabulary_size)))
        {
            Ok((count, size)) => {
                all([span("figure", grouped(count)), span("faint", format!(" of {} tokens", grouped(size as usize)))])
            }
            Err(cause) => span("faint", sentence(&cause)),
        }
    });
    let removed = live(move || {
        let removed = app.current.read().as_ref().and_then(|step| step.odds.as_ref()).map(|odds| odds.removed);
        removed
            .filter(|_| !app.edited.get())
            .map_or_else(nothing, |removed| fact("Removed", span("figure", percent(removed))))
    });
    let taken = live(move || {
        let logprob = app.current.read().as_ref().and_then(|step| step.odds.as_ref()).map(|odds| odds.logprob);
        logprob.map_or_else(nothing, |logprob| {
            fact("This token", all([span("figure", percent(logprob.exp())), span("faint", " before the mask")]))
        })
    });
    let place = position.path.map_or_else(nothing, |path| {
        fact("Place", if path.is_empty() { span("", "top level") } else { span("mono", path) })
    });
    let mut expected = position.expected;
    if position.complete && !expected.iter().any(|words| words.contains("the end")) {
        expected.push("the end of the output".into());
    }
    let facts =
        all([fact("Allowed", allowed), removed, taken, place, all(position.counters.iter().take(2).map(counter))]);
    all([
        html::dl().class("facts").child(facts).into_any(),
        group("expected", [span("faint", "May come next: "), span("", quoted(&expected.join("; ")))]),
    ])
}

fn why_not(app: App) -> AnyView {
    let text = RwSignal::new(String::new());
    let answer = Watch::new(app.vocabulary_hash, move || {
        let text = Some(text.get()).filter(|text| !text.is_empty())?;
        Some(WhyNot { scene: app.scene.get()?, text })
    });
    let verdict = live(move || match answer.get() {
        Some(Some(why)) => reason(app, &why),
        Some(None) => paragraph("good", "It may come next."),
        None => nothing(),
    });
    let question =
        entry(Entry::Line("mono"), "Why not this text?", "any text that might come next", text.into(), move |typed| {
            text.set(typed)
        });
    view! { <div class="why-not"><label>{span("", "Why not")}{question}</label><div role="status">{verdict}</div></div> }.into_any()
}
