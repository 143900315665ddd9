//! Request text stays text: nothing that a client sends can end a field or a line.

use std::io::Write;

/// Whether no format needs to escape anything.
#[inline]
fn is_plain(text: &[u8]) -> bool {
    !crate::scan::any(text, needs_escape)
}

#[inline]
fn needs_escape(byte: u8) -> bool {
    !(b' '..=b'~').contains(&byte) | (byte == b'"') | (byte == b'\\')
}

/// As nginx escapes its log: `\xNN`.
#[inline]
pub fn write_hex_escaped(out: &mut Vec<u8>, text: &[u8]) {
    if is_plain(text) { out.extend_from_slice(text) } else { write_with_hex_escapes(out, text) }
}

#[cold]
fn write_with_hex_escapes(out: &mut Vec<u8>, text: &[u8]) {
    for &byte in text {
        if needs_escape(byte) { write!(out, "\\x{byte:02X}").unwrap_or_default() } else { out.push(byte) }
    }
}

/// A JSON string, with its quotes.
#[inline]
pub fn write_json(out: &mut Vec<u8>, text: &[u8]) {
    if is_plain(text) {
        out.push(b'"');
        out.extend_from_slice(text);
        out.push(b'"');
    } else {
        write_escaped_json(out, text);
    }
}

#[cold]
fn write_escaped_json(out: &mut Vec<u8>, text: &[u8]) {
    // JSON allows these raw, but terminals act on them and some log readers end a line at them.
    let is_unsafe = |next: char| matches!(next, '\u{7f}'..='\u{9f}' | '\u{2028}' | '\u{2029}');
    let text = String::from_utf8_lossy(text).replace(is_unsafe, "\u{fffd}");
    // Writing to a vector cannot fail.
    serde_json::to_writer(out, &text).unwrap_or_default();
}
