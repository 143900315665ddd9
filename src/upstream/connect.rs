//! Opening a connection to one of a host's addresses.

use std::cell::Cell;
use std::future::ready;
use std::io;
use std::net::SocketAddr;
use std::pin::pin;
use std::rc::Rc;
use std::time::Duration;

use futures_util::FutureExt;
use socket2::{SockRef, TcpKeepalive};
use tokio::net::{TcpSocket, TcpStream};
use tokio::time::{Instant, sleep, timeout_at};

use super::diversion::Diversion;
use super::endpoint::Endpoint;
use super::origin::Origin;
use super::race::{Opening, Reached};
use super::reconnect::Reconnect;
use super::settings::Settings;
use crate::budget::{self, Descriptor, Pressure, Purpose, share};
use crate::failure::{Cause, Failure};
use crate::net::Stream;
use crate::net::alarm::{Alarm, TICK};
use crate::platform;

const MEMORY_WAIT: Duration = Duration::from_secs(10);
/// A quiet stream sends nothing that a dead peer could leave unanswered, so the kernel asks.
const KEEPALIVE: TcpKeepalive =
    TcpKeepalive::new().with_time(Duration::from_secs(15)).with_interval(Duration::from_secs(3)).with_retries(3);

pub struct Connected {
    pub stream: Stream,
    pub descriptor: Descriptor,
    pub endpoint: Rc<Endpoint>,
    /// When the upstream accepted it, before any handshake.
    pub opened: std::time::Instant,
}

/// Whether the route has other upstreams, which had better be tried than this one waited for.
#[derive(Clone, Copy, PartialEq)]
pub enum Alternatives {
    None,
    Some,
}

/// Connects to `first` or, if that fails or is slow, to any other address.
pub async fn connect(
    origin: &Origin,
    first: Rc<Endpoint>,
    http2: bool,
    alternatives: Alternatives,
    diversion: Option<&Diversion>,
) -> Result<Connected, Failure> {
    let last_failure = Cell::new(None);
    let connecting = pin!(async {
        let settings = &origin.settings;
        if settings.purpose == Purpose::Ordinary && !budget::affords_socket() {
            Box::pin(wait_for_memory()).await?;
        }
        let descriptor = Descriptor::take(settings.purpose).ok_or(Cause::TooManyConnections)?;
        let started = Instant::now();
        let ((tcp, endpoint), begun) =
            reach(Reconnect { origin, endpoint: first, started, alternatives, last_failure: &last_failure }).await?;
        establish(origin, tcp, descriptor, endpoint, http2, begun + settings.timeouts.connect).await
    });
    let Some(diversion) = diversion else { return connecting.await };
    tokio::select! {
        biased;
        () = Box::pin(diversion.reached()) => Err(last_failure.take().unwrap_or_else(|| Cause::ConnectTimeout.into())),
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
    descriptor: Descriptor,
    endpoint: Rc<Endpoint>,
    http2: bool,
    deadline: Instant,
) -> Result<Connected, Failure> {
    let opened = std::time::Instant::now();
    origin.availability.on_connected();
    match secure(origin, tcp, http2, deadline).await {
        Ok(stream) => {
            endpoint.health.on_connected();
            Ok(Connected { stream, descriptor, endpoint, opened })
        }
        Err(failure) => {
            endpoint.on_unreachable();
            Err(failure.at(endpoint.address))
        }
    }
}

pub async fn open(settings: &Settings, address: SocketAddr) -> Result<TcpStream, Failure> {
    let connected = async {
        let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
        // The window that the handshake offers cannot be taken back, so this comes first.
        if let Some(size) = share::upstream_socket_buffer() {
            SockRef::from(&socket).set_recv_buffer_size(size)?;
            platform::limit_unsent(&SockRef::from(&socket), size);
        }
        let tcp = socket.connect(address).await?;
        tcp.set_nodelay(true)?;
        SockRef::from(&tcp).set_tcp_keepalive(&KEEPALIVE)?;
        Ok::<_, io::Error>(tcp)
    };
    let failure = match connected.await {
        Ok(tcp) if is_own_listener(settings, &tcp, address) => Cause::Loop.into(),
        Ok(tcp) => return Ok(tcp),
        Err(error) if error.kind() == io::ErrorKind::ConnectionRefused => Cause::Refused.into(),
        Err(error) if error.kind() == io::ErrorKind::TimedOut => Cause::ConnectTimeout.with(error),
        Err(error) if platform::is_out_of_files(&error) => Cause::Overloaded.with(error),
        Err(error) => Cause::Unreachable.with(error),
    };
    Err(Failure::at(failure, address))
}

/// A name can resolve to the router itself, which no check at load can see.
fn is_own_listener(settings: &Settings, tcp: &TcpStream, remote: SocketAddr) -> bool {
    let is_local = || remote.ip().is_loopback() || tcp.local_addr().is_ok_and(|local| local.ip() == remote.ip());
    let covers = |own: &SocketAddr| own.ip().is_unspecified() && own.is_ipv4() == remote.is_ipv4() && is_local();
    let listening = settings.network.listening.borrow();
    listening.iter().any(|own| own.port() == remote.port() && (own.ip() == remote.ip() || covers(own)))
}

pub async fn secure(origin: &Origin, tcp: TcpStream, http2: bool, deadline: Instant) -> Result<Stream, Failure> {
    let Some(tls) = &origin.settings.tls else { return Ok(Stream::Plain(tcp)) };
    let handshake = timeout_at(deadline, Box::pin(tls.handshake(tcp, &origin.host, http2)));
    handshake.await.unwrap_or_else(|_| Err(Cause::TlsTimeout.into()))
}
