//! The inspector's part of the admin port: everything under `/inspector/`.

use http::{HeaderMap, Method, Request, StatusCode, header};
use serde_json::json;

use super::exchange::Exchange;
use super::replay::ReplayJob;
use super::secrets::Secrets;
use super::{Inspector, view};
use crate::admin::{Reply, SCRIPT, TEXT, file, json_error, json_reply};

const FILES: [(&str, &str, &str); 6] = [
    ("inspector.js", SCRIPT, include_str!("page/inspector.js")),
    ("detail.js", SCRIPT, include_str!("page/detail.js")),
    ("filter.js", SCRIPT, include_str!("page/filter.js")),
    ("shared.js", SCRIPT, include_str!("page/shared.js")),
    ("inspector.css", "text/css", include_str!("page/inspector.css")),
    ("inspector.html", TEXT, include_str!("page/inspector.html")),
];

impl Inspector {
    /// `None` for a request that is not the inspector's. Its `host` is known to be this machine's.
    pub fn answer<B>(&self, request: &Request<B>, host: &str) -> Option<Reply> {
        let (_, path) = request.uri().path().rsplit_once("/inspector/")?;
        if let Some(file) = file(&FILES, path) {
            // The page's files hold no data, so anyone gets them, and the page can then say why the rest is refused.
            return Some(file);
        }
        if !is_from_own_page(request.headers(), host) {
            let cause = "The inspector answers only its own page, opened directly on localhost.";
            return Some(json_error(StatusCode::FORBIDDEN, cause));
        }
        let find = |id: &str| self.store.get(id.parse().ok()?);
        let gone = || json_error(StatusCode::NOT_FOUND, "That request is no longer kept.");
        let show = |it, secrets| json_reply(StatusCode::OK, &view::detail(&it, secrets, self.ca_file.as_deref()));
        Some(match (request.method(), path.split('/').collect::<Vec<_>>().as_slice()) {
            (&Method::GET, ["requests"]) => json_reply(StatusCode::OK, &json!(self.store.list(view::summary))),
            (&Method::DELETE, ["requests"]) => {
                self.store.clear();
                json_reply(StatusCode::OK, &json!({}))
            }
            (&Method::GET, ["requests", id]) => find(id).map_or_else(gone, |it| show(it, Secrets::Masked)),
            (&Method::GET, ["requests", id, "revealed"]) => {
                find(id).map_or_else(gone, |it| show(it, Secrets::Revealed))
            }
            (&Method::POST, ["requests", id, "replay"]) => find(id).map_or_else(gone, |it| self.send_again(it)),
            _ => json_error(StatusCode::NOT_FOUND, "The inspector has nothing for this method and path."),
        })
    }

    /// Answers at once with the id of the new exchange, which the page then follows like any other.
    fn send_again(&self, exchange: Exchange) -> Reply {
        if let Some(obstacle) = exchange.obstacle() {
            return json_error(StatusCode::CONFLICT, &format!("This request cannot be sent again. {obstacle}"));
        }
        let Ok(_permit) = self.open_replays.clone().try_acquire_owned() else {
            return json_error(StatusCode::TOO_MANY_REQUESTS, "Too many requests that were sent again are still open.");
        };
        let id = self.store.next_id();
        match self.replays.send(ReplayJob { exchange, id, _permit }) {
            Ok(()) => json_reply(StatusCode::ACCEPTED, &json!({ "id": id })),
            Err(_) => json_error(StatusCode::SERVICE_UNAVAILABLE, "The router is stopping."),
        }
    }
}

/// Whether the request is from the status page itself, or from a program on this machine that is no browser.
fn is_from_own_page(headers: &HeaderMap, host: &str) -> bool {
    // A page on another port of localhost is another origin too. Browsers leave `Origin` out of some GETs.
    let is_same_origin = headers.get(header::ORIGIN).is_none_or(|origin| *origin == format!("http://{host}"))
        && headers.get("sec-fetch-site").is_none_or(|site| site == "same-origin" || site == "none");
    // A proxy in between, this very router included, may have replaced `Host`.
    let is_proxied = ["x-forwarded-for", "x-forwarded-host", "forwarded"].iter().any(|it| headers.contains_key(*it));
    is_same_origin && !is_proxied
}
