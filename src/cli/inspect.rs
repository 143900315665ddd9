//! `check`, `config` and `explain`: the commands that serve nothing.

use std::io::Write;
use std::process::ExitCode;
use std::sync::Arc;

use super::args::ExplainArgs;
use super::{Outcome, print, route_table};
use crate::config::{self, ConfigError, Files, Inputs};
use crate::explain::Question;
use crate::failure::Failure;
use crate::proxy::Compiled;
use crate::route::{Table, lint};
use crate::server::{Loader, compile};
use crate::upstream::{Network, Upstream, probe};

/// Loads all that `serve` would, certificates included.
fn load_whole(inputs: &Inputs) -> Result<Arc<Compiled>, ConfigError> {
    let files = &mut Files::default();
    let (config, lookup) = Loader::load(inputs, files)?;
    compile(config, &Network::new(lookup), files).map(|(compiled, _)| compiled)
}

pub async fn check(inputs: Inputs) -> Outcome {
    let compiled = load_whole(&inputs)?;
    let config = compiled.config();
    for warning in lint(&compiled.table) {
        writeln!(std::io::stderr(), "warning: {warning}")?;
    }
    let listeners: Vec<String> = config.listen.iter().map(|listener| listener.address.to_string()).collect();
    print(&format!("ok: {}, listening on {}\n{}", inputs.source, listeners.join(" and "), route_table(config)))
}

pub fn config(inputs: &Inputs) -> Outcome {
    print(&config::to_native(&inputs.load(&mut Files::default())?)?)
}

pub async fn explain(args: ExplainArgs, matches: &clap::ArgMatches) -> Outcome {
    let inputs = args.setup.inputs(matches)?;
    // Certificates matter only to a probe, and on a laptop they are seldom where the pod has them.
    let compiled = args.probe.then(|| load_whole(&inputs)).transpose()?;
    let table = match &compiled {
        Some(compiled) => &compiled.table,
        None => &Table::new(inputs.load(&mut Files::default())?),
    };
    let question = Question {
        target: &args.path,
        method: &args.method,
        host: args.host.as_deref(),
        headers: &args.header,
        from: args.from,
    };
    let explanation = question.answer(table)?;
    let line = |label: &str, text: &str| format!("{:<12}{text}\n", format!("{label}:"));
    print(&explanation.lines.iter().map(|(label, text)| line(label, text)).collect::<String>())?;

    let Some(compiled) = &compiled else { return Ok(ExitCode::SUCCESS) };
    let Some((index, host, http2)) = explanation.upstream else {
        return print(&line("probe", "there is no upstream to probe"));
    };
    let report = |step: &str, outcome: Result<String, Failure>| {
        let text = outcome.map_or_else(
            |failure| format!("FAILED{}: {failure}", failure.address.map(|at| format!(" at {at}")).unwrap_or_default()),
            |text| format!("ok, {text}"),
        );
        let _ = print(&line(step, &text));
    };
    let (upstreams, mut reached_all) = (compiled.upstreams(&table.routes()[index]), true);
    for settings in upstreams {
        if upstreams.len() > 1 {
            print(&line("member", &settings.url.to_string()))?;
        }
        let origin = Upstream::new(settings, &[]).origin(host.as_deref())?;
        reached_all &= probe(&origin, http2, report).await;
    }
    Ok(if reached_all { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
