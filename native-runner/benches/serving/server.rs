//! A server in a process of its own, and a client for it.

use std::io::{BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use serde_json::{Value, json};

pub struct Server {
    process: Child,
    port: u16,
    agent: ureq::Agent,
}

impl Server {
    pub fn railmask(model: &Path, arguments: &[&str]) -> Self {
        let program = std::env::var_os("RAILMASK_BINARY").unwrap_or(env!("CARGO_BIN_EXE_railmask").into());
        Self::start(Command::new(program).arg("serve").args(arguments), model).unwrap()
    }

    pub fn llama_server(model: &Path) -> Option<Self> {
        let program = std::env::var_os("LLAMA_SERVER").unwrap_or("llama-server".into());
        let threads = railmask::model::llama::default_threads().to_string();
        Self::start(Command::new(program).args(["-np", "8", "-c", "8192", "-t", &threads]), model)
    }

    fn start(command: &mut Command, model: &Path) -> Option<Self> {
        let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
        command.arg("-m").arg(model).args(["--port", &port.to_string()]).env_remove("RAILMASK_API_KEY");
        let process =
            command.env_remove("RAILMASK_THREADS").stdout(Stdio::null()).stderr(Stdio::null()).spawn().ok()?;
        // A connection for each request: a server may have closed one that was kept while others had their turn.
        let agent = ureq::Agent::config_builder().proxy(None).max_idle_connections(0).build().into();
        let mut server = Self { process, port, agent };
        while server.agent.get(server.url("/health")).call().is_err() {
            assert!(server.process.try_wait().unwrap().is_none(), "{command:?} has exited");
            std::thread::sleep(Duration::from_millis(50));
        }
        Some(server)
    }

    fn url(&self, path: &str) -> String {
        format!("http://127.0.0.1:{}{path}", self.port)
    }

    /// The data of a streamed completion's events, as they arrive.
    pub fn stream(&self, body: &Value) -> impl Iterator<Item = String> + use<> {
        let mut body = body.clone();
        (body["stream"], body["stream_options"]) = (true.into(), json!({"include_usage": true}));
        let request = self.agent.post(self.url("/v1/completions")).content_type("application/json");
        let reply = BufReader::new(request.send(body.to_string()).unwrap().into_body().into_reader());
        reply.lines().filter_map(|line| Some(line.unwrap().strip_prefix("data: ")?.to_owned()))
    }

    /// Streams a completion to its end, and returns its length in tokens.
    pub fn complete(&self, body: &Value) -> usize {
        let events: Vec<String> = self.stream(body).collect();
        let mut chunks = events.iter().rev().filter_map(|data| serde_json::from_str::<Value>(data).ok());
        chunks
            .find_map(|chunk| chunk["usage"]["completion_tokens"].as_u64())
            .unwrap_or_else(|| panic!("{body} gave {events:?}")) as usize
    }

    /// Streams all the completions at once, and returns their tokens together.
    pub fn complete_together(&self, bodies: &[Value]) -> usize {
        std::thread::scope(|scope| {
            let threads: Vec<_> = bodies.iter().map(|body| scope.spawn(|| self.complete(body))).collect();
            threads.into_iter().map(|thread| thread.join().unwrap()).sum()
        })
    }

    /// Runs a request over the websocket, with the odds of every step.
    pub fn trace(&self, request: &Value) -> usize {
        let stream = TcpStream::connect(("127.0.0.1", self.port)).unwrap();
        let (mut socket, _) = tungstenite::client(self.url("/ws/v1").replace("http", "ws"), stream).unwrap();
        socket.send(json!({"type": "start", "run": 1, "request": request}).to_string().into()).unwrap();
        let messages = std::iter::repeat_with(|| socket.read().unwrap().into_text().unwrap());
        let run = messages.take_while(|message| !message.starts_with(r#"{"type":"finished""#));
        run.filter(|message| message.starts_with(r#"{"type":"step""#)).count()
    }

    /// Sends a request and reads nothing.
    pub fn begin(&self, body: &Value) -> TcpStream {
        let (mut stream, body) = (TcpStream::connect(("127.0.0.1", self.port)).unwrap(), body.to_string());
        let headers = format!("Host: localhost\r\nContent-Type: application/json\r\nContent-Length: {}", body.len());
        write!(stream, "POST /v1/completions HTTP/1.1\r\n{headers}\r\n\r\n{body}").unwrap();
        stream
    }

    fn get(&self, path: &str) -> String {
        self.agent.get(self.url(path)).call().unwrap().body_mut().read_to_string().unwrap()
    }

    /// Where the model runs, in words.
    pub fn device(&self) -> String {
        let model = &serde_json::from_str::<Value>(&self.get("/health")).unwrap()["model"];
        let (offloaded, layers) = (&model["layers_offloaded"], &model["layers"]);
        format!("{} on {}, {offloaded} of {layers} layers offloaded", model["name"], model["device"])
    }

    pub fn metric(&self, name: &str) -> u64 {
        let prefix = format!("railmask_{name} ");
        self.get("/metrics").lines().find_map(|line| line.strip_prefix(&prefix)?.parse().ok()).unwrap()
    }

    pub fn busy_slots(&self) -> u64 {
        self.metric("slots_busy")
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}
