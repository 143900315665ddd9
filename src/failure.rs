//! Every way in which a request can fail: who failed, in which phase, and why.

use std::error::Error;
use std::net::SocketAddr;
use std::time::Duration;

use http::StatusCode;

macro_rules! causes {
    ($($variant:ident = $code:literal, $status:literal, $side:ident, $phase:literal, $summary:literal;)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
        #[error("{}", self.summary())]
        pub enum Cause {
            $($variant),*
        }

        impl Cause {
            pub const ALL: &[Self] = &[$(Self::$variant),*];

            /// The name in logs and metrics.
            pub fn code(self) -> &'static str {
                match self { $(Self::$variant => $code),* }
            }

            /// The status to answer with, if the reply has not begun.
            pub fn status(self) -> StatusCode {
                StatusCode::from_u16(match self { $(Self::$variant => $status),* }).unwrap_or(StatusCode::BAD_GATEWAY)
            }

            pub fn side(self) -> Side {
                match self { $(Self::$variant => Side::$side),* }
            }

            pub fn phase(self) -> &'static str {
                match self { $(Self::$variant => $phase),* }
            }

            /// One line that is safe to show to anyone: it names no address.
            pub fn summary(self) -> &'static str {
                match self { $(Self::$variant => $summary),* }
            }
        }
    };
}

causes! {
    BadRequest = "bad_request", 400, Client, "request", "the request is not valid HTTP";
    BadHeader = "bad_header", 400, Client, "request", "a header field of the request is malformed";
    BadHost = "bad_host", 400, Client, "request", "the request needs exactly one valid Host";
    BadPath = "bad_path", 400, Client, "request", "the path is malformed, or climbs out of its root";
    BadFraming = "bad_framing", 400, Client, "request", "the request's length is malformed, or its transfer coding is not supported";
    TargetTooLong = "target_too_long", 414, Client, "request", "the request target is too long";
    HeadTooLarge = "head_too_large", 431, Client, "request", "the request's head is too large, or has too many fields";
    HeadTimeout = "head_timeout", 408, Client, "request", "the client did not finish its request's head in time";
    BodyTooLarge = "body_too_large", 413, Client, "request", "the request body is too large";
    NoRoute = "no_route", 404, Client, "route", "no route takes this path";
    BadName = "bad_name", 404, Client, "route", "a name in the path is not a DNS label";
    PathDenied = "path_denied", 403, Client, "route", "this path is denied";
    Configured = "configured_status", 403, Client, "route", "the configuration answers this request with this status";
    AddressDenied = "address_denied", 403, Client, "route", "this client address is not allowed";
    HttpsRequired = "https_required", 403, Client, "route", "this route takes https only";
    AuthRequired = "auth_required", 401, Client, "auth", "the request is not signed in";
    AuthDenied = "auth_denied", 403, Client, "auth", "the auth service has denied this request";
    FileNotFound = "file_not_found", 404, Client, "files", "there is no such file";
    NoIndex = "no_index", 403, Client, "files", "this folder has no index file";
    MethodNotAllowed = "method_not_allowed", 405, Client, "files", "files take GET and HEAD only";
    RateLimited = "rate_limited", 429, Client, "route", "too many requests; try again later";
    BadProxyHeader = "bad_proxy_header", 400, Client, "connection", "the connection began without a valid PROXY protocol header";
    UntrustedProxy = "untrusted_proxy", 400, Client, "connection", "a PROXY protocol header came from a peer that is not trusted";
    BadHandshake = "bad_handshake", 400, Client, "connection", "the client's TLS handshake failed";
    UploadBroken = "upload_broken", 400, Client, "upload", "the request body was malformed or cut short";
    UploadTimeout = "upload_timeout", 408, Client, "upload", "the client stopped sending its request body";
    ClientGone = "client_gone", 499, Client, "response", "the client left before the reply was complete";
    DownloadTimeout = "download_timeout", 499, Client, "response", "the client stopped reading its reply";
    Shutdown = "shutdown", 503, Router, "response", "the router stopped before the reply was complete";
    Injected = "injected", 503, Router, "route", "the configuration injects this error";
    RewriteLoop = "rewrite_loop", 500, Router, "route", "the configuration routes this request again more than 10 times";
    FileUnreadable = "file_unreadable", 500, Router, "files", "the file cannot be read";
    QueueFull = "queue_full", 503, Router, "queue", "too many requests are already waiting for the upstream";
    QueueTimeout = "queue_timeout", 503, Router, "queue", "timed out waiting for a turn at the upstream";
    MemoryExhausted = "memory_exhausted", 503, Router, "admission", "the router is short of memory; try again later";
    TooManyConnections = "too_many_connections", 503, Router, "admission", "the router is at its limit of connections; try again later";
    SpoolFull = "spool_full", 503, Router, "spool", "there is no room to store this webhook";
    SpoolUnavailable = "spool_unavailable", 503, Router, "spool", "this webhook cannot be stored";
    Evicted = "evicted", 503, Router, "response", "the router closed a stalled connection to make room";
    Overloaded = "overloaded", 502, Router, "connect", "the router is out of sockets or DNS lookups";
    Loop = "loop", 502, Router, "connect", "the upstream is the router itself";
    AuthUnavailable = "auth_unavailable", 502, Upstream, "auth", "the auth service cannot be asked";
    AuthFailed = "auth_failed", 500, Upstream, "auth", "the auth service has neither allowed nor denied this request";
    Intercepted = "upstream_error", 502, Upstream, "response", "the upstream has answered with an error";
    NameNotFound = "dns_not_found", 502, Upstream, "dns", "the upstream's name does not exist in DNS";
    DnsUnavailable = "dns_unavailable", 502, Upstream, "dns", "DNS gave no answer for the upstream's name";
    Refused = "connection_refused", 502, Upstream, "connect", "connection refused by the upstream; no pod is ready, or nothing listens on its port";
    Unreachable = "unreachable", 502, Upstream, "connect", "the upstream's network is unreachable";
    ConnectTimeout = "connect_timeout", 504, Upstream, "connect", "timed out connecting to the upstream";
    Tls = "tls_failed", 502, Upstream, "tls", "the TLS handshake with the upstream failed";
    TlsTimeout = "tls_timeout", 504, Upstream, "tls", "timed out in the TLS handshake with the upstream";
    SendTimeout = "send_timeout", 504, Upstream, "upload", "timed out sending the request to the upstream";
    ResponseTimeout = "response_timeout", 504, Upstream, "response", "timed out waiting for the upstream's reply";
    Closed = "connection_closed", 502, Upstream, "response", "the upstream closed the connection without a reply";
    Vanished = "connection_lost", 502, Upstream, "response", "the upstream vanished without closing the connection";
    BadResponse = "bad_response", 502, Upstream, "response", "the upstream's reply is not valid HTTP, or its head is too large";
    CutShort = "reply_cut_short", 502, Upstream, "body", "the upstream cut its reply short";
    Silence = "silence_timeout", 504, Upstream, "body", "timed out waiting for the reply to go on";
}

