//! What the requests on one thread share.

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::sync::{Arc, OnceLock};

use super::compiled::Compiled;
use super::eviction::Connections;
use super::observer::{self, Observer};
use super::routes::Routes;
use crate::net::alarm::Moment;
use crate::telemetry::Recorder;
use crate::webhook::WebhookServices;

type StartHook = Box<dyn Fn(&Rc<Worker>) + Send + Sync>;

/// Only in `dev`.
static ON_START: OnceLock<StartHook> = OnceLock::new();

pub struct Worker {
    routes: RefCell<Rc<Routes>>,
    pub recorder: Recorder,
    pub webhooks: WebhookServices,
    pub phase: Cell<Phase>,
    pub connections: Connections,
    /// Only in `dev`.
    pub(super) observer: Option<&'static dyn Observer>,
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
    pub fn new(compiled: Arc<Compiled>, recorder: Recorder, webhooks: WebhookServices) -> Rc<Self> {
        let routes = Routes::new(compiled, &recorder).into();
        let (phase, connections) = (Cell::new(Phase::Serving), Connections::default());
        let worker = Rc::new(Self { routes, recorder, webhooks, phase, connections, observer: observer::installed() });
        ON_START.get().into_iter().for_each(|start| start(&worker));
        worker
    }

    /// Has `start` called on the thread of each worker that starts afterwards, before it serves.
    pub fn on_start(start: impl Fn(&Rc<Self>) + Send + Sync + 'static) {
        ON_START.get_or_init(|| Box::new(start));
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
