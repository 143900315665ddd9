//! `server` blocks, which become sites.

use std::collections::{HashMap, HashSet};
use std::mem::take;

use super::constants::track_constants;
use super::directives::{self, Applies};
use super::draft::{Draft, Shared};
use super::listen::{self, Socket};
use super::location::{Location, Locations};
use super::reader::Reader;
use super::report::Report;
use super::scope::Scope;
use super::syntax::{Directive, descendants, named};
use super::variables::assigned;
use super::{access, error_page, script, simplify, stock_page};
use crate::config::error::ConfigError;
use crate::config::model::{Route, Site, Step, Template};

/// The route for paths that no location takes, where the server has rules for them.
pub const UNMATCHED: &str = "unmatched";

/// With one of these, a server does more than answer 404 where it has no location.
const RULES_FOR_ANY_PATH: [&str; 8] =
    ["allow", "add_header", "expires", "error_page", "root", "auth_request", "limit_req", "limit_conn"];

pub struct Server<'a> {
    pub directive: &'a Directive,
    /// The value of `$server_name`.
    pub name: &'a str,
    pub scope: Scope<'a>,
    pub site: Site,
    pub sockets: Vec<Socket<'a>>,
    pub routes: Vec<Route>,
    /// A route without a path, which carries the guards and settings that hold for the whole server.
    pub guards: Route,
}

pub fn read<'a>(
    directive: &'a Directive,
    site_name: String,
    http: &Scope<'a>,
    reader: &mut Reader<'a>,
) -> Result<Server<'a>, ConfigError> {
    let block = directive.children();
    let scope = http.enter(block);
    let (mut site, sockets) = listen::site(site_name, directive, reader);
    let name = named(block, "server_name").next().map_or("", |it| it.word(0).trim_start_matches('.'));
    let labels = named(block, "location").map(|it| it.word(0)).filter(|word| word.starts_with('@')).collect();
    let stock_page = descendants(block).into_iter().chain(scope.directives()).find(|it| stock_page::leads_there(it));
    let mut shared = Shared { name, labels, stock_page, reroutes: reroutes(block, &scope), ..Shared::default() };

    let blank = Route { place: directive.place.clone(), ..Route::default() };
    let mut draft = Draft::new(blank.clone(), block, &scope, &mut shared, reader)?;
    directives::apply(&mut draft, Applies::Guarded);
    directives::apply(&mut draft, Applies::Always);
    access::drop_if_open(&mut draft.route);
    let mut guards = draft.route.clone();
    site.steps = read_script(draft);
    guards.steps.clone_from(&shared.steps);

    let mut locations = Locations { server: &mut shared, reader, found: Vec::new() };
    locations.read_all(block, &scope)?;
    let has_root = locations.found.iter().any(|it| it.route.raw_prefix.as_ref().is_some_and(|it| it.as_str() == "/"));
    let has_rules = RULES_FOR_ANY_PATH.iter().any(|name| scope.get(name).is_some())
        || named(block, "try_files").next().is_some()
        || !locations.server.steps.is_empty();
    if has_rules && !has_root {
        let root = Route { name: UNMATCHED.into(), raw_prefix: Some(directive.parse("/")?), ..blank };
        locations.add_unmatched(root, block, &scope)?;
    }
    let found = locations.found;
    let routes = link(found, shared.helpers, &mut reader.report);
    Ok(Server { directive, name, scope, site, sockets, routes, guards })
}

/// Whether a request can reach one of the server's locations with another path than the client's.
fn reroutes(block: &[Directive], scope: &Scope<'_>) -> bool {
    let changes_path = |directive: &Directive| match directive.name.as_str() {
        "rewrite" | "try_files" | "index" | "root" | "alias" | "auth_request" => true,
        "error_page" => directive.args.last().is_some_and(|target| target.starts_with(['/', '$'])),
        _ => false,
    };
    let stays = |directive: &&Directive| directive.name == "rewrite" && directive.word(2) == "break";
    let in_locations = named(block, "location").flat_map(|it| descendants(it.children())).filter(|it| !stays(it));
    own_script(block).chain(in_locations).chain(scope.directives()).any(changes_path)
}

