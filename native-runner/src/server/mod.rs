//! `railmask serve`: the HTTP API, the websocket and the playground, as thin adapters over a [`Runner`].
//!
//! No request names a file or starts a download, and nothing that a client sends is logged.

mod access;
mod anthropic;
mod blocks;
mod body;
mod choices;
mod completions;
mod error;
mod format;
mod info;
mod listener;
mod metrics;
mod ollama;
mod recent;
mod responses;
mod socket;
mod stream;

use std::io;
use std::net::SocketAddr;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, SystemTime};

use axum::Router;
use axum::http::{Method, StatusCode, Uri};
use axum::middleware::{from_fn, from_fn_with_state};
use axum::routing::{any, get, post};
use railmask_protocol::{self as protocol, Request};
use tokio::net::TcpListener;
use tokio::sync::{Semaphore, watch};

use crate::runner::Runner;
use access::Access;
use error::ApiError;
pub(crate) use format::logprobs;
use listener::ConnectionLimits;
use recent::Recent;

/// How a server listens, and whom it lets in.
#[derive(Clone, Debug)]
pub struct ServerOptions {
    /// The address or name to listen on.
    pub host: String,
    /// The port; 0 lets the system pick one.
    pub port: u16,
    /// The key that clients must send. Required unless only this machine can reach the server.
    pub api_key: Option<String>,
    /// Other sites whose pages may use the server.
    pub allowed_origins: Vec<String>,
    /// The address under which others know the server.
    pub public_url: Option<String>,
    /// Whether to keep recent requests, for their links and for `previous_response_id`.
    pub keep_recent: bool,
    /// Whether an output that the budget closed reports `stop`, for requests that do not say.
    pub steered_as_stop: bool,
    /// The style and settings of HTTP requests that do not say.
    pub defaults: Request,
    /// The flags with which `railmask generate` runs the same model, for the playground to show.
    pub model_flags: Vec<(String, String)>,
}

impl Default for ServerOptions {
    fn default() -> Self {
        Self {
            host: "127.0.0.1".into(),
            port: 7245,
            api_key: None,
            allowed_origins: Vec::new(),
            public_url: None,
            keep_recent: true,
            steered_as_stop: false,
            defaults: Request::default(),
            model_flags: Vec::new(),
        }
    }
}

/// A server that cannot start.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs, reason = "each message describes its variant")]
pub enum ServerError {
    #[error("{0}")]
    Options(String),
    #[error("cannot listen on {host}, port {port}: {source}\nhelp: choose another with --port or --host")]
    Listen { host: String, port: u16, source: io::Error },
}

/// What the handlers share.
struct App {
    runner: OnceLock<Arc<Runner>>,
    options: ServerOptions,
    access: Access,
    recent: Option<Recent>,
    responses: responses::Store,
    sockets: Arc<Semaphore>,
    /// Set when the server stops taking requests. It has no receivers once every connection has ended.
    closing: watch::Sender<bool>,
    started: u64,
}

impl App {
    fn runner(&self) -> Result<&Arc<Runner>, ApiError> {
        self.runner
            .get()
            .ok_or_else(|| ApiError::new(StatusCode::SERVICE_UNAVAILABLE, "loading", "the model is loading"))
    }
}

/// A server that is listening. Until it is given its runner, it answers 503.
pub struct Server {
    app: Arc<App>,
    address: SocketAddr,
    accepting: tokio::task::JoinHandle<()>,
}

impl Server {
    /// Starts listening, on the current runtime.
    pub async fn start(options: ServerOptions) -> Result<Self, ServerError> {
        let failed = |source| ServerError::Listen { host: options.host.clone(), port: options.port, source };
        let found =
            tokio::net::lookup_host((options.host.trim_matches(['[', ']']), options.port)).await.map_err(failed)?;
        let wanted = found.min_by_key(SocketAddr::is_ipv6).ok_or_else(|| failed(io::ErrorKind::NotFound.into()))?;
        let access = Access::new(&options, wanted.ip()).map_err(ServerError::Options)?;
        let listener = TcpListener::bind(wanted).await.map_err(failed)?;
        let address = listener.local_addr().map_err(failed)?;
        let app = Arc::new(App {
            runner: OnceLock::new(),
            access,
            recent: options.keep_recent.then(Recent::default),
            responses: responses::Store::default(),
            sockets: Arc::new(Semaphore::new(socket::MAX_SOCKETS)),
            closing: watch::Sender::new(false),
            started: now(),
            options,
        });
        let shared = Arc::clone(&app);
        let accepting = tokio::spawn(async move {
            listener::accept(listener, router(&shared), ConnectionLimits::default(), &shared.closing).await
        });
        Ok(Self { app, address, accepting })
    }

