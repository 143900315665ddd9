//! `location` blocks, which become routes.

use http::{StatusCode, header};

use super::scope::{Globals, Scope, response_headers};
use super::syntax::Directive;
use super::{proxy_pass, script};
use crate::config::error::{ConfigError, Place};
use crate::config::model::{OnByDefault, Piece, Reply, Route, Status, UrlPath, Variable};
use crate::config::source::budget::{self, Budget};

/// The route for paths that no location takes, where the server has rules for them.
pub const UNMATCHED: &str = "unmatched";

const OWN: [&str; 6] = ["location", "internal", "proxy_pass", "rewrite", "return", "if"];

/// A route whose name and `error_page` targets are not settled yet.
pub struct Location<'a> {
    pub route: Route,
    /// `@name`, for a named location.
    pub label: Option<&'a str>,
    pub error_pages: Vec<(Vec<Status>, &'a Directive)>,
}

/// Reads the locations of one server.
pub struct Locations<'a, 'g> {
    /// The server's `return` and `if`, which run before those of any location.
    pub server_script: Vec<&'a Directive>,
    pub budget: &'g mut Budget,
    pub globals: &'g mut Globals,
    pub found: Vec<Location<'a>>,
}

impl<'a> Locations<'a, '_> {
    pub fn read(
        &mut self,
        block: &'a [Directive],
        outer: &Scope<'a>,
        parent: Option<&Route>,
    ) -> Result<(), ConfigError> {
        for directive in block.iter().filter(|directive| directive.name == "location") {
            let mut captures = Vec::new();
            let (mut route, label) = matcher(directive, &mut captures, self.budget)?;
            if let Some(parent) = parent {
                nest(&mut route, parent, directive)?;
            }
            let block = directive.children()?;
            route.internal |= block.iter().any(|inner| inner.name == "internal");
            let scope = outer.enter(block, &OWN, self.globals)?;
            self.add(route.clone(), label, block, &scope, captures)?;
            self.read(block, &scope, Some(&route))?;
        }
        Ok(())
    }

    /// What the server itself does with a path that no location takes.
    pub fn add_unmatched(&mut self, scope: &Scope<'a>, place: &Place) -> Result<(), ConfigError> {
        let root = "/".parse().map_err(|cause| place.error(cause))?;
        let route = Route { name: UNMATCHED.into(), raw_prefix: Some(root), place: place.clone(), ..Route::default() };
        self.add(route, None, &[], scope, Vec::new())
    }

    fn add(
        &mut self,
        mut route: Route,
        label: Option<&'a str>,
        block: &'a [Directive],
        scope: &Scope<'a>,
        mut captures: Vec<String>,
    ) -> Result<(), ConfigError> {
        // Every location gets its own copy of what it inherits.
        self.budget.charge(budget::ROUTE + scope.cost(), &route.place)?;
        if label.is_none() {
            script::apply(&mut route, self.server_script.iter().copied(), &mut captures, self.budget)?;
        }
        script::apply(&mut route, script::of(block), &mut captures, self.budget)?;
        route.response_headers = response_headers(&scope.add_header, &captures)?;
        route.compression = Some(scope.compression.clone());
        route.access_log = OnByDefault(scope.access_log);
        route.body_size = scope.body_size;

        let mut passes = block.iter().filter(|directive| directive.name == "proxy_pass");
        match (passes.next(), passes.next()) {
            (_, Some(second)) => return Err(second.error("the location has one already")),
            // `return` runs before nginx's access rules, so they do not apply to it.
            _ if route.respond.is_some() => {}
            (Some(directive), None) => {
                proxy_pass::apply(&mut route, directive, &captures)?;
                set_proxy_options(&mut route, scope, &captures)?;
                route.access = scope.access_rules()?;
            }
            (None, _) => {
                // nginx would look for a file here.
                route.respond = Some(Reply::with_status(StatusCode::NOT_FOUND));
                route.access = scope.access_rules()?;
            }
        }
        self.found.push(Location { route, label, error_pages: scope.error_pages()? });
        Ok(())
    }
}

fn matcher<'a>(
    directive: &'a Directive,
    captures: &mut Vec<String>,
    budget: &mut Budget,
) -> Result<(Route, Option<&'a str>), ConfigError> {
    let (modifier, text) = match directive.words()[..] {
        [modifier, text] => (modifier, text),
        [text] => {
            text.split_at(["=", "^~", "~*", "~"].iter().find(|it| text.starts_with(**it)).map_or(0, |it| it.len()))
        }
        _ => return Err(directive.error("expected a path, perhaps after `=`, `^~`, `~` or `~*`")),
    };
    // nginx compares decoded paths, so a `%` in a location stands for itself.
    let path = || text.replace('%', "%25").parse::<UrlPath>().map(Some).map_err(|cause| directive.error(cause));
    let mut route = Route { place: directive.place.clone(), ..Route::default() };
    match modifier {
        "" if text.starts_with('@') => return Ok((Route { internal: true, ..route }, Some(text))),
        "" | "^~" => (route.raw_prefix, route.is_final) = (path()?, modifier == "^~"),
        "=" => route.exact = path()?,
        "~" => route.regex = Some(script::pattern(directive, text, captures, budget)?),
        "~*" => route.regex = Some(script::pattern(directive, &format!("(?i){text}"), captures, budget)?),
        _ => return Err(directive.error(format!("expected `=`, `^~`, `~` or `~*`, found {modifier:?}"))),
    }
    Ok((route, None))
}

/// A path nested in a prefix is one more route. Only the outermost `^~` keeps the server's regexes away.
fn nest(route: &mut Route, parent: &Route, directive: &Directive) -> Result<(), ConfigError> {
    let inner = route.exact.as_ref().or(route.raw_prefix.as_ref());
    match (&parent.raw_prefix, inner) {
        (Some(outer), Some(inner)) if inner.as_str().starts_with(outer.as_str()) => {}
        (Some(_), Some(_)) => return Err(directive.error("its path is outside the location around it")),
        _ => return Err(directive.error("only a prefix or `=` location can be nested, and only in a prefix location")),
    }
    route.is_final = parent.is_final && route.exact.is_none();
    route.internal = parent.internal;
    Ok(())
}

fn set_proxy_options(route: &mut Route, scope: &Scope<'_>, captures: &[String]) -> Result<(), ConfigError> {
    route.forwarded_headers = OnByDefault(false);
    route.rewrite_location = OnByDefault(scope.rewrite_location);
    route.timeouts = scope.timeouts.clone();
    route.tls.insecure = !scope.verify_tls && route.upstream.as_ref().is_some_and(|url| url.https);
    route.set_headers = scope.request_headers(captures)?;
    route.set_headers.retain(|name, value| {
        let keeps_host =
            name.header == header::HOST && value.pieces() == [Piece::Variable(Variable::Header(header::HOST))];
        route.preserve_host |= keeps_host;
        !keeps_host
    });
    Ok(())
}
