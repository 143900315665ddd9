//! What a webhook gets beyond any other request, since its sender never sends it again.
//!
//! With or without a spool, `accounting` follows each webhook to its `Fate`, and the `ledger` keeps the latest records.
//! With one, `spool` takes those that `proxy::spooling` could not forward, and delivers them later.

pub mod accounting;
mod answer;
mod body_copy;
mod ledger;
mod record;
mod services;
pub mod spool;
mod unverified;

pub use self::accounting::source_name;
pub use self::answer::Answer;
pub use self::body_copy::{BodyCopy, NoRoom, UnsentBody};
pub use self::services::WebhookServices;
