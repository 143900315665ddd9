//! The URL of an upstream.

use std::fmt;
use std::net::Ipv6Addr;
use std::str::FromStr;

use super::address::is_host_name;
use super::forms::text_value;
use super::template::{Piece, Template, Variable};

/// `scheme://host[:port][/base]`. Only the host may hold variables, so no request can choose a scheme or port.
#[derive(Clone, Debug, PartialEq)]
pub struct UpstreamUrl {
    pub https: bool,
    /// In lower case. An IPv6 address keeps its brackets.
    pub host: Template,
    pub port: u16,
    /// Goes before the path that is sent. It is empty, or starts with a slash and does not end with one.
    pub base: String,
}
text_value!(UpstreamUrl, "a URL such as http://service:8080; its host may hold captures such as {name}", "string");

impl UpstreamUrl {
    pub fn scheme(&self) -> &'static str {
        if self.https { "https" } else { "http" }
    }

    /// `:port`, or nothing for the scheme's own.
    pub fn port_suffix(&self) -> String {
        if self.port == default_port(self.https) { String::new() } else { format!(":{}", self.port) }
    }

    pub fn with_cluster_domain(&self, domain: &str) -> Self {
        let host = self.host.substitute(|variable| (*variable == Variable::ClusterDomain).then_some(domain));
        Self { host, ..self.clone() }
    }
}

fn default_port(https: bool) -> u16 {
    if https { 443 } else { 80 }
}

/// The messages never repeat the URL, which may hold a password.
impl FromStr for UpstreamUrl {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (https, rest) = match text.trim().split_once("://") {
            Some((scheme, rest)) if scheme.eq_ignore_ascii_case("http") => (false, rest),
            Some((scheme, rest)) if scheme.eq_ignore_ascii_case("https") => (true, rest),
            _ => return Err("expected a URL that starts with http:// or https://".into()),
        };
        if rest.contains(['@', '?', '#']) {
            return Err("an upstream URL takes no user name, password, query or fragment".into());
        }
        let (authority, path) = rest.split_at(rest.find('/').unwrap_or(rest.len()));
        let (host, port) = match authority.rsplit_once(':').filter(|_| !authority.ends_with(']')) {
            Some((host, port)) => (host, port.parse().ok().filter(|port| *port > 0)),
            None => (authority, Some(default_port(https))),
        };
        let port = port.ok_or("expected a port from 1 to 65535 in the URL; an IPv6 address goes in brackets")?;
        let is_plain = |byte: u8| byte.is_ascii_graphic() && !b"{}<>\"`".contains(&byte);
        if !path.bytes().all(is_plain) {
            return Err("the URL's path must be plain text; `rewrite` and `target` can use captures".into());
        }
        Ok(Self { https, host: parse_host(host)?, port, base: path.trim_end_matches('/').into() })
    }
}

fn parse_host(text: &str) -> Result<Template, String> {
    let lower = |piece: &Piece| match piece {
        Piece::Text(text) => Piece::Text(text.to_ascii_lowercase()),
        variable => variable.clone(),
    };
    let host: Template = text.parse::<Template>()?.pieces().iter().map(lower).collect();
    let is_allowed = |it: &Variable| it.is_capture() || matches!(it, Variable::ClusterDomain | Variable::Var(_));
    if let Some(other) = host.variables().find(|it| !is_allowed(it)) {
        let allowed = "only captures, {var.NAME} and {clusterDomain} can";
        return Err(format!("{other} cannot be part of an upstream's host; {allowed}"));
    }
    let bracketed = text.strip_prefix('[').and_then(|rest| rest.strip_suffix(']'));
    if bracketed.is_none_or(|ip| ip.parse::<Ipv6Addr>().is_err()) && !is_host_name(&host.sample("x")) {
        return Err("expected a host name or an address in the URL; an IPv6 address goes in brackets".into());
    }
    Ok(host)
}

impl fmt::Display for UpstreamUrl {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{}://{}{}{}", self.scheme(), self.host, self.port_suffix(), self.base)
    }
}
