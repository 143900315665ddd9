//! nginx's variables: the built-in ones, and those that a file declares.

use std::collections::HashMap;
use std::mem::take;
use std::sync::LazyLock;

use http::header;
use indexmap::IndexSet;
use regex::{Captures, Regex};

use super::report::Report;
use super::scope::Scope;
use super::syntax::{Directive, descendants, named};
use crate::config::error::ConfigError;
use crate::config::model::{Piece, Route, Template, Variable};
use crate::config::source::budget::{self, Budget};

/// `${name}`, `$name`, or `$1`.
pub static REFERENCE: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"\$(?:\{([A-Za-z0-9_]+)\}|([A-Za-z_][A-Za-z0-9_]*|[1-9]))").expect("the pattern is a constant")
});

/// The model has no `$https`, so a map of this name stands for it.
pub const HTTPS: &str = "https";

pub fn referenced<'a>(reference: &Captures<'a>) -> &'a str {
    reference.get(1).or(reference.get(2)).map_or("", |name| name.as_str())
}

/// What the meaning of a variable depends on, besides the file.
#[derive(Default)]
pub struct Context<'a> {
    /// The names of the regex groups in scope.
    pub captures: &'a [String],
    /// `None` in a map that several servers share.
    pub server_name: Option<&'a str>,
    /// `None` in a map.
    pub scope: Option<&'a Scope<'a>>,
    pub auth_origin: AuthOrigin,
}

/// Whose `auth_request` has given the reply that the variables of `auth_request_set` are read from.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum AuthOrigin {
    ThisLocation,
    /// Perhaps that of another location, whose `error_page` leads here.
    #[default]
    Any,
}

/// The directives that give one variable its value.
#[derive(Default)]
pub struct Declaration<'a> {
    pub map: Option<&'a Directive>,
    pub sets: Vec<&'a Directive>,
    from_auth: Vec<&'a Directive>,
    /// The variables that its `set` directives read. They count as used only if this one is.
    sources: Vec<String>,
}

/// The file's own variables, by their names in lower case.
#[derive(Default)]
pub struct Variables<'a> {
    declared: HashMap<String, Declaration<'a>>,
    /// The variables that some value reads. The others are left out of the configuration.
    pub used: IndexSet<String>,
}

/// The name of the variable that a `set`, `map` or `auth_request_set` gives a value.
pub fn assigned(directive: &Directive) -> String {
    directive.word(usize::from(directive.name == "map")).trim_start_matches('$').to_ascii_lowercase()
}

impl<'a> Variables<'a> {
    pub fn declared(directives: &[&'a Directive], report: &mut Report) -> Self {
        let mut declared: HashMap<String, Declaration<'a>> = HashMap::new();
        for &directive in directives.iter().filter(|it| ["map", "set", "auth_request_set"].contains(&&*it.name)) {
            let name = assigned(directive);
            if !directive.word(usize::from(directive.name == "map")).starts_with('$') || !Variable::is_name(&name) {
                report.refuse(directive.error("expected the name of a variable, such as $name"));
            } else if built_in(&name).is_some() || ["server_name", "limit_rate"].contains(&name.as_str()) {
                report.refuse(directive.error(format!("changing nginx's own ${name} is not supported")));
            }
            let declaration = declared.entry(name).or_default();
            match directive.name.as_str() {
                "map" => declaration.map = Some(directive),
                "set" => declaration.sets.push(directive),
                _ => declaration.from_auth.push(directive),
            }
        }
        for declaration in declared.values() {
            let has_other_value = declaration.map.is_some() || declaration.sets.iter().any(|it| !it.word(1).is_empty());
            if let Some(directive) = declaration.from_auth.first().filter(|_| has_other_value) {
                report.refuse(directive.error("a variable that `set` or `map` also gives a value is not supported"));
            }
        }
        Self { declared, used: IndexSet::new() }
    }

    pub fn declaration(&self, name: &str) -> Option<&Declaration<'a>> {
        self.declared.get(name)
    }

