//! The probability that the mask removed, a bar for each step.

use std::fmt::Write;

use leptos::ev;
use leptos::prelude::*;
use railmask_protocol::Odds;
use railmask_web::paths::Branch;
use wasm_bindgen::JsCast;

use super::widgets::Button;
use crate::app::App;

/// A short path does not get wider bars than this many would have.
const FEWEST_BARS: usize = 48;

pub fn view(app: App) -> AnyView {
    let width = Memo::new(move |_| app.branch(|branch| branch.trace.steps.len()).max(FEWEST_BARS));
    let bars = move |overruled: bool| {
        app.branch(|branch| {
            let mut outline = String::new();
            for (at, step) in branch.trace.steps.iter().enumerate() {
                let masked = |odds: &&Odds| odds.before.first().is_some_and(|first| first.masked) == overruled;
                if let Some(odds) = step.odds.as_ref().filter(masked) {
                    let _ = write!(outline, "M{at}.12 100v-{:.1}h.76V100z", odds.removed.clamp(0.0, 1.0) * 100.0);
                }
            }
            outline
        })
    };
    let jump = move |event: ev::MouseEvent| {
        let Some(frame) =
            event.current_target().map(|chart| chart.unchecked_into::<web_sys::Element>().get_bounding_client_rect())
        else {
            return;
        };
        app.step
            .set(Some(((f64::from(event.client_x()) - frame.left()) / frame.width() * width.get() as f64) as usize));
    };
    let worst = Memo::new(move |_| app.branch(Branch::worst));
    view! {
        <div class="chart">
            <div class="caption">
                "Probability that the mask removed, 0 to 100%"
                {Button::new("Jump to the worst").class("link").enabled(move || worst.get().is_some()).does(move || app.step.set(worst.get()))}
            </div>
            <svg viewBox=move || format!("0 0 {} 114", width.get()) preserveAspectRatio="none" aria-hidden="true" on:click=jump>
                <path class="cursor" d=move || format!("M{} 0h1v100h-1z", app.cursor.get()) />
                <path class="foot" d=move || format!("M{} 105h1v8h-1z", app.cursor.get()) />
                <path class="axis" d=move || format!("M0 100h{}", width.get()) />
                <path class="allowed" d=move || bars(false) />
                <path class="masked" d=move || bars(true) />
            </svg>
        </div>
    }
    .into_any()
}
