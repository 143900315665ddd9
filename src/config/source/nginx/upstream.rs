//! `upstream` blocks: named groups of servers.

use std::collections::HashMap;

use super::report::Report;
use super::syntax::{Directive, named};
use super::value::{parameter, unsupported_parameter};
use crate::config::error::ConfigError;
use crate::config::model::{Member, UpstreamUrl};

/// The servers of each group that are not `down`, by its name in lower case.
#[derive(Default)]
pub struct Groups(HashMap<String, Vec<Member>>);

impl Groups {
    pub fn read(http: &[Directive], report: &mut Report) -> Self {
        let mut groups = HashMap::new();
        for group in named(http, "upstream") {
            let servers = named(group.children(), "server");
            let mut members: Vec<Member> = servers.clone().filter_map(|it| report.keep(member(it))?).collect();
            if members.iter().all(|member| member.backup) {
                members.iter_mut().for_each(|member| member.backup = false);
            }
            if servers.count() == 0 {
                report.refuse(group.error("expected a `server` in it"));
            }
            let mut hashes = named(group.children(), "ip_hash").chain(named(group.children(), "hash"));
            if let Some(hash) = hashes.next().filter(|_| members.len() > 1) {
                report
                    .refuse(hash.error("requests are spread by weight alone, so it is supported only with one server"));
            }
            if groups.insert(group.word(0).to_ascii_lowercase(), members).is_some() {
                report.refuse(group.error(format!("{} is there already", group.word(0))));
            }
        }
        Self(groups)
    }

    pub fn has(&self, name: &str) -> bool {
        self.0.contains_key(&name.to_ascii_lowercase())
    }

    /// The members of the group that a URL names, with that URL's scheme.
    pub fn members(&self, name: &str, https: bool) -> Option<Vec<Member>> {
        let with_scheme = |member: &Member| Member { url: UpstreamUrl { https, ..member.url.clone() }, ..*member };
        self.0.get(&name.to_ascii_lowercase()).map(|members| members.iter().map(with_scheme).collect())
    }
}

/// A server without a port has port 80, whatever the scheme.
fn member(server: &Directive) -> Result<Option<Member>, ConfigError> {
    if server.word(0).contains(['/', '{', '$']) {
        return Err(server.error("expected a host and perhaps a port; a Unix socket or a variable is not supported"));
    }
    let mut member = Member::from(server.parse::<UpstreamUrl>(&format!("http://{}", server.word(0)))?);
    for word in server.args.iter().skip(1) {
        match parameter(word) {
            ("weight", weight) => {
                let weight = weight.parse().ok().filter(|weight| *weight > 0);
                member.weight = weight.ok_or_else(|| server.error("expected a weight from 1 to 65535"))?;
            }
            ("backup", "") => member.backup = true,
            // The router follows DNS for every name, and sets a failing address aside by rules of its own.
            ("down" | "resolve", "") | ("max_fails" | "fail_timeout", _) | ("max_conns", "0") => {}
            _ => return Err(unsupported_parameter(server, word)),
        }
    }
    Ok(Some(member).filter(|_| !server.args.iter().skip(1).any(|word| word == "down")))
}
