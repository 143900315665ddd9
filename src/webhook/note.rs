//! What a request's record holds of a webhook, while that request is open.

use super::identity::Identity;
use super::record::Fate;

pub struct WebhookNote {
    /// The upstream's host and port.
    pub source: String,
    pub identity: Identity,
    pub stage: Stage,
    /// Whether its route passes the body on.
    pub sends_body: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Stage {
    /// It has not been sent yet, or is on its way.
    Open,
    /// An attempt has ended, and the source has taken nothing.
    Unsent,
    /// The spool's writer has its last piece.
    Committing,
    /// With its number in the spool.
    Stored(i64),
    Ended(Fate),
    /// Nothing says that its source exists, or its sender is not signed in.
    Disregarded,
}

impl WebhookNote {
    #[inline]
    pub fn fate(&self) -> Option<Fate> {
        match self.stage {
            Stage::Stored(_) => Some(Fate::Waiting),
            Stage::Ended(fate) => Some(fate),
            Stage::Open | Stage::Unsent | Stage::Committing | Stage::Disregarded => None,
        }
    }
}
