//! How an upstream is doing. One rule, in `history`, judges what an address has lately done.
//!
//! `outlier` applies it to choose the addresses that get requests. `stats` applies it for the operator: each worker's
//! `LocalStats` report to the `HealthStats` that all share, and `assessment` makes of those the `Verdict` that the status
//! page, the metrics and `explain --probe` show.

mod assessment;
mod event;
mod history;
mod host;
mod local;
mod named_hosts;
mod outlier;
mod stats;
mod verdict;

pub use assessment::{AddressAssessment, RouteAssessment, UpstreamAssessment};
pub use event::{HealthEvent, title};
pub use history::{GIVEN_UP_AFTER, SLOW};
pub use host::HostHealth;
pub use local::{LocalStats, Wait};
pub use named_hosts::NamedHosts;
pub use outlier::{AddressHealth, Condition};
pub use stats::{HealthStats, Totals};
pub use verdict::{Health, Verdict};
