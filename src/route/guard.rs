//! Denied paths and address lists.

use std::net::IpAddr;

use http::Method;

use super::path::{decode_fully, merge_slashes};
use crate::config::{self, AccessRule, Network};
use crate::failure::Cause;

/// What can refuse a request that a route has taken.
pub struct Guard {
    /// Decoded, and without a final slash.
    pub(super) denied: Vec<String>,
    allow_from: Vec<Network>,
    access: Vec<AccessRule>,
}

impl Guard {
    /// `None` if the route is open to all.
    pub fn new(spec: &config::Route) -> Option<Box<Self>> {
        if spec.deny_paths.is_empty() && spec.allow_from.is_empty() && spec.access.is_empty() {
            return None;
        }
        let deny =
            |path: &config::UrlPath| merge_slashes(&decode_fully(path.as_str())).trim_end_matches('/').to_owned();
        let denied = spec.deny_paths.iter().map(deny).collect();
        Some(Box::new(Self { denied, allow_from: spec.allow_from.clone(), access: spec.access.clone() }))
    }

    /// Checks `access`.
    pub fn check_rules(&self, client: IpAddr, method: &Method) -> Result<(), Cause> {
        let rule = self.access.iter().find(|rule| rule.applies_to(client, method));
        if rule.is_none_or(|rule| rule.allow.is_some()) { Ok(()) } else { Err(Cause::AddressDenied) }
    }

    /// Checks `denyPaths` and `allowFrom`.
    pub fn check_lists(&self, path: &str, client: IpAddr) -> Result<(), Cause> {
        if self.denied.iter().any(|denied| is_at_or_below(path, denied)) {
            Err(Cause::PathDenied)
        } else if self.allow_from.is_empty() || self.allow_from.iter().any(|network| network.contains(client)) {
            Ok(())
        } else {
            Err(Cause::AddressDenied)
        }
    }
}

pub fn is_at_or_below(path: &str, parent: &str) -> bool {
    let split = path.as_bytes().split_at_checked(parent.len());
    split.is_some_and(|(start, rest)| start.eq_ignore_ascii_case(parent.as_bytes()) && matches!(rest, [] | [b'/', ..]))
}
