//! The same constraint, output and step on two vocabularies, side by side.

use leptos::html;
use leptos::prelude::*;
use railmask_protocol::Token;
use railmask_web::inspector::{Compare, Side, Slot};
use railmask_web::text::{counted, grouped, sentence};

use super::widgets::{all, chip, file_button, group, keyed, live, named_group, nothing, paragraph, span, subheading};
use super::{mask, vocabularies};
use crate::app::App;
use crate::engine::Watch;
use crate::files;

/// How many tokens of the output a side shows.
const SHOWN: usize = 200;

pub fn view(app: App) -> AnyView {
    app.slot(Slot::Second).is_needed.set(true);
    let sides = Watch::new(app.vocabulary_hash, move || {
        let second = Some(app.second_vocabulary.get().info.vocabulary_hash).filter(|hash| !hash.is_empty())?;
        Some(Compare { scene: app.scene.get()?, whole: app.branch(|branch| branch.output(usize::MAX)), second })
    });
    let column = move |slot: Slot, name| {
        let side = move || sides.with(|_, sides| sides[slot as usize].clone()).or_else(|| sides.error().map(Err));
        let body = keyed(side, move |side| match side {
            Some(Ok(side)) => facts(side, app.loaded(slot).read().info.vocabulary_size as usize),
            Some(Err(cause)) => paragraph("faint", sentence(&cause)),
            None => nothing(),
        });
        let title = live(move || subheading(app.loaded(slot).get().name));
        named_group(
            "side",
            name,
            all([group("", [title, vocabularies::progress(app, slot), vocabularies::failure(app, slot)]), body]),
        )
    };
    let open = move |file| files::open_vocabulary(app, Slot::Second, file);
    all([
        group("sides", [column(Slot::First, "First vocabulary"), column(Slot::Second, "Second vocabulary")]),
        group(
            "actions",
            [span("hint", "Compare with"), vocabularies::offered(app, Slot::Second), file_button("A file", open)],
        ),
    ])
}

fn facts(Side { tokens, mask, allowed, listed }: Side, size: usize) -> AnyView {
    let cloud = |name: &'static str, tokens: &[Token], total: usize| {
        let more = if total > tokens.len() { span("faint", "…") } else { nothing() };
        let chips = all(tokens.iter().map(|token| chip("chip", token)));
        view! { <div class="cloud" role="group" tabindex="0" aria-label=name>{chips}{more}</div> }.into_any()
    };
    let caption =
        |figure: String, rest: String| html::p().child(all([span("strong", figure), span("faint", rest)])).into_any();
    all([
        caption(counted(tokens.len(), "token"), " spell the output".into()),
        cloud("The output", &tokens[..tokens.len().min(SHOWN)], tokens.len()),
        caption(grouped(allowed), format!(" of {} allowed here", grouped(size))),
        mask::picture(Signal::stored(mask)),
        cloud("Allowed here", &listed, allowed),
    ])
}
