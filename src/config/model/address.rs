//! Addresses, networks and host names.

use std::fmt;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::str::FromStr;

use ipnet::IpNet;
use serde::{Deserializer, Serializer};

use super::forms::{or_default, text_value};
use super::scalar::Pattern;

/// Where to listen.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum ListenAddress {
    /// `:PORT`: every address of both families.
    AnyFamily(u16),
    /// `localhost:PORT`: `127.0.0.1` and `::1`.
    Loopback(u16),
    One(SocketAddr),
}
text_value!(
    ListenAddress,
    "an address such as :8080, localhost:8080, 10.0.0.1:8080 or [::1]:8080",
    ["string", "integer"]
);

impl ListenAddress {
    pub fn port(self) -> u16 {
        match self {
            Self::AnyFamily(port) | Self::Loopback(port) => port,
            Self::One(address) => address.port(),
        }
    }

    pub fn with_port(self, port: u16) -> Self {
        match self {
            Self::AnyFamily(_) => Self::AnyFamily(port),
            Self::Loopback(_) => Self::Loopback(port),
            Self::One(address) => Self::One(SocketAddr::new(address.ip(), port)),
        }
    }

    /// The sockets that this stands for.
    pub fn sockets(self) -> Vec<SocketAddr> {
        match self {
            Self::AnyFamily(port) => vec![(Ipv4Addr::UNSPECIFIED, port).into(), (Ipv6Addr::UNSPECIFIED, port).into()],
            Self::Loopback(port) => vec![(Ipv4Addr::LOCALHOST, port).into(), (Ipv6Addr::LOCALHOST, port).into()],
            Self::One(address) => vec![address],
        }
    }

    /// Whether a connection to this local address arrives here.
    pub fn covers(self, local: SocketAddr) -> bool {
        let covers = |ours: &SocketAddr| {
            ours.ip() == local.ip() || (ours.ip().is_unspecified() && ours.is_ipv4() == local.is_ipv4())
        };
        self.port() == local.port() && self.sockets().iter().any(covers)
    }
}

impl FromStr for ListenAddress {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let parsed = match text.rsplit_once(':').unwrap_or(("", text)) {
            ("", port) => port.parse().ok().map(Self::AnyFamily),
            ("localhost", port) => port.parse().ok().map(Self::Loopback),
            _ => text.parse().ok().map(Self::One),
        };
        parsed.ok_or_else(|| format!("expected an address such as :8080, 127.0.0.1:8080 or [::1]:8080, found {text:?}"))
    }
}

impl fmt::Display for ListenAddress {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::AnyFamily(port) => write!(out, ":{port}"),
            Self::Loopback(port) => write!(out, "localhost:{port}"),
            Self::One(address) => address.fmt(out),
        }
    }
}

/// Whether the text could be asked for in DNS.
pub fn is_host_name(text: &str) -> bool {
    let is_label = |label: &str| {
        (1..=63).contains(&label.len())
            && label.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte))
    };
    text.len() <= 254 && text.strip_suffix('.').unwrap_or(text).split('.').all(is_label)
}

/// A DNS server, by address or by name.
#[derive(Clone, Debug, PartialEq)]
pub enum DnsServer {
    Address(SocketAddr),
    Name(String, u16),
}
text_value!(DnsServer, "a DNS server's name or address, with an optional port", "string");

impl FromStr for DnsServer {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let on_port_53 = text.trim_matches(['[', ']']).parse::<IpAddr>().map(|ip| SocketAddr::new(ip, 53));
        if let Ok(address) = on_port_53.or_else(|_| text.parse()) {
            return Ok(Self::Address(address));
        }
        let (name, port) = text.split_once(':').unwrap_or((text, "53"));
        match port.parse() {
            Ok(port) if is_host_name(name) => Ok(Self::Name(name.to_ascii_lowercase(), port)),
            _ => Err(format!("expected a DNS server's name or address, with an optional port, found {text:?}")),
        }
    }
}

impl fmt::Display for DnsServer {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Address(address) => address.fmt(out),
            Self::Name(name, 53) => out.write_str(name),
            Self::Name(name, port) => write!(out, "{name}:{port}"),
        }
    }
}