    /// Marks the variables of a template as used, and with them those that their values are made from.
    pub fn note_use(&mut self, template: &Template) {
        let mut pending: Vec<String> = own_names(template).collect();
        while let Some(name) = pending.pop() {
            pending.extend(self.declared.get_mut(&name).map(|it| take(&mut it.sources)).unwrap_or_default());
            self.used.insert(name);
        }
    }

    /// Notes a `set`. The variables in its value count as used once `name` does.
    pub fn note_assignment(&mut self, name: &str, value: &Template) {
        match self.declared.get_mut(name) {
            Some(declaration) if !self.used.contains(name) => declaration.sources.extend(own_names(value)),
            _ => self.note_use(value),
        }
    }

    pub fn template(
        &self,
        directive: &Directive,
        text: &str,
        around: &Context<'_>,
        budget: &mut Budget,
    ) -> Result<Template, ConfigError> {
        replace_references(text, |name| {
            let lower = name.to_ascii_lowercase();
            match self.declared.get(&lower) {
                _ if around.captures.iter().any(|it| it == name) => Ok(one(Variable::Named(capture_name(name)))),
                Some(declaration) if declaration.from_auth.is_empty() => Ok(one(Variable::Var(lower))),
                Some(declaration) => {
                    let Some(source) = auth_source(directive, &lower, declaration, around)? else {
                        return Ok(Vec::new());
                    };
                    budget.charge(source.cost(), &directive.place)?;
                    auth_value(source)
                }
                None if lower == "server_name" => {
                    let cause = "$server_name is supported in a map only if the file has one server";
                    let value = around.server_name.ok_or_else(|| directive.error(cause))?;
                    budget.charge(budget::value(value), &directive.place)?;
                    Ok(vec![Piece::Text(value.to_ascii_lowercase())])
                }
                None => known(directive, name),
            }
        })
    }
}

fn own_names(template: &Template) -> impl Iterator<Item = String> {
    template.variables().filter_map(|it| if let Variable::Var(name) = it { Some(name.clone()) } else { None })
}

pub fn replace_references(
    text: &str,
    mut value: impl FnMut(&str) -> Result<Vec<Piece>, ConfigError>,
) -> Result<Template, ConfigError> {
    let mut pieces = Vec::new();
    let mut done = 0;
    for reference in REFERENCE.captures_iter(text) {
        let whole = reference.get_match();
        pieces.push(Piece::Text(text[done..whole.start()].into()));
        pieces.extend(value(referenced(&reference))?);
        done = whole.end();
    }
    pieces.push(Piece::Text(text[done..].into()));
    Ok(pieces.into_iter().collect())
}

fn one(variable: Variable) -> Vec<Piece> {
    vec![Piece::Variable(variable)]
}

fn known(directive: &Directive, name: &str) -> Result<Vec<Piece>, ConfigError> {
    built_in(&name.to_ascii_lowercase()).ok_or_else(|| {
        directive.error(format!(
            "${name} is neither a variable that the router knows nor one that is set in the file or the environment"
        ))
    })
}

pub fn built_in(name: &str) -> Option<Vec<Piece>> {
    let variable = match name {
        "host" => Variable::Host,
        "proxy_host" => Variable::UpstreamHost,
        // The binary form serves only as the key of a limit, and the text does as well there.
        "remote_addr" | "binary_remote_addr" => Variable::RemoteAddr,
        // A listener with the PROXY protocol is refused unless that protocol names the client.
        "proxy_protocol_addr" => Variable::RemoteAddr,
        "realip_remote_addr" => Variable::PeerAddr,
        "scheme" => Variable::Scheme,
        "https" => Variable::Var(HTTPS.into()),
        "request_method" => Variable::Method,
        "proxy_add_x_forwarded_for" => Variable::ForwardedFor,
        "request_uri" => Variable::RequestUri,
        "uri" | "document_uri" => Variable::Path,
        "args" | "query_string" => Variable::Query,
        "is_args" => Variable::QueryMark,
        "request_id" => Variable::RequestId,
        "server_port" => Variable::ServerPort,
        "server_protocol" => Variable::Protocol,
        "content_type" => Variable::Header(header::CONTENT_TYPE),
        "content_length" => Variable::Header(header::CONTENT_LENGTH),
        "request" => {
            let parts = [Variable::Method, Variable::RequestUri, Variable::Protocol].map(one);
            return Some(parts.join(&Piece::Text(" ".into())));
        }
        _ => match name.split_once('_').filter(|(_, rest)| !rest.is_empty()) {
            Some(("http", name)) => Variable::Header(name.replace('_', "-").parse().ok()?),
            Some(("arg", name)) => Variable::Arg(name.into()),
            Some(("cookie", name)) => Variable::Cookie(name.into()),
            _ => Variable::Group(name.parse().ok()?),
        },
    };
    Some(one(variable))
}

