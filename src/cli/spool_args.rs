//! The arguments of the `spool` commands.

use std::path::PathBuf;

use clap::{Args, Subcommand};

use crate::webhook::spool::store::EntryState;

#[derive(Args)]
pub struct SpoolArgs {
    /// The spool's folder
    #[arg(long, value_name = "DIR", env = "ROUTER_SPOOL", global = true)]
    pub spool: Option<PathBuf>,
    #[command(subcommand)]
    pub command: SpoolCommand,
}

#[derive(Subcommand)]
pub enum SpoolCommand {
    /// List the stored webhooks, the oldest first
    List {
        /// Only those in this state
        #[arg(long)]
        state: Option<EntryState>,
        /// Only those for this source
        #[arg(long, value_name = "HOST")]
        source: Option<String>,
        /// Only those with this delivery id
        #[arg(long, value_name = "ID")]
        delivery: Option<String>,
        /// List no more than this many; 0 lists all
        #[arg(long, value_name = "N", default_value = "100")]
        limit: u32,
        /// Print the result as JSON
        #[arg(long)]
        json: bool,
    },
    /// Show one webhook, with its credentials masked
    Show {
        id: i64,
        /// Print its body alone, exactly as it came
        #[arg(long)]
        body: bool,
    },
    /// Queue uncertain or failed webhooks again. A source may then get an uncertain one twice
    Retry(SelectionArgs),
    /// Delete webhooks
    Drop(SelectionArgs),
}

#[derive(Args)]
pub struct SelectionArgs {
    /// The numbers that `spool list` gives
    #[arg(value_name = "ID", required_unless_present = "state", conflicts_with_all = ["state", "source"])]
    pub ids: Vec<i64>,
    /// All that are in this state
    #[arg(long)]
    pub state: Option<EntryState>,
    /// With --state: only those for this source
    #[arg(long, value_name = "HOST")]
    pub source: Option<String>,
}
