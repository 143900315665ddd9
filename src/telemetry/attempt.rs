//! How a request travelled to its upstream.

use std::net::SocketAddr;
use std::rc::Rc;
use std::time::Duration;

use super::debug_log::DebugLog;

#[derive(Default)]
pub struct Attempt {
    pub upstream: Option<Rc<UpstreamLabel>>,
    /// `None` until the request has a connection.
    pub connection: Option<ConnectionUse>,
    pub retried: bool,
    /// Whether it has had to wait for an upstream that refused or ignored its connects.
    pub met_outage: bool,
    /// Whether it has gone out, and the upstream has not said that it did nothing.
    pub may_have_run: bool,
    /// Only with `--log-level debug`.
    pub debug_log: Option<Box<DebugLog>>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum ConnectionUse {
    Reused,
    /// With the time that it took to open.
    New(Duration),
}

/// An upstream as logs name it. The texts are made once for each address.
pub struct UpstreamLabel {
    /// The host and port.
    pub name: String,
    pub address: Option<String>,
}

impl UpstreamLabel {
    pub fn new(host: &str, port: u16, address: Option<SocketAddr>) -> Rc<Self> {
        Rc::new(Self { name: format!("{host}:{port}"), address: address.as_ref().map(ToString::to_string) })
    }
}

impl Attempt {
    /// Forgets the upstream that has been asked so far.
    pub fn start_over(&mut self) {
        *self = Self { debug_log: self.debug_log.take(), ..Self::default() };
    }

    /// What happened on an earlier route says nothing of this one.
    #[inline]
    pub fn begin_route(&mut self) {
        (self.retried, self.met_outage, self.may_have_run) = (false, false, false);
    }

    pub fn connect_time(&self) -> Option<Duration> {
        match self.connection? {
            ConnectionUse::New(time) => Some(time),
            ConnectionUse::Reused => None,
        }
    }
}