/// Who failed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Side {
    Client,
    Router,
    Upstream,
}

impl Side {
    pub fn name(self) -> &'static str {
        match self {
            Self::Client => "client",
            Self::Router => "router",
            Self::Upstream => "upstream",
        }
    }
}

/// A cause, with what only the operator should see.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{}{}{detail}", cause.summary(), if detail.is_empty() { "" } else { ": " })]
pub struct Failure {
    pub cause: Cause,
    pub address: Option<SocketAddr>,
    pub detail: Box<str>,
}

impl Failure {
    pub fn at(self, address: SocketAddr) -> Self {
        Self { address: Some(address), ..self }
    }
}

impl Cause {
    /// When to come back, for a refusal that is only for lack of room.
    pub fn retry_after(self) -> Option<Duration> {
        let lacks_room =
            matches!(self, Self::TooManyConnections | Self::MemoryExhausted | Self::QueueFull | Self::QueueTimeout);
        lacks_room.then_some(Duration::from_secs(1))
    }

    pub fn with(self, detail: impl ToString) -> Failure {
        Failure { cause: self, address: None, detail: detail.to_string().into() }
    }

    /// With the whole chain of an error as the detail.
    pub fn because(self, error: &(dyn Error + 'static)) -> Failure {
        self.with(sources(error).map(ToString::to_string).collect::<Vec<_>>().join(": "))
    }
}

impl From<Cause> for Failure {
    fn from(cause: Cause) -> Self {
        cause.with("")
    }
}

/// An error, its source, and so on.
pub fn sources<'a>(error: &'a (dyn Error + 'static)) -> impl Iterator<Item = &'a (dyn Error + 'static)> {
    std::iter::successors(Some(error), |error| (*error).source())
}
