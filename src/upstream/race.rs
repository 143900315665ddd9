//! Trying a host's addresses side by side, until one of them takes a connection.

use std::pin::pin;
use std::rc::Rc;
use std::time::Duration;

use futures_util::future::{Fuse, FusedFuture, LocalBoxFuture};
use futures_util::stream::FuturesUnordered;
use futures_util::{FutureExt, StreamExt};
use tokio::net::TcpStream;
use tokio::time::{Instant, sleep, sleep_until, timeout};

use super::dial::open;
use super::endpoint::Endpoint;
use super::origin::Origin;
use crate::budget::Descriptor;
use crate::failure::{Cause, Failure};

/// How long a socket may stay silent before others are tried as well. A deleted Service or pod drops packets.
pub const STAGGER: Duration = Duration::from_millis(250);

/// A connection, and the address that took it.
pub type Reached = (TcpStream, Rc<Endpoint>);

/// A socket that is connecting to one address.
pub struct Opening<'a> {
    pub endpoint: Rc<Endpoint>,
    pub begun: Instant,
    pub socket: LocalBoxFuture<'a, Result<TcpStream, Failure>>,
}

impl<'a> Opening<'a> {
    pub fn new(origin: &'a Origin, endpoint: Rc<Endpoint>) -> Self {
        Self { socket: open(&origin.settings, endpoint.address).boxed_local(), endpoint, begun: Instant::now() }
    }

    /// conntrack ties a SYN, and each repeat of it, to the pod that was chosen first, even once that pod is gone. Only
    /// another socket gets another choice. The first one stays open, since the host may merely be far away.
    async fn finish(self, origin: &Origin) -> (Result<TcpStream, Failure>, Rc<Endpoint>) {
        let spares = async {
            sleep_until(self.begun + STAGGER).await;
            open_spares(origin, &self.endpoint).await
        };
        let (outcome, begun) = tokio::select! {
            biased;
            outcome = self.socket => (outcome, self.begun),
            answered = spares => answered,
        };
        origin.availability.on_socket_outcome(&outcome, begun);
        (outcome, self.endpoint)
    }
}

/// Opens one socket after another until the host accepts or refuses one. It also gives the time at which that one began.
async fn open_spares(origin: &Origin, endpoint: &Endpoint) -> (Result<TcpStream, Failure>, Instant) {
    loop {
        let _permit = origin.availability.spare_sockets.acquire().await;
        let Some(_descriptor) = Descriptor::take(origin.settings.purpose) else {
            sleep(STAGGER).await;
            continue;
        };
        let begun = Instant::now();
        match timeout(STAGGER, open(&origin.settings, endpoint.address)).await {
            Ok(outcome @ (Ok(_) | Err(Failure { cause: Cause::Refused, .. }))) => return (outcome, begun),
            _ => sleep_until(begun + STAGGER).await,
        }
    }
}

/// Starts one more address each time an attempt fails or stays silent, and meanwhile asks DNS for new ones.
pub async fn race<'a>(origin: &'a Origin, first: Opening<'a>, deadline: Instant) -> Result<Reached, Failure> {
    let mut tried = vec![first.endpoint.address];
    let (mut newest, mut silent_at) = (first.endpoint.clone(), first.begun + STAGGER);
    let mut attempts: FuturesUnordered<_> = [first.finish(origin)].into_iter().collect();
    let mut lookup = pin!(Fuse::terminated());
    let mut is_lookup_due = true;
    let mut failure: Option<Failure> = None;
    loop {
        tokio::select! {
            biased;
            Some((outcome, endpoint)) = attempts.next() => match outcome {
                Ok(tcp) => return Ok((tcp, endpoint)),
                Err(error) => {
                    endpoint.on_connect_failed(&error);
                    // A refusal says more than the other family's missing route.
                    failure = failure.filter(|earlier| earlier.cause == Cause::Refused).or(Some(error));
                }
            },
            outcome = &mut lookup, if !lookup.is_terminated() => outcome?,
            () = sleep_until(deadline) => {
                let waited = humantime::format_duration(origin.settings.timeouts.connect);
                return Err(Cause::ConnectTimeout.with(format!("no answer in {waited}")).at(newest.address));
            }
            () = sleep_until(silent_at) => {
                newest.on_unreachable();
                is_lookup_due = true;
            }
        }
        silent_at = Instant::now() + STAGGER;
        if is_lookup_due && lookup.is_terminated() {
            is_lookup_due = false;
            lookup.set(origin.resolve_again().fuse());
        }
        if let Some(endpoint) = origin.untried(&tried) {
            tried.push(endpoint.address);
            newest = endpoint.clone();
            attempts.push(Opening::new(origin, endpoint).finish(origin));
        }
        if attempts.is_empty() && lookup.is_terminated() {
            return Err(failure.unwrap_or_else(|| Cause::Unreachable.into()));
        }
    }
}
