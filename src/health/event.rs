//! One thing that went wrong, and what to tell the operator about it.

use std::time::Duration;

use super::history::{Outcome, SLOW};
use super::verdict::{Health, Reason, Verdict};
use crate::clock::Moment;
use crate::failure::{Cause, Failure};

const BUSY: &str = "The service is slower than its traffic. Check it, or the route's concurrency.";
const FLOOD: &str = "Look for a flood in the log. If the traffic is real, add memory or replicas.";

/// A code, its title, and where to look. Most codes are those of `failure.rs`.
const WORDING: &[(&str, &str, &str)] = &[
    ("no_answer", "No answer", "The service takes requests, but answers none. Look for a deadlock or a full pool."),
    ("slow", "Slow replies", "The time goes to the service, or to what it waits for."),
    ("health_check", "Health check fails", "Check the service, and the route's healthCheck path."),
    ("address_out", "An address is out", "Check that replica. It gets a request now and then, to see if it is back."),
    ("dns_stale", "DNS answer is stale", "Check the cluster's DNS pods. The last addresses stay in use meanwhile."),
    ("upstream_error", "Error reply", "The service itself gave this status, so its log should say why."),
    ("dns_not_found", "Name not in DNS", "Check the Service's name and namespace, and that it is installed."),
    ("dns_unavailable", "DNS not answering", "Check the cluster's DNS pods, and any NetworkPolicy on port 53."),
    ("connection_refused", "Connection refused", "The Service may have no ready pod, or nothing listens on this port."),
    ("unreachable", "Unreachable", "There is no way from the router to this upstream."),
    ("connect_timeout", "Connect timed out", "Packets are dropped. Check the Service's port and any NetworkPolicy."),
    ("tls_failed", "TLS failed", "Check that the port speaks TLS, and that the route trusts its certificate."),
    ("tls_timeout", "TLS timed out", "The port accepts connections, but does not finish the handshake."),
    ("send_timeout", "Upload timed out", "The service stopped reading the request."),
    ("response_timeout", "Reply timed out", "The service took the request, but did not answer in time."),
    ("silence_timeout", "Stream timed out", "The service began its reply, and then fell silent."),
    ("connection_closed", "Closed without a reply", "The service may have crashed, or this port may expect TLS."),
    ("bad_response", "Invalid reply", "This port may not speak HTTP, or may expect TLS."),
    ("reply_cut_short", "Reply cut short", "The service may have restarted during its reply."),
    ("connection_lost", "Upstream vanished", "Its pod or node went away without closing the connection."),
    ("error_status", "Error status", ""),
    ("client_gone", "Client gave up", ""),
    ("queue_full", "Queue full", BUSY),
    ("queue_timeout", "Waited too long", BUSY),
    ("memory_exhausted", "Short of memory", FLOOD),
    ("evicted", "Closed to free memory", FLOOD),
    ("too_many_connections", "Too many connections", "Check the limits on connections and descriptors."),
    ("spool_full", "Spool full", "Drop what has failed with `spool drop`, or raise `spool.maxSize`."),
    ("spool_unavailable", "Spool unavailable", "The log says what is wrong with its store or its disk."),
    ("auth_unavailable", "Auth service down", "Check the service that the route's forwardAuth names."),
    ("auth_failed", "Auth service failed", "It answered with neither 2xx, 401 nor 403, so its log should say why."),
    ("injected", "Injected error", "The route has a fault setting."),
    ("overloaded", "Router overloaded", "Check the limit on file descriptors, and the number of replicas."),
    ("loop", "Routing loop", "The upstream's address is the router's own."),
];

fn wording(code: &str) -> Option<&'static (&'static str, &'static str, &'static str)> {
    WORDING.iter().find(|(known, ..)| *known == code)
}

/// A few words for a cause's code.
pub fn title(code: &str) -> String {
    let capitalised = |(at, letter): (usize, char)| if at == 0 { letter.to_ascii_uppercase() } else { letter };
    match wording(code) {
        Some((_, title, _)) => (*title).into(),
        None => code.replace('_', " ").char_indices().map(capitalised).collect(),
    }
}

#[derive(Clone, Debug)]
pub struct HealthEvent {
    pub(super) outcome: Outcome,
    code: &'static str,
    message: String,
    at: Moment,
}

impl HealthEvent {
    fn new(outcome: Outcome, code: &'static str, message: String) -> Self {
        Self { outcome, code, message, at: Moment::now() }
    }

    pub fn of(failure: &Failure) -> Self {
        let outcome = match (failure.cause, failure.cause.phase()) {
            (Cause::ResponseTimeout | Cause::SendTimeout, _) => Outcome::Timeout,
            (_, "dns" | "connect" | "tls") => Outcome::Unreachable,
            (_, "body") => Outcome::Cut,
            _ => Outcome::Error,
        };
        Self::new(outcome, failure.cause.code(), failure.to_string())
    }

    pub fn failed_check(problem: &str) -> Self {
        Self::new(Outcome::Unreachable, "health_check", problem.into())
    }

    /// The upstream's own 5xx.
    pub(super) fn error_reply(status: http::StatusCode) -> Self {
        Self::new(Outcome::Error, Cause::Intercepted.code(), format!("it answered {status}"))
    }

    pub(super) fn no_answer() -> Self {
        Self::new(Outcome::StillWaiting, "no_answer", "it has kept clients waiting, and answered none since".into())
    }

    pub(super) fn slow(slow: u64, requests: u64, at: Moment) -> Self {
        let message = format!("{slow} of the last {requests} requests waited over {} s", SLOW.as_secs());
        Self { at, ..Self::new(Outcome::Reply, "slow", message) }
    }

    /// The balancer no longer uses an address.
    pub(super) fn address_out(condition: &str) -> Self {
        Self::new(Outcome::Unreachable, "address_out", format!("it is {}", condition.replace('_', " ")))
    }

    pub(super) fn stale_answer(expired_for: Duration) -> Self {
        Self::new(Outcome::Error, "dns_stale", format!("its DNS answer expired {} s ago", expired_for.as_secs()))
    }

    /// This event as the reason for a state.
    pub(super) fn verdict(&self, state: Health) -> Verdict {
        let reason = Reason {
            cause: self.code.into(),
            title: title(self.code),
            message: self.message.clone(),
            advice: wording(self.code).map_or("", |(.., advice)| advice).into(),
            age_ms: Moment::now().millis_since(self.at),
        };
        Verdict { state, reason: Some(reason.into()) }
    }
}
