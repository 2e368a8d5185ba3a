//! The automaton around the selected step, to pan, zoom and export.

use leptos::prelude::*;
use leptos::{ev, html};
use railmask_web::inspector::Draw;
use railmask_web::text::sentence;

use super::icons::Icon;
use super::widgets::{Button, all, group, live, paragraph};
use crate::app::App;
use crate::effect::effect;
use crate::engine::Watch;
use crate::host;

const ZOOM_STEP: f32 = 1.25;
/// Below this the labels cannot be read, so the view starts on the current state and not on the whole.
const LEGIBLE: f32 = 0.8;
const KEY_STEP: f32 = 40.0;

/// The point of the picture in the middle of the frame, and the scale.
#[derive(Clone, Copy)]
struct Camera {
    x: f32,
    y: f32,
    scale: f32,
}

pub fn view(app: App) -> AnyView {
    let picture = Watch::new(app.vocabulary_hash, move || app.scene.get().map(Draw));
    let frame = NodeRef::<html::Div>::new();
    let camera = RwSignal::new(Camera { x: 0.0, y: 0.0, scale: 1.0 });
    let aim = move |least: f32| {
        let Some(((size, current), frame)) =
            picture.with(|_, picture| (picture.size, picture.current)).zip(frame.get())
        else {
            return;
        };
        let room = (frame.client_width() as f32, frame.client_height() as f32);
        let scale = (room.0 / size.0).min(room.1 / size.1).clamp(least, ZOOM_STEP);
        // As near the current state as shows no empty margin.
        let centre = |current: f32, size: f32, room: f32| {
            let half = (room / scale).min(size) / 2.0;
            current.min(size - half).max(half)
        };
        camera.set(Camera { x: centre(current.0, size.0, room.0), y: centre(current.1, size.1, room.1), scale });
    };
    effect(move || aim(LEGIBLE));
    let zoom = move |factor: f32| camera.update(|camera| camera.scale = (camera.scale * factor).clamp(0.05, 5.0));
    let pan = move |x: f32, y: f32| {
        camera.update(|camera| (camera.x, camera.y) = (camera.x + x / camera.scale, camera.y + y / camera.scale))
    };

    let drag = move |event: ev::PointerEvent| {
        if event.buttons() == 1 {
            pan(-event.movement_x() as f32, -event.movement_y() as f32);
        }
    };
    let wheel = move |event: ev::WheelEvent| {
        event.prevent_default();
        zoom(ZOOM_STEP.powf((event.delta_y() as f32 / -100.0).clamp(-1.0, 1.0)));
    };
    let key = move |event: ev::KeyboardEvent| {
        match event.key().as_str() {
            _ if event.ctrl_key() || event.meta_key() || event.alt_key() => return,
            "+" | "=" => zoom(ZOOM_STEP),
            "-" => zoom(1.0 / ZOOM_STEP),
            "ArrowLeft" if event.shift_key() => pan(-KEY_STEP, 0.0),
            "ArrowRight" if event.shift_key() => pan(KEY_STEP, 0.0),
            "ArrowUp" => pan(0.0, -KEY_STEP),
            "ArrowDown" => pan(0.0, KEY_STEP),
            _ => return,
        }
        event.prevent_default();
    };
    let transform =
        move || camera.with(|Camera { x, y, scale }| format!("scale({scale}) translate({}px, {}px)", -x, -y));
    let svg = move || picture.with(|_, picture| picture.svg.clone()).unwrap_or_default();
    let note = live(move || match (picture.error(), picture.with(|_, picture| picture.truncated)) {
        (Some(cause), _) => paragraph("hint", sentence(&cause)),
        (_, Some(true)) => paragraph("hint", "Filled: here. Bold: the way taken. Far states are left out."),
        _ => paragraph("hint", "Filled: here. Bold: the way taken. Ringed: may end."),
    });
    all([
        view! {
            <div class="automaton" node_ref=frame role="group" tabindex="0" aria-label="Automaton. Plus and minus zoom; shift and the arrows pan." on:pointermove=drag on:wheel=wheel on:keydown=key>
                <div style:transform=transform inner_html=svg />
            </div>
        }
        .into_any(),
        group("actions", [
            note,
            Button::icon(Icon::Minus, "Zoom out").does(move || zoom(1.0 / ZOOM_STEP)),
            Button::icon(Icon::Plus, "Zoom in").does(move || zoom(ZOOM_STEP)),
            Button::new("Fit").class("button small").does(move || aim(0.05)),
            Button::new("Export SVG").class("button small").enabled(move || !svg().is_empty()).does(move || host::download("automaton.svg", "image/svg+xml", &svg())),
        ]),
    ])
}
