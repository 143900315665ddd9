//! Masking credentials in requests and replies that a person is about to read. `redact` does it for logs.
//!
//! It goes by the rule in `secret`, and by a few well-known shapes. What it leaves alone stays byte for byte as it was.

use std::borrow::Cow;
use std::sync::LazyLock;

use regex::bytes::{Captures, Regex};

use super::redact::redact;
use super::secret::{MASK, is_secret, is_secret_parameter};

/// How often text may be wrapped in a JSON string or a form's field, and still be looked into.
const MAX_NESTING: usize = 3;

fn pattern(text: &str) -> Regex {
    Regex::new(text).expect("the pattern is a constant")
}

/// The tokens of JSON. Any text is a row of them, so JSON that is cut off, or that sits in an event stream, is read too.
static JSON_TOKEN: LazyLock<Regex> =
    LazyLock::new(|| pattern(r#"(?-u)"(?:[^"\\\n]|\\.?)*"?|[{}\[\],:]|\s+|[^"{}\[\],:\s]+"#));

/// What is a credential under any name: a JWT, a bearer token and a private key.
static SHAPES: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"(?x-u) \beyJ[\w-]{8,}\.[\w.-]*
        | (\bBearer\x20|\bbearer\.authorization\.k8s\.io\.) [\w.~+/-]{16,}=*
        | (-----BEGIN[A-Z\x20]*PRIVATE\x20KEY-----) [\w+/=\s\\]+",
    )
});

/// The head of a part of `multipart/form-data`, with the field's name.
static PART_HEAD: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r#"(?i-u)content-disposition: *form-data; *name=("[^"\r\n]*"|[^;\s]*)[^\n]*\n(?:[^\r\n]+\r\n)*\r\n"#)
});

