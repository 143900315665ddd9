//! The front end for nginx files: a whole nginx.conf, or the contents of its `http` block as the chart mounts them.
//!
//! `syntax` and `include` make a tree of directives, and `placement` checks it against the table in `directives`.
//! Each `location` then becomes a route: the table's handlers apply the directives that are in its `scope`.
//! Imports point one way: from the blocks to the table, to the handlers, to the `draft` that they work on.

mod access;
mod auth;
mod charset;
mod choice;
mod compression;
mod condition;
mod constants;
mod directives;
mod draft;
mod environment;
mod error_page;
mod expires;
mod files;
mod headers;
mod include;
mod limit;
mod listen;
mod listeners;
mod location;
mod log_format;
mod logging;
mod map;
mod media_types;
mod naming;
mod nesting;
mod pass;
mod pcre;
mod placement;
mod proxy;
mod proxy_pass;
mod raw_uri;
mod reader;
mod real_ip;
mod report;
mod resolver;
mod scope;
mod script;
mod server;
mod simplify;
mod spelling;
mod stock_page;
mod syntax;
mod tls;
mod tuning;
mod upstream;
mod value;
mod variables;
mod zones;

use std::path::Path;

use self::directives::Block;
pub use self::environment::substitute;
use self::include::Includes;
pub(super) use self::log_format::log_field;
use self::reader::Reader;
use self::report::Report;
use self::scope::Scope;
pub(super) use self::server::UNMATCHED;
pub(super) use self::spelling::{native_spelling, references};
use self::syntax::{Directive, descendants, named};
use self::upstream::Groups;
use self::variables::Variables;
use self::zones::Zones;
use super::budget::Budget;
use super::names::RouteNames;
use crate::config::error::ConfigError;
use crate::config::file::Files;
use crate::config::model::{Config, Origins, Route, Template, Timeouts, Variable};

/// Translates a text whose environment variables have been replaced. It can include no other file.
pub fn parse(name: &str, text: &str) -> Result<Config, ConfigError> {
    translate(name, text, Path::new(""), None).map(|(config, _)| config)
}

/// Translates the text of the file at `path`. It also gives a route for each server with that server's own guards,
/// which hold for the routes that options add to it.
pub(in crate::config) fn load(path: &Path, text: &str, files: &mut Files) -> Result<(Config, Vec<Route>), ConfigError> {
    translate(&Files::name(path), text, &include::base_folder(path), Some(files))
}

fn translate(
    name: &str,
    text: &str,
    base: &Path,
    files: Option<&mut Files>,
) -> Result<(Config, Vec<Route>), ConfigError> {
    let mut config = Config {
        origins: Origins::new(name),
        timeouts: Timeouts::as_in_nginx(),
        decode_paths: true,
        ..Config::default()
    };
    let (mut budget, mut report) = (Budget::for_file(text), Report::default());
    let file = syntax::parse(&config.origins.whole, text, &mut budget)?;
    let mut file = Includes::new(files, base, &mut budget, &mut report).expand(file, 0)?;
    let is_whole = named(&file, "http").next().is_some();
    if !is_whole {
        // The nginx.conf of the image includes them before it includes the fragment.
        file.insert(0, include::built_in_types(&config.origins.whole));
    }
    placement::check(&mut file, if is_whole { Block::Main } else { Block::Http }, &mut report);
    if let Some(second) = named(&file, "http").nth(1) {
        report.refuse(second.error("the file has one already"));
    }
    let http = named(&file, "http").next().map_or(file.as_slice(), Directive::children);
    let everything = descendants(&file);
    resolver::read(&everything, &mut config.dns, &mut report);
    logging::read(&everything, &mut config.log, &mut report);

    let mut reader = Reader {
        variables: Variables::declared(&everything, &mut report),
        groups: Groups::read(http, &mut report),
        zones: Zones::read(http, &mut report),
        names: RouteNames::default(),
        is_fragment: !is_whole,
        base,
        budget,
        report,
    };
    let guards = read_http(http, &mut config, &mut reader)?;
    reader.report.finish(&mut config.origins)?;
    Ok((config, guards))
}

fn read_http<'a>(
    http: &'a [Directive],
    config: &mut Config,
    reader: &mut Reader<'a>,
) -> Result<Vec<Route>, ConfigError> {
    let scope = Scope::default().enter(http);
    let has_sites = named(http, "server").nth(1).is_some();
    let mut servers = Vec::new();
    for (index, directive) in named(http, "server").enumerate() {
        let mut server = server::read(directive, format!("server-{}", index + 1), &scope, reader)?;
        server.routes.iter_mut().for_each(|route| route.site = has_sites.then(|| server.site.name.clone()));
        if has_sites {
            listen::take_requests_without_host(&mut server.site, directive);
        }
        config.routes.append(&mut server.routes);
        servers.push(server);
    }
    if servers.is_empty() {
        reader.report.refuse(config.origins.whole.error("expected a `server` block"));
    }
    naming::name_runtime_routes(&mut config.routes, reader);
    config.listen = listeners::listeners(&servers, reader);
    real_ip::read(&servers, config, &mut reader.report);
    config.underscores_in_headers = reader.report.keep(variables::takes_underscores(http)).unwrap_or_default();
    config.maps = map::read_used(&servers, reader);

    let names: Vec<&str> = servers.iter().map(|server| server.name).collect();
    let guards: Vec<Route>;
    (config.sites, guards) = servers.into_iter().map(|server| (server.site, server.guards)).unzip();
    simplify::apply(config, &reader.variables);
    map::define_unassigned(config, &reader.variables);
    variables::decode_as_nginx(config);
    config.body_size_by_path = config.routes.iter().any(|route| route.body_size.is_some());
    for route in &mut config.routes {
        // nginx runs a location's script before it checks access, limits or `auth_request`.
        route.steps_skip_guards = route.has_guard() && !route.steps.is_empty();
    }
    if config.templates().flat_map(Template::variables).any(|it| *it == Variable::Host) {
        for (site, name) in config.sites.iter_mut().zip(names).filter(|(_, name)| !name.is_empty()) {
            site.default_host = Some(variables::server_name(name));
        }
    }
    if let Some(only) = config.sites.pop_if(|_| !has_sites) {
        (config.steps, config.default_host) = (only.steps, only.default_host);
    }
    compression::hoist(config, guards.first().and_then(|first| first.compression.as_deref().cloned()));
    headers::hoist(config);
    logging::hoist(config);
    Ok(guards)
}
