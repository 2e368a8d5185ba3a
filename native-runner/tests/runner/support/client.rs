use std::io::{Read, Write};
use std::net::TcpStream;

use railmask_protocol::{self as protocol, End, Header, ServerMessage, Step};
use serde_json::{Value, json};
use tungstenite::{ClientRequestBuilder, Message, WebSocket};

use super::{TEST_TIMEOUT, with};

pub const CHAT: &str = "/v1/chat/completions";
pub const COMPLETIONS: &str = "/v1/completions";

/// Talks to a server of the test's own, on loopback.
pub struct Client {
    pub port: u16,
    agent: ureq::Agent,
}

pub struct Reply {
    pub status: u16,
    pub headers: ureq::http::HeaderMap,
    pub bytes: Vec<u8>,
}

impl Reply {
    pub fn text(&self) -> &str {
        str::from_utf8(&self.bytes).unwrap()
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_slice(&self.bytes).unwrap_or_else(|_| panic!("{} {}", self.status, self.text()))
    }

    #[track_caller]
    pub fn ok(&self) -> Value {
        assert_eq!(self.status, 200, "{}", self.text());
        self.json()
    }

    /// The message of an error with this status, in OpenAI's body.
    #[track_caller]
    pub fn error(&self, status: u16) -> String {
        assert_eq!(self.status, status, "{}", self.text());
        let error = &self.json()["error"];
        assert!(error["type"].is_string() && error["code"].is_string() && error.get("param").is_some(), "{error}");
        error["message"].as_str().unwrap().to_owned()
    }

    /// The data of each server-sent event.
    #[track_caller]
    pub fn events(&self) -> Vec<&str> {
        assert_eq!(self.headers["content-type"], "text/event-stream", "{}", self.text());
        self.text().lines().filter_map(|line| line.strip_prefix("data: ")).collect()
    }
}

/// One choice of a chat reply, whether it was streamed or not.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Answer {
    pub content: String,
    pub reasoning: String,
    /// Names and arguments.
    pub calls: Vec<(String, String)>,
    pub finish: String,
    pub steered: bool,
}

impl Answer {
    fn add(&mut self, choice: &Value, message: &Value) {
        assert_eq!(self.finish, "", "something follows the finish reason");
        self.content += message["content"].as_str().unwrap_or_default();
        self.reasoning += message["reasoning_content"].as_str().unwrap_or_default();
        for call in message["tool_calls"].as_array().into_iter().flatten() {
            self.calls.extend(call["function"]["name"].as_str().map(|name| (name.to_owned(), String::new())));
            let index = call["index"].as_u64().map_or(self.calls.len() - 1, |index| index as usize);
            self.calls[index].1 += call["function"]["arguments"].as_str().unwrap();
        }
        self.finish = choice["finish_reason"].as_str().unwrap_or_default().to_owned();
        self.steered = choice["steered"] == true;
    }

    pub fn of_reply(reply: &Value) -> Vec<Self> {
        let mut answers = Vec::new();
        for choice in reply["choices"].as_array().unwrap() {
            let index = choice["index"].as_u64().unwrap() as usize;
            answers.resize(answers.len().max(index + 1), Self::default());
            answers[index].add(choice, &choice["message"]);
        }
        answers
    }

    /// Checks that each choice has exactly one finish reason, last, and that `[DONE]` follows.
    #[track_caller]
    pub fn of_stream(reply: &Reply) -> Vec<Self> {
        let (mut events, mut answers) = (reply.events(), Vec::<Self>::new());
        assert_eq!(events.pop(), Some("[DONE]"));
        for event in events {
            for choice in serde_json::from_str::<Value>(event).unwrap()["choices"].as_array().unwrap() {
                let index = choice["index"].as_u64().unwrap() as usize;
                answers.resize(answers.len().max(index + 1), Self::default());
                answers[index].add(choice, &choice["delta"]);
            }
        }
        assert!(answers.iter().all(|answer| !answer.finish.is_empty()));
        answers
    }
}

impl Client {
    pub fn new(port: u16) -> Self {
        let config =
            ureq::Agent::config_builder().http_status_as_error(false).proxy(None).timeout_global(Some(TEST_TIMEOUT));
        Self { port, agent: config.build().into() }
    }

    pub fn send(&self, method: &str, path: &str, headers: &[(&str, &str)], body: &[u8]) -> Reply {
        let request =
            ureq::http::Request::builder().method(method).uri(format!("http://127.0.0.1:{}{path}", self.port));
        let request = headers.iter().fold(request, |request, &(name, value)| request.header(name, value));
        let response = match method {
            "POST" => self.agent.run(request.body(body).unwrap()),
            _ => self.agent.run(request.body(()).unwrap()),
        };
        let (head, body) = response.unwrap().into_parts();
        let mut bytes = Vec::new();
        body.into_reader().read_to_end(&mut bytes).unwrap();
        Reply { status: head.status.as_u16(), headers: head.headers, bytes }
    }

    pub fn get(&self, path: &str) -> Reply {
        self.send("GET", path, &[], b"")
    }

    pub fn post(&self, path: &str, body: &impl ToString) -> Reply {
        self.send("POST", path, &[("content-type", "application/json")], body.to_string().as_bytes())
    }

