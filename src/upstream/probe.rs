//! The steps to an upstream, taken one at a time for `explain --probe`.

use tokio::time::{Instant, timeout_at};

use super::assessor::Assessor;
use super::dial::{open, secure};
use super::endpoint::Endpoint;
use super::origin::Origin;
use crate::failure::{Cause, Failure};
use crate::health::Verdict;
use crate::net::Stream;

/// Resolves the host, then connects to each of its addresses and shakes hands. No request is sent. Tells `report` the
/// name and outcome of each step, and judges the host as the router would after such a health check.
pub async fn probe(origin: &Origin, http2: bool, mut report: impl FnMut(&str, Result<String, Failure>)) -> Verdict {
    let settings = &origin.settings;
    let started = Instant::now();
    let resolved = origin.resolve().await;
    if let Err(failure) = &resolved {
        origin.health.stats.on_unresolved(failure);
    }
    let mut endpoints = origin.endpoints();
    endpoints.sort_unstable_by_key(|endpoint| endpoint.address);
    let list = endpoints.iter().map(|endpoint| endpoint.address.ip().to_string()).collect::<Vec<_>>().join(", ");
    report("resolve", resolved.map(|()| format!("{} is {list} ({})", origin.host, took(started))));

    for endpoint in endpoints {
        match reach(origin, &endpoint, http2, &mut report).await {
            Ok(()) => endpoint.health.stats.on_check_passed(),
            Err(failure) => endpoint.on_connect_failed(&failure),
        }
    }
    Assessor::new(&settings.network).upstream(&origin.host, settings, &origin.health).verdict
}

async fn reach(
    origin: &Origin,
    &Endpoint { address, .. }: &Endpoint,
    http2: bool,
    report: &mut impl FnMut(&str, Result<String, Failure>),
) -> Result<(), Failure> {
    let (settings, started) = (&origin.settings, Instant::now());
    let deadline = started + settings.timeouts.connect;
    let opened = timeout_at(deadline, open(settings, address)).await;
    let opened = opened.unwrap_or_else(|_| Err(Failure::from(Cause::ConnectTimeout).at(address)));
    report(
        "connect",
        opened.as_ref().map(|_| format!("{address} accepts ({})", took(started))).map_err(Failure::clone),
    );
    let secured = secure(origin, opened?, http2, deadline).await.map_err(|failure| failure.at(address));
    if let Some(tls) = &settings.tls {
        let trust = if tls.verifies { "verified" } else { "not verified" };
        let describe = |stream| format!("{}, certificate {trust} ({})", describe(stream), took(started));
        report("TLS", secured.as_ref().map(describe).map_err(Failure::clone));
    }
    secured.map(drop)
}

fn took(since: Instant) -> String {
    format!("{:.1} ms", since.elapsed().as_secs_f64() * 1000.0)
}

fn describe(stream: &Stream) -> String {
    let Stream::Tls(tls) = stream else { return String::new() };
    let version = tls.get_ref().1.protocol_version().and_then(|version| version.as_str()).unwrap_or("TLS");
    format!("{}, {}", version.replace('_', "."), if stream.negotiated_http2() { "HTTP/2" } else { "HTTP/1.1" })
}
