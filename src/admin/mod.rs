//! The admin port: metrics, probes and the status page. It is read-only, and runs on the main thread.

mod metrics;
mod status;

use std::io;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use bytes::Bytes;
use http::{HeaderValue, Method, Request, Response, StatusCode, header};
use http_body_util::Full;
use hyper::body::Incoming;
use tower::ServiceBuilder;
use tower_http::set_header::SetResponseHeaderLayer;
use tower_http::validate_request::ValidateRequestHeaderLayer;

use crate::explain::Question;
use crate::net::listener::serve;
use crate::server::State;

/// The page loads nothing but its own files, and runs nothing inline, so hostile text has nowhere to go.
const CONTENT_SECURITY_POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; img-src data:; base-uri 'none'; form-action 'none'";

const SCRIPTS: [(&str, &str); 6] = [
    ("status.js", include_str!("page/status.js")),
    ("charts.js", include_str!("page/charts.js")),
    ("dom.js", include_str!("page/dom.js")),
    ("history.js", include_str!("page/history.js")),
    ("routes.js", include_str!("page/routes.js")),
    ("words.js", include_str!("page/words.js")),
];

const JSON: &str = "application/json";
const TEXT: &str = "text/plain; charset=utf-8";

pub fn spawn(sockets: Vec<std::net::TcpListener>, state: &Arc<State>) -> io::Result<()> {
    let state = state.clone();
    let always = |name, value| SetResponseHeaderLayer::overriding(name, HeaderValue::from_static(value));
    // The headers are the outer layers, so that a refusal gets them too.
    let service = ServiceBuilder::new()
        .layer(always(header::CONTENT_SECURITY_POLICY, CONTENT_SECURITY_POLICY))
        .layer(always(header::X_CONTENT_TYPE_OPTIONS, "nosniff"))
        .layer(always(header::CACHE_CONTROL, "no-store"))
        .layer(ValidateRequestHeaderLayer::custom(read_only))
        .service_fn(move |request| std::future::ready(Ok(answer(&request, &state))));
    for socket in sockets {
        tokio::spawn(serve(tokio::net::TcpListener::from_std(socket)?, service.clone()));
    }
    Ok(())
}

fn read_only(request: &mut Request<Incoming>) -> Result<(), Response<Full<Bytes>>> {
    if matches!(*request.method(), Method::GET | Method::HEAD) {
        return Ok(());
    }
    let mut response = reply(StatusCode::METHOD_NOT_ALLOWED, TEXT, "the admin port is read-only\n");
    response.headers_mut().insert(header::ALLOW, HeaderValue::from_static("GET, HEAD"));
    Err(response)
}

/// Only the last segment of the path counts, so that all of it also works behind a prefix, stripped or not.
fn answer(request: &Request<Incoming>, state: &Arc<State>) -> Response<Full<Bytes>> {
    match request.uri().path().rsplit('/').next().unwrap_or_default() {
        "" => reply(StatusCode::OK, "text/html; charset=utf-8", include_str!("page/index.html")),
        "status.css" => reply(StatusCode::OK, "text/css", include_str!("page/status.css")),
        "status.json" => reply(StatusCode::OK, JSON, status::report(state).to_string()),
        "explain.json" => explain(request.uri().query().unwrap_or_default(), state),
        "metrics" => reply(StatusCode::OK, metrics::CONTENT_TYPE, metrics::render(state)),
        "readyz" if state.is_draining.load(Ordering::Relaxed) => {
            reply(StatusCode::SERVICE_UNAVAILABLE, TEXT, "shutting down")
        }
        "healthz" | "readyz" => reply(StatusCode::OK, TEXT, "ok"),
        name => match SCRIPTS.iter().find(|(known, _)| *known == name) {
            Some((_, script)) => reply(StatusCode::OK, "text/javascript", *script),
            None => {
                reply(StatusCode::NOT_FOUND, TEXT, "not found; the status page is at a path that ends in a slash\n")
            }
        },
    }
}

fn explain(query: &str, state: &State) -> Response<Full<Bytes>> {
    let values = |name: &'static str| {
        form_urlencoded::parse(query.as_bytes()).filter(move |(key, value)| key == name && !value.is_empty())
    };
    let value = |name| values(name).next().map(|(_, value)| value.into_owned());
    let (target, method, host) = (value("path"), value("method"), value("host"));
    let headers: Vec<String> = values("header").map(|(_, value)| value.into_owned()).collect();
    let question = Question {
        target: target.as_deref().unwrap_or("/"),
        method: method.as_deref().unwrap_or("GET"),
        host: host.as_deref(),
        headers: &headers,
        from: value("from").and_then(|ip| ip.parse().ok()).unwrap_or(std::net::Ipv4Addr::LOCALHOST.into()),
    };
    let compiled = state.config.borrow().compiled.clone();
    match question.answer(&compiled.table) {
        Ok(mut explanation) => {
            for (_, text) in &mut explanation.lines {
                *text = String::from_utf8_lossy(&crate::telemetry::redact(text.as_bytes())).into_owned();
            }
            reply(StatusCode::OK, JSON, serde_json::json!(explanation).to_string())
        }
        Err(error) => reply(StatusCode::BAD_REQUEST, JSON, serde_json::json!({ "error": error }).to_string()),
    }
}

fn reply(status: StatusCode, content_type: &'static str, body: impl Into<Bytes>) -> Response<Full<Bytes>> {
    let mut response = Response::new(Full::new(body.into()));
    *response.status_mut() = status;
    response.headers_mut().insert(header::CONTENT_TYPE, HeaderValue::from_static(content_type));
    response
}
