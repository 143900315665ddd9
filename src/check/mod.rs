//! Tests a configuration before it serves, against an access log or a list of expectations. Both ask `explain` what
//! would happen to a request, so they run the code that serves and touch no network.

mod entry;
pub mod expect;
mod lines;
pub mod replay;
