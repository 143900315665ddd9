//! The inspector's part of the admin port: everything under `/inspector/`.

use bytes::Bytes;
use http::{HeaderMap, Method, Request, Response, StatusCode, header};
use http_body_util::Full;
use serde_json::{Value, json};

use super::exchange::Exchange;
use super::replay::Order;
use super::secrets::Secrets;
use super::{Inspector, view};
use crate::admin::reply;

const FILES: [(&str, &str, &str); 6] = [
    ("inspector.js", "text/javascript", include_str!("page/inspector.js")),
    ("detail.js", "text/javascript", include_str!("page/detail.js")),
    ("filter.js", "text/javascript", include_str!("page/filter.js")),
    ("shared.js", "text/javascript", include_str!("page/shared.js")),
    ("inspector.css", "text/css", include_str!("page/inspector.css")),
    ("inspector.html", "text/plain; charset=utf-8", include_str!("page/inspector.html")),
];

type Answer = Response<Full<Bytes>>;

impl Inspector {
    /// `None` for a request that is not the inspector's. Its `host` is known to be this machine's.
    pub fn answer<B>(&self, request: &Request<B>, host: &str) -> Option<Answer> {
        let (_, path) = request.uri().path().rsplit_once("/inspector/")?;
        if let Some((_, media_type, text)) = FILES.iter().find(|(name, ..)| *name == path) {
            // They hold no data, and with them the page can say why the rest is refused.
            return Some(reply(StatusCode::OK, media_type, *text));
        }
        if !is_from_own_page(request.headers(), host) {
            let cause = "The inspector answers only its own page, opened directly on localhost.";
            return Some(error(StatusCode::FORBIDDEN, cause));
        }
        let find = |id: &str| self.store.get(id.parse().ok()?);
        let gone = || error(StatusCode::NOT_FOUND, "That request is no longer kept.");
        let show = |it, secrets| respond(StatusCode::OK, &view::detail(&it, secrets, self.authority.as_deref()));
        Some(match (request.method(), path.split('/').collect::<Vec<_>>().as_slice()) {
            (&Method::GET, ["requests"]) => respond(StatusCode::OK, &json!(self.store.list(view::summary))),
            (&Method::DELETE, ["requests"]) => {
                self.store.clear();
                respond(StatusCode::OK, &json!({}))
            }
            (&Method::GET, ["requests", id]) => find(id).map_or_else(gone, |it| show(it, Secrets::Masked)),
            (&Method::GET, ["requests", id, "revealed"]) => {
                find(id).map_or_else(gone, |it| show(it, Secrets::Revealed))
            }
            (&Method::POST, ["requests", id, "replay"]) => find(id).map_or_else(gone, |it| self.send_again(it)),
            _ => error(StatusCode::NOT_FOUND, "The inspector has nothing for this method and path."),
        })
    }

    /// Answers at once with the id of the new exchange, which the page then follows like any other.
    fn send_again(&self, exchange: Exchange) -> Answer {
        if let Some(obstacle) = exchange.obstacle() {
            return error(StatusCode::CONFLICT, &format!("This request cannot be sent again. {obstacle}"));
        }
        let Ok(_permit) = self.open_replays.clone().try_acquire_owned() else {
            return error(StatusCode::TOO_MANY_REQUESTS, "Too many requests that were sent again are still open.");
        };
        let id = self.store.next_id();
        match self.orders.send(Order { exchange, id, _permit }) {
            Ok(()) => respond(StatusCode::ACCEPTED, &json!({ "id": id })),
            Err(_) => error(StatusCode::SERVICE_UNAVAILABLE, "The router is stopping."),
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

fn respond(status: StatusCode, value: &Value) -> Answer {
    reply(status, "application/json", value.to_string())
}

fn error(status: StatusCode, cause: &str) -> Answer {
    respond(status, &json!({ "error": cause }))
}
