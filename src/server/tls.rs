//! TLS for listeners.

use std::sync::{Arc, OnceLock};

use rustls::ServerConfig;
use rustls::client::verify_server_name;
use rustls::pki_types::ServerName;
use rustls::server::{ClientHello, ParsedCertificate, ResolvesServerCert, WebPkiClientVerifier};
use rustls::sign::CertifiedKey;
use tokio_rustls::TlsAcceptor;

use crate::config::{ConfigError, Files, ListenerTls, Place};
use crate::net::pem;

type Issuer = dyn Fn(&str) -> Option<CertifiedKey> + Send + Sync;

static ISSUER: OnceLock<Box<Issuer>> = OnceLock::new();

/// Lets `dev --https` make a certificate for a name that none of a listener's own is for.
pub fn install_issuer(issuer: impl Fn(&str) -> Option<CertifiedKey> + Send + Sync + 'static) {
    ISSUER.get_or_init(|| Box::new(issuer));
}

pub fn acceptor(settings: &ListenerTls, files: &mut Files) -> Result<TlsAcceptor, ConfigError> {
    let verifier = match &settings.client_ca {
        Some(path) => {
            let builder = WebPkiClientVerifier::builder_with_provider(
                pem::root_store(path, &pem::certificates(path, files)?)?,
                pem::provider(),
            );
            let builder = if settings.client_cert_optional { builder.allow_unauthenticated() } else { builder };
            builder.build().map_err(|error| pem::file_error(path, error))?
        }
        None => WebPkiClientVerifier::no_client_auth(),
    };
    let keys = settings.certificates.iter().map(|pair| pem::certified_key(pair, files)).collect::<Result<_, _>>()?;
    let builder = ServerConfig::builder_with_provider(pem::provider()).with_safe_default_protocol_versions();
    let builder = builder.map_err(|error| Place::default().error(error))?;
    let mut config = builder.with_client_cert_verifier(verifier).with_cert_resolver(Arc::new(ByServerName(keys)));
    config.alpn_protocols = vec![b"h2".into(), b"http/1.1".into(), b"http/1.0".into()];
    Ok(Arc::new(config).into())
}

/// Picks by the names in the certificates themselves, wildcards included.
#[derive(Debug)]
struct ByServerName(Vec<Arc<CertifiedKey>>);

impl ResolvesServerCert for ByServerName {
    fn resolve(&self, hello: ClientHello<'_>) -> Option<Arc<CertifiedKey>> {
        let has_choice = self.0.len() > 1 || ISSUER.get().is_some();
        let name = hello.server_name().filter(|_| has_choice).and_then(|name| ServerName::try_from(name).ok());
        let is_for = |key: &CertifiedKey, name: &ServerName<'_>| {
            let leaf = key.end_entity_cert().and_then(ParsedCertificate::try_from);
            leaf.is_ok_and(|leaf| verify_server_name(&leaf, name).is_ok())
                && key.key.choose_scheme(hello.signature_schemes()).is_some()
        };
        let own = name.and_then(|name| self.0.iter().find(|key| is_for(key, &name))).cloned();
        own.or_else(|| ISSUER.get()?(hello.server_name()?).map(Arc::new)).or_else(|| self.0.first().cloned())
    }
}
