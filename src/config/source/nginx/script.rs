//! `rewrite`, `return` and `if`, which nginx runs in the order that they are written.

use http::StatusCode;

use super::proxy_pass::strips_prefix;
use super::scope::{parse_status, refusal, response_headers};
use super::syntax::Directive;
use super::variables::{capture_name, template};
use crate::config::error::ConfigError;
use crate::config::model::{MethodName, Pattern, Reply, Rewrite, Route, Template};
use crate::config::source::budget::Budget;

/// The directives of a block that make up its script.
pub fn of(block: &[Directive]) -> impl Iterator<Item = &Directive> {
    block.iter().filter(|directive| ["rewrite", "return", "if"].contains(&directive.name.as_str()))
}

/// Runs a block's script on a route. Named groups of its regexes are added to `captures`.
pub fn apply<'a>(
    route: &mut Route,
    script: impl IntoIterator<Item = &'a Directive>,
    captures: &mut Vec<String>,
    budget: &mut Budget,
) -> Result<(), ConfigError> {
    for directive in script {
        // A `return`, or a rewrite that takes every request, ends the script.
        if route.respond.is_some() || route.strip_prefix {
            break;
        }
        budget.charge(directive.cost(), &directive.place)?;
        match directive.name.as_str() {
            "rewrite" => rewrite(route, directive, captures, budget)?,
            _ if !route.rewrite.is_empty() => {
                return Err(
                    directive.error("after `rewrite … break` it would run for some requests only; move it before")
                );
            }
            "return" => route.respond = Some(reply(directive, route, captures)?),
            _ => condition(route, directive, captures)?,
        }
    }
    Ok(())
}

/// Compiles a regex, and notes the names of its groups.
pub fn pattern(
    directive: &Directive,
    regex: &str,
    captures: &mut Vec<String>,
    budget: &mut Budget,
) -> Result<Pattern, ConfigError> {
    budget.charge_regex(regex, &directive.place)?;
    let compile = |text: &str| text.parse::<Pattern>().map_err(|cause| directive.error(cause));
    let mut text = regex.to_owned();
    let as_written = compile(regex)?;
    for name in as_written.0.capture_names().flatten() {
        text = text.replace(&format!("<{name}>"), &format!("<{}>", capture_name(name)));
        captures.push(name.into());
    }
    if text == regex { Ok(as_written) } else { compile(&text) }
}

fn is_url(text: &str) -> bool {
    ["http://", "https://", "$scheme"].iter().any(|start| text.starts_with(start))
}

fn rewrite(
    route: &mut Route,
    directive: &Directive,
    captures: &mut Vec<String>,
    budget: &mut Budget,
) -> Result<(), ConfigError> {
    let (regex, to) = match directive.words()[..] {
        [regex, to, "break"] if !is_url(to) => (regex, to),
        _ => return Err(directive.error("only the form `rewrite REGEX PATH break` is supported")),
    };
    let compiled = pattern(directive, regex, captures, budget)?;
    let to = template(to, captures).map_err(|cause| directive.error(cause))?;
    if route.rewrite.is_empty() && strips_prefix(route, regex, &to) {
        route.strip_prefix = true;
    } else {
        route.rewrite.push(Rewrite { regex: compiled, to });
    }
    Ok(())
}

fn reply(directive: &Directive, route: &Route, captures: &[String]) -> Result<Reply, ConfigError> {
    let (mut reply, text) = match directive.words()[..] {
        [url] if is_url(url) => (Reply::with_status(StatusCode::FOUND), Some(url)),
        [code] => (Reply::with_status(parse_status(directive, code)?.0), None),
        [code, text] => (Reply::with_status(parse_status(directive, code)?.0), Some(text)),
        _ => return Err(directive.error("expected a status and perhaps a text or URL, and then `;`")),
    };
    let text = text.map(|text| template(text, captures)).transpose().map_err(|cause| directive.error(cause))?;
    if matches!(reply.status.0.as_u16(), 301 | 302 | 303 | 307 | 308) {
        reply.location = text;
    } else {
        // nginx goes by the extension, and this last one is the image's `default_type`.
        let media_type = match route.path_text().and_then(|path| path.rsplit_once('.')) {
            Some((_, "txt")) => "text/plain",
            Some((_, "html" | "htm")) => "text/html",
            Some((_, "xml")) => "text/xml",
            Some((_, "json")) => "application/json",
            _ => "application/octet-stream",
        };
        reply.content_type = text.is_some().then(|| Template::literal(media_type));
        reply.body = text;
    }
    Ok(reply)
}

fn condition(route: &mut Route, directive: &Directive, captures: &[String]) -> Result<(), ConfigError> {
    let test = directive.args.join(" ");
    let inner = test.strip_prefix('(').and_then(|rest| rest.strip_suffix(')')).unwrap_or_default();
    let ["$request_method", "=", method] = inner.split_whitespace().collect::<Vec<_>>()[..] else {
        return Err(directive.error("only the form `if ($request_method = METHOD)` is supported"));
    };
    let name: MethodName = method.parse().map_err(|cause| directive.error(cause))?;
    let block = directive.children()?;
    if let Some(other) = block.iter().find(|inner| !matches!(inner.name.as_str(), "return" | "add_header")) {
        return Err(refusal(other));
    }
    let named = |name: &'static str| block.iter().filter(move |inner| inner.name == name);
    let respond = named("return").next().map(|inner| reply(inner, route, captures)).transpose()?;
    let headers = response_headers(&named("add_header").collect::<Vec<_>>(), captures)?;
    // nginx compares with case, and takes no method in lower case.
    if name.0 == method {
        let rule = route.by_method.entry(name).or_default();
        if rule.respond.is_none() {
            (rule.respond, rule.response_headers) = (respond, headers);
        }
    }
    Ok(())
}
