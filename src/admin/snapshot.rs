//! Every route's counts and health, as of one moment. The status page and the metrics both start from this.

use std::sync::Arc;

use crate::config;
use crate::health::{Health, RouteAssessment};
use crate::proxy::Compiled;
use crate::route::Route;
use crate::server::ServerState;
use crate::telemetry::counters::RouteTotals;
use crate::upstream::{Assessor, Settings};

pub struct Snapshot<'c> {
    /// In the order of the configuration. An internal route is among them only once it has been used.
    pub routes: Vec<RouteSnapshot<'c>>,
    /// The counts of the routes that have had a request, in the order of their names.
    pub totals: Vec<RouteTotals>,
}

pub struct RouteSnapshot<'c> {
    pub spec: &'c config::Route,
    pub settings: &'c [Arc<Settings>],
    pub health: RouteAssessment,
}

impl<'c> Snapshot<'c> {
    pub fn new(state: &ServerState, compiled: &'c Compiled) -> Self {
        let assessor = Assessor::new(&state.network);
        let mut snapshot = Self { routes: Vec::new(), totals: state.registry.totals() };
        let assess = |route: &'c Route| {
            let (spec, settings) = (compiled.table.spec(route), compiled.upstreams(route));
            let totals = snapshot.totals_of(&spec.name);
            let health = assessor.route(settings, totals.and_then(|it| it.health(&spec.describe_action())));
            let is_used = totals.is_some() || health.verdict.state != Health::Idle;
            (!route.is_internal || is_used).then_some(RouteSnapshot { spec, settings, health })
        };
        snapshot.routes = compiled.table.routes().iter().filter_map(assess).collect();
        snapshot
    }

    pub fn totals_of(&self, route: &str) -> Option<&RouteTotals> {
        self.totals.binary_search_by_key(&route, |totals| &totals.name).ok().map(|at| &self.totals[at])
    }
}
