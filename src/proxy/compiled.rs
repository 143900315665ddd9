//! A configuration, made ready to serve.

use std::sync::Arc;

use crate::config::{Config, ConfigError, Files};
use crate::route::{Route, Table};
use crate::upstream::{Network, Settings};

/// The routes, and what their upstreams are reached with. All workers share one.
pub struct Compiled {
    pub table: Table,
    /// By route.
    upstreams: Vec<Option<Arc<Settings>>>,
}

impl Compiled {
    /// Also reads the certificates that the routes name.
    pub fn new(config: Config, network: &Arc<Network>, files: &mut Files) -> Result<Arc<Self>, ConfigError> {
        let table = Table::new(config);
        let load = |route| Settings::load(&table.config, table.spec(route), network, files);
        let upstreams = table.routes().iter().map(load).collect::<Result<_, _>>()?;
        Ok(Arc::new(Self { table, upstreams }))
    }

    #[inline]
    pub fn config(&self) -> &Config {
        &self.table.config
    }

    pub fn upstream(&self, route: &Route) -> Option<&Arc<Settings>> {
        self.upstreams.get(route.index)?.as_ref()
    }
}
