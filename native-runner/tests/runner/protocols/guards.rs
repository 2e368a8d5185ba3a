use std::io::Write;

use railmask::runner::RunnerOptions;
use railmask::server::ServerOptions;

use super::*;

const JSON: (&str, &str) = ("content-type", "application/json");
const BEARER: (&str, &str) = ("authorization", "Bearer secret");

/// Checks that `reply` is an error of this status in the shape of the protocol of `path`.
#[track_caller]
fn assert_error(path: &str, reply: Reply, status: u16) {
    assert_eq!(reply.status, status, "{path}: {}", reply.text());
    let body = reply.json();
    match path {
        _ if path.starts_with(MESSAGES) => assert!(body["type"] == "error" && body["error"]["message"].is_string()),
        _ if path.starts_with("/api/") => assert!(body["error"].is_string(), "{body}"),
        _ => _ = reply.error(status),
    }
}

#[test]
fn every_route_is_behind_the_same_guards_and_answers_in_its_own_shape() {
    let options = ServerOptions { api_key: Some("secret".into()), ..ServerOptions::default() };
    let served = Served::with(writes("Hi").load(), RunnerOptions::default(), options);
    // A refusal that leaves the body unread closes the connection, so none is used twice.
    let client = || Client::new(served.port);
    let (chat, input, prompt) = (ask(json!({})), json!({"input": "Go"}), json!({"prompt": "Go"}));
    let posts = [
        (RESPONSES, &input),
        ("/responses", &input),
        ("/v1/responses/input_tokens", &input),
        (MESSAGES, &chat),
        ("/v1/messages/count_tokens", &chat),
        (OLLAMA_CHAT, &chat),
        ("/api/generate", &prompt),
        ("/api/show", &prompt),
        ("/apply-template", &chat),
    ];
    for (path, body) in posts {
        let send = |headers: &[(&str, &str)]| client().send("POST", path, headers, body.to_string().as_bytes());
        assert_eq!([send(&[JSON, BEARER]).status, send(&[JSON, ("x-api-key", "secret")]).status], [200, 200], "{path}");
        assert_error(path, send(&[JSON]), 401);
        assert_error(path, send(&[JSON, ("x-api-key", "secreT")]), 401);
        assert_error(path, send(&[JSON, BEARER, ("origin", "https://example.org")]), 403);
        assert_error(path, send(&[JSON, BEARER, ("host", "example.org")]), 403);
        assert_error(path, send(&[BEARER, ("content-type", "text/plain")]), 415);
        assert_error(path, client().send("POST", path, &[JSON, BEARER], b"[1"), 400);
        assert_error(path, client().send("GET", path, &[BEARER], b""), 405);
    }
    for path in ["/api/tags", "/api/ps", "/api/version", "/api/pull", "/v1/responses/resp_1", "/v1/messages/batches"] {
        assert_error(path, client().get(path), 401);
    }
    for path in ["/api/pull", "/v1/messages/batches"] {
        assert_error(path, client().send("POST", path, &[JSON, BEARER], b"{}"), 404);
    }
    served.wait_idle();
}

#[test]
fn a_client_that_leaves_cancels_its_output() {
    let served = Served::new(never_ends());
    for (path, body) in [(RESPONSES, json!({"input": "Go"})), (MESSAGES, ask(json!({}))), (OLLAMA_CHAT, ask(json!({})))]
    {
        for stream in [false, true] {
            let (mut connection, body) = (served.connect(), with(body.clone(), json!({"stream": stream})).to_string());
            let head = format!("Host: localhost\r\nContent-Type: application/json\r\nContent-Length: {}", body.len());
            write!(connection, "POST {path} HTTP/1.1\r\n{head}\r\n\r\n{body}").unwrap();
            served.wait_in_flight(1);
            drop(connection);
            served.wait_idle();
        }
    }
}
