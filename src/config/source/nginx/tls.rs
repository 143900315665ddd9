//! `ssl_*` for clients, and `proxy_ssl_*` and `grpc_ssl_*` for upstreams.

use super::draft::Draft;
use super::reader::Reader;
use super::scope::Scope;
use super::syntax::Directive;
use crate::config::error::ConfigError;
use crate::config::model::{Certificate, ListenerTls};

/// What one server asks of the TLS listeners that it is on.
pub fn of_server(scope: &Scope<'_>, reader: &Reader<'_>) -> Result<ListenerTls, ConfigError> {
    let mut keys = scope.all("ssl_certificate_key");
    let certificates = scope.all("ssl_certificate").map(|it| certificate(it, keys.next(), reader));
    let certificates = certificates.collect::<Result<_, _>>()?;
    let mut tls = ListenerTls { certificates, client_ca: None, client_cert_optional: false };
    check_protocols(scope, "ssl_protocols")?;
    let Some(verify) = scope.get("ssl_verify_client").filter(|it| it.word(0) != "off") else { return Ok(tls) };
    tls.client_cert_optional = verify.value("on, off or optional", |word| match word {
        "on" => Some(false),
        "optional" => Some(true),
        _ => None,
    })?;
    tls.client_ca = match (scope.get("ssl_client_certificate"), scope.get("ssl_trusted_certificate")) {
        (Some(authorities), None) | (None, Some(authorities)) => Some(reader.path(authorities)?),
        _ => return Err(verify.error("expected one of `ssl_client_certificate` and `ssl_trusted_certificate` with it")),
    };
    Ok(tls)
}

fn check_protocols(scope: &Scope<'_>, name: &str) -> Result<(), ConfigError> {
    match scope.get(name).filter(|_| !scope.all(name).any(|it| it.words().contains(&"TLSv1.2"))) {
        Some(last) => Err(last.error("the router always takes TLSv1.2 and TLSv1.3, so TLSv1.2 cannot be left out")),
        None => Ok(()),
    }
}

pub fn upstream_protocols(draft: &mut Draft<'_, '_>, directive: &Directive) -> Result<(), ConfigError> {
    check_protocols(draft.scope, &directive.name)
}

fn certificate(chain: &Directive, key: Option<&Directive>, reader: &Reader<'_>) -> Result<Certificate, ConfigError> {
    let key = key.ok_or_else(|| chain.error(format!("expected a `{}_key` with it", chain.name)))?;
    Ok(Certificate { cert: reader.path(chain)?, key: reader.path(key)? })
}

pub fn verify_upstream(draft: &mut Draft<'_, '_>, directive: &Directive) -> Result<(), ConfigError> {
    draft.route.tls.insecure = !directive.flag()?;
    Ok(())
}

/// To nginx, the authorities alone are no reason to verify.
pub fn trust(draft: &mut Draft<'_, '_>, directive: &Directive) -> Result<(), ConfigError> {
    if !draft.route.tls.insecure {
        draft.route.tls.ca = Some(draft.reader.path(directive)?);
    }
    Ok(())
}

pub fn upstream_name(draft: &mut Draft<'_, '_>, directive: &Directive) -> Result<(), ConfigError> {
    if directive.word(0) != "$proxy_host" {
        let name = draft.template(directive, directive.word(0))?;
        let name =
            name.as_literal().ok_or_else(|| directive.error("a name that depends on the request is not supported"))?;
        draft.route.tls.server_name = Some(name.into());
    }
    Ok(())
}

pub fn client_certificate(draft: &mut Draft<'_, '_>, directive: &Directive) -> Result<(), ConfigError> {
    let key = draft.scope.get(&format!("{}_key", directive.name));
    draft.route.tls.client_certificate = Some(certificate(directive, key, draft.reader)?);
    Ok(())
}
