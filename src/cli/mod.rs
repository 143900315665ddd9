//! The commands.

mod args;
mod check;
mod dev;
mod inspect;
mod pod;
mod probe;
mod run;
mod setup;
mod spool;
mod spool_args;

use std::io::Write;
use std::process::ExitCode;

use clap::{CommandFactory, FromArgMatches};

use self::args::{CheckArgs, Cli, Command, ExplainArgs};

type CommandResult = Result<ExitCode, Box<dyn std::error::Error>>;

pub fn main() -> ExitCode {
    let matches = setup::ignoring_empty_variables(Cli::command()).try_get_matches();
    let parsed = matches.and_then(|matches| Ok((Cli::from_arg_matches(&matches)?, matches)));
    let (cli, matches) = match parsed {
        Ok(parsed) => parsed,
        Err(error) => {
            let _ = error.print();
            return if error.use_stderr() { ExitCode::FAILURE } else { ExitCode::SUCCESS };
        }
    };
    let matches = matches.subcommand().map_or(&matches, |(_, matches)| matches);
    let wants_json = matches!(
        cli.command,
        Command::Check(CheckArgs { json: true, .. }) | Command::Explain(ExplainArgs { json: true, .. })
    );
    dispatch(cli.command, matches).unwrap_or_else(|error| {
        if wants_json {
            let errors: Vec<String> = error.to_string().lines().map(String::from).collect();
            let _ = print_json(&serde_json::json!({"ok": false, "errors": errors}));
        }
        let _ = writeln!(std::io::stderr(), "error: {error}");
        ExitCode::FAILURE
    })
}

fn dispatch(command: Command, matches: &clap::ArgMatches) -> CommandResult {
    match command {
        Command::Serve(setup) => on_main_thread(run::serve(setup.inputs(matches)?)),
        Command::Dev(args) => on_main_thread(dev::dev(args, matches)),
        Command::StandIns { listen } => on_main_thread(run::stand_ins(&listen)),
        Command::Check(args) => on_main_thread(check::check(args, matches)),
        Command::Explain(args) => on_main_thread(inspect::explain(args, matches)),
        Command::Config(setup) => inspect::config(setup, matches),
        Command::Spool(args) => spool::run(args),
        Command::Schema => print(include_str!("../../config/router.schema.json")),
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "internal-router", &mut script);
            print(&script)
        }
    }
}

fn on_main_thread(command: impl Future<Output = CommandResult>) -> CommandResult {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let outcome = runtime.block_on(command);
    // This drops every task, but does not wait for a lookup that is stuck in the system's resolver.
    runtime.shutdown_background();
    outcome
}

/// A reader that stops early, as `head` does, is no error.
fn print(text: &(impl AsRef<[u8]> + ?Sized)) -> CommandResult {
    match std::io::stdout().write_all(text.as_ref()) {
        Err(error) if error.kind() != std::io::ErrorKind::BrokenPipe => Err(error.into()),
        _ => Ok(ExitCode::SUCCESS),
    }
}

fn show_remarks(warnings: &[String], notes: &[String]) -> std::io::Result<()> {
    warnings.iter().try_for_each(|warning| writeln!(std::io::stderr(), "warning: {warning}"))?;
    notes.iter().try_for_each(|note| writeln!(std::io::stderr(), "note: {note}"))
}

fn print_json(value: &serde_json::Value) -> CommandResult {
    print(&format!("{value:#}\n"))
}

/// Rows with their columns lined up.
fn table<const N: usize>(rows: &[[String; N]]) -> String {
    let widths: [usize; N] =
        std::array::from_fn(|column| rows.iter().map(|row| row[column].len()).max().unwrap_or(0).min(60));
    let line = |row: &[String; N]| {
        let cells = row.iter().zip(widths).map(|(cell, width)| format!("  {cell:width$}"));
        cells.collect::<String>().trim_end().to_owned() + "\n"
    };
    rows.iter().map(line).collect()
}

/// A route's name, what it takes, and what it does.
fn route_row(route: &crate::config::Route) -> [String; 3] {
    let hosts: String = route.hosts.iter().map(|host| format!(" on {host}")).collect();
    [route.name.clone(), route.describe_match() + &hosts, route.describe_action()]
}