/// A range of client addresses.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Network {
    All,
    Range(IpNet),
}
text_value!(Network, "an address, a network such as 10.0.0.0/8, or all", "string");

impl Network {
    pub fn contains(&self, ip: IpAddr) -> bool {
        match self {
            Self::All => true,
            Self::Range(range) => range.contains(&ip),
        }
    }
}

impl FromStr for Network {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        if text == "all" {
            return Ok(Self::All);
        }
        let range = text.parse::<IpNet>().or_else(|_| text.parse::<IpAddr>().map(IpNet::from));
        let range =
            range.map_err(|_| format!("expected an address or a network such as 10.0.0.0/8, found {text:?}"))?;
        // Clients with IPv4-mapped addresses count as IPv4, so a rule written that way must too.
        let mapped = range.addr().is_ipv6() && range.addr().to_canonical().is_ipv4();
        let bits = range.prefix_len().checked_sub(96).filter(|_| mapped);
        Ok(Self::Range(bits.and_then(|bits| IpNet::new(range.addr().to_canonical(), bits).ok()).unwrap_or(range)))
    }
}

impl fmt::Display for Network {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::All => out.write_str("all"),
            Self::Range(range) => range.fmt(out),
        }
    }
}

/// Which hosts a route or site takes.
#[derive(Clone, Debug, PartialEq)]
pub enum HostPattern {
    Exact(String),
    /// `*.example.com`, kept without its star.
    Suffix(String),
    /// `www.*`, kept without its star.
    Prefix(String),
    Regex(Pattern),
    /// Fits no host. It stands for a list that was written empty, which must not mean "any host".
    Nothing,
}
text_value!(HostPattern, "a host name, *.suffix, prefix.* or ~regex", "string");

impl HostPattern {
    /// How well a lower-case host fits, in nginx's order: exact, longest suffix, longest prefix, regex.
    pub fn fit(&self, host: &str) -> Option<usize> {
        match self {
            Self::Exact(name) => (host == name).then_some(1000),
            Self::Suffix(suffix) => host.ends_with(suffix.as_str()).then_some(500 + suffix.len()),
            Self::Prefix(prefix) => host.starts_with(prefix.as_str()).then_some(1 + prefix.len()),
            Self::Regex(regex) => regex.0.is_match(host.as_bytes()).then_some(1),
            Self::Nothing => None,
        }
    }
}

impl FromStr for HostPattern {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        if let Some(regex) = text.strip_prefix('~') {
            return regex.parse().map(Self::Regex);
        }
        let host = text.trim_end_matches('.').to_ascii_lowercase();
        let is_ipv6 = host.starts_with('[') && host.trim_matches(['[', ']']).parse::<Ipv6Addr>().is_ok();
        match (host.strip_prefix("*."), host.strip_suffix(".*")) {
            (Some(rest), _) if is_host_name(rest) => Ok(Self::Suffix(format!(".{rest}"))),
            (_, Some(rest)) if is_host_name(rest) => Ok(Self::Prefix(format!("{rest}."))),
            _ if is_host_name(&host) || is_ipv6 => Ok(Self::Exact(host)),
            _ => Err(format!("expected a host name without scheme or port, or *.suffix, found {text:?}")),
        }
    }
}

impl fmt::Display for HostPattern {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Exact(name) => out.write_str(name),
            Self::Suffix(suffix) => write!(out, "*{suffix}"),
            Self::Prefix(prefix) => write!(out, "{prefix}*"),
            Self::Regex(regex) => write!(out, "~{regex}"),
            Self::Nothing => out.write_str("no host"),
        }
    }
}

pub(super) fn deserialize_hosts<'de, D: Deserializer<'de>>(input: D) -> Result<Vec<HostPattern>, D::Error> {
    let hosts: Vec<HostPattern> = or_default(input)?;
    Ok(if hosts.is_empty() { vec![HostPattern::Nothing] } else { hosts })
}

pub(super) fn serialize_hosts<S: Serializer>(hosts: &[HostPattern], out: S) -> Result<S::Ok, S::Error> {
    out.collect_seq(hosts.iter().filter(|host| **host != HostPattern::Nothing).collect::<Vec<_>>())
}
