//! Giving a worker's freed memory back to the system.
//!
//! mimalloc does so only as it works, and after a burst there may be no work. Left to itself, it also waits some seconds,
//! which suits a steady load.

use std::time::Duration;

use crate::budget::{self, Pressure};
use crate::clock::Moment;

const PAUSE: Duration = Duration::from_millis(500);
/// So many connections opened or closed leave memory that is worth giving back.
const BURST_CONNECTIONS: usize = 100;
/// So do this many bytes that were charged to the budget.
const BURST_BYTES: u64 = 4 << 20;

#[derive(Default)]
pub struct Trimmer {
    next_look: Moment,
    at_last_look: Load,
    at_last_trim: Load,
}

#[derive(Clone, Copy, Default)]
struct Load {
    connections: usize,
    charged: u64,
}

impl Load {
    fn has_swung_since(self, earlier: Self) -> bool {
        self.connections.abs_diff(earlier.connections) >= BURST_CONNECTIONS
    }

    fn has_worked_since(self, earlier: Self) -> bool {
        self.charged - earlier.charged >= BURST_BYTES
    }
}

impl Trimmer {
    /// Gives memory back if a burst has ended, and says when to call again even if nothing more happens.
    pub fn trim(&mut self, connections: usize) -> Moment {
        let load = Load { connections, charged: budget::charged() };
        if self.next_look <= Moment::now() {
            self.next_look = Moment::now() + PAUSE;
            let (last_look, last_trim) = (std::mem::replace(&mut self.at_last_look, load), self.at_last_trim);
            let has_burst_ended = (load.has_swung_since(last_trim) && !load.has_swung_since(last_look))
                || (load.has_worked_since(last_trim) && !load.has_worked_since(last_look));
            if has_burst_ended || budget::pressure() > Pressure::Calm {
                mimalloc::collect(true);
            } else if load.has_worked_since(last_look) {
                mimalloc::collect(false);
            }
            if has_burst_ended {
                self.at_last_trim = load;
            }
        }
        let is_in_burst = load.has_swung_since(self.at_last_trim) || load.has_worked_since(self.at_last_trim);
        if is_in_burst { self.next_look } else { Moment::NEVER }
    }
}
