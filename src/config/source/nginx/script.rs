//! `set`, `rewrite`, `return`, `break` and `if`, which become steps in the order that they are written.

use http::StatusCode;

use super::draft::Draft;
use super::syntax::{Directive, named};
use super::variables::assigned;
use super::{charset, condition, headers, media_types, value};
use crate::config::error::ConfigError;
use crate::config::model::{Reply, Rewrite, Status, Step, Template, Then};

/// The steps of a block. What follows a `return` or a `break` never runs, and is left out.
pub fn steps(draft: &mut Draft<'_, '_>, block: &[Directive]) -> Vec<Step> {
    let mut steps: Vec<Step> = Vec::new();
    let mut has_own_headers = false;
    for directive in block {
        let step = draft.attempt(|draft| match directive.name.as_str() {
            "set" => set(draft, directive).map(Some),
            "rewrite" => rewrite(draft, directive).map(Some),
            "return" => Ok(Some(Step { respond: Some(reply(draft, directive)?), ..Step::default() })),
            "break" => Ok(Some(Step { then: Then::Stay, ..Step::default() })),
            "if" => branch(draft, directive, has_own_headers).map(Some),
            _ => Ok(None),
        });
        has_own_headers |= directive.name == "if" && named(directive.children(), "add_header").next().is_some();
        if let Some(step) = step.flatten().filter(|_| !steps.last().is_some_and(always_ends)) {
            if draft.attempt(|draft| draft.reader.budget.charge(2 * size_of::<Step>(), &directive.place)).is_none() {
                break;
            }
            steps.push(step);
        }
    }
    steps
}

fn always_ends(step: &Step) -> bool {
    step.condition.is_none() && step.rewrite.is_none() && (step.respond.is_some() || step.then == Then::Stay)
}

/// The reply of the final `return`, if no request can get past it to the location's guards and upstream.
pub fn final_reply(steps: &[Step]) -> Option<&Reply> {
    let last = steps.last().filter(|last| last.condition.is_none())?;
    last.respond.as_ref().filter(|_| Step::flatten(steps).iter().all(|step| step.then != Then::Stay))
}

fn set(draft: &mut Draft<'_, '_>, directive: &Directive) -> Result<Step, ConfigError> {
    let (name, value) = (assigned(directive), draft.tentative_template(directive, directive.word(1))?);
    draft.reader.variables.note_assignment(&name, &value);
    Ok(Step { set: [(name, value)].into(), ..Step::default() })
}

fn is_url(text: &str) -> bool {
    ["http://", "https://", "$scheme"].iter().any(|start| text.starts_with(start))
}

fn rewrite(draft: &mut Draft<'_, '_>, directive: &Directive) -> Result<Step, ConfigError> {
    let (then, redirect) = match directive.word(2) {
        "permanent" => (Then::Continue, Some(StatusCode::MOVED_PERMANENTLY)),
        "redirect" => (Then::Continue, Some(StatusCode::FOUND)),
        "" | "last" | "break" if is_url(directive.word(1)) => (Then::Continue, Some(StatusCode::FOUND)),
        "" => (Then::Continue, None),
        "last" => (Then::Reroute, None),
        "break" => (Then::Stay, None),
        flag => return Err(directive.error(format!("expected last, break, redirect or permanent, found {flag:?}"))),
    };
    let regex = draft.pattern(directive, directive.word(0))?;
    let rewrite = Some(Rewrite { regex, to: draft.template(directive, directive.word(1))? });
    Ok(Step { rewrite, redirect: redirect.map(Status), then, ..Step::default() })
}

fn reply(draft: &mut Draft<'_, '_>, directive: &Directive) -> Result<Reply, ConfigError> {
    let (status, text) = match directive.words()[..] {
        [url] if is_url(url) => (StatusCode::FOUND, Some(url)),
        _ => (value::status(directive, directive.word(0))?.0, directive.args.get(1).map(String::as_str)),
    };
    let (mut reply, text) = (Reply::with_status(status), text.map(|text| draft.template(directive, text)).transpose()?);
    if is_redirect(status) {
        reply.location = text;
    } else if text.is_some() {
        let plain = media_types::of_text(draft)?;
        let full = charset::in_scope(draft)?.and_then(|charset| charset.added_to(plain.as_bytes()));
        reply.content_type = Some(Template::literal(&full.map_or(plain, |it| String::from_utf8_lossy(&it).into())));
        reply.body = text;
    }
    Ok(reply)
}

pub fn is_redirect(status: StatusCode) -> bool {
    matches!(status.as_u16(), 301 | 302 | 303 | 307 | 308)
}

/// The last `if` that holds gives the reply headers: its own, or else the location's once more.
fn branch(draft: &mut Draft<'_, '_>, directive: &Directive, follows_headers: bool) -> Result<Step, ConfigError> {
    let condition = draft.attempt(|draft| condition::read(draft, directive));
    let mut inner = steps(draft, directive.children());
    let mut added: Vec<&Directive> = named(directive.children(), "add_header").collect();
    if added.is_empty() && follows_headers {
        draft.reader.budget.charge(draft.scope.cost(), &directive.place)?;
        added.extend(draft.scope.all("add_header"));
    }
    let mut response_headers: Vec<_> =
        added.iter().filter_map(|it| draft.attempt(|draft| headers::added(draft, it))?).collect();
    if response_headers.is_empty() && (follows_headers || !added.is_empty()) {
        response_headers.push(headers::none());
    }
    // A rewrite that does not match skips its step, and must not take the headers of the `if` with it.
    let step = match &inner[..] {
        [only] if only.rewrite.is_none() => inner.remove(0),
        _ => Step { steps: inner, ..Step::default() },
    };
    Ok(Step { condition, response_headers, ..step })
}