fn own_script(block: &[Directive]) -> impl Iterator<Item = &Directive> {
    block.iter().chain(named(block, "if").flat_map(Directive::children))
}

/// The steps that run before a location is chosen.
fn read_script(mut draft: Draft<'_, '_>) -> Vec<Step> {
    let block = draft.block;
    let mut steps = script::steps(&mut draft, block);
    if simplify::breaks_with_new_path(&steps) && descendants(block).into_iter().any(replaces_prefix) {
        let is_break = |it: &&Directive| it.name == "break" || (it.name == "rewrite" && it.word(2) == "break");
        let cause =
            "after `break` in a server, nginx ignores the path of a `proxy_pass` and fails on an `alias`; use `last`";
        own_script(block).filter(is_break).for_each(|it| draft.reader.report.refuse(it.error(cause)));
    }
    draft.server.captures = draft.captures.clone();
    draft.server.assignments = own_script(block).filter(|it| it.name == "set").collect();

    let constants = &mut draft.server.constants;
    track_constants(&steps, constants);
    constants.retain(|_, value: &mut Template| !value.variables().any(|it| it.is_capture()));
    // A request may have come through another location, which has changed the variable.
    let in_locations = named(block, "location").flat_map(|it| descendants(it.children()));
    in_locations.filter(|it| it.name == "set").for_each(|it| drop(constants.remove(&assigned(it))));

    if simplify::only_answers(&steps) && named(block, "location").next().is_none() {
        draft.server.steps = take(&mut steps);
    } else {
        complete_answers(&mut draft, &mut steps);
    }
    steps
}

fn replaces_prefix(directive: &Directive) -> bool {
    let url = directive.word(0);
    directive.name == "alias" || (directive.name == "proxy_pass" && !url.contains('$') && url.matches('/').count() > 2)
}

/// A step of the server belongs to no route, so its answer must be given the server's headers and error pages.
fn complete_answers(draft: &mut Draft<'_, '_>, steps: &mut [Step]) {
    for step in steps {
        complete_answers(draft, &mut step.steps);
        let page = step.respond.as_ref().filter(|reply| reply.body.is_none()).and_then(|reply| {
            let is_caught = draft.route.on_error.iter().any(|entry| entry.statuses.contains(&reply.status));
            draft.scope.get("error_page").filter(|_| is_caught)
        });
        if let Some((directive, reply)) = page.and_then(|directive| Some((directive, step.respond.take()?))) {
            step.route = draft.attempt(|draft| draft.answering_route(directive, reply));
        } else if (step.respond.is_some() || step.redirect.is_some())
            && draft.attempt(|draft| draft.reader.budget.charge(draft.scope.cost(), &draft.route.place)).is_some()
        {
            step.response_headers.clone_from(&draft.route.response_headers);
        }
    }
}

/// Replaces each `@name` with the name of that location's route.
fn link(locations: Vec<Location<'_>>, helpers: Vec<Route>, report: &mut Report) -> Vec<Route> {
    let mut paths = HashSet::new();
    let mut labelled = HashMap::new();
    for Location { route, label, .. } in &locations {
        let path = label.or(route.path_text()).unwrap_or_default();
        if route.regex.is_none() && !paths.insert((route.exact.is_some(), path)) {
            report.refuse(route.place.error(format!("`location`: {path} is there already")));
        }
        labelled.extend(label.map(|label| (label, (route.name.clone(), error_page::gives_cors(route)))));
    }
    let mut routes: Vec<Route> = locations.into_iter().map(|location| location.route).chain(helpers).collect();
    for route in &mut routes {
        error_page::extend_cors_to_timeouts(route, |label| labelled.get(label).is_some_and(|(_, cors)| *cors));
        let otherwise = route.files.iter_mut().filter_map(|folder| folder.otherwise.as_mut()?.route.as_mut());
        for target in route.on_error.iter_mut().filter_map(|entry| entry.route.as_mut()).chain(otherwise) {
            if let Some((name, _)) = labelled.get(target.as_str()) {
                target.clone_from(name);
            }
        }
    }
    routes
}
