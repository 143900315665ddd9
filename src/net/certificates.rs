//! When the certificates that a configuration names expire.

use std::collections::BTreeSet;
use std::path::Path;

use rustls::pki_types::CertificateDer;
use x509_cert::Certificate;
use x509_cert::der::Decode;

use super::pem;
use crate::config::{Config, Files};

pub struct CertificateFile {
    pub file: String,
    pub role: Role,
    /// In Unix time.
    pub expires: u64,
    pub lifetime_seconds: u64,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Role {
    Listener,
    UpstreamClient,
    ClientCa,
    UpstreamCa,
}

impl Role {
    pub fn name(self) -> &'static str {
        ["listener", "upstream_client", "client_ca", "upstream_ca"][self as usize]
    }
}

/// Each file once for each of its roles. A file that cannot be read is left out: whoever uses it reports that.
pub fn certificate_files(config: &Config, files: &mut Files) -> Vec<CertificateFile> {
    let mut named: BTreeSet<(Role, &Path)> = BTreeSet::new();
    for tls in config.listen.iter().filter_map(|listener| listener.tls.as_ref()) {
        named.extend(tls.certificates.iter().map(|pair| (Role::Listener, pair.cert.as_path())));
        named.extend(tls.client_ca.as_deref().map(|path| (Role::ClientCa, path)));
    }
    for route in config.routes.iter().filter(|route| route.urls().any(|url| url.https)) {
        named.extend(route.tls.client_certificate.as_ref().map(|pair| (Role::UpstreamClient, pair.cert.as_path())));
        named.extend(route.tls.ca.as_deref().map(|path| (Role::UpstreamCa, path)));
    }
    let read = |(role, path): (Role, &Path)| {
        let certificates = pem::certificates(path, files).ok()?;
        let validities = certificates.iter().filter_map(validity);
        let (expires, lifetime_seconds) = match role {
            // A chain fails with its first link. A bundle works for as long as one of its authorities does.
            Role::Listener | Role::UpstreamClient => validities.min(),
            Role::ClientCa | Role::UpstreamCa => validities.max(),
        }?;
        Some(CertificateFile { file: Files::name(path), role, expires, lifetime_seconds })
    };
    named.into_iter().filter_map(read).collect()
}

/// The end, and the length.
fn validity(certificate: &CertificateDer<'_>) -> Option<(u64, u64)> {
    let certificate = Certificate::from_der(certificate).ok()?;
    let validity = certificate.tbs_certificate().validity();
    let [start, end] = [validity.not_before, validity.not_after].map(|time| time.to_unix_duration().as_secs());
    Some((end, end.saturating_sub(start)))
}
