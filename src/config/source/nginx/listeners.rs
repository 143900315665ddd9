//! Merges the `listen` directives of all servers into the router's listeners.

use std::net::SocketAddr;

use indexmap::{IndexMap, IndexSet};

use super::listen::Socket;
use super::reader::Reader;
use super::server::Server;
use super::tls;
use crate::config::error::ConfigError;
use crate::config::model::{Certificate, ListenAddress, Listener, ListenerTls};

/// The servers on one address, each with its `listen` for it.
type Bindings<'s, 'a> = Vec<(&'s Server<'a>, &'s Socket<'a>)>;

/// The sockets that serve all the servers. Both wildcards of a port become `:PORT`, which also works without IPv6.
pub fn listeners(servers: &[Server<'_>], reader: &mut Reader<'_>) -> Vec<Listener> {
    let mut all: IndexMap<SocketAddr, Bindings<'_, '_>> = IndexMap::new();
    for (server, socket) in servers.iter().flat_map(|server| server.sockets.iter().map(move |it| (server, it))) {
        socket.address.sockets().into_iter().for_each(|address| all.entry(address).or_default().push((server, socket)));
    }
    let widest = |address: &SocketAddr| {
        let both = ListenAddress::AnyFamily(address.port());
        let wildcards: Vec<SocketAddr> = both.sockets().into_iter().filter(|it| all.contains_key(it)).collect();
        match wildcards[..] {
            [first, second] if protocols(&all[&first]) == protocols(&all[&second]) => both,
            _ => ListenAddress::One(
                wildcards.into_iter().find(|it| it.is_ipv4() == address.is_ipv4()).unwrap_or(*address),
            ),
        }
    };
    let mut merged: IndexMap<ListenAddress, Vec<&Bindings<'_, '_>>> = IndexMap::new();
    all.iter().for_each(|(address, bindings)| merged.entry(widest(address)).or_default().push(bindings));
    let mut listeners = Vec::new();
    for (address, parts) in merged {
        let made = listener(address, &parts, reader);
        listeners.extend(reader.report.keep(made));
    }
    listeners
}

/// Whether an address has TLS, and whether it has the PROXY protocol. In nginx, one `listen` turns them on for all.
fn protocols(bindings: &Bindings<'_, '_>) -> (bool, bool) {
    (bindings.iter().any(|(_, socket)| socket.ssl), bindings.iter().any(|(_, socket)| socket.proxy_protocol))
}

fn listener(
    address: ListenAddress,
    parts: &[&Bindings<'_, '_>],
    reader: &mut Reader<'_>,
) -> Result<Listener, ConfigError> {
    let (ssl, proxy_protocol) = parts.first().map(|first| protocols(first)).unwrap_or_default();
    if let Some((_, socket)) = parts.iter().find(|it| protocols(it) != (ssl, proxy_protocol)).and_then(|it| it.first())
    {
        return Err(socket
            .directive
            .error(format!("all addresses within {address} must agree on ssl and proxy_protocol")));
    }
    let mut bindings: Bindings<'_, '_> = parts.iter().flat_map(|bindings| bindings.iter().copied()).collect();
    bindings.sort_by_key(|(_, socket)| !socket.is_default);
    let tls = if ssl { shared_tls(&bindings, reader)? } else { None };
    Ok(Listener { tls, proxy_protocol, ..address.into() })
}

/// The default server comes first, so a client that names no other gets its certificate.
fn shared_tls(bindings: &Bindings<'_, '_>, reader: &mut Reader<'_>) -> Result<Option<ListenerTls>, ConfigError> {
    let (mut shared, mut certificates) = (None::<ListenerTls>, IndexSet::new());
    for (server, socket) in bindings {
        reader.budget.charge(server.scope.cost(), &socket.directive.place)?;
        let own = tls::of_server(&server.scope, reader);
        let Some(own) = reader.report.keep(own) else { return Ok(None) };
        certificates.extend(own.certificates.iter().map(|it| (it.cert.clone(), it.key.clone())));
        if certificates.is_empty() {
            return Err(socket.directive.error("expected an `ssl_certificate` in the default server of this address"));
        }
        let first = shared.get_or_insert_with(|| own.clone());
        if (&first.client_ca, first.client_cert_optional) != (&own.client_ca, own.client_cert_optional) {
            return Err(socket.directive.error("all servers on one address must verify clients in the same way"));
        }
    }
    let certificates = certificates.into_iter().map(|(cert, key)| Certificate { cert, key }).collect();
    Ok(shared.map(|shared| ListenerTls { certificates, ..shared }))
}
