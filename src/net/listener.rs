//! Binding ports and accepting from them.

use std::convert::Infallible;
use std::io;
use std::net::SocketAddr;
use std::time::Duration;

use hyper::body::{Body, Incoming};
use hyper::{Request, Response};
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use socket2::{Domain, Socket, TcpKeepalive, Type};
use tokio::net::TcpStream;
use tower::Service;

use crate::config::ListenAddress;
use crate::platform::Listener;
use crate::throttle::at_most_each_minute;

#[derive(Debug, thiserror::Error)]
#[error("cannot listen on {address}: {}", explain(source))]
pub struct BindError {
    address: SocketAddr,
    source: io::Error,
}

fn explain(error: &io::Error) -> String {
    match error.kind() {
        io::ErrorKind::AddrInUse => {
            "the port is already in use by another process; stop it, or choose another port".into()
        }
        io::ErrorKind::PermissionDenied => "permission denied; choose a port above 1023".into(),
        _ => error.to_string(),
    }
}

/// Binds the sockets of an address, but for those that `existing` has. Of two families, one may be missing from this
/// machine.
pub fn bind(
    address: ListenAddress,
    existing: &[&std::net::TcpListener],
) -> Result<Vec<std::net::TcpListener>, BindError> {
    let mut bound: Vec<std::net::TcpListener> = Vec::new();
    let mut missing = None;
    for mut address in address.sockets() {
        // With port 0, the second family follows the first.
        if let Some(first) = bound.first().and_then(|first| first.local_addr().ok()) {
            address.set_port(first.port());
        }
        let kept = existing.iter().find(|socket| socket.local_addr().is_ok_and(|local| local == address));
        match kept.map_or_else(|| bind_one(address), |socket| socket.try_clone()) {
            Ok(socket) => bound.push(socket),
            Err(source) if matches!(source.kind(), io::ErrorKind::AddrInUse | io::ErrorKind::PermissionDenied) => {
                return Err(BindError { address, source });
            }
            Err(source) => missing = missing.or(Some(BindError { address, source })),
        }
    }
    missing.filter(|_| bound.is_empty()).map_or(Ok(bound), Err)
}

fn bind_one(address: SocketAddr) -> io::Result<std::net::TcpListener> {
    let socket = Socket::new(Domain::for_address(address), Type::STREAM, None)?;
    if address.is_ipv6() {
        socket.set_only_v6(true)?;
    }
    crate::platform::allow_quick_rebind(&socket)?;
    // Accepted sockets inherit these two, which saves system calls on every connection.
    socket.set_tcp_nodelay(true)?;
    socket.set_tcp_keepalive(&TcpKeepalive::new().with_time(Duration::from_secs(120)))?;
    socket.set_nonblocking(true)?;
    socket.bind(&address.into())?;
    socket.listen(8192)?;
    Ok(socket.into())
}

/// The next connection. Errors, such as running out of descriptors, pass with time.
pub async fn accept(listener: &Listener) -> (TcpStream, SocketAddr) {
    loop {
        match listener.accept().await {
            Ok(accepted) => return accepted,
            Err(error) if error.kind() == io::ErrorKind::ConnectionAborted => {}
            Err(error) => {
                at_most_each_minute!(tracing::warn!(%error, "cannot accept connections for now"));
                tokio::time::sleep(Duration::from_millis(100)).await;
            }
        }
    }
}

/// Serves a tower service over HTTP/1 and 2, for the ports beside the proxy: the admin port and the stand-ins.
pub async fn serve<S, B>(listener: Listener, service: S)
where
    S: Service<Request<Incoming>, Response = Response<B>, Error = Infallible, Future: Send> + Clone + Send + 'static,
    B: Body<Data: Send, Error = Infallible> + Send + 'static,
{
    let mut builder = hyper_util::server::conn::auto::Builder::new(TokioExecutor::new());
    builder.http1().timer(TokioTimer::new()).header_read_timeout(Duration::from_secs(120)).max_headers(256);
    loop {
        let (stream, _) = accept(&listener).await;
        let (builder, service) = (builder.clone(), TowerToHyperService::new(service.clone()));
        tokio::spawn(async move { builder.serve_connection_with_upgrades(TokioIo::new(stream), service).await });
    }
}
