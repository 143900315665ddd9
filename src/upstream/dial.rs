//! One socket to one address, and its TLS handshake.

use std::io;
use std::net::SocketAddr;
use std::time::Duration;

use socket2::{SockRef, TcpKeepalive};
use tokio::net::{TcpSocket, TcpStream};
use tokio::time::{Instant, timeout_at};

use super::origin::Origin;
use super::settings::Settings;
use crate::budget::share;
use crate::failure::{Cause, Failure};
use crate::net::Stream;
use crate::platform;

/// A quiet stream sends nothing that a dead peer could leave unanswered, so the kernel asks.
const KEEPALIVE: TcpKeepalive =
    TcpKeepalive::new().with_time(Duration::from_secs(15)).with_interval(Duration::from_secs(3)).with_retries(3);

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
