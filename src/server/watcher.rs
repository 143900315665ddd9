//! The thread that looks for changes to the configuration's files and to the container's memory limit.
//!
//! A plain thread wakes once for each look, where a timer of the runtime's wakes twice. A disk that hangs under it also
//! holds up no signal and no lookup.

use std::io;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::time::{Duration, Instant};

use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};

use crate::budget;
use crate::config::Files;

/// With the second look that confirms a change, this keeps within two seconds.
const PAUSE: Duration = Duration::from_secs(1);
/// One change often follows another, so for a while after each the looks come sooner.
const SHORT_PAUSE: Duration = Duration::from_millis(300);
const ALERT_FOR: Duration = Duration::from_secs(1);

pub enum Change {
    /// The watcher waits until it is given the files of the next load.
    Files,
    /// The budget has followed it already.
    MemoryLimit,
}

/// The thread ends when this is dropped.
pub struct Watcher {
    loads: Sender<Files>,
    changes: UnboundedReceiver<Change>,
}

impl Watcher {
    pub fn start(files: Files) -> io::Result<Self> {
        let ((loads, inbox), (report, changes)) = (mpsc::channel(), unbounded_channel());
        std::thread::Builder::new().name("watcher".into()).spawn(move || run(files, &inbox, &report))?;
        Ok(Self { loads, changes })
    }

    /// After every load, whether it succeeded or not.
    pub fn watch(&self, files: Files) {
        let _ = self.loads.send(files);
    }

    pub async fn next(&mut self) -> Option<Change> {
        self.changes.recv().await
    }
}

fn run(mut files: Files, loads: &Receiver<Files>, report: &UnboundedSender<Change>) {
    while let Some(next) = watch_until_next_load(files, loads, report) {
        files = next;
    }
}

/// `None` once the server has stopped.
fn watch_until_next_load(mut files: Files, loads: &Receiver<Files>, report: &UnboundedSender<Change>) -> Option<Files> {
    let (loaded, mut last_change) = (Instant::now(), None);
    loop {
        let is_alert = last_change.is_some() || loaded.elapsed() < ALERT_FOR;
        match loads.recv_timeout(if is_alert { SHORT_PAUSE } else { PAUSE }) {
            Err(RecvTimeoutError::Timeout) => {}
            next => return next.ok(),
        }
        if budget::follow_limit() {
            report.send(Change::MemoryLimit).ok()?;
        }
        // A file that is being written in place is left until it has stopped changing.
        let change = files.changed();
        if change.is_some() && change == last_change {
            report.send(Change::Files).ok()?;
            return loads.recv().ok();
        }
        last_change = change;
    }
}
