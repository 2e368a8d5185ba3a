//! A whole mask as a picture, a dot for each token.

use leptos::html;
use leptos::prelude::*;
use wasm_bindgen::{Clamped, JsCast, JsValue};
use web_sys::{CanvasRenderingContext2d, HtmlCanvasElement, ImageData};

use crate::effect::effect;

/// The picture's width over its height.
const ASPECT: usize = 3;

pub fn picture(mask: Signal<Vec<u32>>) -> AnyView {
    let canvas = NodeRef::<html::Canvas>::new();
    effect(move || canvas.get().map_or((), |canvas| drop(paint(&canvas, &mask.read()))));
    view! { <canvas class="mask" node_ref=canvas aria-hidden="true" /> }.into_any()
}

fn paint(canvas: &HtmlCanvasElement, mask: &[u32]) -> Result<(), JsValue> {
    /// Shows against the light and the dark background.
    const LIT: [u8; 4] = [99, 120, 245, 255];
    /// With fewer allowed tokens than this, each gets a blot that can be seen from the back of a room.
    const FEW: u32 = 400;
    let tokens = mask.len() * 32;
    let width = (tokens * ASPECT).isqrt().max(1);
    let height = tokens.div_ceil(width).max(1);
    let reach = if mask.iter().map(|word| word.count_ones()).sum::<u32>() < FEW { width / 180 } else { 0 };
    let mut pixels = vec![[0; 4]; width * height];
    for token in (0..tokens).filter(|token| mask[token / 32] >> (token % 32) & 1 == 1) {
        let (x, y) = (token % width, token / width);
        for row in pixels.chunks_mut(width).take(y + reach + 1).skip(y.saturating_sub(reach)) {
            row[x.saturating_sub(reach)..width.min(x + reach + 1)].fill(LIT);
        }
    }
    // A small vocabulary is stretched, and its dots should stay square.
    canvas.class_list().toggle_with_force("coarse", width < 100)?;
    canvas.set_width(width as u32);
    canvas.set_height(height as u32);
    let context: CanvasRenderingContext2d = canvas.get_context("2d")?.ok_or(JsValue::NULL)?.unchecked_into();
    context.put_image_data(
        &ImageData::new_with_u8_clamped_array(Clamped(pixels.as_flattened()), width as u32)?,
        0.0,
        0.0,
    )
}
