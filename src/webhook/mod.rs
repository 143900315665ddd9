//! What a webhook gets beyond any other request, since its sender never sends it again.
//!
//! With or without a spool, `accounting` follows each webhook to its `Fate`, and the `ledger` keeps the latest records.
//! With one, `spooling` stores the webhooks that their source does not take, and `spool` delivers them later.

pub mod accounting;
mod answer;
mod body_copy;
mod identity;
mod ledger;
mod note;
mod record;
mod services;
pub mod spool;
mod spooling;
mod unverified;

pub use self::identity::{Identity, source_name};
pub use self::note::{Stage, WebhookNote};
pub use self::record::Fate;
pub use self::services::WebhookServices;
pub use self::spooling::Webhook;
