//! `location` blocks, which become routes.

use super::directives::Applies;
use super::draft::{Draft, Shared};
use super::reader::Reader;
use super::scope::Scope;
use super::syntax::{Directive, named};
use super::value::with_case;
use super::{access, compression, files, naming, proxy_pass, script};
use crate::config::error::ConfigError;
use crate::config::model::{Route, UrlPath};

/// A route whose references to named locations are not settled yet.
pub struct Location<'a> {
    pub route: Route,
    /// `@name`, for a named location.
    pub label: Option<&'a str>,
}

/// Reads the locations of one server.
pub struct Locations<'a, 'r> {
    pub server: &'r mut Shared<'a>,
    pub reader: &'r mut Reader<'a>,
    pub found: Vec<Location<'a>>,
}

impl<'a> Locations<'a, '_> {
    /// An error that is returned ends the load.
    pub fn read(
        &mut self,
        block: &'a [Directive],
        outer: &Scope<'a>,
        parent: Option<&Route>,
    ) -> Result<(), ConfigError> {
        for directive in named(block, "location") {
            let (block, mut captures) = (directive.children(), Vec::new());
            let matched = matcher(directive, &mut captures, self.reader);
            let Some(Location { mut route, label }) = self.reader.report.keep(matched) else { continue };
            if let Some(parent) = parent {
                self.reader.report.keep(nest(&mut route, parent, directive));
            }
            route.internal |= named(block, "internal").next().is_some();
            let scope = outer.enter(block);
            let mut draft = Draft::new(route.clone(), block, &scope, self.server, self.reader)?;
            draft.captures.append(&mut captures);
            // nginx runs the server's script before it looks for a path, and a named location has none.
            if label.is_none() {
                inherit_script(&mut draft)?;
            }
            if script::final_reply(&draft.route.steps).is_none() {
                let mut steps = script::steps(&mut draft, block);
                access::confine_script(&mut draft, &mut steps);
                draft.route.steps.append(&mut steps);
            }
            self.found.push(finish(draft, label));
            self.read(block, &scope, Some(&route))?;
        }
        Ok(())
    }

    /// What the server itself does with a path that no location takes.
    pub fn add_unmatched(
        &mut self,
        route: Route,
        block: &'a [Directive],
        scope: &Scope<'a>,
    ) -> Result<(), ConfigError> {
        let mut draft = Draft::new(route, block, scope, self.server, self.reader)?;
        inherit_script(&mut draft)?;
        self.found.push(finish(draft, None));
        Ok(())
    }
}

fn inherit_script(draft: &mut Draft<'_, '_>) -> Result<(), ConfigError> {
    draft.reader.budget.charge(draft.server.steps_cost, &draft.route.place)?;
    draft.route.steps.clone_from(&draft.server.steps);
    Ok(())
}

/// Completes a route that has its path and its steps, with its settings, its guards and what it serves.
fn finish<'a>(mut draft: Draft<'a, '_>, label: Option<&'a str>) -> Location<'a> {
    draft.route.compression = Some(compression::nginx_default());
    draft.apply(Applies::Always);
    let block = draft.block;
    let mut passes = block.iter().filter(|it| ["proxy_pass", "grpc_pass"].contains(&it.name.as_str()));
    let pass = passes.next();
    if let Some(second) = passes.next() {
        draft.reader.report.refuse(second.error("the location has an upstream already"));
    }
    if let Some(reply) = script::final_reply(&draft.route.steps).cloned() {
        draft.route.respond = Some(reply);
    } else {
        draft.apply(Applies::Guarded);
        draft.attempt(access::limit_methods);
        access::drop_if_open(&mut draft.route);
        draft.attempt(|draft| match pass {
            Some(directive) => proxy_pass::apply(draft, directive),
            None => files::apply(draft),
        });
    }
    let mut route = draft.route;
    naming::identify(&mut route, label, pass, draft.reader);
    Location { route, label }
}

fn matcher<'a>(
    directive: &'a Directive,
    captures: &mut Vec<String>,
    reader: &mut Reader<'_>,
) -> Result<Location<'a>, ConfigError> {
    let (modifier, text) = match (directive.word(0), directive.args.get(1)) {
        (modifier, Some(text)) => (modifier, text.as_str()),
        (text, None) => {
            text.split_at(["=", "^~", "~*", "~"].iter().find(|it| text.starts_with(**it)).map_or(0, |it| it.len()))
        }
    };
    // nginx compares decoded paths, so a `%` in a location stands for itself.
    let path = || directive.parse::<UrlPath>(&text.replace('%', "%25")).map(Some);
    let mut route = Route { place: directive.place.clone(), ..Route::default() };
    match modifier {
        "" if text.starts_with('@') => {
            return Ok(Location { route: Route { internal: true, ..route }, label: Some(text) });
        }
        "" | "^~" => (route.raw_prefix, route.is_final) = (path()?, modifier == "^~"),
        "=" => route.exact = path()?,
        "~" | "~*" => route.regex = Some(reader.pattern(directive, &with_case(modifier, text), captures)?),
        _ => return Err(directive.error(format!("expected `=`, `^~`, `~` or `~*`, found {modifier:?}"))),
    }
    Ok(Location { route, label: None })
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
