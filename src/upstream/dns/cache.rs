//! The answers that are in use. They are refreshed in the background, and kept while DNS is down.

use std::collections::HashMap;
use std::net::SocketAddr;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use tokio::runtime::Handle;
use tokio::sync::{Semaphore, watch};
use tokio::time::{Instant, timeout, timeout_at};

use super::lookup::{Answer, Lookup};
use crate::failure::{Cause, Failure};
use crate::sync::lock;
use crate::telemetry::counters::PROCESS;

/// The least time between two lookups of a name, and so how long a failure is remembered.
const MIN_INTERVAL: Duration = Duration::from_secs(1);
const LOOKUP_TIMEOUT: Duration = Duration::from_secs(5);
const MAX_KNOWN: usize = 4096;
const MAX_UNRESOLVED: usize = 1024;
/// Each lookup holds sockets, so made-up names take turns.
const MAX_UNRESOLVED_LOOKUPS: usize = 64;
/// So do the lookups that no request waits for, of which one look at the status page can ask for hundreds.
const MAX_BACKGROUND_LOOKUPS: usize = 32;

type Key = (String, u16);

pub struct Resolver {
    runtime: Handle,
    names: Mutex<Names>,
    unresolved_permits: Semaphore,
    background_permits: Semaphore,
}

struct Names {
    source: Arc<dyn Lookup>,
    /// Names from the configuration, and names that have resolved.
    known: HashMap<Key, Arc<Name>>,
    /// Names from requests that have never resolved. They are kept apart so that they cannot push the others out.
    unresolved: HashMap<Key, Arc<Name>>,
}

pub struct Name {
    key: Key,
    state: watch::Sender<NameState>,
    /// Whether a background lookup waits for its turn, or is under way.
    is_queued: AtomicBool,
}

#[derive(Default)]
struct NameState {
    answer: Option<CachedAnswer>,
    /// The outcome of the last lookup, if it failed.
    failure: Option<(Failure, Instant)>,
    asking_since: Option<Instant>,
    last_recheck: Option<Instant>,
    /// Whether the configuration gives the name, or it has resolved at some time.
    trusted: bool,
}

struct CachedAnswer {
    addresses: Arc<[SocketAddr]>,
    refresh_at: Instant,
    expires_at: Instant,
}

pub struct Addresses {
    pub list: Arc<[SocketAddr]>,
    /// How long the caller may use them without coming back.
    pub good_for: Duration,
}

/// What the admin port shows of a name.
pub struct NameStatus {
    pub host: String,
    pub port: u16,
    pub addresses: Vec<SocketAddr>,
    /// For how long an expired answer has been in use because DNS is failing.
    pub stale_for: Option<Duration>,
    pub failure: Option<Failure>,
}

impl Resolver {
    /// Lookups run on `runtime`, away from the workers.
    pub fn new(source: Arc<dyn Lookup>, runtime: Handle) -> Arc<Self> {
        let names = Names { source, known: HashMap::new(), unresolved: HashMap::new() };
        Arc::new(Self {
            runtime,
            names: names.into(),
            unresolved_permits: Semaphore::new(MAX_UNRESOLVED_LOOKUPS),
            background_permits: Semaphore::new(MAX_BACKGROUND_LOOKUPS),
        })
    }

    /// Runs a task where the lookups run.
    pub fn spawn(&self, task: impl Future<Output = ()> + Send + 'static) -> tokio::task::AbortHandle {
        self.runtime.spawn(task).abort_handle()
    }

    /// Changes how names are looked up, after a reload. The answers stay, so that a reload while DNS is down loses
    /// nothing.
    pub fn set_source(&self, source: Arc<dyn Lookup>) {
        lock(&self.names).source = source;
    }

    /// The entry for a name that the configuration gives.
    pub fn configured(&self, host: &str, port: u16) -> Arc<Name> {
        let key = (host.to_owned(), port);
        let name = lock(&self.names).known.entry(key.clone()).or_insert_with(|| Name::new(key)).clone();
        name.state.send_modify(|state| state.trusted = true);
        name
    }

    /// The entry for a name that a request gives.
    pub fn requested(&self, host: &str, port: u16) -> Result<Arc<Name>, Failure> {
        let key = (host.to_owned(), port);
        let mut names = lock(&self.names);
        if let Some(name) = names.known.get(&key).or(names.unresolved.get(&key)) {
            return Ok(name.clone());
        }
        if names.unresolved.len() >= MAX_UNRESOLVED {
            names.unresolved.retain(|_, name| Arc::strong_count(name) > 1);
        }
        if names.unresolved.len() >= MAX_UNRESOLVED {
            return Err(Cause::Overloaded.with("too many unknown names are being looked up"));
        }
        Ok(names.unresolved.entry(key.clone()).or_insert_with(|| Name::new(key)).clone())
    }

