//! A request's path in the forms that matter: the one that is routed, the one that is sent on, and those that an
//! upstream might read into it.

use std::borrow::Cow;
use std::ops::Range;

use smallvec::SmallVec;

use crate::config::Config;
use crate::scan;

/// Which escapes are decoded before a path is routed.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Decoding {
    /// Those that hide no delimiter and no control, so `a%2Fb` is one segment.
    Harmless,
    /// All but that of `%`, as in nginx.
    Full,
}

impl Decoding {
    #[inline]
    pub fn of(config: &Config) -> Self {
        if config.decode_paths { Self::Full } else { Self::Harmless }
    }

    fn decodes(self, decoded: char) -> bool {
        match self {
            Self::Full => decoded != '%',
            // These are the unreserved characters, and what configurations write as plain text.
            Self::Harmless if decoded.is_ascii() => decoded.is_ascii_alphanumeric() || "-._~ ".contains(decoded),
            Self::Harmless => !decoded.is_control(),
        }
    }

    /// What a regex sees of a normal path. nginx's see each byte as it is, so `.` matches `%25`, and `%` misses `%FF`.
    #[inline]
    pub fn tested(self, normal: &[u8]) -> Cow<'_, [u8]> {
        match self {
            Self::Full if normal.contains(&b'%') => percent_encoding::percent_decode(normal).into(),
            Self::Full | Self::Harmless => normal.into(),
        }
    }

    /// One spelling for each byte. Configured paths go through this too, so that they compare equal to requests.
    pub fn apply(self, path: &str) -> String {
        let mut out = String::with_capacity(path.len());
        let mut at = 0;
        while let Some((unit, width)) = unit(path, at, self) {
            match unit {
                Unit::Plain(plain) => out.push(plain),
                Unit::Escaped(byte) => out.push_str(percent_encoding::percent_encode_byte(byte)),
            }
            at += width;
        }
        out
    }
}

#[derive(Debug)]
pub struct Path<'a> {
    /// Some escapes decoded and the others in upper case, dot segments resolved and slashes merged.
    normal: Cow<'a, str>,
    /// The client's own bytes, with only dot segments resolved.
    sent: Cow<'a, str>,
    /// With its dot segments. A template can send this on as part of the request's URI.
    raw: &'a str,
    clean: bool,
    decoding: Decoding,
}

impl<'a> Path<'a> {
    /// `None` if the path is not absolute, has a malformed escape or a NUL, or climbs above the root.
    #[inline]
    pub fn parse(raw: &'a str, decoding: Decoding) -> Option<Self> {
        if is_clean(raw.as_bytes()) {
            return Some(Self { normal: raw.into(), sent: raw.into(), raw, clean: true, decoding });
        }
        Self::parse_slowly(raw, decoding)
    }

    fn parse_slowly(raw: &'a str, decoding: Decoding) -> Option<Self> {
        let bad_escape = |(at, _)| escape_at(raw.as_bytes(), at).is_none_or(|byte| byte == 0);
        if !raw.starts_with('/') || raw.match_indices('%').any(bad_escape) {
            return None;
        }
        // Where an escaped slash ends a segment, it must do so for `..` too, or the path that is routed would be another.
        let has_dots = || decoding.apply(raw).split('/').any(|it| it == "." || it == "..");
        let sent = match decoding == Decoding::Full && has_dots() {
            true => resolve_dots(&raw.replace("%2F", "/").replace("%2f", "/"))?.into_owned().into(),
            false => resolve_dots(raw)?,
        };
        let normal = merge_slashes(&decoding.apply(&sent));
        Some(Self { normal: normal.into(), sent, raw, clean: false, decoding })
    }

    pub fn normal(&self) -> &str {
        &self.normal
    }

    /// Whether every form and reading of the path is the same.
    pub fn is_clean(&self) -> bool {
        self.clean
    }

    pub fn decoding(&self) -> Decoding {
        self.decoding
    }