/// One line that starts as `name=`, or text that comes to an `&name=` before anything of JSON or HTML. The padding of
/// base64 is no such thing, and neither is a URL's query.
static FORM: LazyLock<Regex> =
    LazyLock::new(|| pattern(r#"(?-u)^(?:[^\s"{<?=]+=(?:[^=\r\n][^\r\n]*)?\s*$|[^"{<?]*&[^\s"=&]+=)"#));

/// A header's value, given its name in lower case. A webhook's signature stays, since it gives no secret away.
pub fn header(name: &str, value: &[u8]) -> Vec<u8> {
    let cookie = |pair: &[u8]| [&pair[..pair.iter().position(|it| *it == b'=').map_or(0, |at| at + 1)], MASK].concat();
    match name {
        _ if value.is_empty() => Vec::new(),
        "cookie" => value.split(|byte| *byte == b';').map(cookie).collect::<Vec<_>>().join(&b';'),
        "set-cookie" => {
            let (pair, attributes) = value.split_at(value.iter().position(|it| *it == b';').unwrap_or(value.len()));
            [&cookie(pair), attributes].concat()
        }
        "authorization" | "proxy-authorization" => {
            let scheme = value.iter().position(|it| !it.is_ascii_alphabetic()).filter(|at| value[*at] == b' ');
            [&value[..scheme.map_or(0, |at| at + 1)], MASK].concat()
        }
        _ if is_secret(name.as_bytes(), value) => MASK.into(),
        _ => text(&redact(value), 0),
    }
}

/// A request's target. Unlike `redact`, this is too slow for every line of a log.
pub fn url(target: &[u8]) -> Vec<u8> {
    by_shape(&redact(target))
}

/// A body, or its start. It understands JSON and forms, whatever the `Content-Type` claims.
pub fn body(bytes: &[u8]) -> Vec<u8> {
    text(&multipart(bytes), 0)
}

pub fn json_tokens(text: &[u8]) -> impl Iterator<Item = &[u8]> {
    JSON_TOKEN.find_iter(text).map(|found| found.as_bytes())
}

fn text(bytes: &[u8], nesting: usize) -> Vec<u8> {
    let by_name = match nesting {
        MAX_NESTING.. => bytes.into(),
        _ if FORM.is_match(bytes) => form(bytes, nesting),
        _ => json(bytes, nesting),
    };
    by_shape(&by_name)
}

fn by_shape(bytes: &[u8]) -> Vec<u8> {
    let keeping_label = |found: &Captures<'_>| {
        let label = found.get(1).or(found.get(2)).map_or(&[][..], |label| label.as_bytes());
        [label, MASK].concat()
    };
    SHAPES.replace_all(bytes, keeping_label).into()
}

fn form(bytes: &[u8], nesting: usize) -> Vec<u8> {
    let field = |pair: &[u8]| {
        let Some((_, value)) = form_urlencoded::parse(pair).next().filter(|(_, value)| !value.is_empty()) else {
            return pair.to_vec();
        };
        let (name, value) = (pair.split(|byte| *byte == b'=').next().unwrap_or_default(), value.as_bytes());
        let masked = if is_secret_parameter(name, value) { MASK.into() } else { nested(value, nesting) };
        if masked == value {
            return pair.to_vec();
        }
        [name, b"=", form_urlencoded::byte_serialize(&masked).collect::<String>().as_bytes()].concat()
    };
    bytes.split(|byte| *byte == b'&').map(field).collect::<Vec<_>>().join(&b'&')
}

/// The value of a form's field or of a JSON string.
fn nested(value: &[u8], nesting: usize) -> Vec<u8> {
    let is_link = value.starts_with(b"/") || memchr::memmem::find(value, b"://").is_some();
    // A database's connection string has parameters like a link's, with semicolons between them.
    let has_parameters = (is_link || value.contains(&b';')) && !value.contains(&b'"');
    text(&if has_parameters { redact(value) } else { value.into() }, nesting + 1)
}

/// Where a walk through JSON is.
#[derive(Clone, Copy)]
enum Position<'a> {
    Open,
    AfterString(&'a [u8]),
    /// Before the value of this name.
    AfterColon(&'a [u8]),
    /// In the value of a secret name, within this many brackets.
    InSecret(usize),
}

fn json(bytes: &[u8], nesting: usize) -> Vec<u8> {
    let (mut out, mut position) = (Vec::with_capacity(bytes.len()), Position::Open);
    let mut tokens = json_tokens(bytes).peekable();
    // Kubernetes writes `{"name": "PASSWORD", "value": "…"}`, where one member names the other.
    let mut name_of_value = None;
    while let Some(token) = tokens.next() {
        let is_name = tokens.peek().is_some_and(|next| *next == b":");
        let mut shown = Cow::from(token);
        if matches!(position, Position::AfterColon(name) if is_secret(name, token)) {
            position = Position::InSecret(0);
        }
        match (position, token) {
            (Position::AfterColon(b"\"name\""), [b'"', ..]) => name_of_value = Some(token),
            (_, b"{" | b"}") => name_of_value = None,
            _ => {}
        }
        position = match (position, token) {
            _ if token.trim_ascii().is_empty() => position,
            (Position::AfterString(name @ b"\"value\""), b":") => Position::AfterColon(name_of_value.unwrap_or(name)),
            (Position::AfterString(name), b":") => Position::AfterColon(name),
            (Position::InSecret(depth), b"{" | b"[") => Position::InSecret(depth + 1),
            (Position::InSecret(0 | 1), b"}" | b"]") => Position::Open,
            (Position::InSecret(depth), b"}" | b"]") => Position::InSecret(depth - 1),
            (Position::InSecret(depth), _) => {
                let is_value = matches!(token, [b'"' | b'-' | b'0'..=b'9', ..]) && (depth == 0 || !is_name);
                if is_value && token != b"\"\"" {
                    shown = [b"\"", MASK, b"\""].concat().into();
                }
                if depth == 0 { Position::Open } else { position }
            }
            (_, [b'"', ..]) => {
                shown = json_string(token, nesting);
                Position::AfterString(token)
            }
            _ => Position::Open,
        };
        out.extend_from_slice(&shown);
    }
    out
}

/// A string can hold a URL, a form or more JSON.
fn json_string(token: &[u8], nesting: usize) -> Cow<'_, [u8]> {
    let closed = || serde_json::from_slice::<String>(&[token, b"\""].concat());
    let Ok(value) = serde_json::from_slice::<String>(token).or_else(|_| closed()) else { return redact(token) };
    let masked = nested(value.as_bytes(), nesting);
    if masked == value.as_bytes() {
        return token.into();
    }
    serde_json::Value::from(String::from_utf8_lossy(&masked)).to_string().into_bytes().into()
}

fn multipart(bytes: &[u8]) -> Vec<u8> {
    let (mut out, mut rest) = (Vec::with_capacity(bytes.len()), bytes);
    while let Some(head) = PART_HEAD.captures(rest) {
        let (before, after) = rest.split_at(head.get_match().end());
        out.extend_from_slice(before);
        rest = after;
        let (value, after_value) = after.split_at(memchr::memmem::find(after, b"\r\n--").unwrap_or(after.len()));
        if is_secret_parameter(&head[1], value) {
            out.extend_from_slice(MASK);
            rest = after_value;
        }
    }
    out.extend_from_slice(rest);
    out
}
