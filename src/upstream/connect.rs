//! Opening a connection to one of a host's addresses.

use std::io;
use std::net::SocketAddr;
use std::pin::pin;
use std::rc::Rc;
use std::time::Duration;

use futures_util::future::{Fuse, FusedFuture};
use futures_util::stream::FuturesUnordered;
use futures_util::{FutureExt, StreamExt};
use socket2::{SockRef, TcpKeepalive};
use tokio::net::{TcpSocket, TcpStream};
use tokio::time::{Instant, sleep, sleep_until, timeout_at};

use super::diversion::Diversion;
use super::endpoint::Endpoint;
use super::origin::Origin;
use super::settings::{OnRefusal, Settings};
use crate::budget::{self, Descriptor, Pressure, Purpose, share};
use crate::failure::{Cause, Failure};
use crate::net::Stream;
use crate::net::alarm::TICK;
use crate::platform;

/// How long an address may stay silent before the next is tried as well. A deleted Service drops packets.
const STAGGER: Duration = Duration::from_millis(250);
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
    let mut last_failure = None;
    let connecting = keep_trying(origin, first, http2, alternatives, &mut last_failure);
    let diverted = async {
        match diversion {
            Some(diversion) => Box::pin(diversion.reached()).await,
            None => std::future::pending().await,
        }
    };
    tokio::select! {
        biased;
        () = diverted => Err(last_failure.unwrap_or_else(|| Cause::ConnectTimeout.into())),
        connected = connecting => connected,
    }
}

async fn keep_trying(
    origin: &Origin,
    first: Rc<Endpoint>,
    http2: bool,
    alternatives: Alternatives,
    last_failure: &mut Option<Failure>,
) -> Result<Connected, Failure> {
    let (settings, started) = (&origin.settings, Instant::now());
    if settings.purpose == Purpose::Ordinary {
        wait_for_memory().await?;
    }
    let descriptor = Descriptor::take(settings.purpose).ok_or(Cause::TooManyConnections)?;
    let mut next = first;
    loop {
        let deadline = Instant::now() + settings.timeouts.connect;
        let failure = match race(origin, next.clone(), deadline).await {
            Ok((tcp, endpoint)) => return establish(origin, tcp, descriptor, endpoint, http2, deadline).await,
            Err(failure) => failure,
        };
        let until = retry_until(settings, &failure, started).filter(|_| alternatives == Alternatives::None);
        let Some(until) = until else { return Err(failure) };
        *last_failure = Some(failure);
        pause_before_retry(until).await;
        next = origin.untried(&[]).unwrap_or(next);
    }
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

pub async fn pause_before_retry(until: Instant) {
    sleep_until(until.min(Instant::now() + Duration::from_millis(fastrand::u64(50..150)))).await;
}

/// Until when to try again. While a Service has no ready pod, connections to it are refused.
pub fn retry_until(settings: &Settings, failure: &Failure, started: Instant) -> Option<Instant> {
    let now = Instant::now();
    let since = match &settings.on_refusal {
        _ if !matches!(failure.cause, Cause::Refused | Cause::Unreachable) => return None,
        OnRefusal::WaitOutRestart(availability) => started.min(availability.on_refused(now.into())?.into()),
        OnRefusal::AlwaysWait => started,
    };
    Some(since + settings.timeouts.refused).filter(|until| now < *until)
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
    if let OnRefusal::WaitOutRestart(availability) = &origin.settings.on_refusal {
        availability.on_connected();
    }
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

/// Starts one more address each time an attempt fails or stays silent, and meanwhile asks DNS for new ones.
async fn race(origin: &Origin, first: Rc<Endpoint>, deadline: Instant) -> Result<(TcpStream, Rc<Endpoint>), Failure> {
    let attempt = |endpoint: Rc<Endpoint>| async { (open(&origin.settings, endpoint.address).await, endpoint) };
    let mut tried = vec![first.address];
    let mut newest = first.clone();
    let mut attempts: FuturesUnordered<_> = [attempt(first)].into_iter().collect();
    let mut lookup = pin!(Fuse::terminated());
    let mut is_lookup_due = true;
    let mut failure: Option<Failure> = None;
    loop {
        tokio::select! {
            biased;
            Some((outcome, endpoint)) = attempts.next() => match outcome {
                Ok(tcp) => return Ok((tcp, endpoint)),
                Err(error) => {
                    endpoint.on_connect_failed(&error);
                    // A refusal says more than the other family's missing route.
                    failure = failure.filter(|earlier| earlier.cause == Cause::Refused).or(Some(error));
                }
            },
            outcome = &mut lookup, if !lookup.is_terminated() => outcome?,
            () = sleep_until(deadline) => {
                let waited = humantime::format_duration(origin.settings.timeouts.connect);
                return Err(Cause::ConnectTimeout.with(format!("no answer in {waited}")).at(newest.address));
            }
            () = sleep(STAGGER) => {
                newest.on_unreachable();
                is_lookup_due = true;
            }
        }
        if is_lookup_due && lookup.is_terminated() {
            is_lookup_due = false;
            lookup.set(origin.resolve_again().fuse());
        }
        if let Some(endpoint) = origin.untried(&tried) {
            tried.push(endpoint.address);
            newest = endpoint.clone();
            attempts.push(attempt(endpoint));
        }
        if attempts.is_empty() && lookup.is_terminated() {
            return Err(failure.unwrap_or_else(|| Cause::Unreachable.into()));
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
