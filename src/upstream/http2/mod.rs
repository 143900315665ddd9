//! HTTP/2 to an upstream, through hyper's client. Native gRPC uses this, and nothing else does. Start at `call`.

mod call;
mod connection;
mod pool;

pub use call::call;
pub use connection::{Connection, Slot};
pub use pool::Pool;
