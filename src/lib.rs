//! A reverse proxy for a Codefresh GitOps Runtime.
//!
//! A request goes `server` → `proxy` → `route` and `upstream`, and imports point the same way, down to `config`.
//! The library exists for the binary, its tests and its benchmarks; it is no stable interface.

mod admin;
mod budget;
mod check;
pub mod cli;
mod clock;
pub mod config;
mod dev;
mod explain;
pub mod failure;
pub mod health;
pub mod http1;
pub mod message;
mod net;
mod platform;
pub mod proxy;
mod pump;
pub mod route;
mod scan;
mod server;
mod sync;
pub mod telemetry;
mod throttle;
pub mod upstream;
mod weak_map;
mod webhook;
