//! Redirects and cookies from an upstream, made usable for the client.

use std::sync::Once;

use crate::config::UpstreamUrl;
use crate::message::{Attribute, Fields, name, rewrite_cookie};
use crate::route::{Forward, PrefixSwap, header_value, split_port};

/// Rewrites `Location`, `Refresh` and `Set-Cookie`. `host` is the upstream's.
#[inline]
pub fn rewrite_redirects(fields: &mut Fields, forward: &Forward<'_>, url: &UpstreamUrl, host: &str) {
    rewrite_links(fields, |link| {
        let swap = forward.target.as_ref().and_then(|target| target.swap.as_ref());
        let by_rule = forward.extras.iter().flat_map(|extras| &extras.redirects).find_map(|rule| rule.apply(link));
        by_rule.or_else(|| rewrite(link, url, host, swap).filter(|_| forward.proxy.rewrite_location))
    });
    if let Some(extras) = &forward.extras {
        rewrite_cookies(fields, |key, value| extras.cookie_attribute(key, value));
    }
}

pub(super) fn rewrite_cookies(fields: &mut Fields, change: impl Fn(&str, &str) -> Attribute) {
    fields.rewrite(name::SET_COOKIE, |line| header_value(rewrite_cookie(line, &change)?));
}

#[inline]
pub(super) fn rewrite_links(fields: &mut Fields, rewrite: impl Fn(&str) -> Option<String>) {
    fields.rewrite(name::LOCATION, |value| header_value(rewrite(str::from_utf8(value).ok()?)?.into()));
    fields.rewrite(name::REFRESH, |value| {
        let (before, link, after) = split_refresh(str::from_utf8(value).ok()?)?;
        header_value(format!("{before}{}{after}", rewrite(link)?).into())
    });
}

/// The URL in a value such as `5; url='/next'`, with what stands before and after it.
fn split_refresh(value: &str) -> Option<(&str, &str, &str)> {
    let start = value.to_ascii_lowercase().find("url=")? + "url=".len();
    let link = value[start..].trim_start_matches([' ', '\'', '"']);
    let (link_start, link) = (value.len() - link.len(), link.trim_end_matches(['\'', '"']));
    Some((&value[..link_start], link, &value[link_start + link.len()..]))
}

/// The URL that the client should get, unless it leads to another host.
fn rewrite(text: &str, url: &UpstreamUrl, host: &str, swap: Option<&PrefixSwap<'_>>) -> Option<String> {
    let path = match after_own_host(text, url, host) {
        // Two slashes, or a slash and a backslash, would be read as the start of another host.
        Some(rest) => format!("/{}", rest.trim_start_matches(['/', '\\'])),
        None if text.starts_with('/') && !text.starts_with("//") => text.to_owned(),
        None => return None,
    };
    Some(restore_prefix(&path, swap))
}

/// Puts back the prefix that the route took off, unless the upstream has written it itself.
pub(super) fn restore_prefix(path: &str, swap: Option<&PrefixSwap<'_>>) -> String {
    let restored = swap.filter(|swap| swap.public.is_empty() || below(path, &swap.public).is_none());
    let restored = restored.and_then(|swap| Some(format!("{}{}", swap.public, below(path, &swap.internal)?)));
    let restored = restored.map(|path| format!("/{}", path.trim_start_matches(['/', '\\'])));
    restored.unwrap_or_else(|| path.into())
}

/// The rest of a path that is at or below `prefix`.
pub(super) fn below<'a>(path: &'a str, prefix: &str) -> Option<&'a str> {
    path.strip_prefix(prefix).filter(|rest| rest.is_empty() || rest.starts_with(['/', '?', '#']))
}

fn after_own_host<'a>(location: &'a str, url: &UpstreamUrl, host: &str) -> Option<&'a str> {
    let (scheme, rest) = location.split_once("//")?;
    let same_scheme = scheme.is_empty() || scheme.strip_suffix(':')?.eq_ignore_ascii_case(url.scheme());
    let (authority, rest) = rest.split_at(rest.find(['/', '?', '#']).unwrap_or(rest.len()));
    let (named, port) = split_port(authority);
    // A redirect from http to https on the same host would loop if it became relative.
    let same_port = port.map_or(same_scheme, |port| port.parse() == Ok(url.port)) && !scheme.contains(['/', '?']);
    (same_port && named.trim_end_matches('.').eq_ignore_ascii_case(host.trim_end_matches('.'))).then_some(rest)
}

/// An Argo CD that expects TLS answers plain HTTP with a 307 to the very URL that the browser has asked for.
pub fn warn_of_https_loop(fields: &Fields, url: &UpstreamUrl, sent_host: Option<&[u8]>, route: &str) {
    static ONCE: Once = Once::new();
    let location = fields.get(name::LOCATION).and_then(|value| value.strip_prefix(b"https://"));
    let authority = location.and_then(|rest| rest.split(|byte| *byte == b'/').next());
    if !url.https && authority.is_some() && authority == sent_host {
        ONCE.call_once(|| {
            tracing::warn!(
                route,
                "the upstream redirects plain HTTP to https, which loops behind a proxy; set Argo CD's `server.insecure` \
                 to true, or use its TLS port: --argocd=https://SERVER/ROOTPATH with --argocd-insecure"
            );
        });
    }
}
