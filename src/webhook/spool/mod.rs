//! Keeping the webhooks that their source does not take, and delivering them later.
//!
//! A worker hands a webhook to `intake`. The `writer` is the one thread that touches the `store`. A task of `delivery` for
//! each source sends its backlog by a `schedule`, and `source` keeps the order between all these. A source is the upstream
//! that a webhook is for, as in Argo's "event source".

mod delivery;
mod error;
mod folder;
mod intake;
mod readiness;
mod schedule;
mod source;
pub mod store;
mod stored_request;
mod writer;

use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, AtomicI64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard, mpsc};
use std::time::Duration;

use foldhash::HashMap;
use http::StatusCode;
use tokio::sync::{Notify, RwLock, Semaphore, oneshot};
use tokio::time::{Instant, sleep, timeout};

pub use self::delivery::deliver_backlogs;
pub use self::error::Error;
pub use self::intake::Upload;
pub use self::schedule::Acceptance;
pub use self::source::{Arrival, Source};
use self::store::{Durability, EntryState, Store};
use self::writer::{Job, Message};
use crate::config;
use crate::failure::{Cause, Failure};
use crate::sync::lock;
use crate::telemetry::counters::Count;
use crate::telemetry::{Fate, output};
use crate::webhook::answer::Answer;
use crate::webhook::ledger::Ledger;
use crate::webhook::record::WebhookRecord;

/// How many names are remembered. Only a DNS server that answers for any name brings that many.
const MAX_SOURCES: u32 = 4096;
/// How long the router waits for the store at its start and end, and at its end for a delivery that is under way.
const STORE_TIMEOUT: Duration = Duration::from_secs(2);
/// How many webhooks a search gives, and how many are read at once for the log.
const PAGE: u32 = 200;

pub struct Spool {
    shared: Mutex<SharedState>,
    ledger: Arc<Ledger>,
    jobs: mpsc::Sender<Message>,
    last_arrival_us: AtomicI64,
    /// Tells that some source may need a delivery worker.
    backlog_found: Notify,
    is_stopping: AtomicBool,
    /// Tells that the router has begun to stop.
    stop_begun: Notify,
    /// Only one search at a time is in the writer's queue, so that searches cannot pile up while the disk hangs.
    search_turn: Arc<Semaphore>,
    /// Each delivery holds this for reading, so that taking it for writing waits for them and begins no more.
    deliveries: RwLock<()>,
    pub stored: Count,
    pub delivered: Count,
}

struct SharedState {
    settings: config::Spool,
    sources: HashMap<String, Arc<Source>>,
    bytes: u64,
    /// Why nothing can be stored.
    problem: Option<Error>,
}

