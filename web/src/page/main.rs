//! The page. [`app`] holds its state, [`view`] draws it, and the other modules change it.
//!
//! No engine code runs in the window: whatever needs a constraint or a vocabulary is a question ([`engine`]) to the
//! [`worker`]. The two are one module, because they have much code in common and it is downloaded once.

mod app;
mod documents;
mod effect;
mod engine;
mod files;
mod host;
mod lesson;
mod manual;
mod opening;
mod runner;
mod runs;
mod site;
mod view;
mod vocabulary;
mod worker;

use leptos::prelude::*;
use leptos::task::spawn_local;
use railmask_web::address::View;

fn main() {
    std::panic::set_hook(Box::new(|panic| web_sys::console::error_1(&panic.to_string().into())));
    if web_sys::window().is_some() { run_in_window() } else { worker::run() }
}

fn run_in_window() {
    document().get_element_by_id("starting").inspect(|starting| starting.remove());
    leptos::mount::mount_to_body(|| {
        let app = app::State::start();
        app.view.set(View::of(&window().location().search().unwrap_or_default()));
        documents::listen(app);
        opening::listen(app);
        files::listen(app);
        vocabulary::follow(app);
        spawn_local(async move {
            site::read_catalogue(app).await;
            if app.view.get() != View::Embed {
                vocabulary::restore(app).await;
                documents::open(app, host::documents::resume).await;
            }
            spawn_local(runner::keep_connected(app));
            opening::start(app).await;
        });
        view::page(app)
    });
}
