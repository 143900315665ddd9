//! Where `dev` listens: on loopback, unless `--listen` says otherwise.

use std::io::ErrorKind;
use std::net::{Ipv4Addr, TcpListener};

use crate::config::{Certificate, Config, ConfigError, ListenAddress, Listener, ListenerTls};

const HTTP_PORT: u16 = 8080;
const HTTPS_PORT: u16 = 8443;
const ADMIN_PORT: u16 = 9901;
/// Added to a port that only root may bind, so that 80 becomes 8080 and 443 becomes 8443.
const UNPRIVILEGED_OFFSET: u16 = 8000;

/// The usual admin port or, if that is taken, any: nobody asked for it, so it is no reason to fail.
pub fn default_admin() -> ListenAddress {
    let usual = ListenAddress::Loopback(ADMIN_PORT);
    if crate::net::listener::bind(usual, &[]).is_ok() { usual } else { ListenAddress::Loopback(0) }
}

pub fn is_loopback(address: ListenAddress) -> bool {
    address.sockets().iter().all(|socket| socket.ip().is_loopback())
}

/// Gives the listeners that `--listen` has named the certificate of `--https`.
pub fn secure_all(config: &mut Config, certificate: &Certificate) {
    for listener in &mut config.listen {
        listener.tls = Some(tls_with(certificate));
    }
}

/// Replaces the source's listeners, unless it has one with TLS. `local` is the certificate of `--https`.
pub fn choose(config: &mut Config, local: Option<&Certificate>) -> Result<(), ConfigError> {
    if config.listen.iter().all(|listener| listener.tls.is_none()) {
        let secure = |it| Listener { tls: Some(tls_with(it)), ..ListenAddress::Loopback(HTTPS_PORT).into() };
        config.listen = [ListenAddress::Loopback(HTTP_PORT).into()].into_iter().chain(local.map(secure)).collect();
        return Ok(());
    }
    for (index, listener) in config.listen.iter_mut().enumerate() {
        let Some(tls) = &mut listener.tls else { continue };
        if let Some(certificate) = local {
            tls.certificates = vec![certificate.clone()];
        } else if let Some(missing) = tls.certificates.iter().find(|pair| !pair.cert.exists()) {
            let cause =
                format!("there is no file {}; --https uses a local certificate instead", missing.cert.display());
            return Err(config.origins.error(&format!("listen.{index}.tls"), cause));
        }
    }
    move_to_loopback(config);
    Ok(())
}

fn tls_with(certificate: &Certificate) -> ListenerTls {
    ListenerTls { certificates: vec![certificate.clone()], client_ca: None, client_cert_optional: false }
}

/// Moves the listeners, and all that refers to them.
fn move_to_loopback(config: &mut Config) {
    let mut kept: Vec<Listener> = Vec::new();
    for listener in config.listen.drain(..) {
        let address = on_loopback(listener.address);
        // `0.0.0.0:443` and `[::]:443` have become one.
        if address.port() == 0 || kept.iter().all(|other| other.address != address) {
            let redirect_to_https = listener.redirect_to_https.map(bindable);
            // No load balancer stands before a laptop, and a browser does not speak the PROXY protocol.
            kept.push(Listener { address, redirect_to_https, proxy_protocol: false, ..listener });
        }
    }
    config.listen = kept;
    for address in config.sites.iter_mut().flat_map(|site| site.listen.iter_mut().chain(&mut site.default_on)) {
        *address = on_loopback(*address);
    }
    for route in &mut config.routes {
        route.redirect_to_https = route.redirect_to_https.map(bindable);
    }
}

fn on_loopback(address: ListenAddress) -> ListenAddress {
    let port = bindable(address.port());
    if is_loopback(address) { address.with_port(port) } else { ListenAddress::Loopback(port) }
}

fn bindable(port: u16) -> u16 {
    let is_denied = || {
        TcpListener::bind((Ipv4Addr::LOCALHOST, port)).is_err_and(|error| error.kind() == ErrorKind::PermissionDenied)
    };
    if (1..1024).contains(&port) && is_denied() { port + UNPRIVILEGED_OFFSET } else { port }
}
