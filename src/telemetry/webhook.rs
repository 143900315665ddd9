//! What the log says of a request that is a webhook.

pub struct WebhookNote {
    /// The upstream's host and port.
    pub source: String,
    /// The sender's own id for it, and its name for the event. Each is empty if the sender gives none.
    pub(super) delivery: Box<[u8]>,
    pub(super) event: Box<[u8]>,
    pub fate: Fate,
}

impl WebhookNote {
    pub fn new(source: String, (delivery, event): (&[u8], &[u8])) -> Box<Self> {
        Box::new(Self { source, delivery: delivery.into(), event: event.into(), fate: Fate::Open })
    }

    pub fn delivery(&self) -> Option<String> {
        as_text(&self.delivery)
    }

    pub fn event(&self) -> Option<String> {
        as_text(&self.event)
    }

    pub(super) fn is_named(&self) -> bool {
        !self.delivery.is_empty() || !self.event.is_empty()
    }
}

fn as_text(bytes: &[u8]) -> Option<String> {
    (!bytes.is_empty()).then(|| String::from_utf8_lossy(bytes).into_owned())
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
