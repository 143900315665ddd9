//! Starting, reloading and stopping.

use std::collections::HashSet;
use std::net::{SocketAddr, TcpListener};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::thread::JoinHandle;
use std::time::Duration;

use jiff::Timestamp;
use tokio::sync::mpsc::{UnboundedSender, unbounded_channel};
use tokio::sync::{Notify, oneshot, watch};
use tokio::time::{Instant, MissedTickBehavior, sleep, timeout_at};

use super::command::Command;
use super::connection::Port;
use super::load::{Loader, compile};
use super::seen_through;
use super::sockets::Sockets;
use super::state::{ConfigStatus, ServerState};
use super::watcher::{Change, Watcher};
use super::worker;
use crate::budget;
use crate::config::{Config, ConfigError, Files};
use crate::net::listener::{self, BindError};
use crate::platform::{Signal, Signals};
use crate::route::lint;
use crate::telemetry::counters::PROCESS;
use crate::telemetry::traces::{self, Traces};
use crate::telemetry::{messages, output};
use crate::upstream::Network;
use crate::webhook::WebhookServices;

/// How often the log says again that the files cannot be used.
const REMINDER: Duration = Duration::from_secs(60);
/// Without a CPU limit, a large node's cores would each cost a thread and a set of pools.
const MAX_DEFAULT_WORKERS: usize = 16;

