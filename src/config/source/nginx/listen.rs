//! `listen` and `server_name`.

use std::net::{IpAddr, Ipv4Addr, SocketAddr};

use indexmap::{IndexMap, IndexSet};

use super::draft::Reader;
use super::server::Server;
use super::syntax::{Directive, named};
use super::tls;
use super::value::{parameter, unsupported_parameter};
use crate::config::error::ConfigError;
use crate::config::model::{Certificate, HostPattern, ListenAddress, Listener, ListenerTls, Site};

/// Parameters that tune the socket, or ask for what every listener does.
const IGNORED: [&str; 10] =
    ["http2", "reuseport", "deferred", "bind", "backlog", "rcvbuf", "sndbuf", "fastopen", "so_keepalive", "ipv6only"];

/// One `listen`.
pub struct Socket<'a> {
    pub directive: &'a Directive,
    address: ListenAddress,
    is_default: bool,
    ssl: bool,
    pub proxy_protocol: bool,
}

impl<'a> Socket<'a> {
    fn plain(directive: &'a Directive, address: ListenAddress) -> Self {
        Self { directive, address, is_default: false, ssl: false, proxy_protocol: false }
    }
}

/// The addresses and names of a `server` block.
pub fn site<'a>(name: String, server: &'a Directive, reader: &mut Reader<'_>) -> (Site, Vec<Socket<'a>>) {
    let listens = named(server.children(), "listen");
    let mut sockets: Vec<Socket<'a>> = listens.clone().filter_map(|it| reader.report.keep(socket(it))).collect();
    if listens.count() == 0 {
        // nginx's default, when it does not run as root.
        sockets.push(Socket::plain(server, ListenAddress::One((Ipv4Addr::UNSPECIFIED, 8000).into())));
    }
    let mut site = Site { name, listen: sockets.iter().map(|socket| socket.address).collect(), ..Site::default() };
    site.default_on = sockets.iter().filter(|socket| socket.is_default).map(|socket| socket.address).collect();
    for directive in named(server.children(), "server_name") {
        let added = server_name(&mut site.hosts, directive, reader);
        reader.report.keep(added);
    }
    (site, sockets)
}

fn socket(directive: &Directive) -> Result<Socket<'_>, ConfigError> {
    let text = directive.word(0);
    let address = match (text.trim_start_matches("*:").parse::<u16>(), text.trim_matches(['[', ']']).parse::<IpAddr>())
    {
        (Ok(port), _) => ListenAddress::One((Ipv4Addr::UNSPECIFIED, port).into()),
        (_, Ok(ip)) => ListenAddress::One(SocketAddr::new(ip, 80)),
        _ => directive.parse(text)?,
    };
    let mut socket = Socket::plain(directive, address);
    for word in directive.args.iter().skip(1) {
        match parameter(word) {
            ("default_server" | "default", _) => socket.is_default = true,
            ("ssl", "") => socket.ssl = true,
            ("proxy_protocol", "") => socket.proxy_protocol = true,
            ("ipv6only", "off") if text.starts_with("[::]") => {
                socket.address = ListenAddress::AnyFamily(address.port())
            }
            (name, _) if IGNORED.contains(&name) => {}
            _ => return Err(unsupported_parameter(directive, word)),
        }
    }
    Ok(socket)
}

fn server_name(
    hosts: &mut Vec<HostPattern>,
    directive: &Directive,
    reader: &mut Reader<'_>,
) -> Result<(), ConfigError> {
    // These are names that no host has: written to say "any", or by one who took a backslash to continue the line.
    for name in directive.words().into_iter().filter(|name| !["", "--", "!@#", "\\"].contains(&name.trim_end())) {
        match (name.strip_prefix('~'), name.strip_prefix('.')) {
            (Some(regex), _) => hosts.push(HostPattern::Regex(reader.regex(directive, regex)?)),
            (_, Some(bare)) => hosts.extend([directive.parse(bare)?, directive.parse(&format!("*.{bare}"))?]),
            _ => hosts.push(directive.parse(name)?),
        }
    }
    Ok(())
}

/// The servers on one address, each with its `listen` for it.
type Tenants<'s, 'a> = Vec<(&'s Server<'a>, &'s Socket<'a>)>;

/// The sockets that serve all the servers. Both wildcards of a port become `:PORT`, which also works without IPv6.
pub fn listeners(servers: &[Server<'_>], reader: &mut Reader<'_>) -> Vec<Listener> {
    let mut all: IndexMap<SocketAddr, Tenants<'_, '_>> = IndexMap::new();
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
    let mut merged: IndexMap<ListenAddress, Vec<&Tenants<'_, '_>>> = IndexMap::new();
    all.iter().for_each(|(address, tenants)| merged.entry(widest(address)).or_default().push(tenants));
    let mut listeners = Vec::new();
    for (address, parts) in merged {
        let made = listener(address, &parts, reader);
        listeners.extend(reader.report.keep(made));
    }
    listeners
}

/// TLS and the PROXY protocol. In nginx, one `listen` turns them on for all servers on its address.
fn protocols(tenants: &Tenants<'_, '_>) -> (bool, bool) {
    (tenants.iter().any(|(_, socket)| socket.ssl), tenants.iter().any(|(_, socket)| socket.proxy_protocol))
}

fn listener(
    address: ListenAddress,
    parts: &[&Tenants<'_, '_>],
    reader: &mut Reader<'_>,
) -> Result<Listener, ConfigError> {
    let (ssl, proxy_protocol) = parts.first().map(|first| protocols(first)).unwrap_or_default();
    if let Some((_, socket)) = parts.iter().find(|it| protocols(it) != (ssl, proxy_protocol)).and_then(|it| it.first())
    {
        return Err(socket
            .directive
            .error(format!("all addresses within {address} must agree on ssl and proxy_protocol")));
    }
    let mut tenants: Tenants<'_, '_> = parts.iter().flat_map(|tenants| tenants.iter().copied()).collect();
    tenants.sort_by_key(|(_, socket)| !socket.is_default);
    let tls = if ssl { shared_tls(&tenants, reader)? } else { None };
    Ok(Listener { tls, proxy_protocol, ..address.into() })
}

/// The default server comes first, so a client that names no other gets its certificate.
fn shared_tls(tenants: &Tenants<'_, '_>, reader: &mut Reader<'_>) -> Result<Option<ListenerTls>, ConfigError> {
    let (mut shared, mut certificates) = (None::<ListenerTls>, IndexSet::new());
    for (server, socket) in tenants {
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