    /// Queues a lookup for a report, if the name is due for one.
    pub fn refresh(self: &Arc<Self>, name: &Arc<Name>) {
        if !name.state.borrow().is_due() || name.is_queued.swap(true, Ordering::Relaxed) {
            return;
        }
        let (resolver, name) = (self.clone(), name.clone());
        self.runtime.spawn(async move {
            // The lookup is claimed only when its turn has come, so that a request never waits in this queue.
            let _permit = resolver.background_permits.acquire().await;
            if name.claim_lookup(|state| state.is_due()) {
                resolver.clone().ask(name.clone()).await;
            }
            name.is_queued.store(false, Ordering::Relaxed);
        });
    }

    pub async fn addresses(self: &Arc<Self>, name: &Arc<Name>) -> Result<Addresses, Failure> {
        self.ask_if(name, |state| state.is_due());
        let (now, refresh_wait) = (Instant::now(), lock(&self.names).source.refresh_wait());
        let wait_until = match &*name.state.borrow() {
            NameState { asking_since: Some(since), answer: None, .. } => Some(*since + LOOKUP_TIMEOUT + MIN_INTERVAL),
            // A Service that was recreated has a new address. But once DNS has failed, waiting is no use.
            NameState { asking_since: Some(since), answer: Some(answer), failure: None, .. }
                if now >= answer.expires_at =>
            {
                Some(*since + refresh_wait)
            }
            _ => None,
        };
        name.wait_for_addresses(wait_until).await
    }

    /// Asks again because a connection failed, at most once a second.
    pub async fn recheck(self: &Arc<Self>, name: &Arc<Name>) -> Result<Addresses, Failure> {
        let now = Instant::now();
        self.ask_if(name, |state| {
            let is_due = state.last_recheck.is_none_or(|at| now >= at + MIN_INTERVAL);
            if is_due {
                state.last_recheck = Some(now);
            }
            is_due
        });
        let refresh_wait = lock(&self.names).source.refresh_wait();
        let wait_until = name.state.borrow().asking_since.map(|since| since + refresh_wait);
        name.wait_for_addresses(wait_until).await
    }

    fn ask_if(self: &Arc<Self>, name: &Arc<Name>, is_due: impl FnOnce(&mut NameState) -> bool) {
        if name.claim_lookup(is_due) {
            self.runtime.spawn(self.clone().ask(name.clone()));
        }
    }

    async fn ask(self: Arc<Self>, name: Arc<Name>) {
        let (source, trusted) = (lock(&self.names).source.clone(), name.state.borrow().trusted);
        let lookup = async {
            let _permit = if trusted { None } else { self.unresolved_permits.acquire().await.ok() };
            source.lookup(&name.key.0, name.key.1).await
        };
        let outcome =
            timeout(LOOKUP_TIMEOUT, lookup).await.unwrap_or_else(|_| Err(Cause::DnsUnavailable.with("timed out")));
        if outcome.is_ok() && !trusted {
            lock(&self.names).promote(&name);
        }
        name.state.send_modify(|state| state.store(outcome));
    }

    pub fn status(&self) -> Vec<NameStatus> {
        lock(&self.names).known.values().filter_map(|name| name.status()).collect()
    }
}

impl Names {
    fn promote(&mut self, name: &Arc<Name>) {
        self.unresolved.remove(&name.key);
        if self.known.len() >= MAX_KNOWN {
            let unused = self.known.values().filter(|name| Arc::strong_count(name) == 1);
            let oldest = unused.min_by_key(|name| name.state.borrow().answer.as_ref().map(|answer| answer.expires_at));
            let Some(key) = oldest.map(|name| name.key.clone()) else { return };
            self.known.remove(&key);
        }
        self.known.insert(name.key.clone(), name.clone());
    }
}

impl Name {
    fn new(key: Key) -> Arc<Self> {
        Arc::new(Self { key, state: watch::Sender::default(), is_queued: AtomicBool::new(false) })
    }

    /// Says whether the caller must look the name up. It must not if a lookup is under way, since everyone shares that.
    fn claim_lookup(&self, is_due: impl FnOnce(&mut NameState) -> bool) -> bool {
        self.state.send_if_modified(|state| {
            let starts = state.asking_since.is_none() && is_due(state);
            if starts {
                state.asking_since = Some(Instant::now());
            }
            starts
        })
    }

    /// Whether the configuration gives it, or it has resolved at some time.
    pub fn is_trusted(&self) -> bool {
        self.state.borrow().trusted
    }

