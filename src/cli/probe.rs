//! `explain --probe`: the steps to an upstream, and the route's health.

use std::error::Error;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::time::Duration;

use bytes::Bytes;
use http::header;
use http_body_util::{BodyExt, Empty, Limited};
use hyper_util::rt::TokioIo;
use serde::{Deserialize, Serialize};
use tokio::net::TcpStream;

use crate::config::{ListenAddress, Route};
use crate::explain::{Destination, Explanation};
use crate::failure::Failure;
use crate::health::Verdict;
use crate::proxy::Compiled;
use crate::upstream::{Upstream, probe};

const ADMIN_TIMEOUT: Duration = Duration::from_secs(3);
const MAX_ADMIN_REPLY: usize = 1 << 20;

pub struct Probed {
    /// `false` if the request has an upstream that cannot be reached from here.
    pub is_reached: bool,
    /// `None` if it is not known.
    pub health: Option<ReportedHealth>,
}

#[derive(Serialize)]
pub struct ReportedHealth {
    #[serde(flatten)]
    verdict: Verdict,
    /// `router` or `probe`.
    source: &'static str,
}

/// Tells `note` of each step.
pub async fn probe_route(
    compiled: &Compiled,
    explanation: &Explanation,
    mut note: impl FnMut(&str, String),
) -> Result<Probed, Box<dyn Error>> {
    let Some(Destination { route, host, is_http2 }) = &explanation.destination else {
        note("probe", "there is no upstream to probe".into());
        return Ok(Probed { is_reached: true, health: None });
    };
    let failed = |failure: Failure| {
        format!("FAILED{}: {failure}", failure.address.map(|at| format!(" at {at}")).unwrap_or_default())
    };
    let route = &compiled.table.routes()[*route];
    let (upstreams, mut verdicts) = (compiled.upstreams(route), Vec::new());
    for settings in upstreams {
        if upstreams.len() > 1 {
            note("member", settings.url.to_string());
        }
        let origin = Upstream::new(settings, &[]).origin(host.as_deref())?;
        let report = |step: &str, outcome: Result<String, Failure>| {
            note(step, outcome.map_or_else(failed, |text| format!("ok, {text}")));
        };
        verdicts.push(probe(&origin, *is_http2, report).await);
    }

    // Only requests show whether an upstream is slow or hung, and only the running router has seen those.
    let reported = match compiled.config().admin {
        Some(admin) => ask_router(admin, compiled.table.spec(route)).await,
        None => Err("give its admin port with --admin".into()),
    };
    let found = Verdict::of_alternatives(&verdicts);
    let health = match reported {
        Ok(verdict) => Some(ReportedHealth { verdict, source: "router" }),
        Err(error) => {
            note("router", format!("no running router has told what requests show: {error}"));
            found.state.needs_attention().then_some(ReportedHealth { verdict: found, source: "probe" })
        }
    };
    let words = match &health {
        Some(ReportedHealth { verdict, source }) => format!("{verdict}, as the {source} sees it"),
        None => "unknown: the upstream takes connections, but no request was sent".into(),
    };
    note("health", words);
    Ok(Probed { is_reached: verdicts.iter().all(|verdict| !verdict.state.is_down()), health })
}

/// `health.json` of the admin port.
#[derive(Deserialize)]
struct HealthJson {
    action: String,
    health: Verdict,
}

async fn ask_router(admin: ListenAddress, route: &Route) -> Result<Verdict, String> {
    let query = form_urlencoded::Serializer::new(String::new()).append_pair("route", &route.name).finish();
    let addresses: Vec<SocketAddr> = admin.sockets().into_iter().map(from_here).collect();
    let body = tokio::time::timeout(ADMIN_TIMEOUT, get(&addresses, &format!("/health.json?{query}"))).await;
    let body = body.unwrap_or_else(|_| Err("timed out".into())).map_err(|error| format!("{admin}: {error}"))?;
    match serde_json::from_slice::<HealthJson>(&body) {
        Ok(reported) if reported.action == route.describe_action() => Ok(reported.health),
        _ => Err(format!("{admin} does not serve this route with this upstream")),
    }
}

/// Where to reach a port that listens on every address.
fn from_here(mut address: SocketAddr) -> SocketAddr {
    match address.ip() {
        IpAddr::V4(Ipv4Addr::UNSPECIFIED) => address.set_ip(Ipv4Addr::LOCALHOST.into()),
        IpAddr::V6(Ipv6Addr::UNSPECIFIED) => address.set_ip(Ipv6Addr::LOCALHOST.into()),
        _ => {}
    }
    address
}

async fn get(addresses: &[SocketAddr], target: &str) -> Result<Bytes, Box<dyn Error + Send + Sync>> {
    let tcp = TcpStream::connect(addresses).await?;
    let request = http::Request::get(target).header(header::HOST, tcp.peer_addr()?.to_string());
    let (mut sender, connection) = hyper::client::conn::http1::handshake(TokioIo::new(tcp)).await?;
    tokio::spawn(connection);
    let response = sender.send_request(request.body(Empty::<Bytes>::new())?).await?;
    Ok(Limited::new(response.into_body(), MAX_ADMIN_REPLY).collect().await?.to_bytes())
}
