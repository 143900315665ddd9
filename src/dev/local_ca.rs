//! The local certificate authority of `--https`. It is made once, and can sign for this machine's names alone.

use std::error::Error;
use std::fs;
use std::io::{self, Write};
use std::net::{Ipv4Addr, Ipv6Addr};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use rcgen::{
    BasicConstraints, CertificateParams, CidrSubnet, DistinguishedName, DnType, ExtendedKeyUsagePurpose,
    GeneralSubtree, IsCa, Issuer, KeyPair, KeyUsagePurpose, NameConstraints,
};
use rustls::client::WebPkiServerVerifier;
use rustls::client::danger::ServerCertVerifier;
use rustls::pki_types::{PrivatePkcs8KeyDer, UnixTime};
use rustls::sign::CertifiedKey;

use super::routes::is_localhost_name;
use super::shell;
use crate::config::{Certificate, Files};
use crate::net::pem;
use crate::platform::private;
use crate::server::install_issuer;

const DAY: Duration = Duration::from_secs(86_400);
const AUTHORITY_DAYS: u32 = 20 * 365;
/// Apple's systems refuse a server's certificate that lasts much over two years.
const SERVER_DAYS: u32 = 365;
const RENEWAL_DAYS: u32 = 30;

type Fallible<T> = Result<T, Box<dyn Error>>;

pub struct LocalCa {
    /// The certificate that clients must trust.
    pub root: PathBuf,
    key: PathBuf,
    /// For `localhost`, `127.0.0.1` and `::1`.
    server: Certificate,
}

impl LocalCa {
    /// Makes whatever is missing in the folder, which is by default among the user's own data.
    pub fn open(folder: Option<PathBuf>) -> Result<Self, String> {
        let folder = folder.or_else(|| Some(user_data_folder()?.join("internal-router")));
        let folder = folder.ok_or("--https: there is no home folder; name a folder for the authority with --ca-dir")?;
        Self::open_in(&folder).map_err(|error| format!("--https: {}: {error}", folder.display()))
    }

    fn open_in(folder: &Path) -> Fallible<Self> {
        let folder = std::path::absolute(folder)?;
        private::create_folder(&folder)?;
        // Two routers that start at once must not each make an authority.
        let lock = private::open(&folder.join("lock"))?;
        lock.lock()?;

        // One file holds the server's certificate and key, so that a running router never reads half of a renewal.
        let server = Certificate { cert: folder.join("localhost.pem"), key: folder.join("localhost.pem") };
        let authority = Self { root: folder.join("ca.crt"), key: folder.join("ca.key"), server };
        if !authority.root.try_exists()? {
            authority.create()?;
        }
        if authority.check_server().is_err() {
            let renewed = authority.renew().and_then(|()| authority.check_server());
            renewed.map_err(|error| format!("the authority is damaged ({error}); delete ca.crt to get a new one"))?;
        }
        Ok(authority)
    }

    fn create(&self) -> Fallible<()> {
        let key = KeyPair::generate()?;
        // The certificate comes last, so that its presence means a complete authority.
        write_private(&self.key, &key.serialize_pem())?;
        Ok(write_private(&self.root, &authority_params(&key).self_signed(&key)?.pem())?)
    }

    fn renew(&self) -> Fallible<()> {
        let (certificate, key) = self.issue(&["localhost", "127.0.0.1", "::1"])?;
        Ok(write_private(&self.server.cert, &(certificate.pem() + &key.serialize_pem()))?)
    }

    fn issue(&self, names: &[&str]) -> Fallible<(rcgen::Certificate, KeyPair)> {
        let authority_key = KeyPair::from_pem(&fs::read_to_string(&self.key)?)?;
        let issuer = Issuer::new(authority_params(&authority_key), authority_key);
        let mut params = CertificateParams::new(names.iter().map(ToString::to_string).collect::<Vec<_>>())?;
        set_subject_and_validity(&mut params, "localhost", SERVER_DAYS);
        params.key_usages = vec![KeyUsagePurpose::DigitalSignature];
        params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
        params.use_authority_key_identifier_extension = true;
        let key = KeyPair::generate()?;
        Ok((params.signed_by(&key, &issuer)?, key))
    }

    /// Gives the certificate for the listeners, and has them ask here for one for each name under `localhost`. A wildcard
    /// would not do, since clients refuse one that stands directly under a top-level name.
    pub fn install(self) -> Certificate {
        let server = self.server.clone();
        install_issuer(move |name| {
            let (certificate, key) = is_localhost_name(name).then(|| self.issue(&[name]).ok())??;
            let key = PrivatePkcs8KeyDer::from(key.serialize_der()).into();
            CertifiedKey::from_der(vec![certificate.der().clone()], key, &pem::provider()).ok()
        });
        server
    }

