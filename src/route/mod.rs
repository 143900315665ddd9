//! Decides what happens to a request. Everything here is pure: `serve` and `explain` share it. Start at `decide`.

mod built_in;
mod compiled;
mod decide;
mod guard;
mod limit;
mod lint;
mod matcher;
mod path;
mod reply;
mod request;
mod rewrite;
mod scope;
mod table;
mod trie;

pub use compiled::{Handler, Proxy, Route};
pub use decide::{Action, Decision, Forward};
pub use limit::Quota;
pub use lint::lint;
pub use matcher::{Kind, Matcher};
pub use path::Path;
pub use reply::AddedHeader;
pub use request::{Peer, Request, X_FORWARDED_FOR, X_FORWARDED_HOST, X_FORWARDED_PROTO, split_port};
pub use rewrite::PrefixSwap;
pub use table::{Found, Table};
