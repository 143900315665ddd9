//! Opening a connection to one of a host's addresses.

use std::cell::Cell;
use std::future::ready;
use std::pin::pin;
use std::rc::Rc;
use std::time::Duration;

use futures_util::FutureExt;
use tokio::net::TcpStream;
use tokio::time::{Instant, sleep};

use super::connect_deadline::ConnectDeadline;
use super::dial::{open, secure};
use super::endpoint::Endpoint;
use super::origin::Origin;
use super::race::{Opening, Reached, STAGGER};
use super::reconnect::{Alternatives, Reconnect};
use crate::budget::{self, Descriptor, Pressure, Purpose};
use crate::failure::{Cause, Failure};
use crate::net::Stream;
use crate::net::alarm::{Alarm, TICK};

const MEMORY_WAIT: Duration = Duration::from_secs(10);

pub struct Connected {
    pub stream: Stream,
    pub descriptor: Descriptor,
    pub endpoint: Rc<Endpoint>,
    /// When the upstream accepted it, before any handshake.
    pub opened: std::time::Instant,
    pub took: Duration,
    /// Whether the host refused or ignored it at first.
    pub met_outage: bool,
}

/// Connects to `first` or, if that fails or is slow, to any other address.
pub async fn connect(
    origin: &Origin,
    first: Rc<Endpoint>,
    http2: bool,
    alternatives: Alternatives,
    connect_deadline: Option<&ConnectDeadline>,
) -> Result<Connected, Failure> {
    let (asked, last_failure) = (Instant::now(), Cell::new(None));
    let connecting = pin!(async {
        let settings = &origin.settings;
        if settings.purpose == Purpose::Ordinary && !budget::affords_socket() {
            Box::pin(wait_for_memory()).await?;
        }
        let descriptor = Descriptor::take(settings.purpose).ok_or(Cause::TooManyConnections)?;
        let started = Instant::now();
        let ((tcp, endpoint), begun) =
            reach(Reconnect { origin, endpoint: first, started, alternatives, last_failure: &last_failure }).await?;
        let opened = std::time::Instant::now();
        let stream = establish(origin, tcp, &endpoint, http2, begun + settings.timeouts.connect).await?;
        let met_outage = last_failure.take().is_some() || opened >= started.into_std() + STAGGER;
        Ok(Connected { stream, descriptor, endpoint, opened, took: asked.elapsed(), met_outage })
    });
    let Some(connect_deadline) = connect_deadline else { return connecting.await };
    tokio::select! {
        biased;
        () = Box::pin(connect_deadline.reached()) => Err(last_failure.take().unwrap_or_else(|| Cause::ConnectTimeout.into())),
        connected = connecting => connected,
    }
}

/// Nearly every connection is accepted at once, and that takes neither a timer nor an allocation. A first socket that
/// has failed, or is still silent at the next tick, is handed on.
async fn reach(reconnect: Reconnect<'_>) -> Result<(Reached, Instant), Failure> {
    let Reconnect { origin, started, .. } = reconnect;
    if origin.availability.is_refusing() {
        return Box::pin(reconnect.run(None)).await;
    }
    let mut socket = pin!(open(&origin.settings, reconnect.endpoint.address));
    let socket = match Alarm::default().timeout(Duration::ZERO, &mut socket).await {
        Some(Ok(tcp)) => return Ok(((tcp, reconnect.endpoint), started)),
        Some(failed) => ready(failed).boxed_local(),
        None => socket.boxed_local(),
    };
    let opening = Opening { endpoint: reconnect.endpoint.clone(), begun: started, socket };
    Box::pin(reconnect.run(Some(opening))).await
}

/// Lets a burst in by stages, so that each is measured before the next.
async fn wait_for_memory() -> Result<(), Cause> {
    let deadline = Instant::now() + MEMORY_WAIT;
    while !budget::affords_socket() {
        if budget::pressure() >= Pressure::Exhausted || deadline <= Instant::now() {
            return Err(Cause::MemoryExhausted);
        }
        sleep(TICK).await;
    }
    Ok(())
}

async fn establish(
    origin: &Origin,
    tcp: TcpStream,
    endpoint: &Endpoint,
    http2: bool,
    deadline: Instant,
) -> Result<Stream, Failure> {
    origin.availability.on_connected();
    match secure(origin, tcp, http2, deadline).await {
        Ok(stream) => {
            endpoint.health.on_connected();
            Ok(stream)
        }
        Err(failure) => {
            endpoint.on_unreachable();
            Err(failure.at(endpoint.address))
        }
    }
}
