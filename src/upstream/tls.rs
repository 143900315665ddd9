//! TLS to upstreams.

use std::sync::Arc;

use rustls::client::WebPkiServerVerifier;
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::sign::SingleCertAndKey;
use rustls::{CertificateError, DigitallySignedStruct, Error, SignatureScheme};
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;

use crate::config::{ConfigError, Files, Route};
use crate::failure::{Cause, Failure};
use crate::net::{Stream, pem};

const HOW_TO_TRUST: &str = "name its authority in the route's `tls.ca` (and its name in `tls.serverName`), or accept any \
                            certificate with `tls.insecure: true` (for Argo CD, --argocd-insecure)";

pub struct ClientTls {
    http1: TlsConnector,
    /// Argo CD takes a connection for gRPC only if it offers h2 alone.
    http2: TlsConnector,
    server_name: Option<ServerName<'static>>,
    pub verifies: bool,
}

impl ClientTls {
    /// `None` unless the route has an https upstream.
    pub fn load(route: &Route, files: &mut Files) -> Result<Option<Arc<Self>>, ConfigError> {
        if !route.urls().any(|url| url.https) {
            return Ok(None);
        }
        let fail = |cause: &dyn std::fmt::Display| route.place.error(format!("route `{}`: {cause}", route.name));
        let settings = &route.tls;
        let verifier = match &settings.ca {
            Some(path) => {
                let given = pem::certificates(path, files).map_err(|error| fail(&format!("`tls.ca`: {error}")))?;
                let roots =
                    WebPkiServerVerifier::builder_with_provider(pem::root_store(path, &given)?, pem::provider())
                        .build();
                Verifier::Roots(roots.map_err(|error| fail(&error))?, given)
            }
            None if settings.insecure => Verifier::Anything,
            None => WebPkiServerVerifier::builder_with_provider(pem::system_roots(), pem::provider())
                .build()
                .map_or(Verifier::Nothing, |it| Verifier::Roots(it, Vec::new())),
        };
        let verifies = !matches!(verifier, Verifier::Anything);
        let builder = pem::client_config()
            .map_err(|error| fail(&error))?
            .dangerous()
            .with_custom_certificate_verifier(Arc::new(verifier));
        let config = match &settings.client_certificate {
            Some(pair) => builder.with_client_cert_resolver(Arc::new(SingleCertAndKey::from(
                pem::certified_key(pair, files).map_err(|error| fail(&format!("`tls.clientCertificate`: {error}")))?,
            ))),
            None => builder.with_no_client_auth(),
        };
        let connector = |protocol: &[u8]| {
            let mut config = config.clone();
            config.alpn_protocols = vec![protocol.into()];
            TlsConnector::from(Arc::new(config))
        };
        let server_name = settings.server_name.clone().map(ServerName::try_from).transpose();
        let server_name = server_name.map_err(|_| fail(&"`tls.serverName`: expected a DNS name or an address"))?;
        Ok(Some(Arc::new(Self { http1: connector(b"http/1.1"), http2: connector(b"h2"), server_name, verifies })))
    }

    pub(super) async fn handshake(&self, tcp: TcpStream, host: &str, http2: bool) -> Result<Stream, Failure> {
        let from_host = || ServerName::try_from(host.trim_matches(['[', ']']).to_owned());
        let name = self.server_name.clone().map_or_else(from_host, Ok).map_err(|error| Cause::Tls.because(&error))?;
        let connector = if http2 { &self.http2 } else { &self.http1 };
        connector.connect(name, tcp).await.map(|tls| Stream::Tls(Box::new(tls.into()))).map_err(|error| {
            match error.get_ref().and_then(|inner| inner.downcast_ref()) {
                Some(Error::InvalidCertificate(_)) => Cause::Tls.with(format!("{error}; {HOW_TO_TRUST}")),
                Some(Error::InvalidMessage(_)) => Cause::Tls.with(format!("{error}; does this port speak plain http?")),
                _ => Cause::Tls.with(error),
            }
        })
    }
}

#[derive(Debug)]
enum Verifier {
    /// The route has opted out.
    Anything,
    /// The machine has no roots.
    Nothing,
    /// Authorities, and those among them that the route named itself.
    Roots(Arc<WebPkiServerVerifier>, Vec<CertificateDer<'static>>),
}

type Checked = Result<HandshakeSignatureValid, Error>;

impl Verifier {
    fn signature(&self, check: impl FnOnce(&WebPkiServerVerifier) -> Checked) -> Checked {
        if let Self::Roots(roots, _) = self { check(roots) } else { Ok(HandshakeSignatureValid::assertion()) }
    }
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        leaf: &CertificateDer<'_>,
        chain: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        match self {
            Self::Anything => Ok(ServerCertVerified::assertion()),
            Self::Nothing => Err(CertificateError::UnknownIssuer.into()),
            Self::Roots(roots, given) => match roots.verify_server_cert(leaf, chain, name, ocsp, now) {
                // `openssl req -x509` marks a self-signed certificate as an authority, and webpki will not take that
                // for a server. It checks the dates first; if the route named this very certificate, the name is left.
                Err(Error::InvalidCertificate(CertificateError::Other(_))) if given.contains(leaf) => {
                    rustls::client::verify_server_name(&ParsedCertificate::try_from(leaf)?, name)?;
                    Ok(ServerCertVerified::assertion())
                }
                outcome => outcome,
            },
        }
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        leaf: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Checked {
        self.signature(|roots| roots.verify_tls12_signature(message, leaf, signed))
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        leaf: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Checked {
        self.signature(|roots| roots.verify_tls13_signature(message, leaf, signed))
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        pem::provider().signature_verification_algorithms.supported_schemes()
    }
}
