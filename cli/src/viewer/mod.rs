//! The viewer's server. It answers only requests that have its token and name this machine, and only reads.

mod api;
mod chat;
mod live;
mod markdown;

use std::io;
use std::net::TcpListener;
use std::sync::Arc;

use axum::Router;
use axum::extract::{Query, State};
use axum::http::{HeaderMap, Method, StatusCode, Uri, header};
use axum::response::{IntoResponse, Response};
use sheafdb::Error;

pub use self::live::Live;

macro_rules! assets {
    ($($name:literal),*) => { &[$(($name, include_str!(concat!("assets/", $name)))),*] };
}

const ASSETS: &[(&str, &str)] = assets![
    "index.html",
    "icon.svg",
    "style.css",
    "api.js",
    "chat.js",
    "dom.js",
    "main.js",
    "message.js",
    "panels.js",
    "perspective.js",
    "sidebar.js",
    "transcript.js"
];

/// Behind the page's own care: it loads nothing from elsewhere, and cannot turn any text into markup.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; \
    base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'";

/// The page for a wrong token. Its script leads a bookmark from an earlier run to the token that this browser was
/// last given.
const REFUSAL: &str = include_str!("assets/refusal.html");
const REFUSAL_POLICY: &str = "default-src 'none'; script-src 'sha256-D1ZJhXmyCMQ8O+tiV59RU+cHuT/w3VSDont1ejVvX3I='; frame-ancestors 'none'";

pub struct Viewer {
    listener: TcpListener,
    site: Arc<Site>,
}

struct Site {
    port: u16,
    token: String,
    live: Arc<Live>,
}

impl Viewer {
    pub fn new(live: Arc<Live>, listener: TcpListener) -> io::Result<Self> {
        let token = format!("{:016x}{:016x}", getrandom::u64()?, getrandom::u64()?);
        let site = Site { port: listener.local_addr()?.port(), token, live };
        Ok(Self { listener, site: Arc::new(site) })
    }

    pub fn url(&self) -> String {
        format!("http://127.0.0.1:{}/{}/", self.site.port, self.site.token)
    }

    pub fn serve(self) -> io::Result<()> {
        self.listener.set_nonblocking(true)?;
        tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(async {
            let routes = Router::new().fallback(respond).with_state(self.site);
            axum::serve(tokio::net::TcpListener::from_std(self.listener)?, routes).await
        })
    }
}

async fn respond(State(site): State<Arc<Site>>, method: Method, uri: Uri, headers: HeaderMap) -> Response {
    // A page elsewhere can point a name of its own at this address, but not choose this header. A tunnel may
    // give the port another number.
    let host = headers.get(header::HOST).and_then(|host| host.to_str().ok()).unwrap_or_default();
    if !matches!(host.split_once(':').map_or(host, |(name, _)| name), "127.0.0.1" | "localhost") {
        return reply(
            StatusCode::FORBIDDEN,
            "txt",
            POLICY,
            "This viewer answers only as 127.0.0.1 or localhost.",
        );
    }
    let path = uri.path().trim_start_matches('/');
    let (token, name) = path.split_once('/').unwrap_or(("", path));
    if !constant_time_eq::constant_time_eq(token.as_bytes(), site.token.as_bytes()) {
        return reply(StatusCode::UNAUTHORIZED, "html", REFUSAL_POLICY, REFUSAL);
    }
    if method != Method::GET {
        return reply(StatusCode::METHOD_NOT_ALLOWED, "txt", POLICY, "The viewer only reads.");
    }
    let name = if name.is_empty() { "index.html" } else { name }.to_owned();
    if let Some((name, content)) = ASSETS.iter().find(|(asset, _)| *asset == name) {
        return reply(StatusCode::OK, name.rsplit('.').next().unwrap_or_default(), POLICY, *content);
    }
    let asked = Query::try_from_uri(&uri).map_err(|error| Error::Invalid(error.body_text()));
    let answer = tokio::task::spawn_blocking(move || api::answer(&site.live, &name, &asked?.0)).await;
    let (status, error) = match answer {
        Ok(Ok(json)) => return reply(StatusCode::OK, "json", POLICY, json),
        Ok(Err(error @ Error::NotFound { .. })) => (StatusCode::NOT_FOUND, error.to_string()),
        Ok(Err(error @ Error::Invalid(_))) => (StatusCode::BAD_REQUEST, error.to_string()),
        Ok(Err(error)) => (StatusCode::INTERNAL_SERVER_ERROR, error.to_string()),
        Err(panic) => (StatusCode::INTERNAL_SERVER_ERROR, panic.to_string()),
    };
    reply(status, "txt", POLICY, error)
}

fn reply(status: StatusCode, extension: &str, policy: &'static str, body: impl IntoResponse) -> Response {
    let media_type = match extension {
        "html" => "text/html; charset=utf-8",
        "css" => "text/css; charset=utf-8",
        "js" => "text/javascript; charset=utf-8",
        "json" => "application/json",
        "svg" => "image/svg+xml",
        _ => "text/plain; charset=utf-8",
    };
    let headers = [
        ("content-type", media_type),
        ("content-security-policy", policy),
        ("cache-control", "no-store"),
        ("referrer-policy", "no-referrer"),
        ("x-content-type-options", "nosniff"),
        ("cross-origin-resource-policy", "same-origin"),
    ];
    (status, headers, body).into_response()
}
