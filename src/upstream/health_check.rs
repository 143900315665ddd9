//! Asking each address of a host whether it is well. One worker does this for all.

use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use http::StatusCode;
use tokio::time::{Instant, MissedTickBehavior, interval, timeout_at};

use super::dial::{open, secure};
use super::endpoint::Endpoint;
use super::http1::{self, Connection};
use super::origin::Origin;
use super::request::{Protocol, Request};
use super::settings::Settings;
use crate::budget::{Descriptor, Purpose};
use crate::config::HealthCheck;
use crate::failure::{Cause, Failure, Side};
use crate::health::{Condition, HealthEvent};
use crate::message::{RequestHead, name};

/// Runs until it is dropped.
pub async fn check_health(settings: Arc<Settings>, check: HealthCheck) {
    let origin = Origin::fixed(&settings);
    let mut rounds = interval(check.interval.0);
    rounds.set_missed_tick_behavior(MissedTickBehavior::Delay);
    loop {
        rounds.tick().await;
        if origin.resolve().await.is_ok() {
            join_all(origin.endpoints().into_iter().map(|endpoint| check_one(&origin, endpoint, &check))).await;
        }
    }
}

async fn check_one(origin: &Origin, endpoint: Rc<Endpoint>, check: &HealthCheck) {
    let deadline = Instant::now() + check.timeout.0;
    let answer = timeout_at(deadline, ask(origin, &endpoint, check.path.0.as_str(), deadline)).await;
    let problem = match answer.unwrap_or_else(|_| Err(Cause::ResponseTimeout.into())) {
        Ok(status) => (status.as_u16() >= 400).then(|| format!("it answered {status}")),
        // The router's own trouble says nothing of the upstream.
        Err(failure) if failure.cause.side() == Side::Router => return,
        Err(failure) => Some(failure.to_string()),
    };
    let has_changed = endpoint.health.on_checked(problem.is_none());
    match &problem {
        None => {
            endpoint.health.stats.on_check_passed();
            origin.health.stats.on_check_passed();
        }
        Some(problem) if endpoint.health.condition() == Condition::Down => {
            endpoint.health.stats.on_failed(&HealthEvent::failed_check(problem), Duration::ZERO);
        }
        Some(_) => {}
    }
    if has_changed {
        let (upstream, address) = (&endpoint.label.name, endpoint.address);
        match problem {
            Some(error) => tracing::warn!(upstream, %address, error, "an address fails its health check"),
            None => tracing::info!(upstream, %address, "an address passes its health check again"),
        }
    }
}

async fn ask(origin: &Origin, endpoint: &Endpoint, path: &str, deadline: Instant) -> Result<StatusCode, Failure> {
    let descriptor = Descriptor::take(Purpose::Essential).ok_or(Cause::TooManyConnections)?;
    let stream = secure(origin, open(&origin.settings, endpoint.address).await?, false, deadline).await?;
    // Each check opens a connection of its own, since that is part of what it checks.
    let connection = Connection::new(stream, descriptor, Instant::now().into(), Duration::ZERO);
    let head = RequestHead::default();
    let mut request = Request::new(&head, path, Protocol::Http1);
    request.set(name::HOST, Some(origin.authority.as_bytes()));
    request.set(name::USER_AGENT, Some(b"internal-router health check"));
    let response = http1::exchange(connection, &endpoint.http1, &origin.settings, &request, None, None).await;
    response.map(|response| response.status).map_err(|error| error.failure)
}
