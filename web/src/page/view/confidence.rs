//! Each value of the output, coloured by how sure the model was of it.

use leptos::prelude::*;
use railmask_web::confidence::{Row, rows};
use railmask_web::text::counted;

use super::widgets::{all, group, live, named_group, nothing, paragraph, span, subheading};
use crate::app::App;

/// The list is drawn again at each step of a run, so it is kept short.
const MAX_ROWS: usize = 200;

pub fn view(app: App) -> AnyView {
    live(move || {
        // What the mask removed is of the constraint that the path was made under.
        let rows = if app.edited.get() { Vec::new() } else { app.branch(|branch| rows(&branch.trace)) };
        if rows.is_empty() {
            return nothing();
        }
        let more = rows.len().saturating_sub(MAX_ROWS);
        let head = group("value-line faint", ["Pointer", "Value", "Probability", "Removed"].map(|name| span("", name)));
        let line = |Row { pointer, text, class, probability, removed }| {
            group(
                "value-line",
                [span("mono", pointer), span(class, text), span("figure", probability), span("figure", removed)],
            )
        };
        all([
            subheading("Confidence"),
            paragraph(
                "hint",
                "Red: the mask removed over half. Otherwise green: the model gave it over half. Else amber.",
            ),
            named_group("confidence", "Confidence", all([head, all(rows.into_iter().take(MAX_ROWS).map(line))])),
            if more == 0 { nothing() } else { paragraph("faint", counted(more, "more value")) },
        ])
    })
}
