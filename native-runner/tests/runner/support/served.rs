use std::ops::Deref;
use std::path::Path;
use std::sync::Arc;

use railmask::model::llama::{self, LoadOptions};
use railmask::model::{Decoder, Model};
use railmask::runner::{Runner, RunnerOptions};
use railmask::server::{Server, ServerOptions};
use railmask_tiny_model::TinyModel;
use tokio::runtime::Runtime;

use super::{Client, TEST_TIMEOUT, wait_until};
use crate::scripted_model::Scripted;

/// A server in this process, on a port of its own.
pub struct Served {
    client: Client,
    pub runner: Arc<Runner>,
    pub server: Option<Server>,
    pub runtime: Runtime,
}

pub fn new_runtime() -> Runtime {
    let mut builder = tokio::runtime::Builder::new_multi_thread();
    builder.worker_threads(2).thread_stack_size(railmask::runner::STACK_BYTES).enable_all().build().unwrap()
}

pub fn load(path: &Path, options: LoadOptions) -> (Model, Box<dyn Decoder>) {
    llama::load(path, &LoadOptions { threads: Some(1), ..options }).unwrap()
}

pub fn load_tiny(recipe: TinyModel, options: LoadOptions) -> (Model, Box<dyn Decoder>) {
    let file = tempfile::NamedTempFile::new().unwrap();
    recipe.write(file.path()).unwrap();
    load(file.path(), options)
}

/// Guides run on workers, as in `railmask serve`, but are never late, so that batches do not depend on timing.
fn with_workers() -> RunnerOptions {
    RunnerOptions { guide_wait: Some(TEST_TIMEOUT), ..RunnerOptions::default() }
}

impl Served {
    pub fn new(model: Scripted) -> Self {
        Self::with(model.load(), with_workers(), ServerOptions::default())
    }

    pub fn tiny(recipe: TinyModel) -> Self {
        let model = load_tiny(recipe, LoadOptions { slots: 4, ..LoadOptions::default() });
        Self::with(model, with_workers(), ServerOptions::default())
    }

    pub fn with((model, decoder): (Model, Box<dyn Decoder>), runner: RunnerOptions, server: ServerOptions) -> Self {
        let (runner, runtime) = (Runner::start(model, decoder, runner), new_runtime());
        let server = runtime.block_on(Server::start(ServerOptions { port: 0, ..server })).unwrap();
        server.set_runner(Arc::clone(&runner));
        Self { client: Client::new(server.address().port()), runner, server: Some(server), runtime }
    }

    /// Waits until every slot and every place in the queue is free.
    #[track_caller]
    pub fn wait_idle(&self) {
        wait_until("the runner is idle", || self.runner.in_flight() == 0);
        assert_eq!(self.runner.metrics().busy_slots.get(), 0);
    }

    #[track_caller]
    pub fn wait_in_flight(&self, outputs: usize) {
        wait_until("the outputs are in flight", || self.runner.in_flight() == outputs);
    }
}

impl Deref for Served {
    type Target = Client;

    fn deref(&self) -> &Client {
        &self.client
    }
}
