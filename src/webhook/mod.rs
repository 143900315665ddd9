//! Accounting for webhooks, which their senders never send again. It is on with or without the spool.

mod identity;
mod ledger;

pub use self::identity::{identify, source_name};
pub use self::ledger::{Ledger, Loss, Standing};
