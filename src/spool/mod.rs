//! Keeping the webhooks that cannot be sent, and delivering them later.
//!
//! A worker hands a webhook to `intake`. The `keeper` is the one thread that touches the `store`. A `courier` for each
//! source delivers its backlog, and `source` keeps the order between all these. A source is the upstream that a webhook
//! is for, as in Argo's "event source".

mod courier;
mod error;
mod folder;
mod intake;
mod job;
mod keeper;
mod source;
pub mod store;
mod stored_request;

use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, AtomicI64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard, mpsc};
use std::time::Duration;

use foldhash::HashMap;
use http::StatusCode;
use tokio::sync::{Notify, RwLock, oneshot};
use tokio::time::{sleep, timeout};

pub use self::courier::deliver_backlogs;
pub use self::error::Error;
pub use self::intake::Upload;
use self::job::{Job, Message};
pub use self::source::{Arrival, Source};
use self::store::{Durability, Entry, Envelope, State, Store};
use crate::config;
use crate::failure::{Cause, Failure};
use crate::sync::lock;
use crate::telemetry::counters::Count;
use crate::webhook::{Ledger, Loss};

/// How many names are remembered. Only a DNS server that answers for any name brings that many.
const MAX_SOURCES: u32 = 4096;
/// How long the router waits for the store at its start and end, and at its end for a delivery that is under way.
const PATIENCE: Duration = Duration::from_secs(2);

pub struct Spool {
    shared: Mutex<Shared>,
    ledger: Arc<Ledger>,
    jobs: mpsc::Sender<Message>,
    last_arrival_us: AtomicI64,
    /// Tells that some source may need a courier.
    backlog_found: Notify,
    is_stopping: AtomicBool,
    /// Each delivery holds this for reading, so that taking it for writing waits for them and begins no more.
    deliveries: RwLock<()>,
    pub stored: Count,
    pub delivered: Count,
}

struct Shared {
    settings: config::Spool,
    sources: HashMap<String, Arc<Source>>,
    bytes: u64,
    /// Why nothing can be stored.
    problem: Option<Error>,
}

impl Shared {
    fn check_room(&self, total: u64, of_source: u64, more: u64) -> Result<(), Failure> {
        if let Some(problem) = &self.problem {
            return Err(problem.clone().into());
        }
        if of_source.saturating_add(more) > self.settings.share() {
            return Err(Cause::SpoolFull.with("this source has used its share, `spool.maxSizePerSource`"));
        }
        if total.saturating_add(more) > self.settings.max_size.0 {
            return Err(Cause::SpoolFull.with("all sources together have reached `spool.maxSize`"));
        }
        Ok(())
    }
}

impl Spool {
    /// A store that cannot be opened is no reason not to serve. It is reported, and tried again.
    pub async fn start(folder: PathBuf, settings: config::Spool, ledger: Arc<Ledger>) -> std::io::Result<Arc<Self>> {
        let (jobs, inbox) = mpsc::channel();
        let problem = Some(Error::Io("it is still being opened".into()));
        let spool = Arc::new(Self {
            shared: Mutex::new(Shared { settings, sources: HashMap::default(), bytes: 0, problem }),
            ledger,
            jobs,
            last_arrival_us: AtomicI64::new(0),
            backlog_found: Notify::new(),
            is_stopping: AtomicBool::new(false),
            deliveries: RwLock::default(),
            stored: Count::default(),
            delivered: Count::default(),
        });
        let (opened, is_open) = oneshot::channel();
        let for_keeper = spool.clone();
        std::thread::Builder::new()
            .name("spool".into())
            .spawn(move || keeper::run(&for_keeper, &folder, &inbox, opened))?;
        // New webhooks would overtake a backlog that is not known yet.
        let _ = timeout(PATIENCE, is_open).await;
        Ok(spool)
    }

