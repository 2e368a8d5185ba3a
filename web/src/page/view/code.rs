//! The editor's request, as code to run elsewhere.

use leptos::prelude::*;
use railmask_web::export::{self, Language};

use super::widgets::{all, copy_button, group, keyed, listing, live_text, paragraph, switch};
use crate::app::App;
use crate::host;
use crate::runner;

/// Where `railmask serve` listens unless it is told otherwise.
const DEFAULT_ADDRESS: &str = "http://127.0.0.1:7245/";

pub fn view(app: App) -> AnyView {
    let language = RwSignal::new(Language::Curl);
    let code = move || {
        let address = if app.is_standalone.get() { DEFAULT_ADDRESS.into() } else { host::address() };
        let server = export::Server {
            address: address.rsplit_once('/').map_or("", |(base, _)| base),
            keyed: runner::key().is_some(),
            launch: &app.launch.get(),
        };
        let mut request = app.request(Clone::clone);
        request.fill_websocket_defaults();
        export::snippet(language.get(), &request, &server)
    };
    let languages = [(Language::Curl, "curl"), (Language::Python, "Python"), (Language::CommandLine, "Command line")];
    let shown = move || {
        all([
            group(
                "title",
                [
                    switch(
                        ("switch", "Language"),
                        &languages,
                        move || language.get(),
                        move |chosen| language.set(chosen),
                    ),
                    copy_button(code),
                ],
            ),
            listing("The request as code", live_text(code)),
        ])
    };
    keyed(
        move || app.is_runnable(),
        move |is_runnable| match is_runnable {
            true => shown(),
            false => paragraph("remark bad", "The request has an error, so there is no code for it. Mend that first."),
        },
    )
}
