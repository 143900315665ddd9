//! The bound sockets of the listeners.

use std::net::{SocketAddr, TcpListener};

use socket2::SockRef;
use tokio_rustls::TlsAcceptor;

use super::connection::Port;
use crate::budget::share;
use crate::config::{Config, Listener};
use crate::net::listener::{self, BindError};
use crate::platform;

/// By listener.
#[derive(Default)]
pub struct Sockets(Vec<Vec<TcpListener>>);

impl Sockets {
    /// The sockets for a configuration. Those that are bound already are kept, so that a reload refuses no connection.
    pub fn rebind(&self, config: &Config) -> Result<Self, BindError> {
        let existing: Vec<&TcpListener> = self.0.iter().flatten().collect();
        let mut unclaimed: Vec<u16> = self.addresses().iter().map(SocketAddr::port).collect();
        unclaimed.dedup();
        unclaimed.retain(|port| config.listen.iter().all(|listener| listener.address.port() != *port));
        let mut unclaimed = unclaimed.into_iter();
        let bind = |listener: &Listener| {
            // A listener on port 0 keeps the port that it was given.
            let given = if listener.address.port() == 0 { unclaimed.next() } else { None };
            listener::bind(given.map_or(listener.address, |port| listener.address.with_port(port)), &existing)
        };
        config.listen.iter().map(bind).collect::<Result<_, _>>().map(Self)
    }

    /// Accepted sockets inherit this, which saves a system call on each.
    pub fn limit_unsent(&self) {
        for socket in self.0.iter().flatten() {
            // Zero stands for the system's default.
            platform::limit_unsent(&SockRef::from(socket), share::socket_buffer().unwrap_or(0));
        }
    }

    pub fn addresses(&self) -> Vec<SocketAddr> {
        self.0.iter().flatten().filter_map(|socket| socket.local_addr().ok()).collect()
    }

    /// A handle on each socket, with what to do with its connections.
    pub fn ports(
        &self,
        config: &Config,
        acceptors: &[Option<TlsAcceptor>],
    ) -> std::io::Result<Vec<(TcpListener, Port)>> {
        let mut ports = Vec::new();
        for ((listener, tls), sockets) in config.listen.iter().zip(acceptors).zip(&self.0) {
            for socket in sockets {
                let port = Port {
                    local: socket.local_addr()?,
                    tls: tls.clone(),
                    redirect_to_https: listener.redirect_to_https,
                    proxy_protocol: listener.proxy_protocol,
                };
                ports.push((socket.try_clone()?, port));
            }
        }
        Ok(ports)
    }
}
