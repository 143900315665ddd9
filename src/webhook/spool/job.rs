//! Work for the writer's thread. Its result goes back only when the transaction that it was part of has ended.

use std::sync::Arc;

use tokio::sync::oneshot;

use super::error::Error;
use super::source::Source;
use super::store::{Durability, Store};

pub enum Message {
    Job(Job),
    Close(oneshot::Sender<()>),
}

pub struct Job {
    /// The source whose webhooks it may change.
    pub source: Option<Arc<Source>>,
    pub durability: Durability,
    pub work: Box<dyn Work>,
}

impl Job {
    pub fn new<T: Send + 'static>(
        source: Option<Arc<Source>>,
        durability: Durability,
        work: impl FnOnce(&Store) -> Result<T, Error> + Send + 'static,
    ) -> (Self, oneshot::Receiver<Result<T, Error>>) {
        let (reply, result) = oneshot::channel();
        (Self { source, durability, work: Box::new(Call { work: Some(work), value: None, reply }) }, result)
    }

    /// Whether a webhook's request has been cut off.
    pub fn is_abandoned(&self) -> bool {
        self.source.is_some() && !self.work.is_awaited()
    }
}

/// It hides the type of the result, so that jobs of all kinds can share a transaction.
pub trait Work: Send {
    fn is_awaited(&self) -> bool;
    fn run(&mut self, store: &Store) -> Result<(), Error>;
    fn answer(self: Box<Self>, commit: Result<(), Error>);
}

struct Call<F, T> {
    work: Option<F>,
    value: Option<T>,
    reply: oneshot::Sender<Result<T, Error>>,
}

impl<F: FnOnce(&Store) -> Result<T, Error> + Send, T: Send> Work for Call<F, T> {
    fn is_awaited(&self) -> bool {
        !self.reply.is_closed()
    }

    fn run(&mut self, store: &Store) -> Result<(), Error> {
        self.value = self.work.take().map(|work| work(store)).transpose()?;
        Ok(())
    }

    fn answer(self: Box<Self>, commit: Result<(), Error>) {
        let Self { value, reply, .. } = *self;
        if let Some(result) = commit.map(|()| value).transpose() {
            let _ = reply.send(result);
        }
    }
}
