//! `config` and `explain`: the commands that describe a configuration.

use std::process::ExitCode;
use std::sync::Arc;

use serde_json::json;

use super::args::{ExplainArgs, Setup};
use super::probe::{Probed, probe_route};
use super::{CommandResult, print, print_json};
use crate::config::{self, ConfigError, Files, Inputs};
use crate::explain::Question;
use crate::proxy::Compiled;
use crate::route::Table;
use crate::server::{Loader, compile};
use crate::upstream::Network;

/// Loads all that `serve` would, certificates included.
pub fn load_and_compile(inputs: &Inputs, files: &mut Files) -> Result<Arc<Compiled>, ConfigError> {
    let (config, lookup) = Loader::load(inputs, files)?;
    compile(config, &Network::new(lookup), files).map(|(compiled, _)| compiled)
}

pub fn config(setup: Setup, matches: &clap::ArgMatches) -> CommandResult {
    let files = &mut Files::default();
    let (inputs, pod) = setup.inputs_of_pod(matches, files)?;
    pod.show()?;
    print(&config::to_native(&inputs.load(files)?)?)
}

pub async fn explain(args: ExplainArgs, matches: &clap::ArgMatches) -> CommandResult {
    let files = &mut Files::default();
    let (inputs, pod) = args.setup.inputs_of_pod(matches, files)?;
    pod.show()?;
    // Certificates matter only to a probe, and on a laptop they are seldom where the pod has them.
    let compiled = args.probe.then(|| load_and_compile(&inputs, files)).transpose()?;
    let table = match &compiled {
        Some(compiled) => &compiled.table,
        None => &Table::new(inputs.load(files)?),
    };
    let question = Question {
        target: &args.path,
        method: &args.method,
        host: args.host.as_deref(),
        headers: &args.header,
        from: args.from,
    };
    let explanation = question.answer(table)?;
    // Text appears step by step, since a probe can take as long as its timeouts.
    let show = |label: &str, text: &str| {
        if args.json { Ok(ExitCode::SUCCESS) } else { print(&format!("{:<12}{text}\n", format!("{label}:"))) }
    };
    explanation.lines.iter().try_for_each(|(label, text)| show(label, text).map(drop))?;

    let mut steps = Vec::new();
    let note = |step: &str, text: String| {
        let _ = show(step, &text);
        steps.push((step.to_owned(), text));
    };
    let Probed { is_reached, health } = match &compiled {
        Some(compiled) => probe_route(compiled, &explanation, note).await?,
        None => Probed { is_reached: true, health: None },
    };
    if args.json {
        let mut report = json!(explanation.outcome);
        report["ok"] = json!(is_reached);
        report["lines"] = json!(explanation.lines);
        report["probe"] = json!(steps);
        report["health"] = json!(health);
        print_json(&report)?;
    }
    Ok(if is_reached { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
