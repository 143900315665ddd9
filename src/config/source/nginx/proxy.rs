//! The settings of a request to an upstream: its method, body and timeouts, and the redirects and cookies that
//! come back.

use super::draft::Draft;
use super::syntax::Directive;
use super::value::{split_regex, time, with_case};
use crate::config::error::ConfigError;
use crate::config::model::{OnByDefault, RedirectRewrite};

pub fn method(draft: &mut Draft<'_, '_>, directive: &Directive) -> Result<(), ConfigError> {
    draft.route.method = match directive.word(0) {
        text if text.contains('$') => return Err(directive.error("a variable in it is not supported")),
        text => Some(directive.parse(text)?),
    };
    Ok(())
}

pub fn send_body(draft: &mut Draft<'_, '_>, directive: &Directive) -> Result<(), ConfigError> {
    draft.route.send_body = OnByDefault(directive.flag()?);
    Ok(())
}

pub fn send_headers(draft: &mut Draft<'_, '_>, directive: &Directive) -> Result<(), ConfigError> {
    draft.route.send_headers = OnByDefault(directive.flag()?);
    Ok(())
}

pub fn connect_timeout(draft: &mut Draft<'_, '_>, directive: &Directive) -> Result<(), ConfigError> {
    draft.route.timeouts.connect = Some(time(directive)?);
    Ok(())
}

pub fn send_timeout(draft: &mut Draft<'_, '_>, directive: &Directive) -> Result<(), ConfigError> {
    draft.route.timeouts.send = Some(time(directive)?);
    Ok(())
}

pub fn read_timeout(draft: &mut Draft<'_, '_>, directive: &Directive) -> Result<(), ConfigError> {
    let limit = Some(time(directive)?);
    (draft.route.timeouts.response, draft.route.timeouts.silence) = (limit, limit);
    Ok(())
}

pub fn upload_timeout(draft: &mut Draft<'_, '_>, directive: &Directive) -> Result<(), ConfigError> {
    draft.route.timeouts.upload = Some(time(directive)?);
    Ok(())
}

/// The router tries another address when it cannot connect, but never once an upstream has answered.
pub fn next_upstream(draft: &mut Draft<'_, '_>, directive: &Directive) -> Result<(), ConfigError> {
    if let Some(word) = directive.args.iter().find(|word| word.starts_with("http_") || *word == "non_idempotent") {
        draft.reader.report.warn(directive, format!("`{word}` has no effect, so such a request is not sent again"));
    }
    Ok(())
}

/// `proxy_redirect`. A block that has any gets the default rule only by naming it.
pub fn redirect(draft: &mut Draft<'_, '_>, directive: &Directive) -> Result<(), ConfigError> {
    match directive.words()[..] {
        ["default"] => draft.route.rewrite_location = OnByDefault(true),
        ["off"] => draft.route.rewrite_location = OnByDefault(false),
        [from, to] => {
            let rule = replacement(draft, directive, from, to)?;
            draft.route.rewrite_redirects.push(rule);
        }
        _ => return Err(directive.error("expected off, default, or a URL and its replacement")),
    }
    Ok(())
}

/// `proxy_cookie_path`.
pub fn cookie_path(draft: &mut Draft<'_, '_>, directive: &Directive) -> Result<(), ConfigError> {
    let Some((from, to)) = cookie_rule(directive)? else { return Ok(()) };
    let rule = replacement(draft, directive, from, to)?;
    draft.route.rewrite_cookies.get_or_insert_default().paths.push(rule);
    Ok(())
}

/// `proxy_cookie_domain`. Its regexes always ignore case, and the first dot of a plain name does not count.
pub fn cookie_domain(draft: &mut Draft<'_, '_>, directive: &Directive) -> Result<(), ConfigError> {
    let Some((from, to)) = cookie_rule(directive)? else { return Ok(()) };
    let rule = match from.strip_prefix('~') {
        Some(regex) => replacement(draft, directive, &format!("~*{regex}"), to)?,
        None => {
            let [from, to] = [from, to].map(|name| name.strip_prefix('.').unwrap_or(name));
            replacement(draft, directive, from, to)?
        }
    };
    draft.route.rewrite_cookies.get_or_insert_default().domains.push(rule);
    Ok(())
}

fn cookie_rule(directive: &Directive) -> Result<Option<(&str, &str)>, ConfigError> {
    match directive.words()[..] {
        ["off"] => Ok(None),
        [from, to] => Ok(Some((from, to))),
        _ => Err(directive.error("expected off, or a value and its replacement")),
    }
}

fn replacement(
    draft: &mut Draft<'_, '_>,
    directive: &Directive,
    from: &str,
    to: &str,
) -> Result<RedirectRewrite, ConfigError> {
    let mut rule = RedirectRewrite::default();
    match split_regex(from) {
        Some((operator, regex)) => rule.regex = Some(draft.pattern(directive, &with_case(operator, regex))?),
        None => rule.prefix = Some(draft.template(directive, from)?),
    }
    Ok(RedirectRewrite { to: draft.template(directive, to)?, ..rule })
}

/// Whatever is meant for an HTTP/1.0 upstream also suits HTTP/1.1, but one that expects HTTP/2 may speak nothing else.
pub fn http_version(_: &mut Draft<'_, '_>, directive: &Directive) -> Result<(), ConfigError> {
    directive
        .value("1.0 or 1.1, since only native gRPC goes on by HTTP/2", |it| ["1.0", "1.1"].contains(&it).then_some(()))
}
