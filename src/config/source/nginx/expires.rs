//! `expires`, which replaces the caching headers of a successful reply.

use http::header::{CACHE_CONTROL, EXPIRES};

use super::syntax::Directive;
use crate::config::error::ConfigError;
use crate::config::model::{ResponseHeader, Template};

const DAY: u64 = 24 * 3600;
const UNITS: [(char, u64); 7] =
    [('s', 1), ('m', 60), ('h', 3600), ('d', DAY), ('w', 7 * DAY), ('M', 30 * DAY), ('y', 365 * DAY)];

/// A time gives no `Expires`, since the model has no clock. Caches go by `max-age` first in any case.
pub fn headers(directive: &Directive) -> Result<Vec<ResponseHeader>, ConfigError> {
    let (control, date) = match directive.word(0) {
        "off" => return Ok(Vec::new()),
        "epoch" => ("no-cache".into(), Some("Thu, 01 Jan 1970 00:00:01 GMT")),
        "max" => (format!("max-age={}", 3650 * DAY), Some("Thu, 31 Dec 2037 23:55:55 GMT")),
        word => match directive
            .value("off, epoch, max or a time such as 7d", |it| seconds(it.trim_start_matches(['-', '+'])))?
        {
            1.. if word.starts_with('-') => ("no-cache".into(), None),
            seconds => (format!("max-age={seconds}"), None),
        },
    };
    let header = |(name, value): (http::HeaderName, &str)| ResponseHeader {
        name: name.into(),
        value: Template::literal(value),
        always: false,
        replace: true,
    };
    Ok([(CACHE_CONTROL, &*control), (EXPIRES, date.unwrap_or_default())].map(header).into())
}

/// nginx's months and years are whole days, unlike those of the model's durations.
fn seconds(text: &str) -> Option<u64> {
    let part = |part: &str| {
        let scaled = UNITS.iter().find_map(|(unit, scale)| Some((part.strip_suffix(*unit)?, *scale)));
        let (digits, scale) = scaled.unwrap_or((part, 1));
        Some(u64::from(digits.parse::<u32>().ok()?) * scale)
    };
    let mut parts = text.split_inclusive(char::is_alphabetic).map(part);
    parts.try_fold(0, |sum: u64, part| sum.checked_add(part?)).filter(|_| !text.is_empty())
}
