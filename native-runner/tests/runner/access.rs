//! Keys, `Host`, `Origin`, content types and limits. Every request goes to the test's own server on loopback.

use std::io::Read;

use railmask::runner::RunnerOptions;
use railmask::server::{Server, ServerOptions};
use railmask_protocol::{self as protocol, FaultKind};
use serde_json::json;

use crate::support::*;

const JSON: (&str, &str) = ("content-type", "application/json");
const KEY: (&str, &str) = ("authorization", "Bearer s3cret");

fn served(options: ServerOptions) -> Served {
    Served::with(writes("Hi").load(), RunnerOptions::default(), options)
}

fn chat_with(served: &Served, headers: &[(&str, &str)]) -> Reply {
    served.send("POST", CHAT, headers, ask(json!({})).to_string().as_bytes())
}

fn classroom() -> ServerOptions {
    ServerOptions {
        api_key: Some("s3cret".into()),
        public_url: Some("https://lab.example/".into()),
        ..ServerOptions::default()
    }
}

#[test]
fn a_server_that_others_can_reach_does_not_start_without_a_key() {
    let open = [
        ServerOptions { host: "0.0.0.0".into(), ..ServerOptions::default() },
        ServerOptions { api_key: None, ..classroom() },
        ServerOptions { api_key: Some(String::new()), ..classroom() },
    ];
    for options in open {
        let refusal = new_runtime().block_on(Server::start(ServerOptions { port: 0, ..options })).err().unwrap();
        assert_says(refusal, &["key"]);
    }
}

#[test]
fn the_key_guards_everything_but_health() {
    let served = served(ServerOptions { api_key: Some("s3cret".into()), ..ServerOptions::default() });
    for path in ["/v1/models", "/v1/models/a", "/models", "/metrics", "/requests", "/vocabulary"] {
        served.get(path).error(401);
    }
    for path in [CHAT, COMPLETIONS, "/chat/completions", "/tokenize", "/detokenize"] {
        served.post(path, &"{}").error(401);
    }
    for wrong in ["Bearer s3cre", "Bearer s3crets", "Bearer ", "Basic s3cret", "s3cret"] {
        chat_with(&served, &[JSON, ("authorization", wrong)]).error(401);
    }
    chat_with(&served, &[JSON, KEY]).ok();
    assert_eq!(served.get("/health").ok()["key_required"], true);

    let offering = |key: &str| {
        served
            .socket_with(|r| r.with_sub_protocol(protocol::PROTOCOL).with_sub_protocol(protocol::key_protocol(key)))
            .err()
    };
    assert_eq!(
        (served.socket_with(|request| request).err(), offering("wrong"), offering("s3cret")),
        (Some(401), Some(401), None)
    );
    served.socket_with(|request| request.with_header(KEY.0, KEY.1)).unwrap();
}

#[test]
fn another_name_in_host_is_refused() {
    let served = served(ServerOptions::default());
    for (host, status) in [
        ("localhost:1", 200),
        ("[::1]:7245", 200),
        ("other.example", 403),
        ("localhost.example", 403),
        ("a@localhost", 403),
    ] {
        assert_eq!(served.send("GET", "/health", &[("host", host)], b"").status, status, "{host}");
    }
    assert_says(chat_with(&served, &[JSON, ("host", "other.example")]).error(403), &["--public-url"]);
    assert_eq!(served.send("GET", "/", &[("host", "other.example")], b"").status, 403);
}

#[test]
fn another_sites_page_is_refused_unless_it_is_allowed() {
    let served =
        served(ServerOptions { allowed_origins: vec!["https://App.example:443/".into()], ..ServerOptions::default() });
    let own = format!("http://127.0.0.1:{}", served.port);
    let origins = [
        (own.as_str(), true),
        ("https://app.example", true),
        ("https://other.example", false),
        ("http://127.0.0.1:1", false),
        ("null", false),
    ];
    for (origin, allowed) in origins {
        assert_eq!(chat_with(&served, &[JSON, ("origin", origin)]).status, if allowed { 200 } else { 403 }, "{origin}");
        assert_eq!(
            served.socket_with(|request| request.with_header("origin", origin)).err(),
            (!allowed).then_some(403)
        );
    }
    let asking = [
        ("origin", "https://app.example"),
        ("access-control-request-method", "POST"),
        ("access-control-request-headers", "authorization"),
    ];
    let preflight = served.send("OPTIONS", CHAT, &asking, b"").headers;
    assert_eq!(
        [&preflight["access-control-allow-origin"], &preflight["access-control-allow-headers"]],
        ["https://app.example", "authorization"]
    );
}

#[test]
fn a_body_must_be_json_and_of_bounded_size() {
    let served = served(ServerOptions::default());
    chat_with(&served, &[("content-type", "text/plain")]).error(415);
    chat_with(&served, &[("content-type", "application/x-www-form-urlencoded")]).error(415);
    chat_with(&served, &[("content-type", "Application/JSON; charset=utf-8")]).ok();
    let mut stream = served.begin(&json!("x".repeat(8 << 20)));
    let mut start = [0; 12];
    stream.read_exact(&mut start).unwrap();
    assert_eq!(&start, b"HTTP/1.1 413");
}

#[test]
fn in_a_classroom_links_work_and_nobody_can_list_requests() {
    let served = served(classroom());
    let reply = chat_with(&served, &[JSON, KEY, ("host", "lab.example"), ("origin", "https://lab.example")]).ok();
    let id = reply["replay_url"].as_str().unwrap().strip_prefix("https://lab.example/#request=").unwrap();
    assert_eq!(id.len(), 32);
    assert!(!reply["id"].as_str().unwrap().contains(id));
    served.send("GET", "/requests", &[KEY], b"").error(403);
    assert_eq!(served.get("/health").ok()["lists_requests"], false);
    let mut socket = served.socket_with(|request| request.with_header(KEY.0, KEY.1)).unwrap();
    assert_eq!(socket.ask(json!({"type": "replay_recent", "run": 1, "id": id})).text, "Hi");
    let unknown = socket.ask(json!({"type": "replay_recent", "run": 1, "id": &id[1..]}));
    assert_eq!(unknown.end().fault.as_ref().unwrap().kind, FaultKind::NotFound);
}

#[test]
fn recent_requests_are_bounded_and_can_be_switched_off() {
    let keeping = served(ServerOptions::default());
    (0..3).for_each(|_| drop(keeping.post(CHAT, &ask(json!({"n": 100}))).ok()));
    let recent = keeping.get("/requests").ok();
    assert_eq!(recent.as_array().unwrap().len(), 256);
    assert_eq!([&recent[0]["prompt"], &recent[0]["output"], &recent[0]["finish_reason"]], ["Hello", "Hi", "stop"]);

    let forgetful = served(ServerOptions { keep_recent: false, ..ServerOptions::default() });
    assert!(!forgetful.post(CHAT, &ask(json!({}))).text().contains("replay_url"));
    forgetful.get("/requests").error(403);
}
