//! The PROXY protocol, versions 1 and 2: a load balancer's header that names the client.

use std::net::IpAddr;

use proxy_header::{Error, ParseConfig, ProxyHeader};
use tokio::io::AsyncReadExt;
use tokio::net::TcpStream;

use crate::failure::Cause;

/// Version 2 allows 64 KiB, but no load balancer sends near that.
const LONGEST_HEADER: usize = 4096;
/// The limit of version 1.
const LONGEST_LINE: usize = 107;
const SIGNATURES: [&[u8]; 2] = [b"PROXY ", b"\r\n\r\n\0"];

/// Reads the header and not a byte more, since TLS may follow. It gives the client, unless the connection is the load
/// balancer's own. `ClientGone` means that the peer has left without a word, as a TCP health check does.
pub async fn read_header(tcp: &mut TcpStream) -> Result<Option<IpAddr>, Cause> {
    let (mut header, mut taken) = (vec![0; LONGEST_HEADER], 0);
    loop {
        let seen = match tcp.peek(&mut header[taken..]).await {
            Ok(count @ 1..) => taken + count,
            _ => return Err(if taken == 0 { Cause::ClientGone } else { Cause::BadProxyHeader }),
        };
        let (client, end) = match ProxyHeader::parse(&header[..seen], ParseConfig::default()) {
            Ok((header, length)) => (Some(header.proxied_address().map(|ends| ends.source.ip())), length),
            Err(Error::BufferTooShort) if seen < LONGEST_HEADER => (None, seen),
            Err(_) => match memchr::memmem::find(&header[..seen], b"\r\n") {
                Some(end) => (Some(Some(mixed_families(&header[..end]).ok_or(Cause::BadProxyHeader)?)), end + 2),
                None if header.starts_with(b"PROXY TCP") && seen < LONGEST_LINE => (None, seen),
                None => return Err(Cause::BadProxyHeader),
            },
        };
        let part = header.get_mut(taken..end).ok_or(Cause::BadProxyHeader)?;
        taken += tcp.read_exact(part).await.map_err(|_| Cause::BadProxyHeader)?;
        if let Some(client) = client {
            return Ok(client);
        }
    }
}

/// The client in a line whose two addresses are of different families. The protocol forbids that, but nginx's stream
/// module writes it once it has taken the client's address from another such header.
fn mixed_families(line: &[u8]) -> Option<IpAddr> {
    let words: Vec<&str> = str::from_utf8(line).ok()?.split(' ').collect();
    let ["PROXY", family @ ("TCP4" | "TCP6"), client, server, client_port, server_port] = words[..] else {
        return None;
    };
    let (client, server): (IpAddr, IpAddr) = (client.parse().ok()?, server.parse().ok()?);
    let has_ports = [client_port, server_port].iter().all(|port| port.parse::<u16>().is_ok());
    (has_ports && client.is_ipv4() == (family == "TCP4") && client.is_ipv4() != server.is_ipv4()).then_some(client)
}

/// Any other peer, such as the kubelet, is served as it is. A header from it is refused by name, so that the operator
/// learns that `trustedProxies` lacks the load balancer.
pub async fn refuse_header(tcp: &TcpStream) -> Result<Option<IpAddr>, Cause> {
    let mut start = [0; 8];
    match tcp.peek(&mut start).await {
        Ok(count) if SIGNATURES.iter().any(|it| start[..count].starts_with(it)) => Err(Cause::UntrustedProxy),
        _ => Ok(None),
    }
}
