//! The tree of paths.

use leptos::prelude::*;
use railmask_web::history::Change;
use railmask_web::paths::{Branch, BranchId, Link, Origin};
use railmask_web::text::visible;

use super::icons::Icon;
use super::widgets::{Button, all, group, heading, keyed, live, live_text, nothing, paragraph, region, span};
use crate::app::App;
use crate::runs;

/// How many tokens of a branch its row shows.
const PREVIEW: usize = 14;
/// Deeper branches are not indented further.
const DEEPEST: usize = 5;

/// How a path was made. It is shown wherever the path is.
pub fn badge(branch: &Branch) -> AnyView {
    let header = &branch.trace.header;
    let origin = match branch.origin {
        Origin::Manual => span("badge manual", "Manual"),
        Origin::Live => span("badge live", "Live"),
        Origin::Recorded if header.replayed => span("badge recorded", "Recorded, recomputed"),
        Origin::Recorded => span("badge recorded", "Recorded"),
    };
    all([origin, if header.model.scripted { span("badge scripted", "Scripted model") } else { nothing() }])
}

pub fn view(app: App) -> AnyView {
    let rows = move || app.paths.read().tree().iter().map(|(depth, branch)| (*depth, branch.id)).collect::<Vec<_>>();
    let list = move |rows: Vec<(usize, BranchId)>| match rows.is_empty() {
        true => paragraph("faint", "Paths and their forks are listed here."),
        false => view! { <ul>{all(rows.into_iter().map(|(depth, id)| row(app, depth, id)))}</ul> }.into_any(),
    };
    region("branches", "Branches", [group("title", [heading("Branches")]), keyed(rows, list)])
}

fn row(app: App, depth: usize, id: BranchId) -> AnyView {
    let fork = move |branch: &Branch| match branch.parent {
        Some((_, Link::Fork(at))) => Some(at),
        _ => None,
    };
    let label = live(move || {
        app.paths.read().get(id).map_or_else(nothing, |branch| {
            let link = match (fork(branch), branch.parent) {
                (Some(at), _) => format!("from step {}", at + 1),
                (_, Some(_)) => "unconstrained".into(),
                _ => String::new(),
            };
            group("about", [badge(branch), span("faint", link)])
        })
    });
    let preview = live_text(move || {
        let paths = app.paths.read();
        let steps =
            paths.get(id).into_iter().flat_map(|branch| branch.trace.steps.iter().skip(fork(branch).unwrap_or(0)));
        let bytes: Vec<u8> = steps.take(PREVIEW).flat_map(|step| step.token.bytes.0.clone()).collect();
        let words: Vec<_> = bytes.split(u8::is_ascii_whitespace).filter(|word| !word.is_empty()).map(visible).collect();
        if words.is_empty() { "…".into() } else { words.join(" ") }
    });
    let select = Button::with(all([label, group("preview", [preview])]))
        .class("branch")
        .pressed(move || app.selected.get() == id)
        .does(move || {
            let step = app.paths.read().get(id).and_then(fork);
            app.select(id, step);
        });
    let remove = Button::icon(Icon::Close, "Remove this branch").does(move || remove(app, id));
    view! { <li class:child={depth > 0} style:margin-left=format!("{}em", depth.min(DEEPEST) as f32 * 0.8)>{select}{remove}</li> }.into_any()
}

fn remove(app: App, id: BranchId) {
    let parent = app.paths.read().get(id).and_then(|branch| branch.parent);
    app.act_and_say("remove the branch", "Removed the branch.", Change::Branch(id, None));
    runs::stop_orphans(app);
    if app.selected.get() == id {
        let next = parent.map(|(parent, _)| parent).or(app.paths.read().newest());
        app.select(next.unwrap_or_default(), None);
    }
}
