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
    /// They differ from what this load read. The watcher waits until it is given the files of the next.
    Files { load: u64 },
    /// The budget has followed it already.
    MemoryLimit,
}

/// The thread ends when this is dropped.
pub struct Watcher {
    /// How many loads there have been since the first.
    load: u64,
    loads: Sender<Files>,
    changes: UnboundedReceiver<Change>,
}

impl Watcher {
    pub fn start(files: Files) -> io::Result<Self> {
        let ((loads, inbox), (report, changes)) = (mpsc::channel(), unbounded_channel());
        std::thread::Builder::new().name("watcher".into()).spawn(move || run(files, &inbox, &report))?;
        Ok(Self { load: 0, loads, changes })
    }

    /// After every load, whether it succeeded or not.
    pub fn watch(&mut self, files: Files) {
        self.load += 1;
        let _ = self.loads.send(files);
    }

    pub async fn next(&mut self) -> Option<Change> {
        loop {
            match self.changes.recv().await? {
                // A reload on a signal has overtaken it.
                Change::Files { load } if load < self.load => {}
                change => return Some(change),
            }
        }
    }
}

fn run(mut files: Files, loads: &Receiver<Files>, report: &UnboundedSender<Change>) {
    for load in 0.. {
        let Some(next) = watch_until_next_load(files, load, loads, report) else { return };
        files = next;
    }
}

/// `None` once the server has stopped.
fn watch_until_next_load(
    mut files: Files,
    load: u64,
    loads: &Receiver<Files>,
    report: &UnboundedSender<Change>,
) -> Option<Files> {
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
            report.send(Change::Files { load }).ok()?;
            return loads.recv().ok();
        }
        last_change = change;
    }
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;

    use super::*;

    #[tokio::test]
    async fn a_change_that_a_reload_has_overtaken_is_not_reported() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let load = || {
            let mut files = Files::default();
            files.read(file.path()).unwrap();
            files
        };
        let mut watcher = Watcher::start(load()).unwrap();
        std::fs::write(&file, "first").unwrap();
        let noticed = async {
            while watcher.changes.is_empty() {
                tokio::time::sleep(Duration::from_millis(10)).await;
            }
        };
        tokio::time::timeout(Duration::from_secs(20), noticed).await.unwrap();
        watcher.watch(load());
        assert!(watcher.next().now_or_never().is_none());

        std::fs::write(&file, "second").unwrap();
        let change = tokio::time::timeout(Duration::from_secs(20), watcher.next()).await;
        assert!(matches!(change, Ok(Some(Change::Files { load: 1 }))));
    }
}
