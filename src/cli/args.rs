//! The command line.

use std::path::PathBuf;

use clap::builder::BoolishValueParser;
use clap::{Args, Parser, Subcommand};

use super::spool_args::SpoolArgs;
use crate::config::{ListenAddress, Options};

/// A reverse proxy for a Codefresh GitOps Runtime: app-proxy, Argo Workflows, Argo CD and webhooks.
#[derive(Parser)]
#[command(name = "internal-router", version)]
pub struct Cli {
    #[command(subcommand)]
    pub command: Command,
}

#[derive(Subcommand)]
pub enum Command {
    /// Route traffic
    Serve(Setup),
    /// Run on a laptop: your own routes or stand-ins for the runtime's, on loopback, with an inspector
    Dev(DevArgs),
    /// Validate the configuration, and try requests against it, without touching the network
    Check(CheckArgs),
    /// Show where a request would go, and why
    Explain(ExplainArgs),
    /// Print the effective configuration as a native file
    Config(Setup),
    /// List, show, retry or drop the webhooks that the spool holds
    Spool(SpoolArgs),
    /// Print the JSON Schema of the native file
    Schema,
    /// Print a completion script for a shell
    Completions { shell: clap_complete::Shell },
    /// Serve the stand-in services alone, as the upstream of a load test
    StandIns {
        /// Where to listen; repeatable
        #[arg(long, value_name = "ADDR", default_value = ":8080", env = "ROUTER_LISTEN", value_delimiter = ',')]
        listen: Vec<ListenAddress>,
    },
}

/// A source, and the options that apply over it.
#[derive(Args)]
pub struct Setup {
    /// The native YAML file, its ConfigMap or the output of `helm template`; - reads standard input
    #[arg(long, value_name = "FILE", env = "ROUTER_CONFIG", help_heading = "Source")]
    pub config: Option<PathBuf>,
    /// The chart's nginx file, its ConfigMap or the output of `helm template`; - reads standard input
    #[arg(long, value_name = "FILE", env = "ROUTER_NGINX", help_heading = "Source")]
    pub nginx: Option<PathBuf>,
    /// The chart's Helm values; repeatable
    #[arg(long, value_name = "FILE", env = "ROUTER_VALUES", value_delimiter = ',', help_heading = "Source")]
    pub values: Vec<PathBuf>,
    #[command(flatten)]
    pub options: Options,
}

#[derive(Args)]
pub struct DevArgs {
    /// Serve only these routes, each to a port, a URL or a folder, as in /api=3000 or /=./dist; repeatable
    #[arg(
        long,
        value_name = "PREFIX=TARGET",
        env = "ROUTER_ROUTE",
        value_delimiter = ',',
        help_heading = "Source",
        hide_env_values = true
    )]
    pub route: Vec<String>,
    /// Serve https://localhost:8443, or what --listen names, with a certificate from a local authority
    #[arg(long, env = "ROUTER_HTTPS", value_parser = BoolishValueParser::new())]
    pub https: bool,
    /// Where --https keeps its authority [default: internal-router, among the user's application data]
    #[arg(long, value_name = "DIR", env = "ROUTER_CA_DIR")]
    pub ca_dir: Option<PathBuf>,
    /// Keep recent requests and replies, and show them on the status page
    #[arg(long, value_name = "BOOL", env = "ROUTER_INSPECTOR", num_args = 0..=1, require_equals = true,
          default_value = "true", default_missing_value = "true", action = clap::ArgAction::Set,
          value_parser = BoolishValueParser::new())]
    pub inspector: bool,
    /// Send one route to your own process; repeatable
    #[arg(long, value_name = "NAME=URL", env = "ROUTER_UPSTREAM", value_delimiter = ',')]
    pub upstream: Vec<String>,
    /// Reach the cluster's services through `kubectl port-forward` instead of stand-ins
    #[arg(long, env = "ROUTER_KUBE", value_parser = BoolishValueParser::new())]
    pub kube: bool,
    /// The runtime's namespace [default: the context's]
    #[arg(long, short, value_name = "NAME", env = "ROUTER_NAMESPACE", requires = "kube")]
    pub namespace: Option<String>,
    /// The kubeconfig context [default: the current one]
    #[arg(long, value_name = "NAME", env = "ROUTER_CONTEXT", requires = "kube")]
    pub context: Option<String>,
    #[command(flatten)]
    pub setup: Setup,
}

#[derive(Args)]
pub struct CheckArgs {
    /// Fail on warnings too
    #[arg(long)]
    pub strict: bool,
    /// Print the result as JSON
    #[arg(long)]
    pub json: bool,
    /// Assert the route, upstream, path or status of the requests that this YAML file lists; - reads standard input
    #[arg(long, value_name = "FILE")]
    pub expect: Option<PathBuf>,
    /// Route an access log's requests, and fail if one that was served no longer would be; - reads standard input
    #[arg(long, value_name = "FILE")]
    pub log: Option<PathBuf>,
    /// The Host of logged requests whose line has none. A URL also picks the listener
    #[arg(long, requires = "log")]
    pub host: Option<String>,
    /// A header of every logged request, as 'Name: value'; repeatable
    #[arg(long, short = 'H', value_name = "HEADER", requires = "log")]
    pub header: Vec<String>,
    /// The client of logged requests whose line has none
    #[arg(long, value_name = "IP", default_value = "127.0.0.1", requires = "log")]
    pub from: std::net::IpAddr,
    #[command(flatten)]
    pub setup: Setup,
}

#[derive(Args)]
pub struct ExplainArgs {
    /// The request's path and query, or its whole URL
    pub path: String,
    /// The request's Host
    #[arg(long)]
    pub host: Option<String>,
    /// The request's method
    #[arg(long, short = 'X', default_value = "GET")]
    pub method: String,
    /// A request header, as 'Name: value'; repeatable
    #[arg(long, short = 'H', value_name = "HEADER")]
    pub header: Vec<String>,
    /// The address that the request comes from
    #[arg(long, value_name = "IP", default_value = "127.0.0.1")]
    pub from: std::net::IpAddr,
    /// Also resolve the upstream, connect to it and shake hands
    #[arg(long)]
    pub probe: bool,
    /// Print the result as JSON
    #[arg(long)]
    pub json: bool,
    #[command(flatten)]
    pub setup: Setup,
}
