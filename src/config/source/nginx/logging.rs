//! `access_log`, `log_format` and `error_log`.

use std::collections::HashMap;

use super::draft::Draft;
use super::report::Report;
use super::syntax::Directive;
use crate::config::error::ConfigError;
use crate::config::model::{AccessFormat, Config, Log, LogLevel, OnByDefault};

const MAIN: &str = concat!(
    r#"$remote_addr - $remote_user [$time_local] "$request" $status $body_bytes_sent "#,
    r#""$http_referer" "$http_user_agent" "$http_x_forwarded_for""#
);

/// Takes the level of the first `error_log` that has one, and warns of each log that will look different.
pub fn read(directives: &[&Directive], log: &mut Log, report: &mut Report) {
    let named = |name: &'static str| directives.iter().filter(move |directive| directive.name == name);
    let levels: Vec<LogLevel> = named("error_log").filter_map(|it| report.keep(level(it))?).collect();
    log.level = levels.first().copied().unwrap_or_default();

    let formats: HashMap<&str, &&Directive> = named("log_format").map(|format| (format.word(0), format)).collect();
    for directive in named("access_log") {
        if let Some(format) = formats.get(directive.word(1)).filter(|format| format.words()[1..].concat() != MAIN) {
            report.warn(
                format,
                "the router writes the nginx image's format `main` instead; `--access-log json` has more",
            );
        }
        if directive.args.iter().any(|word| word.starts_with("if=")) {
            report.warn(directive, "`if=` has no effect, so every request is logged");
        }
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