/// The `auth_request_set` that a variable has its value from. If that may be any in the file, they must all agree.
fn auth_source<'a>(
    user: &Directive,
    name: &str,
    declaration: &Declaration<'a>,
    around: &Context<'a>,
) -> Result<Option<&'a Directive>, ConfigError> {
    let sources = &declaration.from_auth;
    match around.scope.and_then(|scope| scope.all("auth_request_set").filter(|it| assigned(it) == name).last()) {
        Some(own) => Ok(Some(own)),
        None if around.auth_origin == AuthOrigin::ThisLocation => Ok(None),
        None if sources.windows(2).all(|pair| pair[0].word(1) == pair[1].word(1)) => Ok(sources.first().copied()),
        None => Err(user.error(format!("${name} has different values in several `auth_request_set`"))),
    }
}

/// The value of an `auth_request_set`, in which the `$upstream_*` variables describe the reply of the service that was asked.
fn auth_value(directive: &Directive) -> Result<Vec<Piece>, ConfigError> {
    let template = replace_references(directive.word(1), |name| {
        let lower = name.to_ascii_lowercase();
        let header = lower.strip_prefix("upstream_http_").and_then(|name| name.replace('_', "-").parse().ok());
        match (header, lower.strip_prefix("upstream_cookie_")) {
            (Some(header), _) => Ok(one(Variable::AuthHeader(header))),
            (_, Some(cookie)) if !cookie.is_empty() => Ok(one(Variable::AuthCookie(cookie.into()))),
            _ if lower == "upstream_status" => Ok(one(Variable::AuthStatus)),
            _ => known(directive, name),
        }
    });
    Ok(template?.pieces().to_vec())
}

/// A group's name in the model. It gets an underscore if a built-in variable such as `{path}` has that name.
pub fn capture_name(name: &str) -> String {
    if Variable::fixed_names().any(|fixed| fixed == name) { format!("{name}_") } else { name.into() }
}

/// Marks a route whose headers or replies show the path, which nginx has decoded by then.
pub fn decode_as_nginx(route: &mut Route) {
    let added = route.response_headers.iter().map(|header| &header.value);
    let bodies = route.replies().filter_map(|reply| reply.body.as_ref());
    let shows_path = |it: &Variable| it.is_capture() || matches!(it, Variable::Path | Variable::Var(_));
    let decodes = route.set_headers.values().chain(added).chain(bodies).flat_map(Template::variables).any(shows_path);
    route.decode_variables = decodes;
}

/// Whether `$http_api_key` reads `api_key` too. That is one setting here, so servers that read such a name must agree.
pub fn takes_underscores(http: &[Directive]) -> Result<bool, ConfigError> {
    let setting = |block| named(block, "underscores_in_headers").last();
    let is_on = |server: &Directive| {
        let own = named(server.children(), "underscores_in_headers").last();
        own.or(setting(http)).is_some_and(|it| it.word(0).eq_ignore_ascii_case("on"))
    };
    let reads_such_name = |server: &Directive| {
        let words = descendants(server.children()).into_iter().flat_map(|it| &it.args);
        let mut references = words.flat_map(|word| REFERENCE.captures_iter(word));
        references.any(|it| referenced(&it).strip_prefix("http_").is_some_and(|name| name.contains('_')))
    };
    let is_wanted = named(http, "server").any(is_on);
    match named(http, "server").find(|server| is_wanted && !is_on(server) && reads_such_name(server)) {
        Some(server) => Err(server.error("`underscores_in_headers` is on in another server; set it alike in all")),
        None => Ok(is_wanted),
    }
}
