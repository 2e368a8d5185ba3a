//! The part of the Hugging Face Hub that `pull` uses, on loopback, with faults on demand.

pub mod llama;

use std::io::{BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex, MutexGuard};

use serde_json::json;
use sha1::{Digest, Sha1};
use sha2::Sha256;

/// Files in one page of a listing.
const PAGE: usize = 3;

#[derive(Default)]
pub struct State {
    /// The files of the one repository, `owner/repo`, to which `owner/renamed` redirects.
    pub files: Vec<(String, Vec<u8>)>,
    pub revision: u8,
    pub token: Option<&'static str>,
    /// Each connection brings at most this many bytes of a large file.
    pub per_connection: Option<usize>,
    /// No byte of a large file from this offset on is ever sent.
    pub breaks_at: Option<usize>,
    pub ignores_ranges: bool,
    pub corrupts: bool,
    /// Every connection is closed unanswered.
    pub down: bool,
    /// Every request is redirected to this endpoint, as by a mirror.
    pub moved_to: Option<String>,
    pub requests: Vec<Request>,
}

#[derive(Clone, Debug, Default)]
pub struct Request {
    pub path: String,
    pub token: Option<String>,
    pub from: usize,
}

pub struct MockHub {
    port: u16,
    state: Arc<Mutex<State>>,
}

impl MockHub {
    pub fn new(files: impl IntoIterator<Item = (impl ToString, Vec<u8>)>) -> Self {
        let files = files.into_iter().map(|(name, bytes)| (name.to_string(), bytes)).collect();
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let port = listener.local_addr().unwrap().port();
        let state = Arc::new(Mutex::new(State { files, ..State::default() }));
        let shared = Arc::clone(&state);
        std::thread::spawn(move || {
            for mut stream in listener.incoming().flatten() {
                let request = read_request(&stream);
                let answer = shared.lock().unwrap().answer(request, port);
                let _ = stream.write_all(&answer);
            }
        });
        Self { port, state }
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }

    /// The offsets from which large files were asked for.
    pub fn downloads(&self) -> Vec<usize> {
        self.state().requests.iter().filter(|request| request.path.starts_with("/storage/")).map(|r| r.from).collect()
    }

    /// The value for `HF_ENDPOINT`.
    pub fn endpoint(&self) -> String {
        format!("http://127.0.0.1:{}/", self.port)
    }
}

/// 100,000 bytes that differ for each seed, to stand in for a model.
pub fn contents(seed: u64) -> Vec<u8> {
    let mut random = fastrand::Rng::with_seed(seed);
    (0..100_000).map(|_| random.u8(..)).collect()
}

fn read_request(stream: &TcpStream) -> Request {
    let mut request = Request::default();
    for line in BufReader::new(stream).lines().map_while(Result::ok).take_while(|line| !line.is_empty()) {
        match line.split(' ').collect::<Vec<_>>()[..] {
            ["GET", path, _] => request.path = path.replace("%20", " "),
            ["authorization:", "Bearer", token] => request.token = Some(token.into()),
            ["range:", range] => request.from = range.trim_matches(|c: char| !c.is_ascii_digit()).parse().unwrap(),
            _ => {}
        }
    }
    request
}

fn is_large(name: &str) -> bool {
    name.ends_with(".gguf") || name.ends_with(".safetensors")
}

fn response(status: u16, headers: &str, body: &[u8]) -> Vec<u8> {
    let head = format!("HTTP/1.1 {status} X\r\nconnection: close\r\ncontent-length: {}\r\n{headers}\r\n", body.len());
    [head.as_bytes(), body].concat()
}

impl State {
    pub fn commit(&self) -> String {
        format!("{:040x}", self.revision)
    }

    fn answer(&mut self, request: Request, port: u16) -> Vec<u8> {
        self.requests.push(request.clone());
        let (path, commit) = (request.path.as_str(), self.commit());
        let tree = format!("/api/models/owner/repo/tree/{commit}?recursive=true");
        if self.down {
            Vec::new()
        } else if let Some(endpoint) = &self.moved_to {
            response(307, &format!("location: {}{path}\r\n", endpoint.trim_end_matches('/')), b"")
        } else if let Some(rest) = path.strip_prefix("/api/models/owner/renamed/") {
            response(307, &format!("location: /api/models/owner/repo/{rest}\r\n"), b"")
        } else if let Some(rest) = path.strip_prefix("/owner/renamed/") {
            response(307, &format!("location: /owner/repo/{rest}\r\n"), b"")
        } else if let Some(name) = path.strip_prefix("/storage/") {
            self.download(name, request.from)
        } else if self.token.is_some() && self.token != request.token.as_deref() {
            response(401, "", b"")
        } else if path == "/api/models/owner/repo/revision/main" {
            response(200, "", json!({"sha": commit}).to_string().as_bytes())
        } else if let Some(cursor) = path.strip_prefix(&tree) {
            let start = cursor.strip_prefix("&cursor=").map_or(0, |cursor| cursor.parse().unwrap());
            let link = format!("link: <http://127.0.0.1:{port}{tree}&cursor={}>; rel=\"next\"\r\n", start + PAGE);
            response(200, if start + PAGE < self.files.len() { &link } else { "" }, self.page(start).as_bytes())
        } else if let Some(name) = path.strip_prefix(&format!("/owner/repo/resolve/{commit}/")) {
            // Another name for this server stands in for the Hub's storage host.
            let storage = format!("location: http://localhost:{port}/storage/{}\r\n", name.replace(' ', "%20"));
            if is_large(name) { response(302, &storage, b"") } else { response(200, "", self.file(name)) }
        } else {
            response(404, "", b"")
        }
    }

    fn file(&self, name: &str) -> &[u8] {
        &self.files.iter().find(|file| file.0 == name).unwrap().1
    }

    fn page(&self, start: usize) -> String {
        let mut entries = vec![json!({"type": "directory", "path": "folder", "oid": "0".repeat(40), "size": 0})];
        for (name, bytes) in self.files.iter().skip(start).take(PAGE) {
            let git = Sha1::new_with_prefix(format!("blob {}\0", bytes.len())).chain_update(bytes).finalize();
            let lfs =
                is_large(name).then(|| json!({"oid": format!("{:x}", Sha256::digest(bytes)), "size": bytes.len()}));
            entries.push(
                json!({"type": "file", "path": name, "oid": format!("{git:x}"), "size": bytes.len(), "lfs": lfs}),
            );
        }
        json!(entries).to_string()
    }

    fn download(&self, name: &str, from: usize) -> Vec<u8> {
        let from = if self.ignores_ranges { 0 } else { from };
        let mut body = self.file(name)[from..].to_vec();
        body[0] ^= u8::from(self.corrupts);
        let limits = [self.per_connection, self.breaks_at.map(|at| at.saturating_sub(from)), Some(body.len())];
        let withheld = body.len() - limits.into_iter().flatten().min().unwrap();
        let mut answer = response(if from > 0 { 206 } else { 200 }, "", &body);
        answer.truncate(answer.len() - withheld);
        answer
    }
}
