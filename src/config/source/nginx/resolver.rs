//! `resolver`. The router has one, wherever the file sets it.

use super::report::Report;
use super::syntax::Directive;
use super::value::{parameter, parse_time};
use crate::config::error::ConfigError;
use crate::config::model::{Dns, DnsServer};

pub fn read(directives: &[&Directive], dns: &mut Dns, report: &mut Report) {
    let mut chosen = None;
    for directive in directives.iter().filter(|directive| directive.name == "resolver") {
        let Some(servers) = report.keep(servers(directive, dns)) else { continue };
        if *chosen.get_or_insert_with(|| servers.clone()) != servers {
            report.refuse(directive.error("the whole file must use one resolver"));
        }
    }
    dns.service = chosen.unwrap_or_default();
}

fn servers(directive: &Directive, dns: &mut Dns) -> Result<Vec<DnsServer>, ConfigError> {
    let mut servers = Vec::new();
    for word in directive.words() {
        match parameter(word) {
            ("valid", time) => {
                dns.max_ttl = parse_time(time).ok_or_else(|| directive.error("`valid` expects a time such as 10s"))?;
            }
            // Every address of a name is tried, so a family that does not work costs no request.
            ("ipv4" | "ipv6", "on" | "off") => {}
            // The image sets this variable to resolv.conf's servers, which are our default.
            _ if word.trim_matches(['$', '{', '}']) == "NGINX_LOCAL_RESOLVERS" => {}
            _ => servers.push(directive.parse(word)?),
        }
    }
    Ok(servers)
}
