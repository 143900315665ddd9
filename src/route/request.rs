//! What routing needs to know about a request.

use std::borrow::Cow;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};

use http::Version;

use crate::config::Config;
use crate::message::{Name, RequestHead, name};

/// Stands for a client that a trusted proxy has not named by an address. It has none of that proxy's rights.
pub const UNKNOWN_CLIENT: IpAddr = IpAddr::V4(Ipv4Addr::UNSPECIFIED);

/// The other end of a client connection.
#[derive(Clone, Debug)]
pub struct Peer {
    pub ip: IpAddr,
    /// `ip` as text, made once for the connection.
    pub text: Box<str>,
    /// Our own end. It may be the listener's wildcard address, unless sites depend on it.
    pub local: SocketAddr,
    pub tls: bool,
    /// The load balancer at the other end of the socket, if its PROXY header has named `ip`.
    pub balancer: Option<IpAddr>,
}

impl Peer {
    pub fn new(ip: IpAddr, local: SocketAddr, tls: bool) -> Self {
        let ip = ip.to_canonical();
        let text = ip.to_string().into();
        Self { ip, text, local, tls, balancer: None }
    }

    /// An address as text. The peer's own needs no formatting.
    #[inline]
    pub fn text_of(&self, ip: IpAddr) -> Cow<'_, str> {
        if ip == self.ip { Cow::Borrowed(&self.text) } else { ip.to_string().into() }
    }

    pub fn scheme(&self) -> &'static str {
        if self.tls { "https" } else { "http" }
    }
}

/// A request head, in which `Host` has replaced HTTP/2's `:authority`.
#[derive(Clone, Copy)]
pub struct Request<'a> {
    pub head: &'a RequestHead,
    pub peer: &'a Peer,
}

impl<'a> Request<'a> {
    /// The host that was asked for, in lower case and without port or final dot.
    pub fn host(&self) -> Cow<'a, str> {
        let value = self.head.fields.text(name::HOST).unwrap_or_default();
        let host = split_port(value).0.trim_end_matches('.');
        if host.bytes().any(|byte| byte.is_ascii_uppercase()) { host.to_ascii_lowercase().into() } else { host.into() }
    }

    /// The path and query, as they were sent.
    pub fn target(&self) -> &'a str {
        self.head.target()
    }

    /// Native gRPC, as opposed to gRPC-web.
    #[inline]
    pub fn is_grpc(&self) -> bool {
        let subtype = || self.head.fields.get(name::CONTENT_TYPE)?.strip_prefix(b"application/grpc");
        self.head.version == Version::HTTP_2 && subtype().is_some_and(|rest| matches!(rest, [] | [b'+' | b';', ..]))
    }

    /// Whether a browser is loading a page, as opposed to a script or a program asking for data.
    pub fn is_navigation(&self) -> bool {
        let fields = &self.head.fields;
        // Browsers send `Sec-Fetch-Mode` only to https and to localhost.
        let wants_page = || fields.tokens(name::ACCEPT).any(|it| it.starts_with(b"text/html"));
        fields.get(Name::new("Sec-Fetch-Mode")).map_or_else(wants_page, |mode| mode == b"navigate")
    }

    /// Whether the client used TLS, to us or to a proxy in front.
    pub fn came_over_https(&self) -> bool {
        let scheme = self.head.fields.tokens(name::X_FORWARDED_PROTO).next().unwrap_or_default();
        self.peer.tls || scheme.eq_ignore_ascii_case(b"https") || scheme.eq_ignore_ascii_case(b"wss")
    }

    /// The peer or, behind trusted proxies, the client that they name: by default the rightmost `X-Forwarded-For` entry
    /// that is not one of them.
    pub fn client(&self, config: &Config) -> IpAddr {
        self.find_client(config).unwrap_or(UNKNOWN_CLIENT)
    }

    /// An error has the proxy that has passed on an entry which is no address.
    pub(super) fn find_client(&self, config: &Config) -> Result<IpAddr, IpAddr> {
        let mut client = self.peer.ip;
        if !config.trusts(client) || !config.real_ip.enabled {
            return Ok(client);
        }
        let values = self.head.fields.get_all((&config.real_ip.header.header).into()).rev();
        let entries = values.flat_map(|value| value.rsplit(|byte| b", ".contains(byte))).map(<[u8]>::trim_ascii);
        for entry in entries.filter(|entry| !entry.is_empty()) {
            client = parse_address(entry).ok_or(client)?;
            if !config.trusts(client) || !config.real_ip.recursive {
                break;
            }
        }
        Ok(client)
    }

    #[inline]
    pub fn client_text(&self, config: &Config) -> Cow<'a, str> {
        self.peer.text_of(self.client(config))
    }

    /// `X-Forwarded-For` with the peer appended.
    #[inline]
    pub fn forwarded_for(&self) -> Cow<'a, [u8]> {
        self.forwarded_for_with(&self.peer.text)
    }

    #[inline]
    pub fn forwarded_for_with<'b>(&self, last: &'b str) -> Cow<'b, [u8]> {
        let mut chain = Vec::new();
        for value in self.head.fields.get_all(name::X_FORWARDED_FOR).filter(|value| !value.is_empty()) {
            chain.reserve(value.len() + 2 + last.len());
            chain.extend_from_slice(value);
            chain.extend_from_slice(b", ");
        }
        if chain.is_empty() {
            return last.as_bytes().into();
        }
        chain.extend_from_slice(last.as_bytes());
        chain.into()
    }
}

fn parse_address(entry: &[u8]) -> Option<IpAddr> {
    let text = str::from_utf8(entry).ok()?;
    let host = || split_port(text).0.trim_matches(['[', ']']);
    let ip = text.parse::<IpAddr>().or_else(|_| host().parse()).ok().or_else(|| parse_with_zeros(host()));
    ip.map(|ip| ip.to_canonical())
}

/// nginx reads `192.000.002.001` as decimal numbers, where the standard library refuses it.
fn parse_with_zeros(text: &str) -> Option<IpAddr> {
    let octets: Vec<u8> =
        text.split('.').map(|octet| octet.parse().ok().filter(|_| !octet.starts_with('+'))).collect::<Option<_>>()?;
    <[u8; 4]>::try_from(octets).ok().map(IpAddr::from)
}

/// The host and the port of an authority. An IPv6 address keeps its brackets.
pub fn split_port(authority: &str) -> (&str, Option<&str>) {
    match authority.rsplit_once(':') {
        Some((host, port)) if !port.contains(']') => (host, Some(port)),
        _ => (authority, None),
    }
}