    /// The normal form, as a regex sees it.
    #[inline]
    pub fn tested(&self) -> Cow<'_, [u8]> {
        if self.clean { self.normal.as_bytes().into() } else { self.decoding.tested(self.normal.as_bytes()) }
    }

    /// The range of the normal form that a range of the tested one stands for.
    #[inline]
    pub fn normal_range(&self, tested: Range<usize>) -> Range<usize> {
        if self.clean || self.decoding == Decoding::Harmless {
            return tested;
        }
        let step = |at: usize, _| at + if self.normal.as_bytes().get(at) == Some(&b'%') { 3 } else { 1 };
        let start = (0..tested.start).fold(0, step);
        start..tested.fold(start, step)
    }

    pub fn sent(&self) -> &str {
        &self.sent
    }

    /// With every escape decoded but that of `%`, and what this uncovers resolved.
    pub fn decoded(&self) -> Cow<'_, str> {
        if self.clean {
            return self.normal().into();
        }
        let decoded = decode_fully(&self.normal);
        merge_slashes(&resolve_dots(&decoded).unwrap_or(decoded.as_str().into())).into()
    }

    /// Whether dot segments were resolved, so that the path to send is no longer the client's.
    pub fn was_changed(&self) -> bool {
        matches!(self.sent, Cow::Owned(_))
    }

    /// The client's bytes for a range of the normal form. Slashes that are repeated where it starts are merged: the argo
    /// CLI joins a base path and `/api` that way, and once the base is stripped, Go would redirect `//api`.
    pub fn sent_part(&self, range: Range<usize>) -> Cow<'_, [u8]> {
        if self.clean {
            return self.sent.as_bytes().get(range).unwrap_or_default().into();
        }
        let end = if range.end == self.normal.len() { self.sent.len() } else { self.sent_offset(range.end) };
        let mut start = self.sent_offset(range.start);
        let slash_at = |at| match unit(&self.sent, at, self.decoding) {
            Some((Unit::Plain('/'), width)) if at < end => Some(width),
            _ => None,
        };
        let keeps_one = self.normal.as_bytes().get(range.start) == Some(&b'/');
        while let Some(width) = slash_at(start).filter(|width| !keeps_one || slash_at(start + width).is_some()) {
            start += width;
        }
        match self.sent.as_bytes().get(start..end).unwrap_or_default() {
            // The text in front of the part may be a host, which only a plain slash ends.
            [b'%', _, _, rest @ ..] if keeps_one => [b"/", rest].concat().into(),
            part => part.into(),
        }
    }

    fn sent_offset(&self, wanted: usize) -> usize {
        let (mut at, mut normal, mut follows_slash) = (0, 0, false);
        while let Some((unit, width)) = unit(&self.sent, at, self.decoding).filter(|_| normal < wanted) {
            normal += match unit {
                Unit::Plain('/') if follows_slash => 0,
                // A regex may stop between the bytes of a character.
                Unit::Plain(plain) if wanted < normal + plain.len_utf8() => {
                    return at + (wanted - normal) * width / plain.len_utf8();
                }
                Unit::Plain(plain) => plain.len_utf8(),
                Unit::Escaped(_) => 3,
            };
            (at, follows_slash) = (at + width, matches!(unit, Unit::Plain('/')));
        }
        at
    }

    /// The other paths that an upstream may take this one for. It may decode every escape, drop `;parameters`, do both
    /// in either order, and resolve the dot segments that this uncovers, or not. `None` if a reading leaves the root.
    #[inline]
    pub fn other_readings(&self) -> Option<Vec<String>> {
        let mut readings = Vec::new();
        if self.clean {
            return Some(readings);
        }
        let mut add = |path: &str| {
            let reading = merge_slashes(path);
            if reading != self.normal && !readings.contains(&reading) {
                readings.push(reading);
            }
        };
        if self.normal.contains(['%', ';']) {
            for text in self.unresolved_readings(&self.sent) {
                add(&resolve_dots(&text)?);
                add(&text);
            }
        }
        // To us, `..` may have taken away all of `a%2Fb`. An upstream that gets the raw path would keep the `a`.
        if self.was_changed() {
            for text in self.unresolved_readings(self.raw) {
                add(&resolve_dots(&text)?);
            }
        }
        Some(readings)
    }

    fn unresolved_readings(&self, path: &str) -> [String; 4] {
        let (decoded, bare) = (decode_fully(path), self.decoding.apply(&drop_parameters(path)));
        [drop_parameters(&decoded), decode_fully(&bare), decoded, bare]
    }
}