    /// Fails unless a client that trusts the authority will still accept the server's certificate in a month.
    fn check_server(&self) -> Fallible<()> {
        let files = &mut Files::default();
        let roots = pem::root_store(&self.root, &pem::certificates(&self.root, files)?)?;
        let verifier = WebPkiServerVerifier::builder_with_provider(roots, pem::provider()).build()?;
        let then = UnixTime::since_unix_epoch(UNIX_EPOCH.elapsed()? + DAY * RENEWAL_DAYS);
        let server = pem::certified_key(&self.server, files)?;
        verifier.verify_server_cert(server.end_entity_cert()?, &[], &"localhost".try_into()?, &[], then)?;
        Ok(())
    }

    /// Commands for the user to run, each with whom it is for. The router changes no trust store itself.
    pub fn how_to_trust(&self) -> Vec<[String; 2]> {
        let path = self.root.display().to_string();
        let root = if cfg!(windows) { format!("\"{path}\"") } else { shell::word(path.as_bytes()) };
        let mut steps = if cfg!(windows) {
            vec![("Windows", format!("certutil -user -addstore Root {root}"))]
        } else if cfg!(target_os = "macos") {
            vec![("macOS", format!("security add-trusted-cert -p ssl -k ~/Library/Keychains/login.keychain-db {root}"))]
        } else {
            let store = chrome_store();
            let add = format!(r#"certutil -d "sql:$HOME/{store}" -A -t C,, -n internal-router -i {root}"#);
            vec![("Chrome", format!("mkdir -p ~/{store} && {add}"))]
        };
        steps.push(("Firefox", "import that file under Settings, Certificates, Authorities".into()));
        steps.push(("curl", format!("curl --cacert {root} ...")));
        steps.into_iter().map(|(client, command)| [client.into(), command]).collect()
    }
}

/// Chrome's certificates on Linux, under the home folder. Every version prefers the older place if it exists, so making
/// that beside the newer one would hide what the user already has.
fn chrome_store() -> &'static str {
    let (older, newer) = (".pki/nssdb", ".local/share/pki/nssdb");
    let exists = |store| std::env::home_dir().is_some_and(|home| home.join(store).is_dir());
    if exists(newer) && !exists(older) { newer } else { older }
}

fn user_data_folder() -> Option<PathBuf> {
    let variable = |name| std::env::var_os(name).map(PathBuf::from).filter(|path| path.is_absolute());
    if cfg!(windows) {
        return variable("LOCALAPPDATA");
    }
    let in_home = if cfg!(target_os = "macos") { "Library/Application Support" } else { ".local/share" };
    variable("XDG_DATA_HOME").or_else(|| Some(variable("HOME")?.join(in_home)))
}

/// The same key always gives the same name, which the certificates that it signs must repeat.
fn authority_params(key: &KeyPair) -> CertificateParams {
    let mut params = CertificateParams::default();
    let fingerprint: String = params.key_identifier(key).iter().take(4).map(|byte| format!("{byte:02x}")).collect();
    set_subject_and_validity(&mut params, &format!("internal-router local authority {fingerprint}"), AUTHORITY_DAYS);
    params.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
    params.key_usages = vec![KeyUsagePurpose::KeyCertSign, KeyUsagePurpose::CrlSign];
    // With these, even a stolen key cannot stand in for another site.
    let permitted_subtrees = vec![
        GeneralSubtree::DnsName("localhost".into()),
        GeneralSubtree::IpAddress(CidrSubnet::from_addr_prefix(Ipv4Addr::LOCALHOST.into(), 32)),
        GeneralSubtree::IpAddress(CidrSubnet::from_addr_prefix(Ipv6Addr::LOCALHOST.into(), 128)),
    ];
    params.name_constraints = Some(NameConstraints { permitted_subtrees, excluded_subtrees: Vec::new() });
    params
}

fn set_subject_and_validity(params: &mut CertificateParams, name: &str, days: u32) {
    params.distinguished_name = DistinguishedName::new();
    params.distinguished_name.push(DnType::CommonName, name);
    // The clock of a virtual machine or a container may be behind.
    params.not_before = (SystemTime::now() - DAY).into();
    params.not_after = (SystemTime::now() + DAY * days).into();
}

/// Replaces a file in one step, with one that nobody else could ever read.
fn write_private(path: &Path, text: &str) -> io::Result<()> {
    let draft = path.with_extension("new");
    let mut file = private::open(&draft)?;
    // A crash may have left an earlier draft.
    file.set_len(0)?;
    file.write_all(text.as_bytes())?;
    file.sync_all()?;
    drop(file);
    fs::rename(draft, path)
}
