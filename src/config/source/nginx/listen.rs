//! `listen` and `server_name`.

use std::net::{IpAddr, Ipv4Addr, SocketAddr};

use super::scope::refuse_swallowed;
use super::syntax::Directive;
use crate::config::error::ConfigError;
use crate::config::model::{HostPattern, ListenAddress, Listener, Site};
use crate::config::source::budget::Budget;

/// Parameters that tune the socket, or ask for what every listener does.
const IGNORED: [&str; 10] =
    ["http2", "reuseport", "deferred", "bind", "backlog", "rcvbuf", "sndbuf", "fastopen", "so_keepalive", "ipv6only"];

/// The addresses and names of a `server` block.
pub fn site(name: String, block: &[Directive]) -> Result<Site, ConfigError> {
    let mut site = Site { name, ..Site::default() };
    for directive in block {
        match directive.name.as_str() {
            "listen" => listen(&mut site, directive)?,
            "server_name" => server_name(&mut site.hosts, directive)?,
            _ => {}
        }
    }
    if site.listen.is_empty() {
        // nginx's default, when it does not run as root.
        site.listen.push(ListenAddress::One((Ipv4Addr::UNSPECIFIED, 8000).into()));
    }
    Ok(site)
}

/// Charges the `server_name`s of a block that are regexes.
pub fn charge_regexes(block: &[Directive], budget: &mut Budget) -> Result<(), ConfigError> {
    for directive in block.iter().filter(|directive| directive.name == "server_name") {
        let mut patterns = directive.args.iter().filter_map(|name| name.strip_prefix('~'));
        patterns.try_for_each(|pattern| budget.charge_regex(pattern, &directive.place))?;
    }
    Ok(())
}

fn listen(site: &mut Site, directive: &Directive) -> Result<(), ConfigError> {
    let words = directive.words();
    let Some((text, parameters)) = words.split_first() else { return Err(directive.error("expected an address")) };
    let mut address =
        match (text.trim_start_matches("*:").parse::<u16>(), text.trim_matches(['[', ']']).parse::<IpAddr>()) {
            (Ok(port), _) => ListenAddress::One((Ipv4Addr::UNSPECIFIED, port).into()),
            (_, Ok(ip)) => ListenAddress::One(SocketAddr::new(ip, 80)),
            _ => text.parse().map_err(|cause| directive.error(cause))?,
        };
    if parameters.contains(&"ipv6only=off") && text.starts_with("[::]") {
        address = ListenAddress::AnyFamily(address.port());
    }
    for parameter in parameters {
        match parameter.split('=').next().unwrap_or_default() {
            "default_server" | "default" => site.default_on.push(address),
            name if IGNORED.contains(&name) => {}
            _ => return Err(directive.error(format!("the parameter {parameter:?} is not supported"))),
        }
    }
    site.listen.push(address);
    Ok(())
}

fn server_name(hosts: &mut Vec<HostPattern>, directive: &Directive) -> Result<(), ConfigError> {
    refuse_swallowed(directive)?;
    // These are names that no host has, written to say "any".
    for name in directive.words().into_iter().filter(|name| !["", "--", "!@#"].contains(name)) {
        let both = name.strip_prefix('.').map(|bare| vec![bare.to_owned(), format!("*.{bare}")]);
        for name in both.unwrap_or_else(|| vec![name.into()]) {
            hosts.push(name.parse().map_err(|cause| directive.error(cause))?);
        }
    }
    Ok(())
}

/// The sockets that serve all the sites. Both wildcards of a port become `:PORT`, which also works without IPv6.
pub fn listeners(sites: &[Site]) -> Vec<Listener> {
    let all: indexmap::IndexSet<SocketAddr> =
        sites.iter().flat_map(|site| &site.listen).flat_map(|it| it.sockets()).collect();
    let widest = |socket: &SocketAddr| {
        let both = ListenAddress::AnyFamily(socket.port());
        let wildcards: Vec<SocketAddr> = both.sockets().into_iter().filter(|it| all.contains(it)).collect();
        match wildcards[..] {
            [_, _] => both,
            [one] if one.is_ipv4() == socket.is_ipv4() => ListenAddress::One(one),
            _ => ListenAddress::One(*socket),
        }
    };
    all.iter().map(widest).collect::<indexmap::IndexSet<_>>().into_iter().map(Listener::from).collect()
}
