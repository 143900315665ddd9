//! The checks and changes that every request's head goes through before it is routed.

use http::{Method, Version};

use crate::config::Config;
use crate::failure::Cause;
use crate::message::{Fields, RequestHead, name};
use crate::route::Peer;
use crate::scan;

/// Gives an HTTP/2 or absolute-form request the shape of any other, and checks what its parser has not.
#[inline]
pub fn normalise(head: &mut RequestHead, peer: &Peer, config: &Config) -> Result<(), Cause> {
    let (fields, limits) = (&mut head.fields, &config.limits);
    let is_valid = match fields.get(name::HOST) {
        _ if fields.is_repeated(name::HOST) => false,
        None | Some([]) => head.version != Version::HTTP_11,
        Some(host) => is_valid_host(host),
    };
    let authority = head.authority.take();
    if !is_valid || authority.as_ref().is_some_and(|it| !is_valid_host(it.as_str().as_bytes())) {
        return Err(Cause::BadHost);
    }
    if let Some(authority) = authority {
        fields.set(name::HOST, authority.as_str());
    }
    // An auth service and an upstream might each read another of the two.
    if fields.is_repeated(name::AUTHORIZATION) {
        return Err(Cause::BadHeader);
    }
    if head.version == Version::HTTP_2 {
        // HTTP/2 may send each cookie as a field of its own; HTTP/1.1 allows only one.
        if fields.is_repeated(name::COOKIE) {
            fields.set(name::COOKIE, fields.joined(name::COOKIE));
        }
        let size: usize = fields.iter().map(|(name, value)| name.as_bytes().len() + value.len() + 4).sum();
        if fields.len() > limits.head_fields || size > limits.head_size.bytes() {
            return Err(Cause::HeadTooLarge);
        }
    }
    if !config.trusted_proxies.is_empty() && !config.real_ip.keep_forwarded && !config.trusts(peer.ip) {
        replace_forwarded(fields, peer);
    }
    match head.target().len() {
        length if length > limits.target_size.bytes() => Err(Cause::TargetTooLong),
        _ if head.method == Method::CONNECT => Err(Cause::BadPath),
        _ => Ok(()),
    }
}

/// A name without an empty label, or an address in brackets, and then at most a port.
#[inline]
fn is_valid_host(authority: &[u8]) -> bool {
    let digits = authority.iter().rev().take_while(|byte| byte.is_ascii_digit()).count();
    let host = authority[..authority.len() - digits].strip_suffix(b":").unwrap_or(authority);
    match host {
        [] | [b'.'] => false,
        [b'[', address @ .., b']'] => {
            !address.is_empty() && address.iter().all(|it| it.is_ascii_hexdigit() || b":.".contains(it))
        }
        _ => {
            let is_delimiter = |byte: u8| b"/\\@?#:[]".iter().fold(false, |is, it| is | (byte == *it));
            !scan::any(host, |byte| !byte.is_ascii_graphic() | is_delimiter(byte))
                && !scan::any_pair(host, |before, byte| (before == b'.') & (byte == b'.'))
        }
    }
}

/// Once the proxies in front are named, no other peer may say how its client came: not to the upstream, and not to
/// `requireHttps`.
fn replace_forwarded(fields: &mut Fields, peer: &Peer) {
    if fields.contains(name::X_FORWARDED_PROTO) {
        fields.set(name::X_FORWARDED_PROTO, peer.scheme());
    }
    if fields.contains(name::X_FORWARDED_HOST) {
        fields.remove(name::X_FORWARDED_HOST);
        if let Some(host) = fields.get(name::HOST).map(<[u8]>::to_vec) {
            fields.append(name::X_FORWARDED_HOST, host);
        }
    }
}