    /// Where it listens.
    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// Starts taking requests.
    pub fn set_runner(&self, runner: Arc<Runner>) {
        let _ = self.app.runner.set(runner);
    }

    /// Stops listening, closes the websockets, and lets the requests in progress finish. Those that are unfinished when
    /// `deadline` completes get an error.
    pub async fn close(self, deadline: impl Future<Output = ()>) {
        self.accepting.abort();
        self.app.closing.send_replace(true);
        tokio::select! {
            () = self.app.closing.closed() => {}
            () = deadline => {}
        }
        if let Some(runner) = self.app.runner.get().cloned() {
            let _ = tokio::task::spawn_blocking(move || runner.stop()).await;
        }
        let _ = tokio::time::timeout(Duration::from_secs(1), self.app.closing.closed()).await;
    }
}

fn router(app: &Arc<App>) -> Router {
    let unknown = async |method: Method, uri: Uri| {
        ApiError::new(StatusCode::NOT_FOUND, "not_found", format!("there is no route {method} {}", uri.path()))
    };
    let wrong_method = async |method: Method, uri: Uri| {
        ApiError::new(StatusCode::METHOD_NOT_ALLOWED, "wrong_method", format!("{} does not take {method}", uri.path()))
    };
    Router::new()
        .route("/v1/chat/completions", post(completions::chat))
        .route("/v1/completions", post(completions::text))
        .route("/v1/responses", post(responses::create))
        .route("/v1/responses/input_tokens", post(responses::count_tokens))
        .route("/v1/responses/{id}", get(responses::retrieve).delete(responses::delete))
        .route("/v1/messages", post(anthropic::create))
        .route("/v1/messages/count_tokens", post(anthropic::count_tokens))
        .route("/v1/models", get(info::models))
        .route("/v1/models/{*name}", get(info::model))
        .route("/v1/{*rest}", any(unknown))
        // llama-server takes a base URL without `/v1` too.
        .route("/chat/completions", post(completions::chat))
        .route("/responses", post(responses::create))
        .route("/models", get(info::models))
        .route("/api/chat", post(ollama::chat))
        .route("/api/generate", post(ollama::generate))
        .route("/api/tags", get(ollama::models))
        .route("/api/ps", get(ollama::models))
        .route("/api/show", post(ollama::show))
        .route("/api/version", get(ollama::version))
        .route("/api/{*rest}", any(unknown))
        .route("/apply-template", post(info::apply_template))
        .route("/tokenize", post(info::tokenize))
        .route("/detokenize", post(info::detokenize))
        .route("/metrics", get(metrics::metrics))
        .route(protocol::VOCABULARY_PATH, get(info::vocabulary))
        .route(protocol::RECENT_PATH, get(info::recent))
        .route(protocol::WEBSOCKET_PATH, get(socket::upgrade))
        .route_layer(from_fn_with_state(Arc::clone(app), access::check_key))
        .route(protocol::HEALTH_PATH, get(info::health))
        .method_not_allowed_fallback(wrong_method)
        .fallback(crate::page::files().fallback(unknown))
        .layer(app.access.cors())
        .layer(from_fn_with_state(Arc::clone(app), access::check_site))
        .layer(from_fn(error::in_route_protocol))
        .with_state(Arc::clone(app))
}

/// Seconds since 1970.
fn now() -> u64 {
    SystemTime::UNIX_EPOCH.elapsed().map_or(0, |time| time.as_secs())
}

/// A time in seconds since 1970, as RFC 3339 writes it.
fn timestamp(seconds: u64) -> String {
    jiff::Timestamp::from_second(seconds as i64).unwrap_or_default().to_string()
}
