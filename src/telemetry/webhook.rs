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
    /// With its number in the spool.
    Stored(i64),
    Lost,
    /// It has not been delivered, but nothing says that its source exists.
    Misaddressed,
}
