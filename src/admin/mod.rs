//! The admin port: metrics, probes and the status page. It is read-only, and runs on the main thread.

mod metrics;
mod snapshot;
mod status;
mod webhooks;

use std::io;
use std::sync::atomic::Ordering;
use std::sync::{Arc, LazyLock};

use bytes::Bytes;
use http::{HeaderValue, Method, Request, Response, StatusCode, header};
use http_body_util::Full;
use hyper::body::Incoming;
use regex::Regex;
use serde_json::{Value, json};
use tower::ServiceBuilder;
use tower_http::set_header::SetResponseHeaderLayer;

use self::snapshot::Snapshot;
use crate::explain::Question;
use crate::net::listener::serve;
use crate::platform::Listener;
use crate::server::ServerState;

/// The page loads nothing but its own files, and runs nothing inline, so text from a request cannot run as a script.
const CONTENT_SECURITY_POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; img-src data:; base-uri 'none'; form-action 'none'";

pub const TEXT: &str = "text/plain; charset=utf-8";
pub const SCRIPT: &str = "text/javascript";

/// The page's files: a name, a media type and the contents.
const FILES: [(&str, &str, &str); 12] = [
    ("", "text/html; charset=utf-8", include_str!("page/index.html")),
    ("status.css", "text/css", include_str!("page/status.css")),
    ("status.js", SCRIPT, include_str!("page/status.js")),
    ("charts.js", SCRIPT, include_str!("page/charts.js")),
    ("dom.js", SCRIPT, include_str!("page/dom.js")),
    ("explain.js", SCRIPT, include_str!("page/explain.js")),
    ("fetch.js", SCRIPT, include_str!("page/fetch.js")),
    ("requests.js", SCRIPT, include_str!("page/requests.js")),
    ("webhooks.js", SCRIPT, include_str!("page/webhooks.js")),
    ("history.js", SCRIPT, include_str!("page/history.js")),
    ("routes.js", SCRIPT, include_str!("page/routes.js")),
    ("words.js", SCRIPT, include_str!("page/words.js")),
];

pub type Reply = Response<Full<Bytes>>;

/// What `dev` adds to the port.
pub trait Extension: Send + Sync {
    /// It sees each request first, and gives `None` for those that it leaves to the port.
    fn answer(&self, request: &Request<Incoming>) -> Option<Reply>;

    fn has_inspector(&self) -> bool;
}

pub fn spawn(
    sockets: Vec<std::net::TcpListener>,
    state: &Arc<ServerState>,
    extension: Option<Arc<dyn Extension>>,
) -> io::Result<()> {
    let state = state.clone();
    let always = |name, value| SetResponseHeaderLayer::overriding(name, HeaderValue::from_static(value));
    // The headers are the outer layers, so that a refusal gets them too.
    let service = ServiceBuilder::new()
        .layer(always(header::CONTENT_SECURITY_POLICY, CONTENT_SECURITY_POLICY))
        .layer(always(header::X_CONTENT_TYPE_OPTIONS, "nosniff"))
        .layer(always(header::CACHE_CONTROL, "no-store"))
        .service_fn(move |request| {
            let (state, extension) = (state.clone(), extension.clone());
            async move { Ok(answer(&request, &state, extension.as_deref()).await) }
        });
    for socket in sockets {
        tokio::spawn(serve(Listener::from_std(socket)?, service.clone()));
    }
    Ok(())
}

