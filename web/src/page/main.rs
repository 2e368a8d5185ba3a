//! The page. [`app`] holds its state, [`view`] draws it, and the other modules change it.
//!
//! No engine code runs in the window: whatever needs a constraint or a vocabulary is a question ([`engine`]) to the
//! [`worker`]. The two are one module, because they have much code in common and it is downloaded once.

mod app;
mod effect;
mod engine;
mod files;
mod host;
mod keeping;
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
        let keeps = app.view.get() != View::Embed;
        if keeps {
            keeping::start(app);
        }
        opening::listen(app);
        files::listen(app);
        vocabulary::follow_site(app);
        leptos::task::spawn_local(async move {
            if keeps {
                keeping::restore(app).await;
                vocabulary::restore(app).await;
            }
            site::read_catalogue(app).await;
            opening::start(app).await;
            app.ready.set(true);
            runner::keep_connected(app).await;
        });
        view::page(app)
    });
}
