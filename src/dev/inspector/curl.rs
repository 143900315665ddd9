//! "Copy as curl": a command for a POSIX shell.

use std::path::Path;

use http::Method;

use super::body::decode;
use super::exchange::{Exchange, Message, REQUEST_BODY_LIMIT};
use super::secrets::Secrets;
use crate::config::is_host_name;
use crate::dev::routes::is_loopback_host;
use crate::dev::shell::{is_plain, printf, word};
use crate::message::name;
use crate::route::split_port;
use crate::upstream::literal_address;

/// A longer body goes through a pipe, since the system limits the size of an argument.
const MAX_ARGUMENT: usize = 32 << 10;

pub struct Curl {
    pub command: String,
    /// Whether the command's body differs from the request's, so that a signature no longer holds.
    pub is_body_masked: bool,
}

/// `ca_file` is the certificate that `--https` signs with.
pub fn curl(exchange: &Exchange, secrets: Secrets, ca_file: Option<&Path>) -> Curl {
    let (request, has_body) = (&exchange.request, exchange.has_request_body());
    let masked_body = masked_body(request, secrets);
    let (origin, mut arguments) = destination(exchange);
    let target = secrets.target(&exchange.target).into_bytes();
    let url = if target.starts_with(b"/") {
        [origin.as_bytes(), &target].concat()
    } else {
        arguments.push(format!("--request-target {}", word(&target)));
        origin.into()
    };
    match (&exchange.method, has_body) {
        (&Method::GET, false) | (&Method::POST, true) => {}
        (&Method::HEAD, false) => arguments.push("--head".into()),
        (method, _) => arguments.push(format!("-X {}", word(method.as_str().as_bytes()))),
    }
    if url.iter().any(|byte| b"[]{}".contains(byte)) {
        arguments.push("--globoff".into());
    }
    if memchr::memmem::find(&target, b"/.").is_some() {
        arguments.push("--path-as-is".into());
    }
    if let Some(path) = ca_file.filter(|_| exchange.is_tls) {
        arguments.push(format!("--cacert {}", word(path.as_os_str().as_encoded_bytes())));
    }
    for (field, value) in exchange.end_to_end_headers() {
        match field.to_lowercase().as_str() {
            "host" | "connection" => {}
            "content-encoding" if masked_body.is_some() => {}
            "accept-encoding" if value != b"identity" => arguments.push("--compressed".into()),
            field => arguments.push(header_argument(field, &secrets.header(field, value))),
        }
    }

    let body = masked_body.as_ref().unwrap_or(&request.start);
    let mut pipe = String::new();
    if has_body {
        if request.headers.get(name::CONTENT_TYPE).is_none() {
            // Otherwise curl would call it a form.
            arguments.push("-H content-type:".into());
        }
        if is_plain(body) && body.len() <= MAX_ARGUMENT {
            arguments.push(format!("--data-raw {}", word(body)));
        } else {
            pipe = format!("{} |\n", printf(body));
            arguments.push("--data-binary @-".into());
        }
    }
    arguments.insert(0, format!("{pipe}curl {}", word(&url)));
    Curl { command: arguments.join(" \\\n  "), is_body_masked: masked_body.is_some() }
}

/// The body without its compression and its credentials, if it holds any.
fn masked_body(request: &Message, secrets: Secrets) -> Option<Vec<u8>> {
    let plain = decode(request, REQUEST_BODY_LIMIT).ok()?;
    Some(secrets.body(&plain)).filter(|masked| *masked != plain)
}

/// The URL's start, and the arguments that go with it. Whatever `Host` says, the command goes to the router's listener.
fn destination(exchange: &Exchange) -> (String, Vec<String>) {
    let (listener, scheme) = (exchange.listener, if exchange.is_tls { "https" } else { "http" });
    let direct = format!("{scheme}://{listener}");
    let Some(host) = exchange.request.headers.get(name::HOST) else { return (direct, Vec::new()) };
    let text = String::from_utf8_lossy(host);
    let (name, port) = split_port(&text);
    let is_listener = name == "localhost" || literal_address(name) == Some(listener.ip());
    if is_loopback_host(name) && is_listener && port == Some(&listener.port().to_string()) {
        return (format!("{scheme}://{text}"), Vec::new());
    }
    let host = header_argument("host", host);
    if exchange.is_tls && is_host_name(name) && !is_loopback_host(name) {
        // The certificate is chosen, and checked, by the name in the URL.
        let connect = format!("--noproxy '*' --connect-to {}", word(format!("::{listener}").as_bytes()));
        return (format!("https://{name}"), vec![connect, host]);
    }
    (direct, vec![host])
}

fn header_argument(name: &str, value: &[u8]) -> String {
    // To curl, a colon with nothing after it removes a header.
    let separator: &[u8] = if value.is_empty() { b";" } else { b": " };
    format!("-H {}", word(&[name.as_bytes(), separator, value].concat()))
}