/// Only the last segment of the path counts, so that all of it also works behind a prefix, stripped or not.
async fn answer(request: &Request<Incoming>, state: &Arc<ServerState>, extension: Option<&dyn Extension>) -> Reply {
    if let Some(response) = extension.and_then(|extension| extension.answer(request)) {
        return response;
    }
    if !matches!(*request.method(), Method::GET | Method::HEAD) {
        let mut response = reply(StatusCode::METHOD_NOT_ALLOWED, TEXT, "the admin port is read-only\n");
        response.headers_mut().insert(header::ALLOW, HeaderValue::from_static("GET, HEAD"));
        return response;
    }
    let query = Query(request.uri().query().unwrap_or_default());
    match request.uri().path().rsplit('/').next().unwrap_or_default() {
        "status.json" => {
            let mut report = status::report(state);
            report["inspector"] = extension.is_some_and(Extension::has_inspector).into();
            json_reply(StatusCode::OK, &report)
        }
        "requests.json" => json_reply(StatusCode::OK, &status::search(state, &query.search())),
        "webhooks.json" => json_reply(StatusCode::OK, &webhooks::search(&state.webhooks, &query.search()).await),
        "health.json" => health(&query.first("route").unwrap_or_default(), state),
        "explain.json" => explain(&query, state),
        "metrics" => reply(StatusCode::OK, metrics::CONTENT_TYPE, metrics::render(state)),
        "readyz" if state.is_draining.load(Ordering::Relaxed) => {
            reply(StatusCode::SERVICE_UNAVAILABLE, TEXT, "shutting down")
        }
        "healthz" | "readyz" => reply(StatusCode::OK, TEXT, "ok"),
        name => file(&FILES, name).unwrap_or_else(|| {
            reply(StatusCode::NOT_FOUND, TEXT, "not found; the status page is at a path that ends in a slash\n")
        }),
    }
}

struct Query<'a>(&'a str);

impl Query<'_> {
    fn all(&self, name: &str) -> impl Iterator<Item = String> {
        let pairs = form_urlencoded::parse(self.0.as_bytes());
        pairs.filter(move |(key, value)| key == name && !value.is_empty()).map(|(_, value)| value.into_owned())
    }

    fn first(&self, name: &str) -> Option<String> {
        self.all(name).next()
    }

    /// What to search for. Of a pasted error text, header or log line, that is the request id alone.
    fn search(&self) -> String {
        static LABELLED_ID: LazyLock<Regex> = LazyLock::new(|| {
            Regex::new(r#"(?i-u)request[ _-]?id"?[:=][ "]*([!#-+\--~]+)"#).expect("the pattern is a constant")
        });
        let text = self.first("q").unwrap_or_default();
        LABELLED_ID.captures(&text).map_or(text.as_str(), |found| found.extract::<1>().1[0]).into()
    }
}

/// One route's health, for `explain --probe`.
fn health(name: &str, state: &ServerState) -> Reply {
    let compiled = state.config.borrow().compiled.clone();
    let snapshot = Snapshot::new(state, &compiled);
    let Some(route) = snapshot.routes.iter().find(|route| route.spec.name == name) else {
        return json_error(StatusCode::NOT_FOUND, "there is no such route");
    };
    json_reply(StatusCode::OK, &json!({"action": route.spec.describe_action(), "health": route.health.verdict}))
}

fn explain(query: &Query<'_>, state: &ServerState) -> Reply {
    let [target, method, host] = ["path", "method", "host"].map(|name| query.first(name));
    let headers: Vec<String> = query.all("header").collect();
    let question = Question {
        target: target.as_deref().unwrap_or("/"),
        method: method.as_deref().unwrap_or("GET"),
        host: host.as_deref(),
        headers: &headers,
        from: query.first("from").and_then(|ip| ip.parse().ok()).unwrap_or(std::net::Ipv4Addr::LOCALHOST.into()),
    };
    let compiled = state.config.borrow().compiled.clone();
    match question.answer(&compiled.table) {
        Ok(mut explanation) => {
            for (_, text) in &mut explanation.lines {
                *text = String::from_utf8_lossy(&crate::telemetry::redact(text.as_bytes())).into_owned();
            }
            json_reply(StatusCode::OK, &json!(explanation))
        }
        Err(error) => json_error(StatusCode::BAD_REQUEST, &error),
    }
}

/// Serves the embedded file of this name, if there is one.
pub fn file(files: &[(&str, &'static str, &'static str)], name: &str) -> Option<Reply> {
    let (_, media_type, contents) = files.iter().find(|(known, ..)| *known == name)?;
    Some(reply(StatusCode::OK, media_type, *contents))
}

pub fn json_reply(status: StatusCode, value: &Value) -> Reply {
    reply(status, "application/json", value.to_string())
}

pub fn json_error(status: StatusCode, message: &str) -> Reply {
    json_reply(status, &json!({ "error": message }))
}

pub fn reply(status: StatusCode, content_type: &'static str, body: impl Into<Bytes>) -> Reply {
    let mut response = Response::new(Full::new(body.into()));
    *response.status_mut() = status;
    response.headers_mut().insert(header::CONTENT_TYPE, HeaderValue::from_static(content_type));
    response
}
