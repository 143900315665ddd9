//! One client connection: TLS, then HTTP/1 or HTTP/2, and the way to close it.

use std::cell::RefCell;
use std::future::poll_fn;
use std::net::SocketAddr;
use std::pin::pin;
use std::rc::Rc;
use std::sync::Arc;
use std::task::Poll;

use tokio::net::TcpStream;
use tokio_rustls::TlsAcceptor;

use super::http1::{self, Ending};
use super::http2;
use super::state::ConnectionPermit;
use crate::net::alarm::{Alarm, Moment};
use crate::net::{Socket, Stream};
use crate::proxy::{Client, Worker};
use crate::route::Peer;

/// What a listener does with its connections.
pub struct Port {
    pub local: SocketAddr,
    pub tls: Option<TlsAcceptor>,
    pub redirect_to_https: Option<u16>,
}

/// An accepted connection, but for its socket.
pub struct Accepted {
    pub from: SocketAddr,
    pub port: Arc<Port>,
    pub permit: ConnectionPermit,
}

pub fn spawn(worker: &Rc<Worker>, tcp: TcpStream, Accepted { from, port, permit }: Accepted) {
    let has_sites = !worker.routes().compiled.config().sites.is_empty();
    let local = has_sites.then(|| tcp.local_addr().ok()).flatten().unwrap_or(port.local);
    let client = Client::new(worker.clone(), Peer::new(from.ip(), local, port.tls.is_some()), port.redirect_to_https);
    tokio::task::spawn_local(async move {
        let stream = match &port.tls {
            Some(acceptor) => Box::pin(shake_hands(&client, acceptor, tcp)).await,
            None => Some(Stream::Plain(tcp)),
        };
        if let Some(stream) = stream {
            serve(&client, stream).await;
        }
        drop(permit);
    });
}

async fn shake_hands(client: &Client, acceptor: &TlsAcceptor, tcp: TcpStream) -> Option<Stream> {
    let (mut handshake, alarm, since) = (pin!(acceptor.accept(tcp)), Alarm::default(), Moment::now());
    let outcome = poll_fn(|cx| match handshake.as_mut().poll(cx) {
        Poll::Ready(outcome) => Poll::Ready(Some(outcome)),
        Poll::Pending => alarm.poll_at(client.idle_deadline(since), cx).map(|()| None),
    });
    match outcome.await? {
        Ok(tls) => Some(Stream::Tls(Box::new(tls.into()))),
        // A TCP health check leaves without a word.
        Err(error) if error.kind() != std::io::ErrorKind::InvalidData => None,
        Err(error) => {
            tracing::info!(peer = %client.peer.ip, %error, "a client's TLS handshake failed");
            None
        }
    }
}

/// The larger states are boxed, so that a connection which only waits does not keep their room.
async fn serve(client: &Rc<Client>, stream: Stream) {
    let is_http2 = stream.negotiated_http2();
    let mut socket = RefCell::new(Socket::new(stream));
    let ending = if is_http2 { Ending::Http2 } else { http1::serve(client, &mut socket).await };
    if ending == Ending::Http2 {
        Box::pin(http2::serve(client, &socket)).await;
    }
    let socket = socket.get_mut();
    match ending {
        // An HTTP/2 client acknowledges what it reads, so it is always still sending.
        Ending::Linger | Ending::Http2 => Box::pin(socket.linger(client.download_limit)).await,
        Ending::Close if client.peer.tls => Box::pin(socket.shut_down(client.download_limit)).await,
        Ending::Reset => socket.reset_on_close(),
        Ending::Close | Ending::Drop => {}
    }
}
