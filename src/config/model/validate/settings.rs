//! The checks on the top-level settings and the listeners.

use super::rules::ZERO_TIMEOUT;
use crate::config::error::ConfigError;
use crate::config::model::address::{DnsServer, ListenAddress, is_host_name};
use crate::config::model::settings::Config;

const MOST_LISTENERS: usize = 256;

pub fn check(config: &Config) -> Vec<ConfigError> {
    let mut errors = Vec::new();
    let mut check = |key: &str, holds: bool, cause: &str| {
        if !holds {
            errors.push(config.origins.error(key, cause));
        }
    };
    let (limits, times) = (&config.limits, &config.timeouts);
    check("clusterDomain", is_host_name(&config.cluster_domain), "expected a DNS name");
    check("limits.headSize", (1 << 10..=16 << 20).contains(&limits.head_size.0), "expected 1KiB to 16MiB");
    check("limits.headFields", (1..=10_000).contains(&limits.head_fields), "expected 1 to 10000");
    check("limits.targetSize", (1..=65_534).contains(&limits.target_size.0), "expected 1 to 65534 bytes");
    check("limits.memory", limits.memory.is_none_or(|size| size.0 >= 32 << 20), "expected at least 32MiB");
    check("spool.maxSizePerSource", config.spool.share() <= config.spool.max_size.0, "expected at most `maxSize`");
    let has_success = config.spool.retry_on.iter().any(|status| status.0.is_success());
    check("spool.retryOn", !has_success, "a source that answers with a 2xx has taken the webhook");
    check("spool.maxAge", !config.spool.max_age.0.is_zero(), "an age of 0 would fail every stored webhook");
    check("workers", config.workers.is_none_or(|count| count.get() <= 512), "expected 1 to 512");
    let waits = [times.request_head, times.connect, times.response, times.silence, times.upload];
    check("timeouts", waits.iter().chain(&times.download).all(|wait| !wait.0.is_zero()), ZERO_TIMEOUT);
    let by_address = config.dns.servers.iter().all(|server| matches!(server, DnsServer::Address(_)));
    check("dns.servers", by_address, "expected addresses; a name belongs in `dns.service`");

    let has_gaps = config.origins.mistakes.are_in(&["listen", "trustedProxies"]);
    for listener in config.listen.iter().filter(|_| !has_gaps) {
        let has_certificate = listener.tls.as_ref().is_none_or(|tls| !tls.certificates.is_empty());
        check("listen", has_certificate, "`tls` needs at least one entry in `certificates`");
        let names_peers = !listener.proxy_protocol || !config.trusted_proxies.is_empty();
        check("listen", names_peers, "`proxyProtocol` needs `trustedProxies`, or any client could claim any address");
        let loops = listener.tls.is_some() && listener.redirect_to_https.is_some();
        check("listen", !loops, "`redirectToHttps` belongs on a listener without `tls`");
    }
    check("listen", config.listen.len() <= MOST_LISTENERS, &format!("expected at most {MOST_LISTENERS} listeners"));
    let addresses: Vec<ListenAddress> =
        config.listen.iter().take(MOST_LISTENERS).map(|it| it.address).chain(config.admin).collect();
    for (at, first) in addresses.iter().enumerate().filter(|(_, address)| address.port() != 0) {
        let covers = |one: &ListenAddress, other: &ListenAddress| other.sockets().iter().any(|it| one.covers(*it));
        if let Some(second) = addresses[at + 1..].iter().find(|it| covers(first, it) || covers(it, first)) {
            let key = if config.admin == Some(*second) { "admin" } else { "listen" };
            check(key, false, &format!("{first} and {second} overlap; each needs a port of its own"));
        }
    }
    errors
}
