//! The thread that owns the store. Jobs that come together share one transaction, and so one wait for the disk.
//!
//! - While the disk is full, the store stays open and delivers, but takes nothing new.
//! - After any other error it is closed, and opened again as if the router had restarted.

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc::Receiver;
use std::time::{Duration, Instant};

use tokio::sync::oneshot;

use super::error::Error;
use super::folder::Folder;
use super::source::Source;
use super::store::{Durability, EntryState, Store, Tally};
use super::{MAX_SOURCES, Spool};
use crate::telemetry::Fate;
use crate::webhook::record::WebhookRecord;

/// How often the writer looks for changes by the commands, or tries to open the store.
const UPKEEP: Duration = Duration::from_secs(1);
/// It looks less often while the store is sound and empty, since the commands have nothing to change then.
const IDLE_UPKEEP: Duration = Duration::from_secs(2);
/// It bounds a transaction's size, which the folder's reserve must exceed.
const MAX_BATCH: usize = 32;
const MAX_SHRINKING: Duration = Duration::from_millis(100);
const DROPPED: &str = "it has been dropped from the spool";
const INTERRUPTED: &str = "the router stopped while it was sending this";

pub enum Message {
    Job(Job),
    Close(oneshot::Sender<()>),
}

type Work = Box<dyn FnOnce(&Store) -> Result<(), Error> + Send>;

pub struct Job {
    /// The source whose webhooks it may change.
    pub source: Option<Arc<Source>>,
    pub durability: Durability,
    pub work: Work,
    /// It is answered only when the whole transaction has ended.
    pub reply: oneshot::Sender<Result<(), Error>>,
}

struct Writer<'a> {
    spool: &'a Spool,
    path: &'a Path,
    open: Result<OpenStore, Error>,
    next_upkeep: Instant,
    last_job: Instant,
}

struct OpenStore {
    /// The store is closed first, while the folder is still locked.
    store: Store,
    folder: Folder,
    outside_changes: i64,
}

pub fn run(spool: &Spool, path: &Path, inbox: &Receiver<Message>, opened: oneshot::Sender<()>) {
    let mut writer =
        Writer { spool, path, open: Err(Error::Locked), next_upkeep: Instant::now(), last_job: Instant::now() };
    writer.upkeep();
    let _ = opened.send(());
    loop {
        let first = inbox.recv_timeout(writer.next_upkeep.saturating_duration_since(Instant::now()));
        let mut jobs = Vec::new();
        for message in first.into_iter().chain(inbox.try_iter()).take(MAX_BATCH) {
            match message {
                // The webhook's request has been cut off, so its sender will never hear that it was stored.
                Message::Job(job) if job.source.is_some() && job.reply.is_closed() => {}
                Message::Job(job) => jobs.push(job),
                Message::Close(closed) => {
                    writer.commit(jobs);
                    writer.close();
                    let _ = closed.send(());
                    return;
                }
            }
        }
        writer.commit(jobs);
        if writer.next_upkeep <= Instant::now() {
            writer.upkeep();
        }
    }
}

impl Writer<'_> {
    fn commit(&mut self, jobs: Vec<Job>) {
        let Some(durability) = jobs.iter().map(|job| job.durability).max() else { return };
        self.last_job = Instant::now();
        let mut sources: Vec<_> = jobs.iter().filter_map(|job| job.source.clone()).collect();
        sources.dedup_by(|one, other| Arc::ptr_eq(one, other));
        let (works, replies): (Vec<_>, Vec<_>) = jobs.into_iter().map(|job| (job.work, job.reply)).unzip();
        let outcome = self.open.as_ref().map_err(Clone::clone).and_then(|OpenStore { store, .. }| {
            let tallies = store.transaction(durability, || {
                works.into_iter().try_for_each(|work| work(store))?;
                Tallies::read(store, sources)
            })?;
            store.check_not_replaced()?;
            // This comes before the answers, so that no new webhook overtakes one that has just been stored.
            tallies.publish(self.spool);
            Ok(())
        });
        if let Err(error) = &outcome {
            self.on_error(error.clone());
        }
        replies.into_iter().for_each(|reply| _ = reply.send(outcome.clone()));
    }

    fn upkeep(&mut self) {
        let started = Instant::now();
        match self.reopen().and_then(|()| self.maintain()) {
            Ok(()) => self.report(None),
            Err(error) => self.on_error(error),
        }
        let pause = match self.spool.problem() {
            // Checking a large damaged store takes long, and must not keep the disk busy.
            Some(Error::Damaged(_)) => UPKEEP.max(started.elapsed() * 10),
            None if self.spool.shared().bytes == 0 && self.last_job.elapsed() >= IDLE_UPKEEP => IDLE_UPKEEP,
            _ => UPKEEP,
        };
        self.next_upkeep = Instant::now() + pause;
    }

    fn reopen(&mut self) -> Result<(), Error> {
        let Err(last_error) = &self.open else { return Ok(()) };
        let folder = Folder::lock(self.path)?;
        let opened = Store::open(self.path).and_then(|store| {
            if matches!(last_error, Error::Damaged(_)) {
                store.check()?;
            }
            recover(&store, self.spool)?;
            Ok((store.outside_changes()?, store))
        });
        let (outside_changes, store) = opened.inspect_err(|error| {
            // SQLite reports a full disk as a plain error when it meets it in its index of the log.
            if matches!(error, Error::DiskFull | Error::Io(_)) {
                folder.release_reserve();
            }
        })?;
        self.open = Ok(OpenStore { store, folder, outside_changes });
        Ok(())
    }

    /// Follows the commands, removes abandoned uploads and shrinks the file. It writes only if there is something to
    /// do.
    fn maintain(&mut self) -> Result<(), Error> {
        let Ok(OpenStore { store, folder, outside_changes }) = &mut self.open else { return Ok(()) };
        store.check_not_replaced()?;
        let changes = store.outside_changes()?;
        let has_outside_changes = std::mem::replace(outside_changes, changes) != changes;
        if has_outside_changes {
            follow_commands(store, self.spool)?;
        }
        if remove_abandoned(store, self.spool)? || has_outside_changes {
            Tallies::read(store, self.spool.sources())?.publish(self.spool);
        }
        let has_problem = self.spool.problem().is_some();
        if has_problem || self.last_job.elapsed() >= UPKEEP {
            let started = Instant::now();
            store.checkpoint()?;
            while store.shrink()? && started.elapsed() < MAX_SHRINKING {
                store.checkpoint()?;
            }
        }
        if has_problem { folder.fill_reserve() } else { Ok(()) }
    }

    fn on_error(&mut self, error: Error) {
        match &self.open {
            Ok(open) if error == Error::DiskFull => open.folder.release_reserve(),
            _ => {
                self.open = Err(error.clone());
                // A backlog that cannot be delivered must not hold up the webhooks that can.
                self.spool.sources().iter().for_each(|source| source.set_stored(Tally::default()));
            }
        }
        self.report(Some(error));
    }

    fn report(&self, problem: Option<Error>) {
        let folder = self.path.display();
        let earlier = std::mem::replace(&mut self.spool.shared().problem, problem.clone());
        match problem {
            _ if problem == earlier => {}
            Some(error) => tracing::error!(%folder, %error, "no webhook can be stored"),
            None => tracing::info!(%folder, backlog = self.spool.backlog(), "the spool is ready"),
        }
    }

    fn close(self) {
        if let Ok(OpenStore { store, folder: _locked_until_closed, .. }) = self.open
            && let Err(error) = store.close()
        {
            tracing::warn!(%error, "cannot close the spool's store; the next router recovers it");
        }
    }
}

