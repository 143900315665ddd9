//! `limit_req_zone` and `limit_conn_zone`, which declare the counts that limits refer to by name.

use std::collections::HashMap;

use super::report::Report;
use super::syntax::Directive;
use super::value::parameter_value;
use crate::config::error::ConfigError;

/// Each `limit_req_zone` and `limit_conn_zone`, by its name.
#[derive(Default)]
pub struct Zones<'a>(HashMap<&'a str, &'a Directive>);

impl<'a> Zones<'a> {
    pub fn read(http: &'a [Directive], report: &mut Report) -> Self {
        let mut zones = HashMap::new();
        for directive in http.iter().filter(|it| ["limit_req_zone", "limit_conn_zone"].contains(&it.name.as_str())) {
            match parameter_value(directive, "zone").and_then(|zone| zone.split_once(':')) {
                Some((name, _)) if zones.insert(name, directive).is_none() => {}
                Some((name, _)) => report.refuse(directive.error(format!("the zone {name} is there already"))),
                None => report.refuse(directive.error("expected zone=NAME:SIZE")),
            }
        }
        Self(zones)
    }

    /// The zone that `user`, a `limit_req` or `limit_conn`, names.
    pub fn get(&self, user: &Directive, name: &str) -> Result<&'a Directive, ConfigError> {
        let kind = format!("{}_zone", user.name);
        let zone = self.0.get(name).copied().filter(|zone| zone.name == kind);
        zone.ok_or_else(|| user.error(format!("there is no `{kind}` named {name:?}")))
    }
}
