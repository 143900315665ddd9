//! What a request's record holds of a webhook. `webhook::accounting` fills it in.

use serde::Serialize;

use crate::message::Identity;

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
    /// No source has taken it, and it is not on its way to one.
    Unsent,
    /// It waits for a connection to its source, or for the answer.
    Forwarding,
    /// The spool's writer has its last piece.
    Committing,
    /// With its number in the spool.
    Stored(i64),
    Ended(Fate),
    /// Nothing says that its source exists, or its sender is not signed in.
    Disregarded,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Fate {
    /// Its source has answered it with a 2xx.
    Delivered,
    /// It is in the spool, and the router will send it.
    Waiting,
    /// Its source has answered it with something else, and the router will not send it again.
    Refused,
    /// Its source may or may not have it.
    Uncertain,
    /// Its source does not have it, and the router will not send it.
    Lost,
}

impl Fate {
    pub const ALL: [Self; 5] = [Self::Delivered, Self::Waiting, Self::Refused, Self::Uncertain, Self::Lost];

    pub fn name(self) -> &'static str {
        ["delivered", "waiting", "refused", "uncertain", "lost"][self as usize]
    }

    /// Whether it arrives only if someone sends it again, and that is safe. These are the ones that count as lost.
    pub fn needs_resending(self) -> bool {
        matches!(self, Self::Refused | Self::Lost)
    }

    pub fn needs_operator(self) -> bool {
        !matches!(self, Self::Delivered | Self::Waiting)
    }
}

impl WebhookNote {
    #[inline]
    pub fn fate(&self) -> Option<Fate> {
        match self.stage {
            Stage::Stored(_) => Some(Fate::Waiting),
            Stage::Ended(fate) => Some(fate),
            Stage::Unsent | Stage::Forwarding | Stage::Committing | Stage::Disregarded => None,
        }
    }
}
