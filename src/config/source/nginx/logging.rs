//! `access_log` and `error_log`.

use std::collections::HashMap;

use super::draft::Draft;
use super::log_format;
use super::report::Report;
use super::syntax::Directive;
use crate::config::error::ConfigError;
use crate::config::model::{AccessFormat, Config, Log, LogLevel, OnByDefault};

/// The router has one log. It takes the first level and the first of the file's own formats that are used.
pub fn read(directives: &[&Directive], log: &mut Log, report: &mut Report) {
    let named = |name: &'static str| directives.iter().filter(move |directive| directive.name == name);
    let levels: Vec<LogLevel> = named("error_log").filter_map(|it| report.keep(level(it))?).collect();
    log.level = levels.first().copied().unwrap_or_default();

    let formats: HashMap<&str, &&Directive> = named("log_format").map(|format| (format.word(0), format)).collect();
    let mut chosen = None;
    for directive in named("access_log") {
        if let Some(format) = formats.get(directive.word(1))
            && chosen.get_or_insert(*format).word(0) != format.word(0)
        {
            report.warn(directive, "the router writes one log, in the first format that the file uses");
        }
        if directive.args.iter().any(|word| word.starts_with("if=")) {
            report.warn(directive, "`if=` has no effect, so every request is logged");
        }
    }
    match chosen.map_or(Ok(None), |format| log_format::read(format)) {
        Ok(Some((line, escape))) => (log.line, log.escape) = (Some(line), escape),
        Ok(None) => {}
        Err(error) => report.tolerate(error),
    }
}

fn level(directive: &Directive) -> Result<Option<LogLevel>, ConfigError> {
    match directive.word(1) {
        "" => Ok(None),
        "debug" => Ok(Some(LogLevel::Debug)),
        "info" | "notice" => Ok(Some(LogLevel::Info)),
        "warn" => Ok(Some(LogLevel::Warn)),
        "error" | "crit" | "alert" | "emerg" => Ok(Some(LogLevel::Error)),
        level => Err(directive.error(format!("expected a log level, found {level:?}"))),
    }
}

pub fn switch(draft: &mut Draft<'_, '_>, directive: &Directive) -> Result<(), ConfigError> {
    draft.route.access_log = OnByDefault(!matches!(directive.word(0), "off" | "/dev/null"));
    Ok(())
}

/// Where no route logs, the log is off at the top level, so that `--access-log` can turn it on for all.
pub fn hoist(config: &mut Config) {
    let logs = config.routes.iter().any(|route| route.access_log.0) || config.routes.is_empty();
    config.log.access = if logs { AccessFormat::Main } else { AccessFormat::Off };
    config.routes.iter_mut().for_each(|route| route.access_log.0 |= !logs);
}
