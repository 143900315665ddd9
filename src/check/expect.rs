//! A file that lists requests, and what must happen to each.

use std::net::{IpAddr, Ipv4Addr};
use std::path::Path;

use indexmap::IndexMap;
use serde::{Deserialize, Deserializer, Serialize};
use serde_saphyr::Spanned;

use crate::config::{self, ConfigError, Files, Place, Status};
use crate::explain::{Outcome, Question};
use crate::route::Table;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Expectation {
    /// A path or a URL, after a method unless that is GET.
    request: String,
    host: Option<String>,
    headers: Option<IndexMap<String, String>>,
    from: Option<String>,
    #[serde(default, deserialize_with = "not_null")]
    route: Option<String>,
    #[serde(default, deserialize_with = "not_null")]
    upstream: Option<String>,
    #[serde(default, deserialize_with = "not_null")]
    path: Option<String>,
    #[serde(default, deserialize_with = "not_null")]
    status: Option<Status>,
}

/// A key whose value was left out must not pass as an assertion that holds.
fn not_null<'de, D: Deserializer<'de>, T: Deserialize<'de>>(input: D) -> Result<Option<T>, D::Error> {
    T::deserialize(input).map(Some)
}

#[derive(Serialize)]
pub struct Report {
    pub file: String,
    pub requests: usize,
    pub failures: Vec<Failure>,
}

#[derive(Serialize)]
pub struct Failure {
    pub line: u64,
    pub request: String,
    pub mismatches: Vec<Mismatch>,
    pub outcome: Outcome,
}

#[derive(Serialize)]
pub struct Mismatch {
    pub key: &'static str,
    pub expected: String,
    /// A forwarded request has no status, and one that the router answers has no upstream or path.
    pub found: Option<String>,
}

pub fn verify(path: &Path, table: &Table) -> Result<Report, ConfigError> {
    let file = Files::name(path);
    let place = Place::new(&file);
    let expectations: Vec<Spanned<Expectation>> =
        config::parse_yaml(&file, &Files::default().read_text(path)?)?.unwrap_or_default();
    if expectations.is_empty() {
        return Err(place.error("the file lists no request; expected entries such as `- {request: /, status: 404}`"));
    }
    let mut report = Report { file, requests: expectations.len(), failures: Vec::new() };
    for Spanned { value: expectation, referenced, .. } in expectations {
        let line = referenced.line();
        let outcome = expectation.ask(table).map_err(|cause| place.at(line).error(cause))?;
        let mismatches = expectation.compare(&outcome);
        if !mismatches.is_empty() {
            report.failures.push(Failure { line, request: expectation.request, mismatches, outcome });
        }
    }
    Ok(report)
}

impl Expectation {
    fn ask(&self, table: &Table) -> Result<Outcome, String> {
        if self.route.is_none() && self.upstream.is_none() && self.path.is_none() && self.status.is_none() {
            return Err("this request asserts nothing; add `route`, `upstream`, `path` or `status`".into());
        }
        let is_target = |word: &str| word.starts_with('/') || word.contains("://");
        let (method, target) = match self.request.split_whitespace().collect::<Vec<_>>()[..] {
            [target] if is_target(target) => ("GET", target),
            [method, target] if is_target(target) => (method, target),
            _ => return Err("`request`: expected a path or a URL, with a method or without: `POST /hooks`".into()),
        };
        let headers: Vec<_> = self.headers.iter().flatten().map(|(name, value)| format!("{name}: {value}")).collect();
        let from = self.from.as_deref().map_or(Ok(IpAddr::V4(Ipv4Addr::LOCALHOST)), |from| from.trim().parse());
        let from = from.map_err(|_| "`from`: expected an IP address")?;
        Ok(Question { target, method, host: self.host.as_deref(), headers: &headers, from }.answer(table)?.outcome)
    }

    fn compare(&self, outcome: &Outcome) -> Vec<Mismatch> {
        // An upstream that is written with a path is compared with the whole URL, as `explain` prints it.
        let has_path = self.upstream.as_ref().is_some_and(|url| url.matches('/').count() > 2);
        let path = outcome.path.as_deref().filter(|_| has_path).unwrap_or_default();
        let pairs = [
            ("route", self.route.clone(), Some(outcome.route.as_deref().unwrap_or("none").into())),
            ("upstream", self.upstream.clone(), outcome.upstream.as_ref().map(|origin| format!("{origin}{path}"))),
            ("path", self.path.clone(), outcome.path.clone()),
            ("status", self.status.map(|it| it.0.as_str().into()), outcome.status.map(|status| status.to_string())),
        ];
        let asserted =
            pairs.into_iter().filter_map(|(key, expected, found)| Some(Mismatch { key, expected: expected?, found }));
        asserted.filter(|it| it.found.as_ref() != Some(&it.expected)).collect()
    }
}
