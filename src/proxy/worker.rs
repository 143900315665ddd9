//! What the requests on one thread share.

use std::cell::{Cell, OnceCell, RefCell};
use std::rc::Rc;
use std::sync::Arc;

use super::compiled::Compiled;
use crate::net::alarm::Moment;
use crate::route::Route;
use crate::telemetry::{Recorder, RouteLabel};
use crate::upstream::Upstream;

pub struct Worker {
    routes: RefCell<Rc<Routes>>,
    pub recorder: Recorder,
    pub phase: Cell<Phase>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Phase {
    Serving,
    /// Still accepting, but telling clients and Kubernetes to go elsewhere.
    Draining,
    /// No longer accepting; connections close as soon as they are idle.
    Closing {
        since: Moment,
    },
    /// What is still open is being cut.
    Stopped,
}

impl Worker {
    pub fn new(compiled: Arc<Compiled>, recorder: Recorder) -> Rc<Self> {
        let routes = Routes::new(compiled, &recorder).into();
        Rc::new(Self { routes, recorder, phase: Cell::new(Phase::Serving) })
    }

    /// A request keeps the routes that it began with, so a reload disturbs nothing.
    #[inline]
    pub fn routes(&self) -> Rc<Routes> {
        self.routes.borrow().clone()
    }

    pub fn reload(&self, compiled: Arc<Compiled>) {
        self.routes.replace(Routes::new(compiled, &self.recorder));
    }

    #[inline]
    pub fn is_serving(&self) -> bool {
        self.phase.get() == Phase::Serving
    }
}

/// A compiled configuration, with one worker's pools and counters for it.
pub struct Routes {
    pub compiled: Arc<Compiled>,
    /// By route.
    labels: Vec<Rc<RouteLabel>>,
    unrouted: Rc<RouteLabel>,
    /// By route, from its first request on.
    upstreams: Vec<OnceCell<Box<Upstream>>>,
}

impl Routes {
    fn new(compiled: Arc<Compiled>, recorder: &Recorder) -> Rc<Self> {
        let table = &compiled.table;
        // A request is counted where its steps lead it. One that an error hands on stays with its first route.
        let has_steps = table.config.all_steps().next().is_some();
        let is_counted = |route: &Route| !route.is_internal || (has_steps && route.index < table.config.routes.len());
        let label = |route: &Route| recorder.label(Some(table.spec(route)).filter(|_| is_counted(route)));
        let labels = table.routes().iter().map(label).collect();
        let upstreams = table.routes().iter().map(|_| OnceCell::new()).collect();
        recorder.format.set(compiled.config().log.access);
        Rc::new(Self { compiled, labels, unrouted: recorder.label(None), upstreams })
    }

    #[inline]
    pub(super) fn label(&self, route: Option<&Route>) -> &Rc<RouteLabel> {
        route.map_or(&self.unrouted, |route| &self.labels[route.index])
    }

    #[inline]
    pub(super) fn upstream(&self, route: &Route) -> Option<&Upstream> {
        let settings = self.compiled.upstream(route)?;
        Some(self.upstreams[route.index].get_or_init(|| Upstream::new(settings.clone()).into()))
    }

    /// Frees idle connections and hosts.
    pub fn sweep(&self) {
        self.upstreams.iter().filter_map(OnceCell::get).for_each(|upstream| upstream.sweep());
    }
}
