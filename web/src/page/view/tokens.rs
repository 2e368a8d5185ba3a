//! The vocabulary at the selected step: which tokens are allowed, and which are masked.

use leptos::prelude::*;
use railmask_protocol::Token;
use railmask_web::inspector::{Found, Mask, Search, WhyMasked};
use railmask_web::text::{counted, grouped, sentence, visible};

use super::reasons::reason;
use super::widgets::{
    Button, Entry, all, chip, entry, group, keyed, live, live_text, named_group, nothing, paragraph, spelling, switch,
};
use crate::app::App;
use crate::engine::Watch;
use crate::runs;

/// How many tokens are listed at first, and how many more on request.
const PAGE: usize = 120;

/// The allowed tokens, to pick one from.
pub fn picker(app: App) -> AnyView {
    list(app, "Search the allowed tokens", RwSignal::new(true), nothing())
}

pub fn tab(app: App) -> AnyView {
    let allowed = RwSignal::new(true);
    let sides = switch(
        ("switch", "Tokens to list"),
        &[(true, "Allowed"), (false, "Masked")],
        move || allowed.get(),
        move |side| allowed.set(side),
    );
    all([figure(app), list(app, "Search the vocabulary", allowed, sides)])
}

fn list(app: App, name: &'static str, allowed: RwSignal<bool>, sides: AnyView) -> AnyView {
    let (text, limit, asked) = (RwSignal::new(String::new()), RwSignal::new(PAGE), RwSignal::new(None::<Token>));
    let found = Watch::new(app.vocabulary_hash, move || {
        Some(Search { scene: app.scene.get()?, text: text.get(), allowed: allowed.get(), limit: limit.get() })
    });
    let why = Watch::new(app.vocabulary_hash, move || {
        Some(WhyMasked(app.scene.get()?, asked.get().filter(|_| !allowed.get())?.id))
    });
    let search = entry(Entry::Line("mono"), name, name, text.into(), move |typed| {
        text.set(typed);
        limit.set(PAGE);
    });
    let cloud = move |found: Option<Found>| {
        let Some(Found { tokens, total, allowed }) = found else { return nothing() };
        let more = total - tokens.len();
        let token = |token: Token| {
            let button =
                Button::with(spelling(&token)).name(format!("{} (token {})", visible(&token.bytes.0), token.id));
            button.class(if allowed { "chip" } else { "chip struck" }).does(move || match allowed {
                true => {
                    runs::pick(app, &token, &app.vocabulary_hash.get());
                    text.set(String::new());
                }
                false => asked.set(Some(token.clone())),
            })
        };
        let more = match more {
            0 if total == 0 => paragraph("faint", "There is no such token."),
            0 => nothing(),
            _ => Button::new(format!("{} more", grouped(more))).class("link").does(move || *limit.write() += 4 * PAGE),
        };
        named_group(
            "cloud",
            if allowed { "Allowed tokens" } else { "Masked tokens" },
            all([all(tokens.into_iter().map(token)), more]),
        )
    };
    let explanation = live(move || match (asked.get(), why.get().flatten(), found.error()) {
        (_, _, Some(cause)) if app.inspection.error().is_none() => paragraph("faint", sentence(&cause)),
        (Some(token), Some(why), _) => group("remark", [chip("chip struck", &token), reason(app, &why)]),
        _ if !allowed.get() => paragraph("hint", "Pick a token to see why it is masked."),
        _ => nothing(),
    });
    let total = live_text(move || found.with(|_, found| counted(found.total, "token")).unwrap_or_default());
    all([group("search", [sides, search, group("total", [total])]), explanation, keyed(move || found.get(), cloud)])
}

fn figure(app: App) -> AnyView {
    let mask = Watch::new(app.vocabulary_hash, move || app.scene.get().map(Mask));
    let picture = super::mask::picture(Signal::derive(move || mask.get().unwrap_or_default()));
    let caption = live_text(move || {
        format!(
            "The vocabulary of {}, a dot for each token in the order of their ids. The allowed ones are lit.",
            app.vocabulary.read().name
        )
    });
    view! { <figure>{picture}<figcaption>{caption}</figcaption></figure> }.into_any()
}
