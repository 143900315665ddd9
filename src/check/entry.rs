//! What one line of an access log says about its request.

use std::borrow::Cow;
use std::net::IpAddr;

use http::Method;
use serde::Deserialize;

#[derive(Clone, Copy, PartialEq)]
pub enum Format {
    /// nginx's `main` or `combined`, which the router writes too.
    Main,
    Json,
    Pretty,
}

pub struct Entry {
    pub format: Format,
    pub method: Method,
    /// As the client sent it, without the log's escapes.
    pub target: Vec<u8>,
    pub status: u16,
    pub protocol: Option<String>,
    pub client: Option<IpAddr>,
    pub host: Option<String>,
    pub user_agent: Option<String>,
    pub referer: Option<String>,
    pub forwarded_for: Option<String>,
}

impl Entry {
    /// `None` if the line is not a request's.
    pub fn parse(line: &[u8]) -> Option<Self> {
        // Every format escapes a carriage return. A raw one means that the log ends its lines with CR alone, and reading
        // only the first of them would hide all the others.
        if line.contains(&b'\r') {
            return None;
        }
        let line = String::from_utf8_lossy(line);
        let line = without_kubectl_prefixes(&line);
        if line.starts_with('{') { parse_json(line) } else { parse_main(line).or_else(|| parse_pretty(line)) }
    }

    fn new(format: Format, method: &str, target: Vec<u8>, status: u16) -> Option<Self> {
        let method = method.parse().ok().filter(|_| (100..600).contains(&status))?;
        let (protocol, client, host, user_agent, referer, forwarded_for) = Default::default();
        Some(Self { format, method, target, status, protocol, client, host, user_agent, referer, forwarded_for })
    }

    /// With `main`, the router follows the line of a request that failed with a JSON line about the same request.
    pub fn repeats(&self, previous: &Self) -> bool {
        (previous.format, self.format) == (Format::Main, Format::Json)
            && self.status == previous.status
            && self.method == previous.method
            && self.target == previous.target
    }

    /// No log has `Content-Type`, so a native gRPC call is known by its shape: a POST to `/package.Service/Method` that
    /// did not come over HTTP/1.
    pub fn is_grpc(&self) -> bool {
        let mut segments = self.target.split(|byte| *byte == b'/');
        self.method == Method::POST
            && !self.protocol.as_ref().is_some_and(|protocol| protocol.starts_with("HTTP/1"))
            && segments.nth(1).is_some_and(|service| service.contains(&b'.'))
            && segments.count() == 1
    }
}

/// `kubectl logs` puts `[pod/name/container]` first with `--prefix`, and then the time with `--timestamps`.
fn without_kubectl_prefixes(line: &str) -> &str {
    let line = line.strip_prefix('[').and_then(|rest| rest.split_once("] ")).map_or(line, |(_, rest)| rest);
    let is_time = |word: &str| word.contains('T') && word.parse::<jiff::Timestamp>().is_ok();
    line.split_once(' ').filter(|(word, _)| is_time(word)).map_or(line, |(_, rest)| rest)
}

/// `client - user [time] "GET /path HTTP/1.1" 200 512 "referer" "user agent" "forwarded for"`. A quote within a field is
/// always escaped as `\x22`, so quotes divide the line.
fn parse_main(line: &str) -> Option<Entry> {
    let mut parts = line.split('"');
    let start = parts.next().filter(|start| start.ends_with("] "))?;
    let (method, rest) = parts.next()?.split_once(' ')?;
    let (target, protocol) = rest.rsplit_once(' ').filter(|(_, protocol)| protocol.starts_with("HTTP/"))?;
    let status = parts.next()?.split_ascii_whitespace().next()?.parse().ok()?;
    let mut quoted = parts.step_by(2);
    let mut header = || {
        let value = quoted.next().filter(|value| *value != "-")?;
        Some(String::from_utf8_lossy(&unescape(value)).into_owned())
    };
    Some(Entry {
        protocol: Some(protocol.into()),
        client: start.split(' ').find_map(|word| word.parse().ok()),
        referer: header(),
        user_agent: header(),
        forwarded_for: header(),
        ..Entry::new(Format::Main, method, unescape(target.trim_matches(' ')), status)?
    })
}

/// `10:00:00 200     0.5 ms  GET    /path  -> route at address, 371 B`
fn parse_pretty(line: &str) -> Option<Entry> {
    let (request, _) = line.split_once("  -> ")?;
    let words: Vec<&str> = request.split_ascii_whitespace().take(7).collect();
    let [_time, status, _duration, "ms", method, target] = words[..] else { return None };
    Entry::new(Format::Pretty, method, unescape(target), status.parse().ok()?)
}

fn parse_json(line: &str) -> Option<Entry> {
    #[derive(Deserialize)]
    struct Fields<'a> {
        #[serde(borrow)]
        method: Cow<'a, str>,
        path: String,
        status: u16,
        protocol: Option<String>,
        client: Option<String>,
        host: Option<String>,
        user_agent: Option<String>,
        referer: Option<String>,
        forwarded_for: Option<String>,
    }
    let Fields { method, path, status, protocol, client, host, user_agent, referer, forwarded_for } =
        serde_json::from_str(line).ok()?;
    let client = client.and_then(|client| client.parse().ok());
    let entry = Entry::new(Format::Json, &method, path.into_bytes(), status)?;
    Some(Entry { protocol, client, host, user_agent, referer, forwarded_for, ..entry })
}

/// Undoes nginx's `\xHH`.
fn unescape(text: &str) -> Vec<u8> {
    let mut pieces = text.split('\\');
    let mut bytes = Vec::from(pieces.next().unwrap_or_default());
    for piece in pieces {
        let digits = piece.strip_prefix('x').and_then(|rest| rest.split_at_checked(2));
        let escaped = digits.and_then(|(digits, rest)| Some((u8::from_str_radix(digits, 16).ok()?, rest)));
        let (byte, rest) = escaped.unwrap_or((b'\\', piece));
        bytes.push(byte);
        bytes.extend_from_slice(rest.as_bytes());
    }
    bytes
}
