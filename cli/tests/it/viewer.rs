//! The viewer's server. `cli/tests/browser` has the page's tests.

use std::io::{Read, Write};
use std::net::TcpStream;

use crate::support::{Running, Sandbox};

struct Served {
    _process: Running,
    address: String,
    token: String,
}

impl Served {
    fn start(sandbox: &Sandbox) -> Self {
        let mut process = Running::start(sandbox, &["ui", "--port", "0"]);
        let url = process.line();
        let (address, token) =
            url.strip_prefix("http://").unwrap().trim_end_matches('/').split_once('/').unwrap();
        Self { _process: process, address: address.into(), token: token.into() }
    }

    /// The whole response. `TOKEN` in the request stands for the right one.
    fn ask(&self, request: &str, host: &str) -> String {
        let (mut stream, mut response) = (TcpStream::connect(&self.address).unwrap(), String::new());
        write!(
            stream,
            "{} HTTP/1.1\r\nHost: {host}\r\nConnection: close\r\n\r\n",
            request.replace("TOKEN", &self.token)
        )
        .unwrap();
        stream.read_to_string(&mut response).map(|_| response).unwrap()
    }
}

#[test]
fn only_a_read_with_the_token_and_a_local_host_is_answered() {
    let sandbox = Sandbox::new();
    sandbox.json(&["demo"], "");
    let (served, other) = (Served::start(&sandbox), Served::start(&sandbox));
    assert!(
        served.address.starts_with("127.0.0.1:") && served.token.len() == 32 && served.token != other.token
    );
    for (request, host, status) in [
        ("GET /TOKEN/api/chats", "localhost:1", "200"),
        ("GET /", "127.0.0.1", "401"),
        ("GET //api/chats", "127.0.0.1", "401"),
        ("GET /api/chats", "127.0.0.1", "401"),
        (&format!("GET /{}/api/chats", other.token), "127.0.0.1", "401"),
        ("GET /TOKEN/api/chats", "localhost.example", "403"),
        ("GET /TOKEN/api/chats", "example:localhost", "403"),
        ("DELETE /TOKEN/api/chat?id=demo-trip", "127.0.0.1", "405"),
        ("GET /TOKEN/../data/sheaf.json", "127.0.0.1", "404"),
        ("GET /TOKEN/api/messages?id=demo-trip&from=x", "127.0.0.1", "400"),
    ] {
        let response = served.ask(request, host);
        assert!(response.starts_with(&format!("HTTP/1.1 {status}")), "{request}: {response}");
        assert!(response.contains("content-security-policy: default-src 'none'"));
        assert_eq!(response.contains("Lyon"), status == "200", "{request}");
    }
}

#[test]
fn a_key_that_was_typed_into_a_file_is_in_no_answer() {
    let sandbox = Sandbox::new();
    sandbox.json(&["demo"], "");
    std::fs::write(
        sandbox.path("data/default/llm-configs/openai/llm-config.json"),
        r#"{"api_key": "sk-typed"}"#,
    )
    .unwrap();
    let served = Served::start(&sandbox);
    for name in [
        "chats",
        "search",
        "chat",
        "messages",
        "raw",
        "traces",
        "trace",
        "memory",
        "todos",
        "usage",
        "llm-configs",
    ] {
        for id in ["demo-trip", "../llm-configs/openai"] {
            let response =
                served.ask(&format!("GET /TOKEN/api/{name}?id={id}&trace=demo-call&text=typed"), "localhost");
            assert!(!response.contains("sk-typed") && !response.starts_with("HTTP/1.1 500"), "{response}");
        }
    }
}

#[test]
fn a_perspective_is_shown_whatever_its_agent_is_called() {
    let sandbox = Sandbox::new();
    let seen =
        r#"{"connector":"slack","conversation":"C42","sender":"U7","external_id":"1","body":{"text":"Hi"}}"#;
    sandbox.json(&["capture", "--agent", "Scout"], seen);
    let (served, name) = (Served::start(&sandbox), sheafdb::backend::name_for("Scout").unwrap());
    assert!(served.ask("GET /TOKEN/api/perspectives", "localhost").contains(&name));
    assert!(served.ask(&format!("GET /TOKEN/api/chats?perspective={name}"), "localhost").contains("C42"));
}
