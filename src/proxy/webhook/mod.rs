//! What a webhook gets beyond any other request: it is accounted for, and stored if it cannot be sent.

mod accounting;
mod spooling;

use std::sync::Arc;

pub use self::accounting::{NO_SUCH_SOURCE, note_arrival, note_reply, settle};
pub use self::spooling::Webhook;
use crate::spool::Spool;
use crate::webhook::Ledger;

/// All workers share these.
#[derive(Clone)]
pub struct WebhookServices {
    pub ledger: Arc<Ledger>,
    pub spool: Option<Arc<Spool>>,
}
