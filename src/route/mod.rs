//! Decides what happens to a request. Everything here is pure: `serve` and `explain` share it.
//!
//! A request's `Routing` takes it to a route (`routing`), through that route's `guards`, and gives the `action` of its
//! handler. The `Table` holds the routes of `compiled`, whose parts fill in their templates from a `Scope`, which reads
//! the request and its `Trail`.

mod access_rules;
mod action;
mod built_in;
mod capture;
mod compiled;
mod context;
mod extras;
mod folder;
mod guards;
mod limit;
mod lint;
mod matcher;
mod path;
mod readings;
mod reply;
mod reply_header;
mod request;
mod rewrite;
mod routing;
mod scope;
mod script;
mod site;
mod table;
mod trail;
mod trie;
mod value;
mod value_template;
mod variables;

pub use action::{Action, Forward};
pub use compiled::{Auth, Fallback, Handler, Proxy, Route, Webhooks};
pub use context::Destination;
pub use extras::Extras;
pub use folder::{Candidate, Lookup, Wanted};
pub use guards::{Admitted, Gate, OverLimit, Stopped, Subrequest};
pub use limit::Quota;
pub use lint::lint;
pub use matcher::Kind;
pub use path::{Decoding, Path};
pub use reply::{media_type, redirect, redirect_to_https};
pub use reply_header::AddedHeader;
pub use request::{Peer, Request, split_port};
pub use rewrite::PrefixSwap;
pub use routing::{Next, Routed, Routing, Visit};
pub use table::{Found, Table};
pub use trail::{AuthAnswer, Purpose};
pub use value_template::header_value;
