//! Every route's counts and health, as of one moment. The status page and the metrics both start from this.

use std::sync::Arc;

use crate::config;
use crate::health::{Health, RouteAssessment};
use crate::proxy::Compiled;
use crate::route::Route;
use crate::server::State;
use crate::telemetry::counters::RouteTotals;
use crate::upstream::{Assessor, Settings};

pub struct Survey<'c> {
    /// In the order of the configuration. An internal route is among them only once it has been used.
    pub routes: Vec<RouteSurvey<'c>>,
    /// Of the routes that have had a request, in the order of their names.
    pub totals: Vec<RouteTotals>,
}

pub struct RouteSurvey<'c> {
    pub spec: &'c config::Route,
    pub settings: &'c [Arc<Settings>],
    pub health: RouteAssessment,
}

impl<'c> Survey<'c> {
    pub fn new(state: &State, compiled: &'c Compiled) -> Self {
        let (assessor, mut survey) =
            (Assessor::new(&state.network), Self { routes: Vec::new(), totals: state.registry.totals() });
        let look_at = |route: &'c Route| {
            let (spec, settings) = (compiled.table.spec(route), compiled.upstreams(route));
            let totals = survey.totals_of(&spec.name);
            let health = assessor.route(settings, totals.and_then(|it| it.health(&spec.describe_action())));
            let is_used = totals.is_some() || health.verdict.state != Health::Idle;
            (!route.is_internal || is_used).then_some(RouteSurvey { spec, settings, health })
        };
        survey.routes = compiled.table.routes().iter().filter_map(look_at).collect();
        survey
    }

    pub fn totals_of(&self, route: &str) -> Option<&RouteTotals> {
        self.totals.binary_search_by_key(&route, |totals| &totals.name).ok().map(|at| &self.totals[at])
    }

    pub fn route(&self, name: &str) -> Option<&RouteSurvey<'c>> {
        self.routes.iter().find(|route| route.spec.name == name)
    }
}
