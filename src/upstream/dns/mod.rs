//! From names to addresses: a cache that all workers share, and the ways to fill it.

mod cache;
mod cluster;
mod lookup;
mod server;

pub use self::cache::{Addresses, Name, NameStatus, Resolver};
pub use self::cluster::ClusterDns;
pub use self::lookup::{Answer, Lookup, SystemLookup};
