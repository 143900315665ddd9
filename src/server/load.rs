//! From the files to all that serving needs, at start and at every reload.

use std::sync::Arc;

use tokio_rustls::TlsAcceptor;

use crate::config::{Config, ConfigError, Files, Inputs, Listener};
use crate::platform;
use crate::proxy::Compiled;
use crate::upstream::Network;
use crate::upstream::dns::{ClusterDns, Lookup, SystemLookup};

/// Where a configuration comes from. It reads all of its files through `Files`, so that they are watched.
pub trait Loader {
    /// The configuration, and the way to find its upstreams' addresses.
    fn load(&self, files: &mut Files) -> Result<(Config, Arc<dyn Lookup>), ConfigError>;

    /// The source, in words.
    fn describe(&self) -> String;
}

impl Loader for Inputs {
    fn load(&self, files: &mut Files) -> Result<(Config, Arc<dyn Lookup>), ConfigError> {
        let config = Inputs::load(self, files)?;
        let lookup: Arc<dyn Lookup> =
            if platform::HAS_RESOLV_CONF { Arc::new(ClusterDns::new(&config, files)?) } else { Arc::new(SystemLookup) };
        Ok((config, lookup))
    }

    fn describe(&self) -> String {
        self.source.to_string()
    }
}

/// Reads every certificate that the configuration names. The acceptors are by listener.
pub fn compile(
    config: Config,
    network: &Arc<Network>,
    files: &mut Files,
) -> Result<(Arc<Compiled>, Vec<Option<TlsAcceptor>>), ConfigError> {
    let acceptor = |(index, listener): (usize, &Listener)| {
        let loaded = listener.tls.as_ref().map(|tls| super::tls::acceptor(tls, files)).transpose();
        loaded.map_err(|error| config.origins.error(&format!("listen.{index}.tls"), error))
    };
    let acceptors = config.listen.iter().enumerate().map(acceptor).collect::<Result<_, _>>()?;
    // Reading a large file leaves more garbage than its routes will take.
    mimalloc::collect(true);
    Ok((Compiled::new(config, network, files)?, acceptors))
}
