//! A path's tokens, a chip for each.

use std::fmt::Write;

use leptos::prelude::*;
use leptos::{ev, html};
use railmask_protocol::{Bytes, Step, StepKind, Token};
use railmask_web::parts;
use railmask_web::paths::{Branch, BranchId, is_unmeasured, word_for};
use railmask_web::text::{percent, visible};
use wasm_bindgen::JsCast;
use web_sys::HtmlElement;

use super::widgets::{group, spelling, subheading, when};
use crate::app::App;
use crate::effect::effect;

/// A step's kind. On a manual path, the engine says which tokens are forced.
pub fn kind_of(app: App, index: usize, step: &Step) -> StepKind {
    let forced = app.verdict.with(|_, verdict| verdict.forced.binary_search(&index).is_ok());
    if forced == Some(true) && step.odds.is_none() { StepKind::Forced } else { step.kind }
}

/// All that a chip shows. A chip is drawn once, and again only if this changes.
#[derive(Clone, PartialEq, Eq, Hash)]
struct Chip {
    index: usize,
    id: u32,
    bytes: Vec<u8>,
    special: bool,
    kind: StepKind,
    removed: Option<u32>,
    is_unmeasured: bool,
    /// Whether the path has left the constraint by here.
    is_struck: bool,
    /// The part of the reply that begins here.
    part: Option<&'static str>,
}

impl Chip {
    fn new(index: usize, step: &Step, kind: StepKind) -> Self {
        let Token { id, bytes, special } = step.token.clone();
        Self {
            index,
            id,
            bytes: bytes.0,
            special,
            kind,
            removed: step.odds.as_ref().map(|odds| odds.removed.to_bits()),
            is_unmeasured: kind == StepKind::Free && is_unmeasured(step),
            is_struck: false,
            part: None,
        }
    }

    fn draw(self, selectable: bool) -> AnyView {
        let word = if self.is_unmeasured { "unmeasured" } else { word_for(self.kind) };
        let mut about = format!("Step {}: {}, {word}", self.index + 1, visible(&self.bytes));
        if let Some(removed) = self.removed {
            let _ = write!(about, ", {} removed", percent(f32::from_bits(removed)));
        }
        about.extend(self.part.into_iter().flat_map(|part| [", starts the ", part]));
        html::span()
            .class(format!("chip {word}{}", if self.is_struck { " struck" } else { "" }))
            .id(selectable.then(|| chip_id(self.index)))
            .attr("role", selectable.then_some("option"))
            .attr("aria-label", selectable.then(|| about.clone()))
            .attr("data-part", self.part)
            .title(about)
            .child(spelling(&Token { id: self.id, bytes: Bytes(self.bytes), special: self.special }))
            .into_any()
    }
}

fn chip_id(index: usize) -> String {
    format!("step-{index}")
}

fn chip_list(chips: Signal<Vec<Chip>>, selectable: bool) -> AnyView {
    view! { <For each=move || chips.get() key=Chip::clone children=move |chip| chip.draw(selectable) /> }.into_any()
}

/// Gives an attribute to one chip at a time. Thousands of chips that each watched for it would make stepping slow.
fn single(
    attribute: &'static str,
    chips: Memo<Vec<Chip>>,
    index: impl Fn() -> Option<usize> + 'static,
    then: fn(&HtmlElement),
) {
    let holder = StoredValue::new_local(None::<HtmlElement>);
    effect(move || {
        chips.track();
        let index = index();
        // By then the list has been drawn.
        request_animation_frame(move || {
            let chip = index
                .and_then(|index| document().get_element_by_id(&chip_id(index)))
                .map(JsCast::unchecked_into::<HtmlElement>);
            holder.try_update_value(|holder| {
                holder.take().map(|old| old.remove_attribute(attribute));
                if let Some(chip) = &chip {
                    let _ = chip.set_attribute(attribute, "true");
                    then(chip);
                }
                *holder = chip;
            });
        });
    });
}

/// Scrolls the list, but not the page.
fn scroll_to(chip: &HtmlElement) {
    let Some(list) = chip.parent_element() else { return };
    let (top, bottom) = (chip.offset_top() - 8, chip.offset_top() + chip.offset_height() + 8);
    list.set_scroll_top(list.scroll_top().max(bottom - list.client_height()).min(top));
}

pub fn view(app: App) -> AnyView {
    let chips = Memo::new(move |_| {
        let chip = |(index, step)| Chip::new(index, step, kind_of(app, index, step));
        let (paths, shown) = (app.paths.read(), app.shown_tokens.get().unwrap_or(usize::MAX));
        let Some(Branch { trace, .. }) = paths.get(app.selected.get()) else { return Vec::new() };
        let steps = &trace.steps[..trace.steps.len().min(shown)];
        let mut chips = Vec::from_iter(steps.iter().enumerate().map(chip));
        parts::labels(&trace.header, steps).into_iter().for_each(|(index, part)| chips[index].part = Some(part));
        let failing = app.failure.read().as_ref().map_or(usize::MAX, |(step, _)| *step);
        chips.iter_mut().skip(failing).for_each(|chip| chip.is_struck = true);
        chips
    });
    single("aria-selected", chips, move || Some(app.cursor.get()), scroll_to);
    single("data-fails", chips, move || app.failure.read().as_ref().map(|(step, _)| *step), |_| {});
    let select = move |event: ev::MouseEvent| {
        let chip = event_target::<web_sys::Element>(&event).closest("[role=option]").ok().flatten();
        if let Some(index) = chip.and_then(|chip| chip.id().strip_prefix("step-")?.parse().ok()) {
            app.step.set(Some(index));
        }
    };
    let next = move || {
        let id = move || chip_id(chips.read().len());
        view! { <span class="chip next" role="option" id=id aria-label="The next token" title="The next token">"…"</span> }.into_any()
    };
    view! {
        <div class="chips" role="listbox" aria-label="Tokens" aria-orientation="horizontal" tabindex="0" aria-activedescendant=move || chip_id(app.cursor.get()) on:click=select>
            {chip_list(chips.into(), true)}
            {when(move || app.shown_tokens.get().is_some() || !app.branch(Branch::has_ended), next)}
        </div>
    }
    .into_any()
}

/// The unconstrained run that belongs to the selected path.
pub fn beside(app: App, twin: BranchId) -> AnyView {
    let chips = Signal::derive(move || {
        let chip = |(index, step): (usize, &Step)| Chip::new(index, step, step.kind);
        app.paths.read().get(twin).map_or(Vec::new(), |twin| twin.trace.steps.iter().enumerate().map(chip).collect())
    });
    let list = view! { <div class="chips" role="group" aria-label="Unconstrained tokens" tabindex="0">{chip_list(chips, false)}</div> };
    group("twin", [subheading("Same prompt and seed, no constraint"), list.into_any()])
}
