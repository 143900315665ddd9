//! Standard output. One thread writes to it, so that a stuck reader costs lines and never traffic.

use std::io::Write;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::mpsc::{self, Sender};
use std::time::{Duration, Instant};

use super::counters::PROCESS;

/// How much may wait for a slow reader.
const MAX_QUEUED: usize = 4 << 20;

static QUEUED: AtomicUsize = AtomicUsize::new(0);

static WRITER: LazyLock<Sender<Vec<u8>>> = LazyLock::new(|| {
    let (sender, batches) = mpsc::channel::<Vec<u8>>();
    let write_all = move || {
        let mut reported = 0;
        for batch in batches {
            let written = std::io::stdout().write_all(&batch).is_ok();
            QUEUED.fetch_sub(batch.capacity(), Ordering::Relaxed);
            let dropped = PROCESS.dropped_log_lines.get();
            if !written {
                count_dropped(&batch);
            } else if dropped > reported && QUEUED.load(Ordering::Relaxed) == 0 {
                tracing::warn!(
                    lines = dropped - reported,
                    "log lines were dropped because standard output was not read"
                );
                reported = dropped;
            }
        }
    };
    // Without the thread, sending fails and the lines are counted as dropped.
    let _ = std::thread::Builder::new().name("log".into()).spawn(write_all);
    sender
});

/// Queues whole lines, or drops them.
pub fn write(lines: Vec<u8>) {
    let size = lines.capacity();
    let has_room = QUEUED.fetch_add(size, Ordering::Relaxed) < MAX_QUEUED;
    let refused = if has_room { WRITER.send(lines).err().map(|error| error.0) } else { Some(lines) };
    if let Some(lines) = refused {
        QUEUED.fetch_sub(size, Ordering::Relaxed);
        count_dropped(&lines);
    }
}

fn count_dropped(lines: &[u8]) {
    PROCESS.dropped_log_lines.add(lines.iter().filter(|byte| **byte == b'\n').count() as u64);
}

/// Before exit: waits for what is queued, but not for a reader that is stuck. Says whether all has been written.
pub fn drain() -> bool {
    let deadline = Instant::now() + Duration::from_millis(500);
    while QUEUED.load(Ordering::Relaxed) > 0 && Instant::now() < deadline {
        std::thread::sleep(Duration::from_millis(1));
    }
    QUEUED.load(Ordering::Relaxed) == 0
}
