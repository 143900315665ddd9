//! Accounting for webhooks, which their senders never send again. It is on with or without the spool.

mod ledger;
mod sender;

pub use self::ledger::{Ledger, Loss, Standing};
pub use self::sender::identify;
