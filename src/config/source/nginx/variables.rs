//! Variables: those that the image replaces before nginx starts, and nginx's own.

use std::sync::LazyLock;

use regex::{Captures, Regex};

use crate::config::model::{Pattern, Piece, Template, Variable};

/// `${name}`, `$name`, or `$1`.
static REFERENCE: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"\$(?:\{([A-Za-z0-9_]+)\}|([A-Za-z_][A-Za-z0-9_]*|[1-9]))").expect("the pattern is a constant")
});

fn name<'a>(reference: &Captures<'a>) -> &'a str {
    reference.get(1).or(reference.get(2)).map_or("", |name| name.as_str())
}

/// Replaces `$VAR` and `${VAR}` as the nginx image does: only those that are set, and that pass its filter.
pub fn substitute(text: &str, environment: impl Fn(&str) -> Option<String>) -> String {
    let filter = environment("NGINX_ENVSUBST_FILTER").and_then(|filter| filter.parse::<Pattern>().ok());
    let replace = |reference: &Captures<'_>| {
        let name = Some(name(reference))
            .filter(|name| filter.as_ref().is_none_or(|filter| filter.0.is_match(name.as_bytes())));
        name.and_then(&environment).unwrap_or_else(|| reference[0].into())
    };
    REFERENCE.replace_all(text, replace).into_owned()
}

/// Reads a value with nginx variables. `captures` are the names of the regex groups in scope.
pub fn template(text: &str, captures: &[String]) -> Result<Template, String> {
    let mut pieces = Vec::new();
    let mut done = 0;
    for reference in REFERENCE.captures_iter(text) {
        let whole = reference.get_match();
        pieces.push(Piece::Text(text[done..whole.start()].into()));
        pieces.push(Piece::Variable(variable(name(&reference), captures)?));
        done = whole.end();
    }
    pieces.push(Piece::Text(text[done..].into()));
    Ok(pieces.into_iter().collect())
}

fn variable(name: &str, captures: &[String]) -> Result<Variable, String> {
    let header = name.strip_prefix("http_").and_then(|header| header.replace('_', "-").parse().ok());
    Ok(match (name, header) {
        _ if captures.iter().any(|capture| capture == name) => Variable::Named(capture_name(name)),
        (_, Some(header)) => Variable::Header(header),
        ("host", _) => Variable::Host,
        ("proxy_host", _) => Variable::UpstreamHost,
        ("remote_addr", _) => Variable::RemoteAddr,
        ("scheme", _) => Variable::Scheme,
        ("request_method", _) => Variable::Method,
        ("proxy_add_x_forwarded_for", _) => Variable::ForwardedFor,
        ("request_uri", _) => Variable::RequestUri,
        ("uri", _) => Variable::Path,
        ("args" | "query_string", _) => Variable::Query,
        ("is_args", _) => Variable::QueryMark,
        _ => Variable::Group(name.parse().map_err(|_| {
            format!("${name} is neither a variable that the router knows nor one that is set in the environment")
        })?),
    })
}

/// A group's name in the model, where `path` and a few others are taken.
pub fn capture_name(name: &str) -> String {
    if Variable::fixed_names().any(|fixed| fixed == name) { format!("{name}_") } else { name.into() }
}
