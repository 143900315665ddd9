//! From flags and variables to the inputs of a configuration.

use std::path::Path;

use clap::ArgMatches;
use clap::parser::ValueSource;

use super::args::Setup;
use crate::config::{CHART_MOUNT, Inputs, Source};

/// Charts write `VARIABLE: ""` to mean "not set".
pub fn ignoring_empty_variables(command: clap::Command) -> clap::Command {
    let is_empty =
        |argument: &clap::Arg| argument.get_env().and_then(std::env::var_os).is_some_and(|value| value.is_empty());
    command.mut_subcommands(|command| {
        command.mut_args(|argument| if is_empty(&argument) { argument.env(None) } else { argument })
    })
}

impl Setup {
    /// If no source is given, this takes the nginx file that the chart mounts, or else the built-in configuration.
    pub fn inputs(self, matches: &ArgMatches) -> Result<Inputs, String> {
        let is_mounted = Path::new(CHART_MOUNT).exists();
        self.inputs_or(matches, None, if is_mounted { Source::Nginx(CHART_MOUNT.into()) } else { Source::BuiltIn })
    }

    /// `routes` is the source that `dev --route` gives.
    pub fn inputs_or(self, matches: &ArgMatches, routes: Option<Source>, default: Source) -> Result<Inputs, String> {
        let values = (!self.values.is_empty()).then_some(Source::Values(self.values));
        let (native, nginx) = (self.config.map(Source::Native), self.nginx.map(Source::Nginx));
        let all = [("config", native), ("nginx", nginx), ("values", values), ("route", routes)];
        let mut given: Vec<_> = all.into_iter().filter_map(|(name, source)| Some((name, source?))).collect();
        let is_flag = |name: &str| matches.value_source(name) == Some(ValueSource::CommandLine);
        // A flag beats a variable, also one that names another kind of source.
        if given.iter().any(|(name, _)| is_flag(name)) {
            given.retain(|(name, _)| is_flag(name));
        }
        match given.as_slice() {
            [_, .., ("route", _)] => {
                return Err("--route serves only its own routes; add a route to another source with --overrides".into());
            }
            [_, _, ..] => return Err("give only one of --config, --nginx and --values, or of their variables".into()),
            _ => {}
        }
        let source = given.pop().map_or(default, |(_, source)| source);
        Ok(Inputs { source, options: self.options })
    }
}
