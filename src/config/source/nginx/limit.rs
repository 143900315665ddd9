//! `limit_req`, `limit_conn` and `client_max_body_size`.

use std::num::NonZeroU32;

use http::StatusCode;

use super::draft::Draft;
use super::syntax::Directive;
use super::value::{self, parameter, parameter_value, unsupported_parameter};
use crate::config::error::ConfigError;
use crate::config::model::{Concurrency, Per, Period, RateLimit, Status};

/// What a zone counts together. nginx counts nothing under an empty key.
fn key(draft: &mut Draft<'_, '_>, zone: &Directive) -> Result<Option<Per>, ConfigError> {
    draft.reader.budget.charge(zone.cost(), &zone.place)?;
    let written = zone.args.iter().find(|word| !["zone", "rate"].contains(&parameter(word).0));
    let key = draft.template(zone, written.ok_or_else(|| zone.error("expected a key"))?)?;
    Ok(match key.as_literal() {
        Some("") => None,
        Some(_) => Some(Per::Route),
        None => Some(Per::Text(key)),
    })
}

/// A key without variables, such as `$server_name`, may differ between servers, and each value is counted by itself.
fn zone_name(draft: &Draft<'_, '_>, name: &str, zone: &Directive, per: &Per) -> Option<String> {
    let is_per_server = *per == Per::Route && zone.args.iter().any(|word| word.contains('$'));
    Some(if is_per_server { format!("{name}-{}", draft.server.name) } else { name.into() })
}

fn status(draft: &Draft<'_, '_>, directive: &Directive) -> Result<Option<Status>, ConfigError> {
    let given = draft.scope.get(&format!("{}_status", directive.name));
    given.map_or(Ok(Status(StatusCode::SERVICE_UNAVAILABLE)), |it| value::status(it, it.word(0))).map(Some)
}

fn refuse_second(draft: &Draft<'_, '_>, directive: &Directive) -> Result<(), ConfigError> {
    let second = draft.scope.all(&directive.name).nth(1);
    second.map_or(Ok(()), |second| Err(second.error("only one in a block is supported")))
}

pub fn requests(draft: &mut Draft<'_, '_>, directive: &Directive) -> Result<(), ConfigError> {
    refuse_second(draft, directive)?;
    // nginx counts the requests beyond the first, and the model counts them all.
    let count = |text: &str| {
        let count = text.parse().ok().and_then(|excess| NonZeroU32::MIN.checked_add(excess));
        count.ok_or_else(|| directive.error(format!("expected a number, found {text:?}")))
    };
    let (mut name, mut burst, mut delay_after) = ("", NonZeroU32::MIN, Some(NonZeroU32::MIN));
    for word in &directive.args {
        match parameter(word) {
            ("zone", zone) => name = zone,
            ("burst", excess) => burst = count(excess)?,
            ("delay", excess) => delay_after = Some(count(excess)?),
            ("nodelay", "") => delay_after = None,
            _ => return Err(unsupported_parameter(directive, word)),
        }
    }
    let zone = draft.reader.zones.get(directive, name)?;
    let rate = parameter_value(zone, "rate").and_then(|rate| rate.replacen("r/", "/", 1).parse().ok());
    let rate = rate.ok_or_else(|| zone.error("expected a rate such as rate=10r/s or rate=30r/m"))?;
    let Some(per) = key(draft, zone)? else { return Ok(()) };
    let (zone, status) = (zone_name(draft, name, zone, &per), status(draft, directive)?);
    let delay_after = delay_after.filter(|count| *count < burst);
    let skip_empty = per.template().is_some();
    draft.route.rate_limit =
        Some(RateLimit { rate, burst: Some(burst), delay_after, per: Some(per), skip_empty, zone, status }.into());
    Ok(())
}

pub fn connections(draft: &mut Draft<'_, '_>, directive: &Directive) -> Result<(), ConfigError> {
    refuse_second(draft, directive)?;
    let (name, zone) = (directive.word(0), draft.reader.zones.get(directive, directive.word(0))?);
    let max = directive.word(1).parse().map_err(|_| directive.error("expected a zone and a number above 0"))?;
    let Some(per) = key(draft, zone)? else { return Ok(()) };
    let (zone, status) = (zone_name(draft, name, zone, &per), status(draft, directive)?);
    let skip_empty = per.template().is_some();
    draft.route.concurrency =
        Some(Concurrency { max, queue: 0, wait: Period::secs(0), per: Some(per), skip_empty, zone, status }.into());
    Ok(())
}

pub fn body_size(draft: &mut Draft<'_, '_>, directive: &Directive) -> Result<(), ConfigError> {
    draft.route.body_size = Some(value::size(directive)?);
    Ok(())
}
