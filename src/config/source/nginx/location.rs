//! `location` blocks, which become routes.

use std::cmp::Reverse;
use std::collections::{HashMap, HashSet};

use http::StatusCode;

use super::directives::{self, Applies};
use super::draft::{Draft, Shared};
use super::nesting::{self, bare_name, fixed_path, passes};
use super::reader::Reader;
use super::scope::Scope;
use super::syntax::{Directive, named};
use super::value::with_case;
use super::{access, compression, files, naming, proxy_pass, script};
use crate::config::error::ConfigError;
use crate::config::model::{Piece, Reply, Route, UrlPath, Variable};
use crate::config::source::budget;
use crate::config::source::names::name_from;

/// A route whose references to named locations are not settled yet.
pub struct Location<'a> {
    pub route: Route,
    /// `@name`, for a named location.
    pub label: Option<&'a str>,
    /// For a regex, how many prefix locations are around it. Those further in are tried first.
    depth: usize,
}

/// A location of which only the first line has been read.
struct Head<'a> {
    directive: &'a Directive,
    location: Location<'a>,
    captures: Vec<String>,
    /// Whether it has `^~`, which keeps the regexes beside it away.
    hides_regexes: bool,
}

/// What the locations of one block have around them.
#[derive(Default)]
struct Around<'p> {
    parent: Option<&'p Route>,
    /// The location that has the `alias` which they inherit.
    alias_at: Option<&'p Route>,
    /// The locations further out that are chosen for some of the parent's paths.
    rivals: Vec<&'p Route>,
    /// The named groups of the regexes around them.
    captures: Vec<String>,
    depth: usize,
}

/// Reads the locations of one server.
pub struct Locations<'a, 'r> {
    pub server: &'r mut Shared<'a>,
    pub reader: &'r mut Reader<'a>,
    pub found: Vec<Location<'a>>,
}

