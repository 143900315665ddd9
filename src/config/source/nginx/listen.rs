//! `listen` and `server_name`.

use std::net::{IpAddr, Ipv4Addr, SocketAddr};

use super::reader::Reader;
use super::syntax::{Directive, named};
use super::value::{parameter, unsupported_parameter};
use crate::config::error::ConfigError;
use crate::config::model::{HostPattern, ListenAddress, Site};

/// Parameters that tune the socket, or ask for what every listener does.
const IGNORED: [&str; 10] =
    ["http2", "reuseport", "deferred", "bind", "backlog", "rcvbuf", "sndbuf", "fastopen", "so_keepalive", "ipv6only"];

/// One `listen`.
pub struct Socket<'a> {
    pub directive: &'a Directive,
    pub address: ListenAddress,
    pub is_default: bool,
    pub ssl: bool,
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

/// A request without `Host` goes to the first server that has the empty name, as one without `server_name` has.
pub fn take_requests_without_host(site: &mut Site, server: &Directive) {
    let mut names = named(server.children(), "server_name").flat_map(|it| &it.args).peekable();
    if names.peek().is_none() || names.any(String::is_empty) {
        site.hosts.extend("~^$".parse());
    }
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
    // No host has these names. People write the first three to mean "any", and a backslash to continue the line.
    for name in directive.words().into_iter().filter(|name| !["", "--", "!@#", "\\"].contains(&name.trim_end())) {
        match (name.strip_prefix('~'), name.strip_prefix('.')) {
            // Hosts are compared in lower case, so nginx lets a regex with a capital ignore case.
            (Some(regex), _) if regex.contains(|it: char| it.is_ascii_uppercase()) => {
                hosts.push(HostPattern::Regex(reader.host_regex(directive, &format!("(?i){regex}"))?));
            }
            (Some(regex), _) => hosts.push(HostPattern::Regex(reader.host_regex(directive, regex)?)),
            (_, Some(bare)) => hosts.extend([directive.parse(bare)?, directive.parse(&format!("*.{bare}"))?]),
            _ => hosts.push(directive.parse(name)?),
        }
    }
    Ok(())
}
