//! A worker: one thread, one runtime, and nothing shared on the path of a request.

use std::io;
use std::rc::Rc;
use std::sync::Arc;
use std::thread::JoinHandle;

use tokio::net::TcpStream;
use tokio::runtime::{Builder, LocalOptions, LocalRuntime};
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender};
use tokio::sync::watch;
use tokio::task::{JoinSet, spawn_local};

use super::accept::Acceptor;
use super::command::Command;
use super::connection::Port;
use super::state::ServerState;
use super::ticker::{self, Ticker};
use crate::net::alarm::{self, Moment};
use crate::platform::{Listener, Timer};
use crate::proxy::{Phase, Worker};
use crate::telemetry::traces::Tracer;
use crate::telemetry::{Recorder, Tally};
use crate::webhook::spool;
use crate::webhook::spool::store::Envelope;
use crate::{clock, upstream};

/// A worker serves this many sockets before it asks epoll for more, so that what epoll has touched is still in the cache.
/// The others wait in the kernel, in their order.
const EVENTS_AT_ONCE: u32 = 256;

pub struct Setup {
    pub index: usize,
    pub state: Arc<ServerState>,
    pub tracer: Option<Tracer>,
    pub commands: UnboundedReceiver<Command>,
    pub workers: Vec<UnboundedSender<Command>>,
}

pub fn spawn(setup: Setup) -> io::Result<JoinHandle<()>> {
    let (report, started) = std::sync::mpsc::channel();
    let thread = std::thread::Builder::new().name(format!("worker-{}", setup.index)).spawn(move || {
        match build_runtime() {
            Ok((runtime, timer)) => {
                let _ = report.send(Ok(()));
                let worker = runtime.block_on(run(setup, timer));
                // This ends the requests that are still open, and each leaves a log line.
                drop(runtime);
                worker.recorder.tick();
            }
            Err(error) => drop(report.send(Err(error))),
        }
    })?;
    started.recv().map_err(io::Error::other)?.map(|()| thread)
}

fn build_runtime() -> io::Result<(LocalRuntime, Timer)> {
    let runtime = Builder::new_current_thread()
        .enable_all()
        .max_io_events_per_tick(EVENTS_AT_ONCE as usize)
        .event_interval(2 * EVENTS_AT_ONCE)
        .on_thread_park(ticker::before_sleep)
        .on_thread_unpark(ticker::on_wake)
        .build_local(LocalOptions::default())?;
    let timer = runtime.block_on(async { Timer::new() })?;
    Ok((runtime, timer))
}

async fn run(Setup { index, state, tracer, mut commands, workers }: Setup, timer: Timer) -> Rc<Worker> {
    clock::refresh();
    let compiled = state.config.borrow().compiled.clone();
    let tally = compiled.config().admin.map(|_| Tally::new(index, state.registry.clone()));
    let worker = Worker::new(compiled, Recorder::new(tally, tracer), state.webhooks.clone());
    spawn_local(Ticker::new(worker.clone(), state.clone(), index, timer).run());
    if let Some(spool) = state.webhooks.spool.clone().filter(|_| index == 0) {
        let worker = worker.clone();
        let find_route = Rc::new(move |envelope: &Envelope| worker.routes().upstream_for(envelope));
        spawn_local(spool::deliver_backlogs(spool, find_route));
    }
    let mut _health_checks = check_health(&worker, index);

    let acceptor = Rc::new(Acceptor { worker: worker.clone(), state: state.clone(), workers });
    let mut listening = (watch::Sender::new(()), JoinSet::new());
    while let Some(command) = commands.recv().await {
        match command {
            Command::Serve(stream, accepted) => {
                if let Ok(stream) = TcpStream::from_std(stream) {
                    super::connection::spawn(&worker, stream, accepted);
                }
            }
            Command::Reload(compiled) => {
                worker.reload(compiled);
                _health_checks = check_health(&worker, index);
            }
            Command::Listen(listeners, done) => {
                let (stop, earlier) = std::mem::replace(&mut listening, listen(&acceptor, listeners));
                drop(stop);
                earlier.join_all().await;
                let _ = done.send(());
            }
            Command::Drain => enter(&worker, Phase::Draining),
            Command::CloseIdle => enter(&worker, Phase::Closing { since: Moment::now() }),
            Command::Stop => break,
        }
    }
    worker.phase.set(Phase::Stopped);
    worker
}

fn enter(worker: &Worker, phase: Phase) {
    worker.phase.set(phase);
    alarm::wake_all();
}

/// The tasks accept until the sender is dropped.
fn listen(acceptor: &Rc<Acceptor>, listeners: Vec<(std::net::TcpListener, Port)>) -> (watch::Sender<()>, JoinSet<()>) {
    let (stop, mut tasks) = (watch::Sender::new(()), JoinSet::new());
    for (listener, port) in listeners {
        let mut stopped = stop.subscribe();
        match Listener::from_std(listener) {
            Ok(listener) => drop(
                tasks.spawn_local(acceptor.clone().run(listener, port.into(), async move { stopped.changed().await })),
            ),
            Err(error) => tracing::error!(address = %port.local, %error, "cannot accept connections"),
        }
    }
    (stop, tasks)
}

/// The first worker checks for all. The tasks end when the set is dropped.
fn check_health(worker: &Worker, index: usize) -> JoinSet<()> {
    let (compiled, mut tasks) = (&worker.routes().compiled, JoinSet::new());
    for route in compiled.table.routes().iter().filter(|_| index == 0) {
        let Some(check) = compiled.table.spec(route).health_check.as_deref() else { continue };
        for settings in compiled.upstreams(route) {
            tasks.spawn_local(upstream::check_health(settings.clone(), check.clone()));
        }
    }
    tasks
}
