//! A router with one route for each way in which an upstream can fail.

use std::io::Read;
use std::net::{SocketAddr, TcpStream};

use socket2::Socket;

use super::{Router, Upstream, closed_port, fall_silent};

/// The route's name says nothing of its trouble, so a test that finds the cause has found the router's own words.
pub struct Trouble {
    pub route: &'static str,
    pub address: Option<SocketAddr>,
    pub status: u16,
    pub cause: &'static str,
    pub phase: &'static str,
}

pub struct Troubled {
    pub router: Router,
    pub troubles: [Trouble; 6],
    _sockets: (Socket, Socket, Vec<TcpStream>),
}

impl Troubled {
    pub fn start(arguments: &[&str]) -> Self {
        let (closed, refusing) = closed_port();
        let plain = Upstream::scripted(|_, peer| _ = peer.reply(400, "", "").0.read_to_end(&mut Vec::new())).address;
        let silent = Upstream::scripted(|_, peer| _ = peer.0.read_to_end(&mut Vec::new())).address;
        let (full, ignoring) = closed_port();
        let queued = fall_silent(&full, ignoring);

        // Only the timeout that is meant to fire is short.
        let cases = [
            ("alpha", "http", None, "", 502, "dns_not_found", "dns"),
            ("bravo", "http", Some(refusing), "", 502, "connection_refused", "connect"),
            ("charlie", "https", Some(plain), "", 502, "tls_failed", "tls"),
            ("delta", "http", Some(ignoring), "connect: 300ms", 504, "connect_timeout", "connect"),
            ("echo", "https", Some(silent), "connect: 1s", 504, "tls_timeout", "tls"),
            ("foxtrot", "http", Some(silent), "response: 300ms", 504, "response_timeout", "response"),
        ];
        let routes = cases.map(|(route, scheme, address, timeouts, ..)| {
            let upstream = format!("{scheme}://{}", address.map_or(route.into(), |address| address.to_string()));
            format!("- {{name: {route}, prefix: /{route}, upstream: '{upstream}', timeouts: {{{timeouts}}}}}\n")
        });
        Self {
            _sockets: (closed, full, queued),
            router: Router::serve("--config", &format!("routes:\n{}", routes.concat()), arguments),
            troubles: cases.map(|(route, _, address, _, status, cause, phase)| Trouble {
                route,
                address,
                status,
                cause,
                phase,
            }),
        }
    }
}
