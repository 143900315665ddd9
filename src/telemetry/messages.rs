//! Every log line that is not a request's: `tracing` events, as JSON or for people.

use std::io;
use std::sync::atomic::{AtomicU8, Ordering};

use tracing::level_filters::LevelFilter;
use tracing::subscriber::Interest;
use tracing::{Level, Metadata};
use tracing_subscriber::filter::{dynamic_filter_fn, filter_fn};
use tracing_subscriber::layer::SubscriberExt;
use tracing_subscriber::util::SubscriberInitExt;
use tracing_subscriber::{Layer, fmt};

use super::http2_refusals;
use crate::config::{AccessFormat, Log, LogLevel};

static LEVEL: AtomicU8 = AtomicU8::new(LogLevel::Info as u8);

pub fn set_level(level: LogLevel) {
    LEVEL.store(level as u8, Ordering::Relaxed);
}

#[inline]
pub(super) fn is_debug() -> bool {
    LEVEL.load(Ordering::Relaxed) == LogLevel::Debug as u8
}

fn is_enabled(event: &Metadata<'_>) -> bool {
    let level = match *event.level() {
        Level::ERROR => LogLevel::Error,
        Level::WARN => LogLevel::Warn,
        Level::INFO => LogLevel::Info,
        _ => LogLevel::Debug,
    };
    level as u8 <= LEVEL.load(Ordering::Relaxed)
}

/// Libraries stay silent at every level: h2's events would show headers, and with them credentials.
fn is_ours(event: &Metadata<'_>) -> bool {
    event.target().starts_with(env!("CARGO_CRATE_NAME"))
}

pub fn install(log: &Log) {
    set_level(log.level);
    let filter = dynamic_filter_fn(|event, _| is_ours(event) && is_enabled(event))
        .with_callsite_filter(|event| if is_ours(event) { Interest::sometimes() } else { Interest::never() })
        .with_max_level_hint(LevelFilter::DEBUG);
    let layer = fmt::layer().with_target(false).with_writer(|| Output);
    let layer = match log.access {
        AccessFormat::Pretty => layer.without_time().boxed(),
        _ => layer.json().flatten_event(true).with_current_span(false).with_span_list(false).boxed(),
    };
    let listener = http2_refusals::Listener.with_filter(filter_fn(http2_refusals::may_tell));
    // It fails only if a subscriber is there already.
    let _ = tracing_subscriber::registry().with(layer.with_filter(filter)).with(listener).try_init();
}

/// The formatter writes each event in one call.
struct Output;

impl io::Write for Output {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        super::output::write(line.to_vec());
        Ok(line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