#[derive(Debug, thiserror::Error)]
pub enum StartError {
    #[error(transparent)]
    Config(#[from] ConfigError),
    #[error(transparent)]
    Bind(#[from] BindError),
    #[error("cannot start: {0}")]
    System(#[from] std::io::Error),
    #[error(transparent)]
    Traces(#[from] traces::SetupError),
}

pub struct Server {
    pub state: Arc<ServerState>,
    /// Bound, for the caller to serve.
    pub admin_sockets: Vec<TcpListener>,
    loader: Box<dyn Loader>,
    files: Files,
    watcher: Watcher,
    sockets: Sockets,
    workers: Vec<UnboundedSender<Command>>,
    threads: Vec<JoinHandle<()>>,
    signals: Signals,
    traces: Option<Traces>,
}

impl Server {
    /// Nothing is served unless everything loads and binds.
    pub async fn start(loader: Box<dyn Loader>) -> Result<Self, StartError> {
        let signals = Signals::install()?;
        let mut files = Files::default();
        let (config, lookup) = loader.load(&mut files)?;
        let network = Network::new(lookup);
        let (compiled, acceptors) = compile(config, &network, &mut files)?;
        let config = compiled.config();
        let sockets = Sockets::default().rebind(config)?;
        let ports = sockets.ports(config, &acceptors)?;
        announce(&network, &sockets, config);
        let admin_sockets = config.admin.map(|address| listener::bind(address, &[])).transpose()?.unwrap_or_default();
        messages::install(&config.log);
        let traces = Traces::from_environment()?;
        let webhooks = WebhookServices::start(config, network.resolver.clone()).await?;

        // The standard library's count follows the cgroup's CPU limit.
        let by_cpu = || std::thread::available_parallelism().map_or(1, usize::from).min(MAX_DEFAULT_WORKERS);
        let count = config.workers.map_or_else(by_cpu, usize::from);
        let state = Arc::new(ServerState {
            source: loader.describe(),
            started: Timestamp::now(),
            config: watch::Sender::new(ConfigStatus::loaded_now(compiled)),
            is_draining: AtomicBool::new(false),
            webhooks,
            network,
            registry: Arc::default(),
            connections: (0..count).map(|_| AtomicUsize::new(0)).collect(),
            shortage: Notify::new(),
        });
        let watcher = Watcher::start(files.clone())?;
        let (workers, inboxes): (Vec<_>, Vec<_>) = (0..count).map(|_| unbounded_channel()).unzip();
        let spawn = |(index, commands)| {
            let tracer = traces.as_ref().map(Traces::tracer);
            worker::spawn(worker::Setup { index, state: state.clone(), tracer, commands, workers: workers.clone() })
        };
        let threads = inboxes.into_iter().enumerate().map(spawn).collect::<Result<_, _>>()?;
        let server = Self { state, admin_sockets, loader, files, watcher, sockets, workers, threads, signals, traces };
        server.listen(ports).await;
        Ok(server)
    }

    /// Serves until a signal says otherwise.
    pub async fn run(mut self) {
        self.log_warnings();
        let mut reminders = tokio::time::interval(REMINDER);
        reminders.set_missed_tick_behavior(MissedTickBehavior::Delay);
        let signal = loop {
            let error = self.state.config.borrow().error.clone();
            tokio::select! {
                signal = self.signals.next() => match signal {
                    Signal::Reload => self.reload().await,
                    other => break other,
                },
                Some(change) = self.watcher.next() => match change {
                    Change::Files { .. } => self.reload().await,
                    Change::MemoryLimit => self.follow_memory_limit(),
                },
                _ = reminders.tick(), if error.is_some() => {
                    tracing::error!(error, "still serving the last good configuration; a restart would fail");
                }
            }
        };
        if signal == Signal::Drain {
            self.drain().await;
        }
        self.stop().await;
    }

    /// All else that depends on the limit is worked out at each use.
    fn follow_memory_limit(&self) {
        self.sockets.limit_unsent();
        self.state.shortage.notify_waiters();
        tracing::info!(limit = budget::limit(), "the memory limit has changed");
    }

    fn log_warnings(&self) {
        let table = &self.state.config.borrow().compiled.table;
        table.config.origins.notes.iter().for_each(|note| tracing::info!("{note}"));
        lint(table).iter().for_each(|warning| tracing::warn!("{warning}"));
    }

    fn tell_all(&self, command: impl Fn() -> Command) {
        // A worker that has gone has nothing left to do.
        self.workers.iter().for_each(|worker| drop(worker.send(command())));
    }

    async fn listen(&self, ports: Vec<(TcpListener, Port)>) {
        let (done, closed) = oneshot::channel();
        let _ = self.workers[0].send(Command::Listen(ports, done));
        let _ = closed.await;
    }

    async fn reload(&mut self) {
        self.files.forget();
        // What the admin port has freed on this thread would otherwise add to the peak of holding two configurations.
        mimalloc::collect(true);
        let outcome = self.try_reload().await;
        self.watcher.watch(self.files.clone());
        match outcome {
            Ok(()) => {
                PROCESS.reloads.inc();
                // Reading a large file takes far more memory than its routes keep.
                mimalloc::collect(true);
                tracing::info!(source = self.state.source, "reloaded the configuration");
                self.log_warnings();
            }
            Err(error) => {
                PROCESS.failed_reloads.inc();
                tracing::error!(%error, "cannot reload; keeping the last good configuration");
                self.state.config.send_modify(|status| status.error = Some(error.to_string()));
            }
        }
    }

    async fn try_reload(&mut self) -> Result<(), StartError> {
        let (config, lookup) = self.loader.load(&mut self.files)?;
        let network = &self.state.network;
        let (compiled, acceptors) = compile(config, network, &mut self.files)?;
        let (old, new) = (self.state.config.borrow().compiled.clone(), compiled.config());
        let sockets = self.sockets.rebind(new)?;
        let ports = sockets.ports(new, &acceptors)?;
        if (old.config().workers, old.config().admin, &old.config().spool.dir)
            != (new.workers, new.admin, &new.spool.dir)
        {
            tracing::warn!("a change of `workers`, `admin` or `spool.dir` takes effect at the next start");
        }
        if let Some(spool) = &self.state.webhooks.spool {
            spool.configure(new.spool.clone());
        }
        messages::set_level(new.log.level);
        network.resolver.set_source(lookup);
        announce(network, &sockets, new);
        let names: HashSet<&str> = compiled.table.routes().iter().map(|it| &*compiled.table.spec(it).name).collect();
        self.state.registry.forget_all_but(&names);
        self.tell_all(|| Command::Reload(compiled.clone()));
        self.state.config.send_replace(ConfigStatus::loaded_now(compiled));
        self.sockets = sockets;
        self.listen(ports).await;
        Ok(())
    }

    /// Goes on accepting while Kubernetes takes the pod out of its Service, and then lets what is open finish.
    async fn drain(&mut self) {
        let times = self.state.config.borrow().compiled.config().shutdown.clone();
        tracing::info!(delay = %times.delay, deadline = %times.deadline, "draining");
        let deadline = Instant::now() + times.deadline.0;
        self.state.is_draining.store(true, Ordering::Relaxed);
        self.tell_all(|| Command::Drain);
        if let Some(spool) = &self.state.webhooks.spool {
            spool.hurry();
        }
        if !unless_signalled(&mut self.signals, sleep(times.delay.0.min(times.deadline.0))).await {
            return;
        }
        self.sockets = Sockets::default();
        self.listen(Vec::new()).await;
        self.tell_all(|| Command::CloseIdle);
        let all_done = async {
            while self.state.open_connections() + seen_through::detached() > 0 {
                sleep(Duration::from_millis(10)).await;
            }
            if let Some(spool) = &self.state.webhooks.spool {
                spool.drained().await;
            }
        };
        unless_signalled(&mut self.signals, timeout_at(deadline, all_done)).await;
    }

    async fn stop(self) {
        if let Some(spool) = &self.state.webhooks.spool {
            spool.stop().await;
        }
        let cut = self.state.open_connections();
        self.tell_all(|| Command::Stop);
        self.threads.into_iter().for_each(|thread| drop(thread.join()));
        if let Some(traces) = self.traces {
            traces.finish().await;
        }
        tracing::info!(connections_cut = cut, "stopped");
        output::drain();
    }
}

/// Tells those who need to know where the router listens, and what it may use.
fn announce(network: &Network, sockets: &Sockets, config: &Config) {
    let addresses = sockets.addresses();
    budget::configure(&config.limits, addresses.iter().map(SocketAddr::port).collect());
    sockets.limit_unsent();
    network.listening.send_replace(addresses);
}

/// Whether `work` ended before a second signal to stop came.
async fn unless_signalled(signals: &mut Signals, work: impl Future) -> bool {
    tokio::select! {
        _ = work => true,
        () = async { while signals.next().await == Signal::Reload {} } => false,
    }
}