    fn shared(&self) -> MutexGuard<'_, Shared> {
        lock(&self.shared)
    }

    pub fn configure(&self, settings: config::Spool) {
        self.shared().settings = settings;
    }

    pub fn settings(&self) -> config::Spool {
        self.shared().settings.clone()
    }

    pub fn problem(&self) -> Option<Error> {
        self.shared().problem.clone()
    }

    pub fn sources(&self) -> Vec<Arc<Source>> {
        self.shared().sources.values().cloned().collect()
    }

    /// How many stored webhooks have yet to be delivered, over all sources.
    fn backlog(&self) -> u64 {
        self.sources().iter().map(|source| source.stored().backlog()).sum()
    }

    /// `None` unless the name has resolved, for this router or for an earlier one on the same folder.
    pub fn source(&self, name: &str) -> Option<Arc<Source>> {
        self.shared().sources.get(name).cloned()
    }

    /// For a name that has just resolved.
    pub fn add_source(&self, name: &str) -> Arc<Source> {
        let (source, name) = (self.source_or_new(name), name.to_owned());
        let (job, _) = Job::new(None, Durability::Written, move |store| store.remember_source(&name, MAX_SOURCES));
        let _ = self.jobs.send(Message::Job(job));
        source
    }

    fn source_or_new(&self, name: &str) -> Arc<Source> {
        let sources = &mut self.shared().sources;
        if sources.len() > MAX_SOURCES as usize && !sources.contains_key(name) {
            sources.retain(|_, source| Arc::strong_count(source) > 1 || source.stored().bytes > 0);
        }
        sources.entry(name.into()).or_insert_with(|| Source::new(name)).clone()
    }

    /// The time of a webhook's arrival. It only ever rises, even if the clock is set back.
    pub fn next_arrival_us(&self) -> i64 {
        let next = |last: i64| now_us().max(last.saturating_add(1));
        let mut taken = 0;
        let _ = self.last_arrival_us.fetch_update(Relaxed, Relaxed, |last| {
            taken = next(last);
            Some(taken)
        });
        taken
    }

    /// Whether so many more bytes of a source could be stored, as of the last change to the store.
    pub fn check_room(&self, source: &Source, more: u64) -> Result<(), Failure> {
        let shared = self.shared();
        shared.check_room(shared.bytes, source.stored().bytes, more)
    }

    /// Has the keeper do some work for a source, and gives the result once it is committed.
    async fn ask<T: Send + 'static>(
        &self,
        source: &Arc<Source>,
        durability: Durability,
        work: impl FnOnce(&Store) -> Result<T, Error> + Send + 'static,
    ) -> Result<T, Error> {
        let (job, result) = Job::new(Some(source.clone()), durability, work);
        let _ = self.jobs.send(Message::Job(job));
        result.await.unwrap_or_else(|_| Err(Error::Io("the router is stopping".into())))
    }

    /// Counts a stored webhook as lost. `status` is the source's, if that has answered.
    fn report_set_aside(&self, entry: Entry, state: State, status: Option<StatusCode>, error: &str) {
        let message = format!("{error}; it stays in the spool as number {}, {}", entry.id, state.name());
        self.report_loss(entry.envelope, status.unwrap_or(StatusCode::ACCEPTED), message);
    }

    fn report_loss(&self, envelope: Envelope, status: StatusCode, message: String) {
        let Envelope { request_id, route, source, delivery, event, .. } = envelope;
        let (time_ms, status) = (now_us() / 1000, status.as_u16());
        self.ledger.add_and_log(Loss {
            time_ms,
            request_id,
            route,
            source,
            delivery,
            event,
            status,
            cause: None,
            message,
        });
    }

    /// The router is about to stop, so backlogs go out as fast as their sources take them.
    pub fn hurry(&self) {
        self.is_stopping.store(true, Relaxed);
        // A source may have come back since its last try.
        self.sources().iter().for_each(|source| source.set_blockage(None));
    }

    /// Ends when every source has either had its backlog or is down.
    pub async fn drained(&self) {
        while self.sources().iter().any(|source| source.stored().backlog() > 0 && source.trouble().is_none()) {
            sleep(Duration::from_millis(10)).await;
        }
    }

    /// Lets the deliveries that are under way end, since each that is cut stays `uncertain`, and closes the store.
    pub async fn stop(&self) {
        let _no_more_deliveries = timeout(PATIENCE, self.deliveries.write()).await;
        let webhooks = self.backlog();
        if webhooks > 0 {
            tracing::warn!(webhooks, "webhooks stay in the spool, until a router runs on its folder again");
        }
        let (closed, is_closed) = oneshot::channel();
        let _ = self.jobs.send(Message::Close(closed));
        let _ = timeout(PATIENCE, is_closed).await;
    }
}

/// The spool's times are microseconds since 1970.
pub fn now_us() -> i64 {
    jiff::Timestamp::now().as_microsecond()
}
