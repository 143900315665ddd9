//! `set_real_ip_from`, `real_ip_header` and `real_ip_recursive`. The router has one such setting for all servers.

use super::report::Report;
use super::scope::Scope;
use super::server::Server;
use super::syntax::Directive;
use crate::config::error::ConfigError;
use crate::config::model::{Config, Network, RealIp};

pub fn read(servers: &[Server<'_>], config: &mut Config, report: &mut Report) {
    let mut chosen = None;
    for server in servers {
        let Some(own) = report.keep(of_scope(&server.scope)) else { continue };
        if *chosen.get_or_insert_with(|| own.clone()) != own {
            let cause =
                "all servers must have the same `set_real_ip_from` and `real_ip_*`; set them outside the servers";
            report.refuse(server.directive.error(cause));
        }
        // The router always believes the header that it reads, and nginx only if it is told to.
        let believes_protocol = !own.0.is_empty() && names_protocol(&server.scope);
        for socket in server.sockets.iter().filter(|socket| socket.proxy_protocol && !believes_protocol) {
            let cause = "`proxy_protocol` needs `set_real_ip_from` and `real_ip_header proxy_protocol`";
            report.refuse(socket.directive.error(cause));
        }
    }
    (config.trusted_proxies, config.real_ip) = chosen.unwrap_or_default();
}

fn names_protocol(scope: &Scope<'_>) -> bool {
    scope.get("real_ip_header").is_some_and(|directive| directive.word(0) == "proxy_protocol")
}

fn of_scope(scope: &Scope<'_>) -> Result<(Vec<Network>, RealIp), ConfigError> {
    let network =
        |it: &Directive| it.value("an address or a network", |word| word.parse().ok().filter(|_| word != "all"));
    let proxies: Vec<Network> = scope.all("set_real_ip_from").map(network).collect::<Result<_, _>>()?;
    if proxies.is_empty() {
        return Ok(Default::default());
    }
    let header = match scope.get("real_ip_header") {
        Some(_) if names_protocol(scope) => {
            return Ok((proxies, RealIp { enabled: false, keep_forwarded: true, ..RealIp::default() }));
        }
        Some(directive) => directive.parse(directive.word(0))?,
        None => http::HeaderName::from_static("x-real-ip").into(),
    };
    let recursive = scope.get("real_ip_recursive").map_or(Ok(false), Directive::flag)?;
    Ok((proxies, RealIp { enabled: true, header, recursive, keep_forwarded: true }))
}
