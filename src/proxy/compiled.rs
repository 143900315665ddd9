//! A configuration, made ready to serve.

use std::sync::Arc;

use crate::config::{Config, ConfigError, Files};
use crate::net::certificates::{CertificateFile, certificate_files};
use crate::route::{Route, Table};
use crate::upstream::{Network, Settings};

/// The routes, and what their upstreams are reached with. All workers share one.
pub struct Compiled {
    pub table: Table,
    pub certificates: Vec<CertificateFile>,
    /// By route.
    upstreams: Vec<Vec<Arc<Settings>>>,
}

impl Compiled {
    /// Also reads the certificates that the routes name.
    pub fn new(config: Config, network: &Arc<Network>, files: &mut Files) -> Result<Arc<Self>, ConfigError> {
        let table = Table::new(config);
        let load = |route| Settings::load(&table.config, table.spec(route), network, files);
        let upstreams = table.routes().iter().map(load).collect::<Result<_, _>>()?;
        let certificates = certificate_files(&table.config, files);
        Ok(Arc::new(Self { table, certificates, upstreams }))
    }

    #[inline]
    pub fn config(&self) -> &Config {
        &self.table.config
    }

    /// The route's upstream, or each of several.
    #[inline]
    pub fn upstreams(&self, route: &Route) -> &[Arc<Settings>] {
        self.upstreams.get(route.index).map_or(&[], Vec::as_slice)
    }
}