impl<'a> Locations<'a, '_> {
    /// An error that is returned ends the load.
    pub fn read_all(&mut self, server: &'a [Directive], scope: &Scope<'a>) -> Result<(), ConfigError> {
        let heads = self.heads(server, &Around::default());
        self.read_level(&heads, scope, &Around::default())?;
        self.found.sort_by_key(|location| Reverse(location.depth));
        Ok(())
    }

    /// The locations of a block that a request can reach.
    fn heads(&mut self, block: &'a [Directive], around: &Around<'_>) -> Vec<Head<'a>> {
        let mut heads = Vec::new();
        for directive in named(block, "location") {
            let mut captures = Vec::new();
            let matched = matcher(directive, &mut captures, self.reader).and_then(|mut location| {
                let hides_regexes = location.route.is_final;
                around.parent.iter().try_for_each(|parent| nesting::nest(&mut location.route, parent, directive))?;
                self.reader.budget.charge(budget::ROUTE + around.rivals.len(), &directive.place)?;
                Ok((location, hides_regexes))
            });
            let Some((mut location, hides_regexes)) = self.reader.report.keep(matched) else { continue };
            location.route.internal |= named(directive.children(), "internal").next().is_some();
            let route = &location.route;
            let redirects = bare_name(route).is_some() && passes(directive.children()).next().is_some();
            match around.rivals.iter().find(|rival| nesting::takes_all(rival, route)) {
                // All that would be left of it is the redirect for its path without the slash.
                Some(rival) if redirects && fixed_path(rival) == fixed_path(route) => {
                    self.reader.report.refuse(directive.error("a location further out has the same path"));
                }
                Some(_) => self.reader.report.warn(directive, "a location further out takes all of its requests"),
                None => heads.push(Head { directive, location, captures, hides_regexes }),
            }
        }
        heads
    }

    /// Gives the prefixes within these locations after which nginx goes on to the regexes among them.
    fn read_level(
        &mut self,
        heads: &[Head<'a>],
        outer: &Scope<'a>,
        around: &Around<'_>,
    ) -> Result<Vec<UrlPath>, ConfigError> {
        let (first, mut open) = (self.found.len(), Vec::new());
        for head in heads {
            let start = self.found.len();
            self.read(head, heads, outer, around)?;
            let prefixes = self.found[start..].iter().filter_map(|it| it.route.raw_prefix.clone());
            open.extend(prefixes.filter(|_| !head.hides_regexes));
        }
        self.redirect_bare_names(heads, first, around)?;
        Ok(open)
    }

    /// Reads one location, and those within it.
    fn read(
        &mut self,
        head: &Head<'a>,
        level: &[Head<'a>],
        outer: &Scope<'a>,
        around: &Around<'_>,
    ) -> Result<(), ConfigError> {
        let (block, route) = (head.directive.children(), &head.location.route);
        let scope = outer.enter(block);
        let alias_at = if named(block, "alias").next().is_some() { Some(route) } else { around.alias_at };
        let depth = around.depth + usize::from(route.raw_prefix.is_some());
        let mut inside = Around {
            parent: Some(route),
            alias_at,
            rivals: Vec::new(),
            captures: [&around.captures[..], &head.captures].concat(),
            depth,
        };
        if named(block, "location").next().is_some() {
            self.reader.budget.charge(level.len() + size_of_val(around.rivals.as_slice()), &route.place)?;
            let beside = level.iter().map(|it| &it.location.route).filter(|other| nesting::is_rival(other, route));
            inside.rivals = around.rivals.iter().copied().chain(beside).collect();
        }
        let mut heads = self.heads(block, &inside);
        let is_replaced =
            route.raw_prefix.is_some() && heads.iter().any(|it| it.location.route.raw_prefix == route.raw_prefix);
        if is_replaced && heads.iter().all(|it| it.hides_regexes || it.location.route.raw_prefix.is_none()) {
            for hidden in heads.extract_if(.., |it| it.location.route.regex.is_some()) {
                self.reader.report.warn(hidden.directive, "a location with `^~` beside it takes all of its requests");
            }
        }

        let start = self.found.len();
        if !is_replaced {
            let mut draft = Draft::new(route.clone(), block, &scope, self.server, self.reader)?;
            draft.captures.extend(inside.captures.iter().cloned());
            let mut steps = script::steps(&mut draft, block);
            access::confine_script(&mut draft, &mut steps);
            if !around.captures.is_empty() {
                draft.route.steps = nesting::capture_outer_groups(route);
            }
            draft.route.steps.append(&mut steps);
            let route = finish(draft, head.location.label, alias_at);
            let depth = if route.regex.is_some() { around.depth } else { 0 };
            self.found.push(Location { route, label: head.location.label, depth });
        }
        let mut open = self.read_level(&heads, &scope, &inside)?;
        if let Some(prefix) = &route.raw_prefix {
            open.extend((!is_replaced).then(|| prefix.clone()));
            self.confine_regexes(start, depth, &open)?;
        } else if route.regex.is_some() {
            // The regexes within it come first.
            self.found[start..].rotate_left(1);
        }
        Ok(())
    }

    /// Lets the regexes that were found from `start` on at this depth follow only these prefixes.
    fn confine_regexes(&mut self, start: usize, depth: usize, prefixes: &[UrlPath]) -> Result<(), ConfigError> {
        for Location { route, .. } in self.found[start..].iter_mut().filter(|it| it.depth == depth) {
            self.reader.budget.charge(prefixes.iter().map(|it| budget::value(it.as_str())).sum(), &route.place)?;
            route.within.get_or_insert_default().prefixes = prefixes.into();
        }
        Ok(())
    }

    /// nginx redirects `/a` if a location `/a/` has an upstream and none beside it is for `/a`. The model does so by
    /// itself only for a route that proxies, and only if no route at all is for `/a`. The other cases get a route.
    fn redirect_bare_names(
        &mut self,
        heads: &[Head<'a>],
        first: usize,
        around: &Around<'_>,
    ) -> Result<(), ConfigError> {
        let beside: HashSet<&str> = heads.iter().filter_map(|head| fixed_path(&head.location.route)).collect();
        let passing = heads.iter().filter(|head| passes(head.directive.children()).next().is_some());
        let mut names: Vec<&str> = passing.filter_map(|head| bare_name(&head.location.route)).collect();
        let outer = around.parent.and_then(fixed_path).unwrap_or_default();
        let is_taken = |name: &str| around.rivals.iter().any(|rival| fixed_path(rival) == Some(name));
        names.retain(|name| name.starts_with(outer) && !beside.contains(name) && !is_taken(name));
        names.sort_unstable();
        names.dedup();
        if names.is_empty() {
            return Ok(());
        }
        fn key(route: &Route) -> Option<(&str, bool)> {
            Some((fixed_path(route)?, route.exact.is_some()))
        }
        let own: HashSet<_> = heads.iter().filter_map(|head| key(&head.location.route)).collect();
        let routes: HashMap<_, &Route> =
            self.found[first..].iter().filter_map(|it| Some((key(&it.route)?, &it.route))).collect();
        let mut added = Vec::new();
        for name in names {
            // Of an exact and a prefix location with one path, the exact one has the say.
            let path = format!("{name}/");
            let [is_exact, is_prefix] = [true, false].map(|kind| own.contains(&(path.as_str(), kind)));
            let Some(owner) = routes.get(&(path.as_str(), is_exact)).copied() else { continue };
            let is_hidden = name == outer || [true, false].iter().any(|kind| routes.contains_key(&(name, *kind)));
            if (is_exact && is_prefix) || owner.urls().next().is_none() || is_hidden {
                let cost = budget::ROUTE + size_of_val(owner.response_headers.as_slice());
                self.reader.budget.charge(cost, &owner.place)?;
                added.push(redirect_to(owner, name, self.reader));
            }
        }
        let mut level = self.found.split_off(first);
        let redirected: HashSet<&str> = added.iter().filter_map(fixed_path).collect();
        level.retain(|it| it.route.exact.as_ref().is_none_or(|path| !redirected.contains(path.as_str())));
        self.found.append(&mut level);
        self.found.extend(added.into_iter().map(|route| Location { route, label: None, depth: 0 }));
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
        draft.route.steps.clone_from(&draft.server.steps);
        self.found.push(Location { route: finish(draft, None, None), label: None, depth: 0 });
        Ok(())
    }
}

/// A route that sends the clients who ask for `name` to the same path with a slash, which is `owner`'s.
fn redirect_to(owner: &Route, name: &str, reader: &mut Reader<'_>) -> Route {
    let path = [Piece::Variable(Variable::NormalPath), Piece::Text("/".into())];
    let location = path.into_iter().chain([Variable::QueryMark, Variable::Query].map(Piece::Variable)).collect();
    Route {
        name: reader.names.claim(&format!("redirect-{}", name_from(name))),
        exact: name.parse().ok(),
        internal: owner.internal,
        respond: Some(Reply { location: Some(location), ..Reply::with_status(StatusCode::MOVED_PERMANENTLY) }.into()),
        response_headers: owner.response_headers.clone(),
        access_log: owner.access_log,
        place: owner.place.clone(),
        ..Route::default()
    }
}

/// Completes a route that has its path and its steps, with its settings, its guards and what it serves.
fn finish(mut draft: Draft<'_, '_>, label: Option<&str>, alias_at: Option<&Route>) -> Route {
    draft.route.compression = Some(compression::nginx_default().into());
    directives::apply(&mut draft, Applies::Always);
    let mut passes = passes(draft.block);
    let pass = passes.next();
    if let Some(second) = passes.next() {
        draft.reader.report.refuse(second.error("the location has an upstream already"));
    }
    if let Some(reply) = script::final_reply(&draft.route.steps).cloned() {
        draft.route.respond = Some(reply.into());
    } else {
        directives::apply(&mut draft, Applies::Guarded);
        draft.attempt(access::limit_methods);
        access::drop_if_open(&mut draft.route);
        draft.attempt(|draft| match pass {
            Some(directive) => proxy_pass::apply(draft, directive),
            None => files::apply(draft, alias_at),
        });
    }
    let mut route = draft.route;
    naming::identify(&mut route, label, pass, draft.reader);
    route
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
            return Ok(Location { route: Route { internal: true, ..route }, label: Some(text), depth: 0 });
        }
        "" | "^~" => (route.raw_prefix, route.is_final) = (path()?, modifier == "^~"),
        "=" => route.exact = path()?,
        "~" | "~*" => route.regex = Some(reader.pattern(directive, &with_case(modifier, text), captures)?),
        _ => return Err(directive.error(format!("expected `=`, `^~`, `~` or `~*`, found {modifier:?}"))),
    }
    Ok(Location { route, label: None, depth: 0 })
}
