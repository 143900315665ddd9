//! One request and its reply, as the log sees them.

use std::rc::Rc;

use tokio::sync::OwnedSemaphorePermit;

use super::activity::Work;
use super::client::{Client, InFlight};
use super::observer::Observation;
use crate::budget::Permit;
use crate::telemetry::Record;
use crate::upstream::ConnectDeadline;
use crate::webhook::accounting;

/// However it ends, even by being dropped half way, it is logged and counted.
pub struct Transaction {
    pub in_flight: InFlight,
    pub record: Record,
    /// Its places within the `concurrency` of its routes.
    pub permits: Vec<OwnedSemaphorePermit>,
    /// Its place among the webhooks that are served while memory is exhausted.
    pub reserve: Option<Permit>,
    /// Only while a webhook that could be stored instead is being sent.
    pub connect_deadline: Option<Box<ConnectDeadline>>,
    /// Only in `dev`.
    pub observation: Option<Box<dyn Observation>>,
    is_complete: bool,
}

impl Transaction {
    #[inline]
    pub fn begin(client: Rc<Client>, record: Record) -> Box<Self> {
        Box::new(Self {
            in_flight: InFlight::new(client, Work::Request),
            record,
            permits: Vec::new(),
            reserve: None,
            connect_deadline: None,
            observation: None,
            is_complete: false,
        })
    }

    #[inline]
    pub fn client(&self) -> &Client {
        &self.in_flight.client
    }

    /// Nothing more is owed to the client.
    #[inline]
    pub fn complete(&mut self) {
        self.is_complete = true;
    }
}

impl Drop for Transaction {
    #[inline]
    fn drop(&mut self) {
        let client = &self.in_flight.client;
        if !self.is_complete {
            self.record.fail(client.end_cause().into());
        }
        accounting::settle(&client.worker.webhooks, &mut self.record);
        client.worker.recorder.finish(&mut self.record);
        if let Some(observation) = &self.observation {
            observation.on_end(&mut self.record);
        }
    }
}
