//! The runner in a worker: the scheduler and the websocket's messages of `railmask serve`, over llama.cpp's WebAssembly
//! build. `../../worker.ts` carries the messages, and gives the scheduler its turns.

mod llama;

use railmask_protocol::Launch;
use railmask_runner::connection::Connection;
use railmask_runner::runner::{Runner, RunnerOptions, Scheduler};
use tokio::sync::mpsc::{UnboundedSender, unbounded_channel};
use wasm_bindgen::prelude::*;
use wasm_bindgen_futures::spawn_local;

#[wasm_bindgen]
extern "C" {
    #[wasm_bindgen(js_name = postMessage)]
    fn send_to_page(text: &str);
    #[wasm_bindgen(js_namespace = console, js_name = error)]
    fn log_error(text: &str);
}

fn main() {
    std::panic::set_hook(Box::new(|panic| log_error(&panic.to_string())));
}

#[wasm_bindgen]
pub struct WorkerRunner {
    scheduler: Scheduler,
    inbox: UnboundedSender<String>,
}

#[wasm_bindgen]
impl WorkerRunner {
    /// Starts on the model that llama.cpp has loaded. `source` is what `railmask -m` would take for the same model.
    #[wasm_bindgen(constructor)]
    pub fn new(name: String, source: String) -> Result<Self, JsError> {
        let (model, decoder) = llama::loaded(name).map_err(|reason| JsError::new(&reason))?;
        let (runner, scheduler) = Runner::new(model, decoder, RunnerOptions::default());
        let launch = Launch { flags: vec![("-m".into(), source)], ..Launch::default() };
        let (mut connection, mut replies) = Connection::open(runner, launch, Box::new(|_| None));
        let (inbox, mut messages) = unbounded_channel::<String>();
        spawn_local(async move {
            while let Some(text) = messages.recv().await {
                connection.receive(&text).await;
            }
        });
        spawn_local(async move {
            while let Some(reply) = replies.recv().await {
                send_to_page(&serde_json::to_string(&reply).unwrap_or_default());
            }
        });
        Ok(Self { scheduler, inbox })
    }

    /// Takes a message from the page. It is acted on before the worker's next task.
    pub fn receive(&self, text: String) {
        let _ = self.inbox.send(text);
    }

    /// Decodes one batch. False if there was none.
    pub fn turn(&mut self) -> bool {
        self.scheduler.turn()
    }
}
