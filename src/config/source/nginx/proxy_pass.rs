//! `proxy_pass` and `grpc_pass`: where a location's requests go, and with which path.

use std::mem::take;

use super::constants::{track_constants, with_constants};
use super::directives::{self, Applies};
use super::draft::Draft;
use super::pass::Pass;
use super::syntax::{Directive, named};
use super::{choice, headers, raw_uri};
use crate::config::error::ConfigError;
use crate::config::model::{OnByDefault, Step, Template};

pub fn apply(draft: &mut Draft<'_, '_>, directive: &Directive) -> Result<(), ConfigError> {
    if let Some(tries) = named(draft.block, "try_files").next() {
        return Err(tries.error("it is not supported beside an upstream; give the upstream a named location"));
    }
    let is_grpc = directive.name == "grpc_pass";
    let route = &mut draft.route;
    route.forwarded_headers = OnByDefault(false);
    route.rewrite_location = OnByDefault(!is_grpc && draft.scope.get("proxy_redirect").is_none());
    // nginx verifies no upstream unless it is told to.
    route.tls.insecure = true;
    headers::hide_server(route);
    directives::apply(draft, if is_grpc { Applies::Grpc } else { Applies::Proxied });

    let written = draft.tentative_template(directive, directive.word(0))?;
    draft.reader.budget.charge(draft.server.constants.len() * size_of::<Template>(), &directive.place)?;
    let mut constants = draft.server.constants.clone();
    track_constants(&draft.route.steps, &mut constants);
    constants.retain(|name, _| draft.reader.variables.declaration(name).is_none_or(|it| it.from_auth.is_empty()));
    let url = with_constants(&written, &constants);
    draft.reader.budget.charge(size_of_val(url.pieces()) + url.sample("").len(), &directive.place)?;
    draft.reader.variables.note_use(&url);
    let regexes = Step::flatten(&draft.route.steps).into_iter().filter_map(|step| Some(&step.rewrite.as_ref()?.regex));
    let has_path_group =
        regexes.chain(&draft.route.regex).any(|it| ["(/", ">/"].iter().any(|start| it.as_str().contains(start)));
    let url = raw_uri::translate_idiom(draft, &url).unwrap_or(url);
    raw_uri::check(&draft.route.steps, directive, &url, has_path_group)?;
    let pass = Pass { directive, has_variables: written.as_literal().is_none(), has_path_group };
    match choice::among_upstreams(draft, directive, &pass.split(&url).0)? {
        Some(choice) => choice::add_routes(draft, &pass, &url, &choice),
        None => {
            let mut route = take(&mut draft.route);
            let outcome = pass.direct(&mut route, &url, draft);
            draft.route = route;
            outcome
        }
    }
}