    #[track_caller]
    pub fn chat(&self, body: &Value) -> Answer {
        Answer::of_reply(&self.post(CHAT, body).ok()).remove(0)
    }

    pub fn stream(&self, body: &Value) -> Reply {
        self.post(CHAT, &with(body.clone(), json!({"stream": true})))
    }

    /// Asks with and without streaming, and checks that the two agree.
    #[track_caller]
    pub fn chat_both_ways(&self, body: &Value) -> Answer {
        let answer = self.chat(body);
        assert_eq!(Answer::of_stream(&self.stream(body)), std::slice::from_ref(&answer));
        answer
    }

    /// Sends a chat request and reads nothing. Dropping the connection abandons it.
    pub fn begin(&self, body: &Value) -> TcpStream {
        let (mut stream, body) = (self.connect(), body.to_string());
        let head = format!("Host: localhost\r\nContent-Type: application/json\r\nContent-Length: {}", body.len());
        stream.write_all(format!("POST {CHAT} HTTP/1.1\r\n{head}\r\n\r\n{body}").as_bytes()).unwrap();
        stream
    }

    pub fn connect(&self) -> TcpStream {
        let stream = TcpStream::connect(("127.0.0.1", self.port)).unwrap();
        stream.set_read_timeout(Some(TEST_TIMEOUT)).unwrap();
        stream.set_nodelay(true).unwrap();
        stream
    }

    pub fn metric(&self, name: &str) -> u64 {
        let reply = self.get("/metrics");
        let value = reply.text().lines().find_map(|line| line.strip_prefix(&format!("railmask_{name} ")));
        value.unwrap_or_else(|| panic!("no metric {name}")).parse().unwrap()
    }

    /// A websocket whose greeting has been read.
    pub fn socket(&self) -> Socket {
        self.socket_with(|request| request).unwrap()
    }

    /// The error is the status of the refusal.
    pub fn socket_with(
        &self,
        change: impl FnOnce(ClientRequestBuilder) -> ClientRequestBuilder,
    ) -> Result<Socket, u16> {
        let url = format!("ws://127.0.0.1:{}{}", self.port, protocol::WEBSOCKET_PATH).parse().unwrap();
        let mut socket = match tungstenite::client(change(ClientRequestBuilder::new(url)), self.connect()) {
            Ok((socket, _)) => Socket(socket),
            Err(tungstenite::HandshakeError::Failure(tungstenite::Error::Http(reply))) => {
                return Err(reply.status().as_u16());
            }
            Err(other) => panic!("{other}"),
        };
        assert!(matches!(socket.next(), ServerMessage::Hello { version: 1, .. }));
        Ok(socket)
    }
}

pub struct Socket(pub WebSocket<TcpStream>);

/// The messages of a run, up to a pause or its end.
#[derive(Debug, Default)]
pub struct Segment {
    pub header: Option<Header>,
    pub first_index: Option<u32>,
    pub steps: Vec<Step>,
    pub text: String,
    pub paused_at: Option<u32>,
    pub end: Option<End>,
}

impl Segment {
    pub fn tokens(&self) -> Vec<u32> {
        self.steps.iter().map(|step| step.token.id).collect()
    }

    #[track_caller]
    pub fn end(&self) -> &End {
        self.end.as_ref().expect("the run has paused")
    }
}

impl Socket {
    /// Messages are written as JSON, so that the tests pin their form.
    pub fn send(&mut self, message: Value) {
        self.0.send(Message::text(message.to_string())).unwrap();
    }

    pub fn next(&mut self) -> ServerMessage {
        loop {
            if let Message::Text(text) = self.0.read().unwrap() {
                return serde_json::from_str(&text).unwrap();
            }
        }
    }

    /// Reads up to a pause or an end, when only one run is going.
    #[track_caller]
    pub fn segment(&mut self) -> Segment {
        let mut segment = Segment::default();
        loop {
            match self.next() {
                ServerMessage::Started { header, .. } => segment.header = Some(*header),
                ServerMessage::Step { index, step, text, .. } => {
                    assert_eq!(index, *segment.first_index.get_or_insert(index) + segment.steps.len() as u32);
                    segment.steps.push(step);
                    segment.text += &text;
                }
                ServerMessage::Paused { at, .. } => return Segment { paused_at: Some(at), ..segment },
                ServerMessage::Finished { end, .. } => return Segment { end: Some(end), ..segment },
                other => panic!("{other:?}"),
            }
        }
    }

    #[track_caller]
    pub fn ask(&mut self, message: Value) -> Segment {
        self.send(message);
        self.segment()
    }

    /// Sends a message that is to be refused.
    #[track_caller]
    pub fn refusal(&mut self, message: Value) -> protocol::Fault {
        self.send(message);
        match self.next() {
            ServerMessage::Error { fault, .. } => fault,
            other => panic!("{other:?}"),
        }
    }
}

/// The message that starts a run on the prompt of [`super::ask`].
pub fn start(run: u32, schema: Option<&Value>, settings: Value) -> Value {
    let request = json!({
        "prompt": {"chat": {"messages": [{"role": "user", "content": "Hello"}]}},
        "constraint": schema.map(|schema| json!({"schema": schema.to_string()})),
        "settings": with(json!({"seed": 1}), settings),
    });
    json!({"type": "start", "run": run, "request": request})
}
