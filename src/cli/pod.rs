//! Giving the offline commands the variables of the pod that a manifest or values describe, so that they tell of the
//! router that will run.

use clap::builder::{BoolishValueParser, TypedValueParser};
use clap::{Arg, ArgMatches, Args, Command, FromArgMatches};

use super::args::Setup;
use super::show_remarks;
use crate::config::{ConfigError, Files, Inputs, Pod, PodValue, PodVariable, nearest};

/// What became of the pod's `ROUTER_` variables.
#[derive(Default)]
pub struct PodReport {
    pub applied: Vec<String>,
    pub warnings: Vec<String>,
    pub notes: Vec<String>,
}

impl PodReport {
    /// Writes the warnings and notes to standard error.
    pub fn show(&self) -> std::io::Result<()> {
        show_remarks(&self.warnings, &self.notes)
    }
}

impl Setup {
    /// Like `inputs`, with the pod's variables for the options that neither a flag nor a variable of our own gives.
    pub fn inputs_of_pod(
        mut self,
        matches: &ArgMatches,
        files: &mut Files,
    ) -> Result<(Inputs, PodReport), Box<dyn std::error::Error>> {
        let (source, pod) = self.pod(matches, files)?;
        let PodReport { mut applied, mut warnings, mut notes } = PodReport::default();
        let (mut errors, mut overrides_origin) = (Vec::new(), None);
        let options = Setup::augment_args(Command::new("pod").no_binary_name(true));
        for (name, variable) in pod.variables.iter().filter(|(name, _)| name.starts_with("ROUTER_")) {
            let at = format!("{}{}", variable.place, name.escape_debug());
            let Some(option) = options.get_arguments().find(|option| option.get_env().is_some_and(|it| it == &**name))
            else {
                warnings.push(format!("{at} is not a variable that `serve` reads{}", nearest_variable(name, &options)));
                continue;
            };
            let (id, flag) = (option.get_id().as_str(), option.get_long().unwrap_or_default());
            match &variable.value {
                PodValue::Text(text) if text.is_empty() => {}
                _ if id == source => {}
                _ if ["config", "nginx", "values"].contains(&id) => {
                    warnings.push(format!("{at} makes the pod read another source than the one that is checked"));
                }
                _ if matches.value_source(id).is_some() => {
                    notes.push(format!("{at} is not checked, since this command has its own --{flag}"));
                }
                PodValue::Elsewhere(object) => {
                    notes.push(format!("{at} comes from {object}, so it is not checked; give it as --{flag}"));
                }
                _ if ["argocd_resource", "resolv_conf"].contains(&id) => {
                    notes.push(format!("{at} names a file in the pod, so it is not checked; give a copy as --{flag}"));
                }
                PodValue::Text(text) => match self.set(&options, option, text, &pod) {
                    Ok(()) => {
                        applied.push(name.clone());
                        overrides_origin = overrides_origin.or((id == "overrides").then_some(at));
                    }
                    Err(cause) => errors.push(variable.place.error(format!("{name}: {cause}"))),
                },
            }
        }
        let unread =
            pod.unread.iter().map(|(place, object)| format!("{place}any variables from {object} are not checked"));
        notes.extend(unread);
        ConfigError::all(errors).map_or(Ok(()), Err)?;

        let mut inputs = self.inputs(matches)?;
        inputs.options.overrides_origin = overrides_origin;
        inputs.options.environment = pod.variables.into_iter().filter_map(known_value).collect();
        Ok((inputs, PodReport { applied, warnings, notes }))
    }

    /// Gives the option that names the source, and the pod that the source describes. If a variable names the source,
    /// the command runs inside the pod and has its variables already.
    fn pod(&self, matches: &ArgMatches, files: &mut Files) -> Result<(&'static str, Pod), ConfigError> {
        let is_flag = |id| matches.value_source(id) == Some(clap::parser::ValueSource::CommandLine);
        Ok(match (&self.config, &self.nginx) {
            (Some(path), _) if is_flag("config") => ("config", Pod::in_manifest(path, files)?),
            (_, Some(path)) if is_flag("nginx") => ("nginx", Pod::in_manifest(path, files)?),
            _ if is_flag("values") => ("values", Pod::in_values(&self.values, files)?),
            _ => ("", Pod::default()),
        })
    }

    /// Reads one value with the parser of its option.
    fn set(&mut self, options: &Command, option: &Arg, text: &str, pod: &Pod) -> Result<(), String> {
        // A runtime's pod reads the nginx file that its values render, and not the values.
        let is_on = || BoolishValueParser::new().parse_ref(options, None, text.as_ref()).is_ok_and(|is_on| is_on);
        if option.get_id() == "argocd" && !pod.variables.contains_key("ROUTER_VALUES") && is_on() {
            return Err("the pod needs the server's URL, such as http://argo-cd-server/argocd".into());
        }
        let argument = format!("--{}={text}", option.get_long().unwrap_or_default());
        let parsed = options.clone().mut_args(|option| option.env(None)).try_get_matches_from([argument]);
        parsed
            .and_then(|parsed| self.update_from_arg_matches(&parsed))
            .map_err(|error| error.to_string().lines().next().unwrap_or_default().trim_start_matches("error: ").into())
    }
}

fn known_value((name, variable): (String, PodVariable)) -> Option<(String, String)> {
    if let PodValue::Text(text) = variable.value { Some((name, text)) } else { None }
}

/// Suggests a variable, for the end of a message. `ROUTER_` is left out of the comparison, or all would seem alike.
fn nearest_variable(name: &str, options: &Command) -> String {
    let known: Vec<&str> =
        options.get_arguments().filter_map(|it| it.get_env()?.to_str()?.strip_prefix("ROUTER_")).collect();
    let best = nearest(name.trim_start_matches("ROUTER_"), &known);
    best.map(|best| format!("; did you mean `ROUTER_{best}`?")).unwrap_or_default()
}
