//! What one worker keeps for each route, to log and count its requests.

use std::sync::Arc;

use super::counters::RouteCounts;
use super::recent::RecentRequests;
use crate::health::LocalStats;

/// How a route appears in logs and metrics.
pub struct RouteLabel {
    pub name: String,
    pub is_logged: bool,
    /// Only with traces on.
    pub(super) path_template: Option<String>,
    /// Only with the admin port on.
    pub(super) tally: Option<RouteTally>,
}

/// One route on one worker. Each request calls `on_routed`, `on_responded` and `on_finished`, once each.
pub struct RouteTally {
    pub(super) counts: Arc<RouteCounts>,
    /// Of the failures that count against no address.
    pub(super) health: LocalStats,
    pub(super) has_upstream: bool,
    pub(super) recent: Arc<RecentRequests>,
}
