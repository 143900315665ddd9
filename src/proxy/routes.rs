//! A compiled configuration, with one worker's pools and counters for it.

use std::cell::OnceCell;
use std::rc::Rc;
use std::sync::Arc;

use super::compiled::Compiled;
use super::files::RecentFiles;
use crate::route::{self, Route};
use crate::telemetry::{Recorder, RouteLabel};
use crate::upstream::Upstream;
use crate::webhook;
use crate::webhook::spool::store::Envelope;

pub struct Routes {
    pub compiled: Arc<Compiled>,
    unrouted: Rc<RouteLabel>,
    /// These two are by route, from its first request on.
    labels: Vec<OnceCell<Rc<RouteLabel>>>,
    upstreams: Vec<OnceCell<Rc<Upstream>>>,
    pub(super) recent_files: RecentFiles,
}

impl Routes {
    pub(super) fn new(compiled: Arc<Compiled>, recorder: &Recorder) -> Rc<Self> {
        let table = &compiled.table;
        let labels = table.routes().iter().map(|_| OnceCell::new()).collect();
        let upstreams = table.routes().iter().map(|_| OnceCell::new()).collect();
        recorder.configure(table);
        Rc::new(Self {
            compiled,
            labels,
            unrouted: recorder.label(None),
            upstreams,
            recent_files: RecentFiles::default(),
        })
    }

    #[inline]
    pub(super) fn label(&self, route: Option<&Route>, recorder: &Recorder) -> &Rc<RouteLabel> {
        let Some(route) = route else { return &self.unrouted };
        self.labels[route.index].get_or_init(|| recorder.label(Some(self.compiled.table.spec(route))))
    }

    #[inline]
    pub(crate) fn upstream(&self, route: &Route) -> Option<&Rc<Upstream>> {
        let settings = self.compiled.upstreams(route);
        let first = settings.first()?;
        Some(self.upstreams[route.index].get_or_init(|| Upstream::new(first, settings).into()))
    }

    /// Where a stored webhook goes: to its route's upstream or, if the route has been renamed, to one that fits its source.
    pub fn upstream_for(&self, envelope: &Envelope) -> Option<Rc<Upstream>> {
        let table = &self.compiled.table;
        let reaches_its_source = |route: &Route| {
            let source = route.proxy().map(|proxy| webhook::source_name(&proxy.url, envelope.host.as_deref()));
            source.as_ref() == Some(&envelope.source)
        };
        // A name may have passed to a route for something else, which must not get the webhook and its tokens.
        let has_its_name = |route: &&Route| {
            let names_hosts = route.proxy().is_some_and(|proxy| proxy.url.host.as_literal().is_none());
            table.spec(route).name == envelope.route
                && (route.webhooks != route::Webhooks::NotExpected || reaches_its_source(route))
                && (envelope.host.is_some() || !names_hosts)
        };
        let is_successor = |route: &&Route| route.webhooks == route::Webhooks::Spooled && reaches_its_source(route);
        let mut routes = table.routes().iter();
        self.upstream(routes.clone().find(has_its_name).or_else(|| routes.find(is_successor))?).cloned()
    }

    /// Frees idle connections and hosts, and the copies of files.
    pub fn sweep(&self) {
        self.recent_files.sweep();
        self.upstreams.iter().filter_map(OnceCell::get).for_each(|upstream| upstream.sweep());
    }
}
