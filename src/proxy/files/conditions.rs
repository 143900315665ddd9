//! Which part of a file a request gets, by its preconditions and its range (RFC 9110, sections 13 and 14).

use std::cmp::Ordering;
use std::fs::Metadata;
use std::ops::Range;

use jiff::Timestamp;

use crate::message::{Fields, http_date, name};

/// What tells one version of a file from another.
pub struct Validators {
    pub etag: String,
    pub last_modified: String,
    modified_second: i64,
}

#[derive(Debug, PartialEq)]
pub enum Selection {
    Whole,
    Part(Range<u64>),
    NotModified,
    PreconditionFailed,
    Unsatisfiable,
}

impl Validators {
    pub fn of(metadata: &Metadata) -> Self {
        let modified = metadata.modified().ok().and_then(|time| Timestamp::try_from(time).ok()).unwrap_or_default();
        Self::new(modified, metadata.len())
    }

    fn new(modified: Timestamp, length: u64) -> Self {
        Self {
            etag: format!("\"{:x}.{:08x}-{length:x}\"", modified.as_second(), modified.subsec_nanosecond()),
            last_modified: http_date(modified).unwrap_or_default(),
            modified_second: modified.as_second(),
        }
    }

    /// `length` is the file's.
    pub fn select(&self, asked: &Fields, length: u64) -> Selection {
        let etag = self.etag.as_bytes();
        let compared_to = |field| {
            let time = jiff::fmt::rfc2822::DateTimeParser::new().parse_timestamp(asked.get(field)?).ok()?;
            Some(self.modified_second.cmp(&time.as_second()))
        };
        let has_failed = match asked.get(name::IF_MATCH) {
            Some(_) => !asked.tokens(name::IF_MATCH).any(|tag| tag == b"*" || tag == etag),
            None => compared_to(name::IF_UNMODIFIED_SINCE) == Some(Ordering::Greater),
        };
        let is_cached = match asked.get(name::IF_NONE_MATCH) {
            Some(_) => asked
                .tokens(name::IF_NONE_MATCH)
                .any(|tag| tag == b"*" || tag.strip_prefix(b"W/").unwrap_or(tag) == etag),
            // A file that is older than the client's copy has been rolled back.
            None => compared_to(name::IF_MODIFIED_SINCE) == Some(Ordering::Equal),
        };
        // A resumed download must not join the parts of two versions.
        let is_current = |version: &[u8]| version == etag || version == self.last_modified.as_bytes();
        match asked.text(name::RANGE) {
            _ if has_failed => Selection::PreconditionFailed,
            _ if is_cached => Selection::NotModified,
            Some(range) if asked.get(name::IF_RANGE).is_none_or(is_current) => select_range(range, length),
            _ => Selection::Whole,
        }
    }
}

/// A server may ignore a range. This one does so for several at once, for another unit, and for an empty file.
fn select_range(text: &str, length: u64) -> Selection {
    let in_bytes = text.split_once('=').filter(|(unit, _)| unit.eq_ignore_ascii_case("bytes"));
    let Some((_, range)) = in_bytes.filter(|(_, range)| !range.contains(',') && length > 0) else {
        return Selection::Whole;
    };
    let bounds = range.split_once('-').and_then(|(first, last)| match (first.trim(), last.trim()) {
        ("", suffix) => Some(length.saturating_sub(suffix.parse().ok()?)..length),
        (first, "") => Some(first.parse().ok()?..length),
        (first, last) => Some(first.parse().ok()?..last.parse::<u64>().ok()?.saturating_add(1).min(length)),
    });
    bounds.filter(|bounds| !bounds.is_empty()).map_or(Selection::Unsatisfiable, Selection::Part)
}

#[cfg(test)]
mod tests {
    use super::Selection::*;
    use super::*;
    use crate::message::Name;

    #[test]
    fn preconditions_come_first_and_then_the_range() {
        let file = Validators::new("2020-01-02T03:04:05.5Z".parse().unwrap(), 10);
        let (tag, time, earlier) = (&*file.etag, "Thu, 02 Jan 2020 03:04:05 GMT", "Thu, 02 Jan 2020 03:04:04 GMT");
        let listed = format!("\"other\", W/{tag}");
        let cases: [(&[(&str, &str)], _); 22] = [
            (&[("If-None-Match", &listed), ("Range", "bytes=1-")], NotModified),
            (&[("If-None-Match", "*")], NotModified),
            (&[("If-None-Match", "\"other\""), ("If-Modified-Since", time)], Whole),
            (&[("If-Modified-Since", time)], NotModified),
            (&[("If-Modified-Since", earlier)], Whole),
            (&[("If-Modified-Since", "Thu, 02 Jan 2020 03:04:06 GMT")], Whole),
            (&[("If-Modified-Since", "yesterday")], Whole),
            (&[("If-Match", &listed), ("If-None-Match", tag)], PreconditionFailed),
            (&[("If-Match", tag), ("If-Unmodified-Since", earlier)], Whole),
            (&[("If-Unmodified-Since", earlier)], PreconditionFailed),
            (&[("If-Unmodified-Since", time)], Whole),
            (&[("Range", "bytes=2-4"), ("If-Range", time)], Part(2..5)),
            (&[("Range", "bytes=50-"), ("If-Range", earlier)], Whole),
            (&[("Range", "bytes=2-18446744073709551615")], Part(2..10)),
            (&[("Range", "bytes=-3")], Part(7..10)),
            (&[("Range", "bytes=-30")], Part(0..10)),
            (&[("Range", "bytes=-0")], Unsatisfiable),
            (&[("Range", "bytes=10-")], Unsatisfiable),
            (&[("Range", "bytes=4-2")], Unsatisfiable),
            (&[("Range", "bytes=x")], Unsatisfiable),
            (&[("Range", "bytes=0-1,4-5")], Whole),
            (&[("Range", "lines=0-1")], Whole),
        ];
        for (asked, expected) in cases {
            let fields = asked.iter().map(|(name, value)| (Name::new(name), value)).collect();
            assert_eq!(file.select(&fields, 10), expected, "{asked:?}");
        }
    }
}