    /// Waits for the lookup that is under way, if there is a time to wait until, and gives what is known then.
    async fn wait_for_addresses(&self, wait_until: Option<Instant>) -> Result<Addresses, Failure> {
        if let Some(deadline) = wait_until.filter(|deadline| *deadline > Instant::now()) {
            let mut changes = self.state.subscribe();
            let _ = timeout_at(deadline, changes.wait_for(|state| state.asking_since.is_none())).await;
        }
        match &*self.state.borrow() {
            NameState { answer: Some(answer), .. } => Ok(Addresses {
                list: answer.addresses.clone(),
                good_for: answer.refresh_at.saturating_duration_since(Instant::now()).min(MIN_INTERVAL),
            }),
            NameState { failure: Some((failure, _)), .. } => Err(failure.clone()),
            _ => Err(Cause::DnsUnavailable.with("timed out")),
        }
    }

    /// `None` until it has been looked up.
    fn status(&self) -> Option<NameStatus> {
        let state = self.state.borrow();
        let expired_for =
            state.answer.as_ref().and_then(|answer| Instant::now().checked_duration_since(answer.expires_at));
        let is_failing =
            state.failure.is_some() || state.asking_since.is_some_and(|since| since.elapsed() > MIN_INTERVAL);
        (state.answer.is_some() || state.failure.is_some()).then(|| NameStatus {
            host: self.key.0.clone(),
            port: self.key.1,
            addresses: state.answer.iter().flat_map(|answer| answer.addresses.iter().copied()).collect(),
            stale_for: expired_for.filter(|_| is_failing),
            failure: state.failure.as_ref().map(|(failure, _)| failure.clone()),
        })
    }
}

impl NameState {
    fn is_due(&self) -> bool {
        let now = Instant::now();
        self.answer.as_ref().is_none_or(|answer| now >= answer.refresh_at)
            && self.failure.as_ref().is_none_or(|(_, at)| now >= *at + MIN_INTERVAL)
    }

    fn store(&mut self, outcome: Result<Answer, Failure>) {
        let now = Instant::now();
        self.asking_since = None;
        match outcome {
            Ok(Answer { mut addresses, ttl }) => {
                PROCESS.dns_found.inc();
                addresses.sort_unstable();
                addresses.dedup();
                let ttl = ttl.max(MIN_INTERVAL);
                self.answer = Some(CachedAnswer {
                    addresses: addresses.into(),
                    refresh_at: now + ttl * 4 / 5,
                    expires_at: now + ttl,
                });
                (self.failure, self.trusted) = (None, true);
            }
            Err(failure) => {
                if failure.cause == Cause::NameNotFound {
                    PROCESS.dns_not_found.inc();
                    self.answer = None;
                } else {
                    PROCESS.dns_failed.inc();
                }
                self.failure = Some((failure, now));
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;
    use futures_util::future::BoxFuture;

    use super::*;

    struct Silent;

    impl Lookup for Silent {
        fn lookup<'a>(&'a self, _: &'a str, _: u16) -> BoxFuture<'a, Result<Answer, Failure>> {
            Box::pin(std::future::pending())
        }

        fn refresh_wait(&self) -> Duration {
            Duration::from_secs(3600)
        }
    }

    #[tokio::test]
    async fn a_request_waits_for_a_new_answer_only_until_dns_has_failed() {
        let resolver = Resolver::new(Arc::new(Silent), Handle::current());
        let (name, now) = (resolver.configured("backend", 80), Instant::now());
        let addresses: Arc<[SocketAddr]> = [SocketAddr::from(([192, 0, 2, 1], 80))].into();
        let expired = CachedAnswer { addresses: addresses.clone(), refresh_at: now, expires_at: now };
        name.state.send_modify(|state| state.answer = Some(expired));
        assert!(resolver.addresses(&name).now_or_never().is_none());

        name.state.send_modify(|state| state.failure = Some((Cause::DnsUnavailable.into(), now)));
        assert_eq!(resolver.addresses(&name).now_or_never().unwrap().unwrap().list, addresses);
    }

    #[tokio::test]
    async fn lookups_for_a_report_take_turns_and_hold_up_no_request() {
        let resolver = Resolver::new(Arc::new(Silent), Handle::current());
        let names: Vec<_> = (0..250).map(|number| resolver.configured(&format!("service-{number}"), 80)).collect();
        for name in names.iter().chain(&names) {
            resolver.refresh(name);
        }
        assert_eq!(Handle::current().metrics().num_alive_tasks(), names.len());
        // Tasks run in their order, so each has had its first poll when this one has ended.
        tokio::spawn(async {}).await.unwrap();
        let is_asked = |name: &&Arc<Name>| name.state.borrow().asking_since.is_some();
        assert_eq!(names.iter().filter(is_asked).count(), MAX_BACKGROUND_LOOKUPS);

        let waiting = names.iter().find(|name| !is_asked(name)).unwrap();
        assert!(resolver.addresses(waiting).now_or_never().is_none());
        assert!(is_asked(&waiting));
    }
}
