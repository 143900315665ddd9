//! Decides what happens to a request. Everything here is pure: `serve` and `explain` share it. Start at `decide`.
//!
//! Imports go one way. `decide`, `walk`, `access` and `auth` add their methods to the `Table`, which holds the routes of
//! `compiled`. The parts of a route fill in their templates from a `Scope`, which reads the request and its `Trail`.

mod access;
mod auth;
mod built_in;
mod capture;
mod compiled;
mod context;
mod decide;
mod extras;
mod folder;
mod guard;
mod limit;
mod lint;
mod matcher;
mod path;
mod reply;
mod reply_header;
mod request;
mod rewrite;
mod scope;
mod script;
mod site;
mod table;
mod trail;
mod trie;
mod value_template;
mod variables;
mod walk;

pub use compiled::{Fallback, Handler, Proxy, Route, Webhooks};
pub use context::Destination;
pub use decide::{Action, Decision, Forward, Question};
pub use extras::Extras;
pub use folder::{Candidate, Lookup, Wanted};
pub use limit::Quota;
pub use lint::lint;
pub use matcher::Kind;
pub use path::Path;
pub use reply::{media_type, redirect};
pub use reply_header::AddedHeader;
pub use request::{Peer, Request, X_FORWARDED_FOR, X_FORWARDED_HOST, X_FORWARDED_PROTO, split_port};
pub use rewrite::PrefixSwap;
pub use table::{Found, Table};
pub use trail::{AuthAnswer, Trail};
pub use variables::RequestId;
