//! What the log says of a request that is a webhook.

pub struct WebhookNote {
    /// The upstream's host and port.
    pub source: String,
    /// The sender's own id for it.
    pub delivery: Option<String>,
    pub event: Option<String>,
    pub fate: Fate,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Fate {
    Open,
    /// An upstream has answered it with a 2xx.
    Delivered,
    /// All of it has come, and the spool accounts for it from here on, whether its sender waits or not.
    BeingStored,
    /// With its number in the spool.
    Stored(i64),
    Lost,
    /// Nothing says that its source exists, or its sender is not signed in.
    Disregarded,
}
