//! nginx's variables: the built-in ones, and those that a file declares.

use std::collections::HashMap;
use std::mem::take;
use std::sync::LazyLock;

use http::header;
use indexmap::IndexSet;
use regex::{Captures, Regex};

use super::report::Report;
use super::syntax::{Directive, descendants, named};
use crate::config::error::ConfigError;
use crate::config::model::{Config, Piece, Reply, ResponseHeader, Step, Template, Variable};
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
    /// Whether the `$upstream_*` variables describe the reply of an auth service, as they do in `auth_request_set`.
    pub follows_auth: bool,
}

/// The directives that give one variable its value.
#[derive(Default)]
pub struct Declaration<'a> {
    pub map: Option<&'a Directive>,
    pub sets: Vec<&'a Directive>,
    pub from_auth: Vec<&'a Directive>,
    /// The variables that its `set` directives read. They count as used only if this one is.
    sources: Vec<String>,
}

/// The file's own variables, by their names in lower case.
#[derive(Default)]
pub struct Variables<'a> {
    declared: HashMap<String, Declaration<'a>>,
    /// The variables that some value reads. The others are left out of the configuration.
    pub used: IndexSet<String>,
    /// Whether `$remote_addr` can be another address than the peer's.
    has_real_ip: bool,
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
        Self { declared, used: IndexSet::new(), has_real_ip: directives.iter().any(|it| it.name == "set_real_ip_from") }
    }

    pub fn declaration(&self, name: &str) -> Option<&Declaration<'a>> {
        self.declared.get(name)
    }

    /// The names of some variables, and those that their maps read, directly or through other maps.
    pub fn looked_up_for(&self, mut names: IndexSet<String>) -> IndexSet<String> {
        let mut next = 0;
        while let Some(name) = names.get_index(next) {
            next += 1;
            let Some(map) = self.declaration(name).and_then(|it| it.map) else { continue };
            let words = map.args.iter().take(1).chain(map.children().iter().flat_map(|entry| &entry.args));
            let references = words.flat_map(|word| REFERENCE.captures_iter(word));
            names.extend(references.map(|it| referenced(&it).to_ascii_lowercase()));
        }
        names
    }

    /// Marks the variables of a template as used, and with them those that their values are made from.
    pub fn note_use(&mut self, template: &Template) {
        let mut pending: Vec<String> = own_names(template).collect();
        while let Some(name) = pending.pop() {
            pending.extend(self.declared.get_mut(&name).map(|it| take(&mut it.sources)).unwrap_or_default());
            self.used.insert(name);
        }
    }

    /// The variables that only the values of unused ones read.
    pub fn unused_sources(&self) -> IndexSet<String> {
        self.declared.values().flat_map(|it| &it.sources).filter(|name| !self.used.contains(*name)).cloned().collect()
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
                Some(_) => Ok(one(Variable::Var(lower))),
                None if around.follows_auth && lower.starts_with("upstream_") => {
                    of_auth_reply(&lower).map_or_else(|| known(directive, name), |variable| Ok(one(variable)))
                }
                None if lower == "server_name" => {
                    let cause = "$server_name is supported in a map only if the file has one server";
                    let value = around.server_name.ok_or_else(|| directive.error(cause))?;
                    budget.charge(budget::value(value), &directive.place)?;
                    Ok(vec![Piece::Text(server_name(value))])
                }
                None if lower == "proxy_add_x_forwarded_for" && self.has_real_ip => {
                    Ok(one(Variable::ForwardedForClient))
                }
                None => known(directive, name),
            }
        })
    }
}

/// The value of `$server_name`, from a server's first name. A regex keeps its case.
pub fn server_name(written: &str) -> String {
    if written.starts_with('~') { written.into() } else { written.to_ascii_lowercase() }
}

pub fn is_of_query(variable: &Variable) -> bool {
    matches!(variable, Variable::Query | Variable::QueryMark | Variable::Arg(_))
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
        "proxy_protocol_addr" => Variable::ProxiedAddr,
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
            let parts = [Variable::SentMethod, Variable::RequestUri, Variable::Protocol].map(one);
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

fn of_auth_reply(name: &str) -> Option<Variable> {
    match name.strip_prefix("upstream_")?.split_once('_').filter(|(_, rest)| !rest.is_empty()) {
        Some(("http", header)) => header.replace('_', "-").parse().ok().map(Variable::AuthHeader),
        Some(("cookie", cookie)) => Some(Variable::AuthCookie(cookie.into())),
        _ => (name == "upstream_status").then_some(Variable::AuthStatus),
    }
}

/// A group's name in the model. It gets an underscore if a built-in variable such as `{path}` has that name.
pub fn capture_name(name: &str) -> String {
    if Variable::fixed_names().any(|fixed| fixed == name) { format!("{name}_") } else { name.into() }
}

/// Marks the routes and steps whose headers or replies show the path, which nginx has decoded by then.
pub fn decode_as_nginx(config: &mut Config) {
    let shows_path = |template: &Template| {
        template.variables().any(|it| it.is_capture() || matches!(it, Variable::Path | Variable::Var(_)))
    };
    let is_in_body = |reply: &Reply| reply.body.iter().any(shows_path);
    let is_in_headers = |headers: &[ResponseHeader]| headers.iter().any(|header| shows_path(&header.value));
    let is_in_step = |step: &Step| is_in_headers(&step.response_headers) || step.respond.iter().any(is_in_body);
    let decodes = config.steps_before_routing().any(is_in_step);
    config.decode_variables = decodes;
    for route in &mut config.routes {
        route.decode_variables = route.set_headers.values().any(shows_path)
            || is_in_headers(&route.response_headers)
            || route.by_method.values().any(|rule| is_in_headers(&rule.response_headers))
            || route.replies().any(is_in_body)
            || Step::flatten(&route.steps).into_iter().any(is_in_step);
    }
}

/// Whether `$http_api_key` reads `api_key` too. That is one setting here, so servers that read such a name must agree.
pub fn takes_underscores(http: &[Directive]) -> Result<bool, ConfigError> {
    let says = |server: &Directive, name, word| {
        let setting = named(server.children(), name).last().or(named(http, name).last());
        setting.is_some_and(|it| it.word(0).eq_ignore_ascii_case(word))
    };
    // To nginx such a header is otherwise an invalid one.
    let is_on = |server: &Directive| {
        says(server, "underscores_in_headers", "on") || says(server, "ignore_invalid_headers", "off")
    };
    let shared = http.iter().filter(|it| !["server", "log_format"].contains(&it.name.as_str()));
    let shared: Vec<&Directive> = shared.flat_map(|it| [it].into_iter().chain(it.children())).collect();
    let reads_such_name = |directives: &[&Directive]| {
        let words = directives.iter().flat_map(|it| &it.args);
        let mut references = words.flat_map(|word| REFERENCE.captures_iter(word));
        references.any(|it| referenced(&it).strip_prefix("http_").is_some_and(|name| name.contains('_')))
    };
    let is_wanted = named(http, "server").any(is_on);
    let all_read = reads_such_name(&shared);
    let reads = |server: &Directive| all_read || reads_such_name(&descendants(server.children()));
    match named(http, "server").find(|server| is_wanted && !is_on(server) && reads(server)) {
        Some(server) => Err(server.error(
            "`underscores_in_headers` is on in another server, or `ignore_invalid_headers` off; set them alike in all",
        )),
        None => Ok(is_wanted),
    }
}
