//! The inspector: recent requests and replies on the status page, in `dev` alone.
//!
//! On the workers, `capture` copies what passes into the `store`. On the admin port, `api` hands the page a
//! `view` of that, and has a worker `replay` a request when the page asks.

mod api;
mod body;
mod capture;
mod curl;
mod exchange;
mod replay;
mod secrets;
mod store;
mod view;

use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use tokio::sync::Semaphore;
use tokio::sync::mpsc::{UnboundedSender, unbounded_channel};

use self::capture::Capture;
use self::replay::ReplayJob;
use self::store::Store;
use crate::proxy::Worker;
use crate::proxy::observer::{self, Observation, Observer};
use crate::route::Request;
use crate::sync::lock;
use crate::upstream::RequestBody;

/// Each holds a copy of its body.
const MAX_OPEN_REPLAYS: usize = 8;

pub struct Inspector {
    store: Arc<Store>,
    replays: UnboundedSender<ReplayJob>,
    open_replays: Arc<Semaphore>,
    /// The certificate that `--https` signs with, which curl must be told of.
    ca_file: Option<PathBuf>,
}

impl Inspector {
    /// Has the server that starts next capture its requests.
    pub fn install(ca_file: Option<PathBuf>) -> Self {
        let (store, (replays, inbox)) = (Arc::<Store>::default(), unbounded_channel());
        observer::install(store.clone());
        // The first worker to start carries out the replays.
        let inbox = Mutex::new(Some(inbox));
        Worker::on_start(move |worker| {
            if let Some(replays) = lock(&inbox).take() {
                tokio::task::spawn_local(replay::run(worker.clone(), replays));
            }
        });
        Self { store, replays, open_replays: Semaphore::new(MAX_OPEN_REPLAYS).into(), ca_file }
    }
}

impl Observer for Arc<Store> {
    fn on_request(&self, request: Request<'_>, body: &mut Option<RequestBody>) -> Box<dyn Observation> {
        Box::new(Capture::begin(self.clone(), request, body))
    }
}
