//! `--route PREFIX=TARGET`: routes that are written on the command line.

use std::path::Path;

use crate::config::{ConfigError, Folder, Period, Place, Route, Template, UpstreamUrl};
use crate::upstream::literal_address;

/// A process that is paused in a debugger has not failed.
const RESPONSE_TIMEOUT: Period = Period::secs(3600);
const EXPECTED: &str = "expected PREFIX=TARGET, such as /api=3000, /api=http://localhost:3000 or /=./dist";

pub fn parse_routes(entries: &[String]) -> Result<Vec<Route>, ConfigError> {
    let place = Place::new("--route");
    let mut routes: Vec<Route> = Vec::new();
    for entry in entries {
        let route = parse(entry).map_err(|cause| place.error(cause))?;
        let prefix = route.path_text().unwrap_or_default();
        if routes.iter().any(|other| other.prefix == route.prefix) {
            return Err(place.error(format!("{prefix} is given twice")));
        }
        let name = unused_name(prefix, &routes);
        routes.push(Route { name, place: place.clone(), ..route });
    }
    Ok(routes)
}

fn parse(entry: &str) -> Result<Route, String> {
    let (prefix, target) = match entry.split_once('=') {
        Some((prefix, target)) if prefix.starts_with('/') && !target.is_empty() => (prefix, target),
        None if !entry.starts_with('/') && !entry.is_empty() => ("/", entry),
        _ => return Err(EXPECTED.into()),
    };
    let mut route = match as_url(target) {
        Some(url) => to_process(&url)?,
        None => to_folder(Path::new(target))?,
    };
    // Other tools write "everything below" as `/api/*`, and a prefix means that already.
    let prefix = prefix.strip_suffix("/*").unwrap_or(prefix).trim_end_matches('/');
    route.prefix = Some(if prefix.is_empty() { "/" } else { prefix }.parse()?);
    route.strip_prefix &= !prefix.is_empty();
    Ok(route)
}

/// Completes `3000`, `:3000` and `host:3000`. `None` for what can only be a folder.
fn as_url(target: &str) -> Option<String> {
    if target.contains("://") {
        return Some(target.into());
    }
    let (authority, path) = target.split_at(target.find('/').unwrap_or(target.len()));
    let (host, port) = authority.rsplit_once(':').unwrap_or(("", authority));
    let host = if host.is_empty() { "localhost" } else { host };
    let is_port = !port.is_empty() && port.bytes().all(|byte| byte.is_ascii_digit());
    is_port.then(|| format!("http://{host}:{port}{path}"))
}

fn to_process(text: &str) -> Result<Route, String> {
    let url: UpstreamUrl = text.parse()?;
    let mut route = Route {
        // As with nginx's `proxy_pass`, a path takes the place of the prefix, even one that is only a slash.
        strip_prefix: !url.base.is_empty() || text.ends_with('/'),
        // Local servers compare `Host` with `Origin` and build links from it. A remote one needs its own name.
        preserve_host: url.host.as_literal().is_some_and(is_loopback_host),
        upstream: Some(url),
        ..Route::default()
    };
    route.timeouts.response = Some(RESPONSE_TIMEOUT);
    Ok(route)
}

fn to_folder(root: &Path) -> Result<Route, String> {
    if !root.is_dir() {
        return Err(format!("{} is not a port, a URL or a folder that exists", root.display()));
    }
    Ok(Route {
        files: Some(Folder::new(root.into()).into()),
        strip_prefix: true,
        // Otherwise a browser guesses how long a file stays fresh, and misses the next build.
        set_response_headers: [(http::header::CACHE_CONTROL.into(), Template::literal("no-cache"))].into(),
        ..Route::default()
    })
}

/// `/api/v2` is called `api-v2`, and `/` is called `root`.
fn unused_name(prefix: &str, others: &[Route]) -> String {
    let words = prefix.split(|letter: char| !letter.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
    let mut name = words.collect::<Vec<_>>().join("-");
    if name.is_empty() {
        name.push_str("root");
    }
    while others.iter().any(|other| other.name == name) {
        name.push('_');
    }
    name
}

/// Whether the host of a URL can only mean this machine.
pub fn is_loopback_host(host: &str) -> bool {
    host.eq_ignore_ascii_case("localhost") || literal_address(host).is_some_and(|ip| ip.is_loopback())
}

/// `localhost`, or a name under it.
pub fn is_localhost_name(host: &str) -> bool {
    host.trim_end_matches('.').rsplit('.').next().is_some_and(|last| last.eq_ignore_ascii_case("localhost"))
}
