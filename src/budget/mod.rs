//! The router's memory and descriptors: how much there is, how much is in use, and how much each user may take.
//!
//! Memory is measured, not added up, so the figure covers hyper's buffers, TLS and the kernel's socket buffers alike.
//! Whoever may have made it grow says so with `charge`, and enough charges bring on a new measurement.

mod descriptors;
mod memory;
mod permit;
pub mod share;

pub use self::descriptors::{Descriptor, Purpose, connection_limit, connection_slot, file_limit};
pub use self::memory::{
    LONGEST_REVIEW_PAUSE, Pressure, affords_socket, calm_at, charge, charged, excess, follow_limit, limit,
    note_upstream, pressure, review, review_if_due, used,
};
pub use self::permit::{Permit, Reservation};

use crate::config::Limits;

/// Sets the limits, at start and at every reload. `ports` are those that the router listens on.
pub fn configure(limits: &Limits, ports: Vec<u16>) {
    descriptors::configure(limits.connections.map(usize::from));
    memory::configure(limits.memory.map(|size| size.0), ports);
}
