//! One client connection: TLS, then HTTP/1 or HTTP/2, and the way to close it.

use std::future::poll_fn;
use std::net::SocketAddr;
use std::pin::pin;
use std::rc::Rc;
use std::sync::Arc;
use std::task::Poll;

use tokio::net::TcpStream;
use tokio_rustls::TlsAcceptor;

use super::ending::Ending;
use super::http1;
use super::http2;
use super::inbound::Inbound;
use super::proxy_protocol::{read_header, refuse_header};
use super::state::ConnectionPermit;
use crate::failure::Cause;
use crate::net::alarm::{Alarm, Moment};
use crate::net::{Socket, Stream};
use crate::proxy::{Client, Worker};
use crate::route::Peer;

/// What a listener does with its connections.
pub struct Port {
    pub local: SocketAddr,
    pub tls: Option<TlsAcceptor>,
    pub redirect_to_https: Option<u16>,
    pub proxy_protocol: bool,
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
    worker.connections.insert(Rc::downgrade(&client), |key| {
        let registration = Registration { worker: worker.clone(), key, _permit: permit };
        tokio::task::spawn_local(run(client, tcp, port, registration)).abort_handle()
    });
}

/// A connection's place in its worker's list and count.
struct Registration {
    worker: Rc<Worker>,
    key: usize,
    _permit: ConnectionPermit,
}

impl Drop for Registration {
    fn drop(&mut self) {
        self.worker.connections.remove(self.key);
    }
}

/// `None` if the connection ends before it can carry a request.
async fn run(mut client: Rc<Client>, mut tcp: TcpStream, port: Arc<Port>, registration: Registration) -> Option<()> {
    if port.proxy_protocol {
        client = Box::pin(identify(client, &mut tcp)).await?;
        registration.worker.connections.replace(registration.key, Rc::downgrade(&client));
    }
    client.key.set(registration.key);
    let inbound = Inbound::new(Socket::new(match &port.tls {
        Some(acceptor) => Box::pin(shake_hands(&client, acceptor, tcp)).await?,
        None => Stream::Plain(tcp),
    }));
    serve(&client, inbound).await;
    Some(())
}

/// Runs a step that comes before the first request, within the time that a client has for that.
async fn unless_idle<T>(client: &Client, step: impl Future<Output = T>) -> Option<T> {
    let (mut step, alarm, since) = (pin!(step), Alarm::default(), Moment::now());
    poll_fn(|cx| match step.as_mut().poll(cx) {
        Poll::Ready(outcome) => Poll::Ready(Some(outcome)),
        Poll::Pending => alarm.poll_at(client.idle_deadline(since), cx).map(|()| None),
    })
    .await
}

/// The client that the peer's PROXY protocol header names, or else the peer itself.
async fn identify(direct: Rc<Client>, tcp: &mut TcpStream) -> Option<Rc<Client>> {
    let (worker, peer) = (&direct.worker, &direct.peer);
    let is_trusted = worker.routes().compiled.config().trusts(peer.ip);
    let header = async { if is_trusted { read_header(tcp).await } else { refuse_header(tcp).await } };
    match unless_idle(&direct, header).await? {
        Ok(Some(ip)) => {
            let named = Peer { balancer: Some(peer.ip), ..Peer::new(ip, peer.local, peer.tls) };
            Some(Client::new(worker.clone(), named, direct.redirect_to_https))
        }
        Ok(None) => Some(direct),
        Err(Cause::ClientGone) => None,
        Err(cause) => {
            worker.recorder.refuse_connection(peer.ip, &cause.into());
            None
        }
    }
}

async fn shake_hands(client: &Client, acceptor: &TlsAcceptor, tcp: TcpStream) -> Option<Stream> {
    match unless_idle(client, acceptor.accept(tcp)).await? {
        Ok(tls) => Some(Stream::Tls(Box::new(tls.into()))),
        // A TCP health check leaves without a word.
        Err(error) if error.kind() != std::io::ErrorKind::InvalidData => None,
        Err(error) => {
            client.worker.recorder.refuse_connection(client.peer.ip, &Cause::BadHandshake.with(error));
            None
        }
    }
}

/// The rarer states are boxed, so that a connection which only waits does not keep their room.
async fn serve(client: &Rc<Client>, inbound: Rc<Inbound>) {
    let is_http2 = inbound.socket().negotiated_http2();
    let ending =
        if is_http2 { Ending::Http2 } else { http1::serve(client, &inbound).await.err().unwrap_or(Ending::Drop) };
    if ending == Ending::Http2 {
        Box::pin(http2::serve(client, &inbound.socket)).await;
    }
    if let Some(inbound) = Rc::into_inner(inbound).filter(|_| !ending.is_immediate(client)) {
        Box::pin(ending.carry_out(client, inbound.socket.into_inner())).await;
    }
}
