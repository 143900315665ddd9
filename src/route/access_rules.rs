//! Denied paths and address lists.

use std::net::IpAddr;

use super::path::{decode_fully, merge_slashes};
use super::request::{Request, UNKNOWN_CLIENT};
use crate::config::{self, AccessRule, Config, Network, SharedList};
use crate::failure::Cause;

/// What can refuse a request that a route has taken.
pub struct AccessRules {
    /// Decoded, and without a final slash.
    pub(super) denied: Vec<String>,
    allow_from: Option<SharedList<Network>>,
    access: SharedList<AccessRule>,
    /// Whether `access` lets in a request that none of its rules names.
    admits_unnamed: bool,
}

impl AccessRules {
    /// `None` if the route is open to all.
    pub fn new(spec: &config::Route) -> Option<Box<Self>> {
        if spec.deny_paths.is_empty() && spec.allow_from.is_none() && spec.access.is_none() {
            return None;
        }
        let denied = spec.deny_paths.iter().map(|path| denied_path(path.as_str())).collect();
        // A list that denies nobody by name can only be meant to keep all others out.
        let admits_unnamed = spec.access.as_ref().is_none_or(|rules| rules.iter().any(|rule| rule.deny.is_some()));
        let access = spec.access.clone().unwrap_or_default();
        Some(Box::new(Self { denied, allow_from: spec.allow_from.clone(), access, admits_unnamed }))
    }

    /// Checks `access`. A client whose address is unknown must pass both as a stranger and as the proxy that names it.
    pub fn check_rules(&self, request: Request<'_>, config: &Config) -> Result<(), Cause> {
        let admits = |client| {
            let rule = self.access.iter().find(|rule| rule.applies_to(client, &request.head.method));
            rule.map_or(self.admits_unnamed, |rule| rule.allow.is_some())
        };
        let is_admitted = match request.find_client(config) {
            Ok(client) => admits(client),
            Err(last_known) => admits(UNKNOWN_CLIENT) && admits(last_known),
        };
        if is_admitted { Ok(()) } else { Err(Cause::AddressDenied) }
    }

    /// Checks `denyPaths` and `allowFrom`.
    pub fn check_lists(&self, path: &str, client: IpAddr) -> Result<(), Cause> {
        if self.denied.iter().any(|denied| is_at_or_below(path, denied)) {
            Err(Cause::PathDenied)
        } else if self.allow_from.as_ref().is_none_or(|networks| networks.iter().any(|it| it.contains(client))) {
            Ok(())
        } else {
            Err(Cause::AddressDenied)
        }
    }
}

/// Other tools write "everything below" as `/admin/*`. Taken as a name, that star would deny nothing.
fn denied_path(written: &str) -> String {
    let path = written.strip_suffix("/*").or(written.strip_suffix("/**")).unwrap_or(written);
    merge_slashes(&decode_fully(path)).trim_end_matches('/').to_owned()
}

pub fn is_at_or_below(path: &str, parent: &str) -> bool {
    let split = path.as_bytes().split_at_checked(parent.len());
    split.is_some_and(|(start, rest)| start.eq_ignore_ascii_case(parent.as_bytes()) && matches!(rest, [] | [b'/', ..]))
}
