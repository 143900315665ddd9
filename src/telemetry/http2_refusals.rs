//! Hearing of the requests that h2 refuses by itself.
//!
//! h2 resets a malformed stream, or answers it with 431, and tells its caller nothing. The only witness is a debug event.
//! So while a client's connection is polled, those events are collected here. None is logged as it is, since they can quote
//! credentials. tests/router/refusals.rs fails if a new version of h2 words them differently.

use std::cell::RefCell;
use std::fmt::Debug;

use tracing::field::Field;
use tracing::{Event, Level, Metadata, Subscriber};
use tracing_subscriber::layer::{Context, Layer};

use crate::failure::{Cause, Failure};

/// The first entry whose text an event holds gives its cause. An event without one is no refusal of a request's head.
const CAUSES: [(&str, Option<Cause>); 13] = [
    ("malformed headers: malformed path", Some(Cause::BadPath)),
    ("malformed headers: malformed authority", Some(Cause::BadHost)),
    ("malformed headers", Some(Cause::BadRequest)),
    // These happen to a request that is under way, and which will have a line of its own.
    ("recv_data", None),
    ("trailers", None),
    ("frame is over size", Some(Cause::HeadTooLarge)),
    ("header list size", Some(Cause::HeadTooLarge)),
    ("too_many_continuations", Some(Cause::HeadTooLarge)),
    ("content-length", Some(Cause::BadFraming)),
    ("malformed header block", Some(Cause::BadHeader)),
    ("malformed CONTINUATION", Some(Cause::BadHeader)),
    ("HPACK", Some(Cause::BadHeader)),
    ("stream error", Some(Cause::BadRequest)),
];

thread_local! {
    /// `None` unless a client's connection is being polled.
    static HEARD: RefCell<Option<Vec<Refusal>>> = const { RefCell::new(None) };
}

pub struct Refusal {
    pub failure: Failure,
    /// h2 names the target only if that is what it has refused.
    pub target: Option<Vec<u8>>,
}

/// Runs one poll of a client's connection, and gives what h2 has refused in it.
#[inline]
pub fn during<T>(poll: impl FnOnce() -> T) -> (T, Vec<Refusal>) {
    HEARD.set(Some(Vec::new()));
    (poll(), HEARD.take().unwrap_or_default())
}

/// h2's events for each frame have fields, and stay switched off.
pub(super) fn may_tell(event: &Metadata<'_>) -> bool {
    let is_plain_message = event.fields().iter().all(|field| field.name() == "message");
    event.is_event() && event.target().starts_with("h2::") && *event.level() == Level::DEBUG && is_plain_message
}

pub(super) struct Listener;

impl<S: Subscriber> Layer<S> for Listener {
    fn on_event(&self, event: &Event<'_>, _: Context<'_, S>) {
        HEARD.with_borrow_mut(|heard| {
            if let Some(heard) = heard {
                event.record(&mut |_: &Field, message: &dyn Debug| heard.extend(read(&format!("{message:?}"))));
            }
        });
    }
}

fn read(message: &str) -> Option<Refusal> {
    let cause = CAUSES.iter().find(|(text, _)| message.contains(text))?.1?;
    // The client's own text is in brackets.
    let (reason, quoted) = match message.split_once(" (") {
        Some((reason, rest)) => (reason, rest.split_once('"').and_then(|(_, rest)| rest.rsplit_once('"'))),
        None => (message, None),
    };
    let target = quoted.filter(|_| cause == Cause::BadPath).map(|(target, _)| unescape(target));
    Some(Refusal { failure: cause.with(format!("HTTP/2: {}", reason.trim_end_matches(';'))), target })
}

/// Undoes the escapes of a byte string's `Debug` form.
fn unescape(text: &str) -> Vec<u8> {
    let (mut rest, mut bytes) = (text.as_bytes(), Vec::new());
    let hex = |digits: &[u8]| u8::from_str_radix(str::from_utf8(digits).ok()?, 16).ok();
    loop {
        let (byte, width) = match *rest {
            [] => return bytes,
            [b'\\', b'x', high, low, ..] => (hex(&[high, low]).unwrap_or(b'?'), 4),
            [b'\\', b'n', ..] => (b'\n', 2),
            [b'\\', b'r', ..] => (b'\r', 2),
            [b'\\', b't', ..] => (b'\t', 2),
            [b'\\', b'0', ..] => (0, 2),
            [b'\\', escaped, ..] => (escaped, 2),
            [plain, ..] => (plain, 1),
        };
        bytes.push(byte);
        rest = &rest[width..];
    }
}
