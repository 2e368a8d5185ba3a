//! `railmask serve`: the playground, the websocket and the HTTP API.

use std::net::{Ipv4Addr, Ipv6Addr};
use std::time::Duration;

use railmask_engine::Limits;
use railmask_protocol::{Request, Settings};

use super::Failure;
use super::constraint_args::StyleArgs;
use super::description_args::DescriptionArgs;
use super::model_args::ModelArgs;
use super::runtime::{Interrupts, runtime};
use crate::runner::RunnerOptions;
use crate::server::{Server, ServerError, ServerOptions};

/// The target time of a prefill batch. A cancel waits for the batch in progress, and should land within a quarter of a
/// second.
const PASS_TIME: Duration = Duration::from_millis(100);
/// The least time that a batch waits for guides. A usual step takes a small part of it.
const GUIDE_WAIT: Duration = Duration::from_millis(1);
/// How long a stream buffers tokens between two sends. Thirty updates a second still look smooth.
const STREAM_INTERVAL: Duration = Duration::from_millis(32);
/// How long requests may take to finish after Ctrl-C.
const SHUTDOWN_TIMEOUT: Duration = Duration::from_secs(10);
/// With less memory than this, the masks that every schema needs would not stay cached.
const MIN_CONSTRAINT_MIB: i64 = 16;

/// Serve the playground, the websocket and an OpenAI-compatible API
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  railmask serve
  railmask serve -hf Qwen/Qwen3-4B-GGUF:Q4_K_M -c 16384 -np 4
  RAILMASK_API_KEY=secret railmask serve --host 0.0.0.0 --public-url http://lab.example.org:7245")]
pub(super) struct Args {
    /// The address to listen on. Any but loopback needs a key
    #[arg(long, value_name = "H", default_value_t = ServerOptions::default().host)]
    host: String,
    /// The port; 0 lets the system pick one
    #[arg(long, value_name = "P", default_value_t = ServerOptions::default().port)]
    port: u16,
    /// The key that clients must send
    #[arg(long, value_name = "KEY", env = "RAILMASK_API_KEY", hide_env_values = true, allow_hyphen_values = true)]
    api_key: Option<String>,
    /// Let pages of another site use the server; repeat it for more
    #[arg(long, value_name = "URL")]
    allow_origin: Vec<String>,
    /// The address under which others reach the server; its name is accepted in Host, and used in links
    #[arg(long, value_name = "URL")]
    public_url: Option<String>,
    /// The outputs that may wait for a slot; beyond them the answer is 429
    #[arg(long, value_name = "N", default_value_t = RunnerOptions::default().queue as u16)]
    queue: u16,
    /// The compiled constraints to keep
    #[arg(long, value_name = "N", default_value_t = RunnerOptions::default().cached_constraints as u16)]
    constraint_cache: u16,
    /// The most memory for constraints, compiles and cached masks; one constraint may take half
    #[arg(long, value_name = "MIB", default_value_t = (Limits::default().memory >> 20) as u32)]
    #[arg(value_parser = clap::value_parser!(u32).range(MIN_CONSTRAINT_MIB..))]
    constraint_memory: u32,
    /// Keep no recent requests; replies then carry no link, and no response is stored
    #[arg(long)]
    no_recent: bool,
    /// Report `stop`, not `length`, for a valid output that the budget closed
    #[arg(long)]
    steered_as_stop: bool,
    #[command(flatten)]
    description: DescriptionArgs,
    /// llama-server needs these two for what is always on here.
    #[arg(long, hide = true)]
    jinja: bool,
    #[arg(long, hide = true)]
    metrics: bool,
    #[command(flatten)]
    model: ModelArgs,
    #[command(flatten)]
    style: StyleArgs,
}

pub(super) fn run(args: Args) -> Result<(), Failure> {
    super::allocator::return_freed_memory();
    let settings = Settings { schema_in_prompt: args.description.setting(), ..Settings::default() };
    let options = ServerOptions {
        // A server with a key may have users on other machines, who are not to learn of this one's folders.
        model_flags: args.model.flags(args.api_key.is_none()),
        host: args.host,
        port: args.port,
        api_key: args.api_key,
        allowed_origins: args.allow_origin,
        public_url: args.public_url.clone(),
        keep_recent: !args.no_recent,
        steered_as_stop: args.steered_as_stop,
        defaults: Request { style: args.style.style(), settings, ..Request::default() },
    };
    args.model.hide_unwanted_gpus();
    let runtime = runtime()?;
    // Listening comes first: a port in use should not cost a download, and `/health` answers meanwhile.
    let server = runtime.block_on(Server::start(options)).map_err(|error| match error {
        ServerError::Options(_) => Failure::input(error),
        ServerError::Listen { .. } => Failure::model(error),
    })?;
    let (queue, cached_constraints) = (args.queue.into(), args.constraint_cache.into());
    let options = RunnerOptions {
        queue,
        cached_constraints,
        constraint_memory: Some((args.constraint_memory as usize).saturating_mul(1 << 20)),
        pass_time: Some(PASS_TIME),
        guide_wait: Some(GUIDE_WAIT),
        stream_interval: STREAM_INTERVAL,
        ..RunnerOptions::default()
    };
    let runner = args.model.start(usize::MAX, options)?;
    // The first constrained request should not pay for the vocabulary's tables.
    runner.compiler().prepare(&runner.model().vocabulary);
    if let Some(fault) = runner.chat_fault() {
        tracing::warn!("{fault}");
    }
    if let Some(cause) = crate::page::missing() {
        tracing::warn!("there is no playground: {cause}");
    }
    let mut address = server.address();
    if address.ip().is_unspecified() {
        address.set_ip(if address.is_ipv4() { Ipv4Addr::LOCALHOST.into() } else { Ipv6Addr::LOCALHOST.into() });
    }
    let url = args.public_url.map_or_else(|| format!("http://{address}"), |url| url.trim_end_matches('/').to_owned());

    runtime.block_on(async {
        let mut interrupts = Interrupts::catch();
        server.set_runner(runner);
        tracing::info!("Playground: {url}/\nAPI:        {url}/v1");
        interrupts.reach(1).await;
        tracing::info!("finishing the requests in progress; Ctrl-C again ends them");
        server.close(async { drop(tokio::time::timeout(SHUTDOWN_TIMEOUT, interrupts.reach(2)).await) }).await;
    });
    runtime.shutdown_timeout(Duration::from_secs(2));
    Ok(())
}
