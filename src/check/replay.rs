//! Routes every request of an access log, and finds those that were served then and would not be now.

use std::net::IpAddr;
use std::path::Path;

use http::request::Parts;
use http::uri::{self, Uri};
use http::{HeaderValue, StatusCode, Version, header};
use indexmap::IndexMap;
use serde::Serialize;

use super::entry::Entry;
use super::lines::{Line, Lines};
use crate::config::{ConfigError, Files, Place};
use crate::explain::{Explanation, Outcome, Question};
use crate::route::Table;
use crate::telemetry::{redact, write_hex_escaped};

const MAX_LISTED: usize = 50;
const MAX_SHOWN_BYTES: usize = 200;
const NO_ROUTE: &str = "(none)";

/// What a request is taken to have had, where its line does not say.
pub struct Defaults {
    /// Its URI has a scheme and an authority if the requests came to a particular listener.
    head: Parts,
    from: IpAddr,
}

impl Defaults {
    /// `host` is a name, or a URL that also picks the listener.
    pub fn new(host: Option<&str>, headers: &[String], from: IpAddr) -> Result<Self, String> {
        let url = host.filter(|host| host.contains("://"));
        let host = host.filter(|_| url.is_none());
        let mut head = Question { target: url.unwrap_or("/"), method: "GET", host, headers, from }.head()?;
        // No log has the scheme. Taking it for http would hide every request behind a redirect to https.
        if url.is_none() {
            head.headers.entry("x-forwarded-proto").or_insert(HeaderValue::from_static("https"));
        }
        Ok(Self { head, from })
    }

    /// `None` if the server's parser would refuse the request.
    fn complete(&self, entry: &Entry) -> Option<Parts> {
        let mut head = self.head.clone();
        let target = Uri::try_from(&*crate::message::escape_target(&entry.target)).ok()?;
        head.uri = if target.authority().is_some() || entry.host.is_some() {
            target
        } else {
            let mut parts = uri::Parts::from(head.uri);
            parts.path_and_query = target.into_parts().path_and_query;
            Uri::from_parts(parts).ok()?
        };
        head.method = entry.method.clone();
        let logged = [
            (&header::HOST, &entry.host),
            (&header::USER_AGENT, &entry.user_agent),
            (&header::REFERER, &entry.referer),
            (&http::HeaderName::from_static("x-forwarded-for"), &entry.forwarded_for),
        ];
        for (name, value) in logged {
            if let Some(value) = value {
                head.headers.insert(name, HeaderValue::from_bytes(value.as_bytes()).ok()?);
            }
        }
        if entry.is_grpc() {
            head.version = Version::HTTP_2;
            head.headers.insert(header::CONTENT_TYPE, HeaderValue::from_static("application/grpc"));
        }
        Some(head)
    }
}

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Report {
    pub file: String,
    pub requests: u64,
    /// Lines that are not requests.
    pub skipped: u64,
    /// Requests whose line has no `Host`.
    pub without_host: u64,
    /// Requests that were served then, and would be refused or unrouted now.
    pub regressed: u64,
    pub routes: IndexMap<String, Counts>,
    /// The regressed requests, grouped by method, path and outcome. There are at most `MAX_LISTED` groups.
    pub regressions: Vec<Regression>,
    /// How many regressed requests are in none of those groups.
    pub unlisted: u64,
}

#[derive(Default, Serialize)]
pub struct Counts {
    pub requests: u64,
    pub regressed: u64,
}

/// The requests with one method and path that meet the same refusal. The path is safe to print.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Regression {
    pub count: u64,
    /// The line of the first such request, and the status that it logged.
    pub line: u64,
    pub logged_status: u16,
    pub method: String,
    pub path: String,
    pub now: Outcome,
}

pub fn replay(path: &Path, defaults: &Defaults, table: &Table) -> Result<Report, ConfigError> {
    let file = Files::name(path);
    let place = Place::new(&file);
    let routes = table.config.routes.iter().filter(|route| !route.internal);
    let routes = routes.map(|route| (route.name.clone(), Counts::default())).collect();
    let mut report = Report { file, routes, ..Report::default() };
    let mut lines = Lines::open(path).map_err(|error| place.error(error))?;
    let (mut number, mut previous) = (0, None);
    while let Some(line) = lines.read().map_err(|error| place.error(error))? {
        number += 1;
        let entry = match line {
            Line::Text([]) => continue,
            Line::Text(text) => Entry::parse(text),
            Line::TooLong => None,
        };
        match entry.as_ref().filter(|entry| !previous.as_ref().is_some_and(|previous| entry.repeats(previous))) {
            Some(entry) => report.count(number, entry, route(entry, defaults, table)),
            None => report.skipped += 1,
        }
        previous = entry;
    }
    match (report.requests, report.skipped) {
        (0, 0) => Err(place.error("the log is empty, so it proves nothing")),
        (0, _) => Err(place.error(
            "no line is a request; expected an uncompressed access log with LF or CRLF line ends, in nginx's `main` \
             or `combined` format or in one of the router's",
        )),
        _ => Ok(report),
    }
}

fn route(entry: &Entry, defaults: &Defaults, table: &Table) -> Outcome {
    let from = entry.client.unwrap_or(defaults.from);
    let explanation = defaults.complete(entry).and_then(|head| Explanation::of(head, from, table).ok());
    let malformed = || Outcome {
        status: Some(StatusCode::BAD_REQUEST.as_u16()),
        reason: Some("the request has a character that HTTP does not allow there"),
        ..Outcome::default()
    };
    explanation.map_or_else(malformed, |explanation| explanation.outcome)
}

impl Report {
    fn count(&mut self, line: u64, entry: &Entry, now: Outcome) {
        self.requests += 1;
        self.without_host += u64::from(entry.host.is_none());
        let counts = self.routes.entry(now.route.as_deref().unwrap_or(NO_ROUTE).into()).or_default();
        counts.requests += 1;
        if entry.status < 400 && now.status.is_some_and(|status| status >= 400) {
            counts.regressed += 1;
            self.regressed += 1;
            self.list(line, entry, now);
        }
    }

    fn list(&mut self, line: u64, entry: &Entry, now: Outcome) {
        let path = entry.target.split(|byte| *byte == b'?').next().unwrap_or_default();
        let (method, path) = (printable(entry.method.as_str().as_bytes()), printable(&redact(path)));
        let is_same = |other: &&mut Regression| other.path == path && other.method == method && other.now == now;
        if let Some(listed) = self.regressions.iter_mut().find(is_same) {
            listed.count += 1;
        } else if self.regressions.len() < MAX_LISTED {
            self.regressions.push(Regression { count: 1, line, logged_status: entry.status, method, path, now });
        } else {
            self.unlisted += 1;
        }
    }
}

/// Anyone can write into a log by sending a request, so its text is cut short and reaches the terminal as plain ASCII.
fn printable(text: &[u8]) -> String {
    let mut shown = Vec::new();
    write_hex_escaped(&mut shown, &text[..text.len().min(MAX_SHOWN_BYTES)]);
    String::from_utf8_lossy(&shown).into_owned() + if text.len() > MAX_SHOWN_BYTES { "..." } else { "" }
}
