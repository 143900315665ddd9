//! The state that lasts while one file is read.

use std::path::{Path, PathBuf};

use super::pcre;
use super::report::Report;
use super::syntax::Directive;
use super::upstream::Groups;
use super::variables::{Variables, capture_name};
use super::zones::Zones;
use crate::config::error::ConfigError;
use crate::config::model::Pattern;
use crate::config::source::budget::Budget;
use crate::config::source::names::RouteNames;

/// What the file has declared, and what reading it has cost and found so far.
pub struct Reader<'a> {
    pub variables: Variables<'a>,
    pub groups: Groups,
    pub zones: Zones<'a>,
    pub names: RouteNames,
    /// Whether the file is the contents of an `http` block, which the image's nginx.conf has settings around.
    pub is_fragment: bool,
    /// Relative paths start here.
    pub base: &'a Path,
    pub budget: Budget,
    pub report: Report,
}

impl Reader<'_> {
    /// The directive's argument as the path of a file.
    pub fn path(&self, directive: &Directive) -> Result<PathBuf, ConfigError> {
        match directive.word(0) {
            text if text.contains('$') => Err(directive.error("a variable in its path is not supported")),
            text => Ok(self.base.join(text)),
        }
    }

    pub fn regex(&mut self, directive: &Directive, text: &str) -> Result<Pattern, ConfigError> {
        self.budget.charge_regex(text, &directive.place)?;
        directive.parse(text)
    }

    /// The regex of a `server_name`. No host ends in a newline, so its `$` stays as it is.
    pub fn host_regex(&mut self, directive: &Directive, regex: &str) -> Result<Pattern, ConfigError> {
        self.budget.charge_regex(regex, &directive.place)?;
        directive.parse(&pcre::as_written(&pcre::translate(regex).map_err(|cause| directive.error(cause))?))
    }

    /// Compiles a regex, and adds the names of its groups to `captures`.
    pub fn pattern(
        &mut self,
        directive: &Directive,
        regex: &str,
        captures: &mut Vec<String>,
    ) -> Result<Pattern, ConfigError> {
        // This comes first, since it bounds the work of translating.
        self.budget.charge_regex(regex, &directive.place)?;
        let mut text = pcre::translate(regex).map_err(|cause| directive.error(cause))?;
        // An error should quote the regex as the file has it.
        let translated: Pattern =
            directive.parse(&text).or_else(|error| directive.parse::<Pattern>(regex).and(Err(error)))?;
        for name in translated.0.capture_names().flatten() {
            if self.variables.declaration(&name.to_ascii_lowercase()).is_some() {
                return Err(directive.error(format!("a group with the name of the variable ${name} is not supported")));
            }
            text = text.replace(&format!("<{name}>"), &format!("<{}>", capture_name(name)));
            captures.push(name.into());
        }
        if text == translated.as_str() { Ok(translated) } else { directive.parse(&text) }
    }
}