impl SharedState {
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
            shared: Mutex::new(SharedState { settings, sources: HashMap::default(), bytes: 0, problem }),
            ledger,
            jobs,
            last_arrival_us: AtomicI64::new(0),
            backlog_found: Notify::new(),
            is_stopping: AtomicBool::new(false),
            stop_begun: Notify::new(),
            search_turn: Semaphore::new(1).into(),
            deliveries: RwLock::default(),
            stored: Count::default(),
            delivered: Count::default(),
        });
        let (opened, is_open) = oneshot::channel();
        let for_writer = spool.clone();
        std::thread::Builder::new()
            .name("spool".into())
            .spawn(move || writer::run(&for_writer, &folder, &inbox, opened))?;
        // New webhooks would overtake a backlog that is not known yet.
        let _ = timeout(STORE_TIMEOUT, is_open).await;
        Ok(spool)
    }

    fn shared(&self) -> MutexGuard<'_, SharedState> {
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

    /// Adds a source whose name has just resolved, and remembers it in the store for later routers.
    pub fn add_source(&self, name: &str) -> Arc<Source> {
        let (source, name) = (self.source_or_new(name), name.to_owned());
        // The webhook does not wait for this, since only a later router needs it.
        self.submit(None, Durability::Written, move |store| store.remember_source(&name, MAX_SOURCES));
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
        let now = now_us();
        let after = |last: i64| now.max(last.saturating_add(1));
        let (Ok(last) | Err(last)) = self.last_arrival_us.fetch_update(Relaxed, Relaxed, |last| Some(after(last)));
        after(last)
    }

    /// Fails unless so many more bytes of a source could be stored, as of the last change to the store.
    pub fn check_room(&self, source: &Source, more: u64) -> Result<(), Failure> {
        let shared = self.shared();
        shared.check_room(shared.bytes, source.stored().bytes, more).and_then(|()| intake::check_queue(more))
    }

    /// Whether a webhook that has been sent may still be stored.
    #[inline]
    pub fn stores_after_sending(&self) -> bool {
        let settings = &self.shared().settings;
        !settings.retry_on.is_empty() || settings.resend_uncertain
    }

    /// Says what a source means by its answer to a webhook for `target`, and updates what is known of its readiness.
    #[inline]
    pub fn judge(&self, source: &Source, target: &str, answer: Answer) -> Acceptance {
        let status = match answer {
            Answer::Taken => {
                source.readiness().on_taken(target);
                return Acceptance::Taken;
            }
            Answer::NotTaken(status) if self.shared().settings.retry_on.iter().any(|it| it.0 == status) => status,
            // This does not prolong the outage, or else a path that is gone would never be given up.
            Answer::NotTaken(StatusCode::NOT_FOUND) if source.readiness().on_not_found(target, Instant::now()) => {
                return Acceptance::NotReady(StatusCode::NOT_FOUND);
            }
            Answer::Inactive => StatusCode::BAD_REQUEST,
            Answer::NotTaken(_) | Answer::NoSuchSource | Answer::Unanswered => return Acceptance::Rejected,
        };
        source.note_outage();
        Acceptance::NotReady(status)
    }

    /// The stored webhooks that have this delivery id or request id.
    pub async fn find(&self, id: &str) -> Result<Vec<WebhookRecord>, Error> {
        let (id, turn) = (id.to_owned(), self.search_turn.clone().acquire_owned().await);
        self.run(None, Durability::Written, move |store| {
            let _turn = turn;
            store.find(&id, PAGE)
        })
        .await
    }

    /// Has the writer do some work for a source, and gives the result once it is committed.
    async fn run_for<T: Send + 'static>(
        &self,
        source: &Arc<Source>,
        durability: Durability,
        work: impl FnOnce(&Store) -> Result<T, Error> + Send + 'static,
    ) -> Result<T, Error> {
        self.run(Some(source.clone()), durability, work).await
    }

    async fn run<T: Send + 'static>(
        &self,
        source: Option<Arc<Source>>,
        durability: Durability,
        work: impl FnOnce(&Store) -> Result<T, Error> + Send + 'static,
    ) -> Result<T, Error> {
        let (sender, value) = oneshot::channel();
        let committed = self.submit(source, durability, move |store| work(store).map(|it| _ = sender.send(it)));
        let stopping = |_| Error::Io("the router is stopping".into());
        committed.await.map_err(stopping)??;
        value.await.map_err(stopping)
    }

    /// Queues a job for the writer. The receiver tells how the transaction that it was part of has ended.
    fn submit(
        &self,
        source: Option<Arc<Source>>,
        durability: Durability,
        work: impl FnOnce(&Store) -> Result<(), Error> + Send + 'static,
    ) -> oneshot::Receiver<Result<(), Error>> {
        let (reply, committed) = oneshot::channel();
        let _ = self.jobs.send(Message::Job(Job { source, durability, work: Box::new(work), reply }));
        committed
    }

    /// Tells the ledger and the log of a stored webhook that the router will not send again by itself.
    fn report_set_aside(&self, record: WebhookRecord, error: &str) {
        let message = format!("{error}; it stays in the spool as number {}", record.spool_id.unwrap_or_default());
        self.ledger.add_and_log(WebhookRecord { time_ms: now_us() / 1000, message, ..record });
    }

    /// The router is about to stop, so backlogs go out as fast as their sources take them.
    pub fn hurry(&self) {
        self.is_stopping.store(true, Relaxed);
        // A source may have come back since its last try.
        self.sources().iter().for_each(|source| source.set_blockage(None));
        self.stop_begun.notify_waiters();
    }

    /// Ends when every source has either had its backlog or is down.
    pub async fn drained(&self) {
        while self.sources().iter().any(|source| source.stored().backlog() > 0 && source.blocked_by().is_none()) {
            sleep(Duration::from_millis(10)).await;
        }
    }

    /// Lets the deliveries that are under way end, since each that is cut stays `uncertain`, and closes the store.
    pub async fn stop(&self) {
        let _no_more_deliveries = timeout(STORE_TIMEOUT, self.deliveries.write()).await;
        let webhooks = self.backlog();
        if webhooks > 0 {
            tracing::warn!(webhooks, "webhooks stay in the spool, until a router runs on its folder again");
        }
        self.log_what_stays().await;
        let (closed, is_closed) = oneshot::channel();
        let _ = self.jobs.send(Message::Close(closed));
        let _ = timeout(STORE_TIMEOUT, is_closed).await;
    }

    /// The folder may go with the pod, and then these lines are all that tells which webhooks to send again.
    async fn log_what_stays(&self) {
        let sending = self.run(None, Durability::Written, |store| store.in_state(EntryState::Sending));
        let Ok(Ok(cut_off)) = timeout(STORE_TIMEOUT, sending).await else { return };
        let mut last_id = 0;
        loop {
            let page = self.run(None, Durability::Written, move |store| store.records_after(last_id, PAGE));
            let Ok(Ok(records)) = timeout(STORE_TIMEOUT, page).await else { return };
            let Some(id) = records.last().and_then(|record| record.spool_id) else { return };
            for mut record in records {
                if cut_off.iter().any(|entry| Some(entry.id) == record.spool_id) {
                    record.fate = Fate::Uncertain;
                }
                record.log("leaving a webhook in the spool");
            }
            // Lines that come faster than they are read would be dropped.
            if !output::drain() {
                return;
            }
            last_id = id;
        }
    }
}

/// The spool's times are microseconds since 1970.
pub fn now_us() -> i64 {
    jiff::Timestamp::now().as_microsecond()
}
