//! What a directive's handler works on: the route that is being made, and what is known of its server and file.

use std::collections::{HashMap, HashSet};

use super::reader::Reader;
use super::scope::Scope;
use super::syntax::Directive;
use super::variables::Context;
use crate::config::error::ConfigError;
use crate::config::model::{Pattern, Reply, Route, Step, Template};
use crate::config::source::budget;

/// What the locations of one server share.
#[derive(Default)]
pub struct Shared<'a> {
    /// The value of `$server_name`.
    pub name: &'a str,
    /// The names of its named locations, such as `@fallback`.
    pub labels: HashSet<&'a str>,
    /// The `set` directives of the server's own script.
    pub assignments: Vec<&'a Directive>,
    /// The variables whose value is the same in all locations.
    pub constants: HashMap<String, Template>,
    /// The named groups of the server's own script.
    pub captures: Vec<String>,
    /// The server's script, if it only answers and there is no location. The server's one route then runs it.
    pub steps: Vec<Step>,
    /// The `error_page` that leads to the page that comes with nginx, if there is one.
    pub stock_page: Option<&'a Directive>,
    /// Whether a request can reach a location with another path than the client's.
    pub reroutes: bool,
    /// Internal routes that stand for no location.
    pub helpers: Vec<Route>,
    /// The names of the helpers that only give a fixed reply, by that reply, so that equal ones are made once.
    pub answers: HashMap<String, String>,
}

pub struct Draft<'a, 'r> {
    pub route: Route,
    /// The location's own directives.
    pub block: &'a [Directive],
    pub scope: &'r Scope<'a>,
    /// The names of the regex groups that values can use.
    pub captures: Vec<String>,
    pub server: &'r mut Shared<'a>,
    pub reader: &'r mut Reader<'a>,
}

impl<'a, 'r> Draft<'a, 'r> {
    pub fn new(
        route: Route,
        block: &'a [Directive],
        scope: &'r Scope<'a>,
        server: &'r mut Shared<'a>,
        reader: &'r mut Reader<'a>,
    ) -> Result<Self, ConfigError> {
        // Every route gets its own copy of what it inherits.
        reader.budget.charge(budget::ROUTE + scope.cost() + size_of_val(server.captures.as_slice()), &route.place)?;
        Ok(Self { route, block, scope, captures: server.captures.clone(), server, reader })
    }

    /// Runs `work`. If it fails, the error is reported and reading goes on.
    pub fn attempt<T>(&mut self, work: impl FnOnce(&mut Self) -> Result<T, ConfigError>) -> Option<T> {
        let result = work(self);
        self.reader.report.keep(result)
    }

    /// Reads a value with nginx's variables.
    pub fn template(&mut self, directive: &Directive, text: &str) -> Result<Template, ConfigError> {
        let template = self.tentative_template(directive, text)?;
        self.reader.variables.note_use(&template);
        Ok(template)
    }

    /// Like `template`, for a value whose variables may still be replaced, and so do not count as used.
    pub fn tentative_template(&mut self, directive: &Directive, text: &str) -> Result<Template, ConfigError> {
        let follows_auth = directive.name == "auth_request_set";
        let around = Context { captures: &self.captures, server_name: Some(self.server.name), follows_auth };
        self.reader.variables.template(directive, text, &around, &mut self.reader.budget)
    }

    /// Compiles a regex, and notes the names of its groups.
    pub fn pattern(&mut self, directive: &Directive, regex: &str) -> Result<Pattern, ConfigError> {
        self.reader.pattern(directive, regex, &mut self.captures)
    }

    /// A reference to a named location. It stands for the name of that route until the whole server is read.
    pub fn label(&self, directive: &Directive, label: &str) -> Result<String, ConfigError> {
        let known = self.server.labels.contains(label).then(|| label.into());
        known.ok_or_else(|| directive.error(format!("there is no location {label}")))
    }

    /// The name of an internal route that gives this reply, with the reply headers that this route has so far.
    pub fn answering_route(&mut self, directive: &Directive, reply: Reply) -> Result<String, ConfigError> {
        self.scripted_route(directive, Vec::new(), reply)
    }

    /// The same for a route that runs some steps first.
    pub fn scripted_route(
        &mut self,
        directive: &Directive,
        steps: Vec<Step>,
        reply: Reply,
    ) -> Result<String, ConfigError> {
        let key = format!("{steps:?} {reply:?} {:?} {:?}", self.route.response_headers, self.route.on_error);
        if let Some(name) = self.server.answers.get(&key) {
            return Ok(name.clone());
        }
        self.reader.budget.charge(budget::ROUTE + self.scope.cost() + key.len(), &directive.place)?;
        let name = self.reader.names.claim(&format!("answer-{}", reply.status.0.as_u16()));
        self.server.helpers.push(Route {
            name: name.clone(),
            internal: true,
            steps,
            respond: Some(reply.into()),
            response_headers: self.route.response_headers.clone(),
            on_error: self.route.on_error.clone(),
            access_log: self.route.access_log,
            place: directive.place.clone(),
            ..Route::default()
        });
        self.server.answers.insert(key, name.clone());
        Ok(name)
    }
}
