//! How an upstream is doing, judged by what it last did. The status page, the metrics and `explain --probe` all show the
//! `Verdict` that is made here.
//!
//! Each worker has a `Witness` for each address, which reports to the `Conduct` that all workers share.
//! `upstream/assessment.rs` puts the addresses' verdicts together, for a host and for a route.

mod conduct;
mod trouble;
mod verdict;
mod witness;

pub use conduct::{Conduct, Outcomes, SLOW};
pub use trouble::{Trouble, title};
pub use verdict::{State, Verdict};
pub use witness::{GIVEN_UP_AFTER, Wait, Witness};
