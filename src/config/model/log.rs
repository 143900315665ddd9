//! The level of the log, and the format of its access lines.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::log_line::{LogEscape, LogLine};

/// What is written to standard output.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Log {
    pub level: LogLevel,
    pub access: AccessFormat,
    /// With `access: main`, the line to write in the place of the usual one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub line: Option<LogLine>,
    /// For the fields of `line`. The default is `hex`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub escape: Option<LogEscape>,
}

/// The least severe message that is written. Access lines do not depend on it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum LogLevel {
    Error,
    Warn,
    #[default]
    Info,
    Debug,
}

/// The line that each request gets.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum AccessFormat {
    /// One JSON object.
    #[default]
    Json,
    /// The nginx image's format.
    Main,
    /// A short line for people.
    Pretty,
    /// No line. Failures are still logged.
    Off,
}
