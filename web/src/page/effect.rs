//! Effects, behind one type.

use leptos::prelude::Effect;

/// Runs `run` once the page is drawn, and again whenever a signal that it read changes. Leptos compiles its machinery
/// anew for each closure that it is given, so the box keeps the download small.
pub fn effect(run: impl FnMut() + 'static) {
    Effect::new(Box::new(run) as Box<dyn FnMut()>);
}
