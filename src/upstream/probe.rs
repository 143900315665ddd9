//! The steps to an upstream, taken one at a time for `explain --probe`.

use tokio::time::{Instant, timeout_at};

use super::connect::{open, secure};
use super::origin::Origin;
use crate::failure::{Cause, Failure};
use crate::net::Stream;

/// Resolves the host, then connects to each of its addresses and shakes hands. No request is sent. Tells `report` the
/// name and outcome of each step, and returns whether some address passed them all.
pub async fn probe(origin: &Origin, http2: bool, mut report: impl FnMut(&str, Result<String, Failure>)) -> bool {
    let settings = &origin.settings;
    let took = |since: Instant| format!("{:.1} ms", since.elapsed().as_secs_f64() * 1000.0);
    let started = Instant::now();
    let resolved = origin.resolve().await;
    let mut addresses: Vec<_> = origin.endpoints().iter().map(|endpoint| endpoint.address).collect();
    addresses.sort_unstable();
    let list = addresses.iter().map(|address| address.ip().to_string()).collect::<Vec<_>>().join(", ");
    report("resolve", resolved.map(|()| format!("{} is {list} ({})", origin.host, took(started))));

    let mut reached = false;
    for address in addresses {
        let started = Instant::now();
        let deadline = started + settings.timeouts.connect;
        let opened = timeout_at(deadline, open(settings, address)).await;
        let opened = opened.unwrap_or_else(|_| Err(Failure::from(Cause::ConnectTimeout).at(address)));
        report(
            "connect",
            opened.as_ref().map(|_| format!("{address} accepts ({})", took(started))).map_err(Failure::clone),
        );
        let Ok(tcp) = opened else { continue };
        let secured = secure(origin, tcp, http2, deadline).await;
        reached |= secured.is_ok();
        if let Some(tls) = &settings.tls {
            let trust = if tls.verifies { "verified" } else { "not verified" };
            let describe = |stream| format!("{}, certificate {trust} ({})", describe(&stream), took(started));
            report("TLS", secured.map(describe).map_err(|failure| failure.at(address)));
        }
    }
    reached
}

fn describe(stream: &Stream) -> String {
    let Stream::Tls(tls) = stream else { return String::new() };
    let version = tls.get_ref().1.protocol_version().and_then(|version| version.as_str()).unwrap_or("TLS");
    format!("{}, {}", version.replace('_', "."), if stream.negotiated_http2() { "HTTP/2" } else { "HTTP/1.1" })
}
