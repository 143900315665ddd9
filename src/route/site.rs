//! Which site a request belongs to.

use std::net::SocketAddr;

use super::matcher::best_fit;
use crate::config::{self, Config};

/// As nginx picks a server: by local address, then by name, else that address's default. `None` if no site has the
/// address.
pub fn site_index(config: &Config, local: SocketAddr, host: &str) -> Option<usize> {
    let on = |serves: &dyn Fn(&config::ListenAddress) -> bool| {
        let sites = config.sites.iter().enumerate().filter(|(_, site)| site.listen.iter().any(serves));
        let fit = |site: &config::Site| match best_fit(&site.hosts, host) {
            None => (None, site.default_on.iter().any(serves)),
            named => (named, false),
        };
        sites.rev().max_by_key(|(_, site)| fit(site)).map(|(index, _)| index)
    };
    // `--listen` may have replaced the sites' addresses. Its listeners stand for the first of them.
    let first = config.sites.iter().flat_map(|site| &site.listen).next();
    let is_replaced = || config.listen.iter().all(|listener| Some(&listener.address) != first);
    // Port 0 stands for whichever port the system has chosen.
    on(&|address| address.sockets().contains(&local) && !local.ip().is_unspecified())
        .or_else(|| on(&|address| address.covers(local) || address.port() == 0))
        .or_else(|| on(&|address| Some(address) == first).filter(|_| is_replaced()))
}