/// Deals with what the last router left, and learns what the store holds.
fn recover(store: &Store, spool: &Spool) -> Result<(), Error> {
    let resends = spool.settings().resend_uncertain;
    let interrupted = store.transaction(Durability::Written, || {
        let mut interrupted = Vec::new();
        for entry in store.in_state(EntryState::Sending)? {
            store.set_state(
                entry.id,
                if resends { EntryState::Pending } else { EntryState::Uncertain },
                INTERRUPTED,
            )?;
            interrupted.push(store.record(&entry)?);
        }
        // Names may have resolved while the store was closed.
        spool.sources().iter().try_for_each(|source| store.remember_source(&source.name, MAX_SOURCES))?;
        Ok(interrupted)
    })?;
    for record in interrupted.into_iter().filter(|_| !resends) {
        spool.report_set_aside(WebhookRecord { fate: Fate::Uncertain, ..record }, INTERRUPTED);
    }
    spool.last_arrival_us.fetch_max(store.last_arrival_us()?, Relaxed);
    let sources = store.sources()?.iter().map(|name| spool.source_or_new(name)).collect();
    Tallies::read(store, sources)?.publish(spool);
    Ok(())
}

/// Brings the ledger up to date with what `spool retry` and `spool drop` have done.
fn follow_commands(store: &Store, spool: &Spool) -> Result<(), Error> {
    for known in spool.ledger.stored() {
        let entry = store.entry(known.spool_id.unwrap_or_default())?;
        match entry.filter(|entry| entry.envelope.request_id == known.request_id) {
            // A delivery worker tells the ledger of an outcome before it tells the store.
            Some(entry) if entry.state == EntryState::Sending || entry.fate() == known.fate => {}
            Some(entry) => spool.ledger.correct(store.record(&entry)?),
            None if known.message == DROPPED => {}
            None => {
                let fate = if known.fate == Fate::Uncertain { Fate::Uncertain } else { Fate::Lost };
                spool.ledger.correct(WebhookRecord { fate, message: DROPPED.into(), ..known });
            }
        }
    }
    Ok(())
}

/// Removes the webhooks whose bodies stopped coming, and says whether there were any. None was ever acknowledged.
fn remove_abandoned(store: &Store, spool: &Spool) -> Result<bool, Error> {
    let mut abandoned = store.in_state(EntryState::Receiving)?;
    abandoned.retain(|entry| {
        !spool.source(&entry.envelope.source).is_some_and(|source| source.is_being_stored(entry.envelope.arrived_us))
    });
    abandoned.iter().try_for_each(|entry| store.remove(entry.id))?;
    Ok(!abandoned.is_empty())
}

/// What the store holds, for the other threads to see.
struct Tallies {
    by_source: Vec<(Tally, Arc<Source>)>,
    bytes: u64,
}

impl Tallies {
    fn read(store: &Store, sources: Vec<Arc<Source>>) -> Result<Self, Error> {
        let by_source = sources.into_iter().map(|source| Ok((store.tally(&source.name)?, source)));
        Ok(Self { by_source: by_source.collect::<Result<_, Error>>()?, bytes: store.total()?.bytes })
    }

    fn publish(self, spool: &Spool) {
        spool.shared().bytes = self.bytes;
        for (tally, source) in self.by_source {
            let is_new_backlog = source.stored().backlog() == 0 && tally.backlog() > 0;
            source.set_stored(tally);
            if is_new_backlog {
                spool.backlog_found.notify_one();
            }
        }
    }
}