/// Whether every form of the path is the same.
#[inline]
fn is_clean(path: &[u8]) -> bool {
    let is_odd = |before: u8, byte: u8| {
        (byte == b'%')
            | (byte == b';')
            | !byte.is_ascii_graphic()
            | ((before == b'/') & ((byte == b'/') | (byte == b'.')))
    };
    path.starts_with(b"/") && !scan::any_pair(path, is_odd)
}

fn escape_at(path: &[u8], at: usize) -> Option<u8> {
    let &[b'%', high, low] = path.get(at..at + 3)? else { return None };
    u8::try_from(char::from(high).to_digit(16)? * 16 + char::from(low).to_digit(16)?).ok()
}

enum Unit {
    Plain(char),
    Escaped(u8),
}

/// What stands at `at` in the canonical form, and how many bytes spell it.
fn unit(path: &str, at: usize, decoding: Decoding) -> Option<(Unit, usize)> {
    let first = path.get(at..)?.chars().next()?;
    let Some(byte) = escape_at(path.as_bytes(), at) else {
        return Some((if first == '%' { Unit::Escaped(b'%') } else { Unit::Plain(first) }, first.len_utf8()));
    };
    let bytes: SmallVec<[u8; 4]> = (0..4).map_while(|index| escape_at(path.as_bytes(), at + 3 * index)).collect();
    let decoded =
        bytes.utf8_chunks().next().and_then(|chunk| chunk.valid().chars().next()).filter(|it| decoding.decodes(*it));
    Some(decoded.map_or((Unit::Escaped(byte), 3), |decoded| (Unit::Plain(decoded), 3 * decoded.len_utf8())))
}

/// Part of a normal path, as it can stand in a `Location`. Browsers would read a backslash as a slash.
pub fn escape(normal: &str) -> Cow<'_, str> {
    const UNSAFE: &percent_encoding::AsciiSet = &percent_encoding::CONTROLS.add(b' ').add(b'\\').add(b'?').add(b'#');
    percent_encoding::utf8_percent_encode(normal, UNSAFE).into()
}

/// A decoded path, as it can stand in a target.
pub fn escape_reading(reading: &str) -> Cow<'_, str> {
    const UNSAFE: &percent_encoding::AsciiSet =
        &percent_encoding::CONTROLS.add(b' ').add(b'?').add(b'#').add(b'<').add(b'>').add(b'`');
    percent_encoding::utf8_percent_encode(reading, UNSAFE).into()
}

/// Decodes every escape that could change how a path splits or matches.
pub fn decode_fully(path: &str) -> String {
    Decoding::Full.apply(path)
}

fn drop_parameters(path: &str) -> String {
    path.split('/').map(|segment| segment.split(';').next().unwrap_or_default()).collect::<Vec<_>>().join("/")
}

pub fn merge_slashes(path: &str) -> String {
    let mut out = String::with_capacity(path.len());
    for next in path.chars() {
        if next != '/' || !out.ends_with('/') {
            out.push(next);
        }
    }
    out
}

/// 1 for `.` and 2 for `..`, however they are spelt; otherwise 0.
fn dots(segment: &str) -> usize {
    let is = |spellings: &[&str]| spellings.iter().any(|spelling| segment.eq_ignore_ascii_case(spelling));
    if is(&["..", ".%2e", "%2e.", "%2e%2e"]) { 2 } else { usize::from(is(&[".", "%2e"])) }
}

fn resolve_dots(path: &str) -> Option<Cow<'_, str>> {
    if path.split('/').all(|segment| dots(segment) == 0) {
        return Some(path.into());
    }
    let mut kept = Vec::new();
    for segment in path.split('/').skip(1) {
        match dots(segment) {
            0 => kept.push(segment),
            1 => {}
            // Slashes are merged before routing, so `..` passes over empty segments.
            _ => while kept.pop()?.is_empty() {},
        }
    }
    if path.rsplit('/').next().is_some_and(|last| dots(last) > 0) {
        kept.push("");
    }
    Some(format!("/{}", kept.join("/")).into())
}
