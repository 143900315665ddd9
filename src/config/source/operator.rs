//! Routes from the Argo CD operator's `ArgoCD` resource.

use serde::Deserialize;

use super::argocd;
use super::manifest::{self, Contents, Metadata};
use super::names::free_name;
use super::native::built_in_route;
use crate::config::error::{ConfigError, Place};
use crate::config::model::forms::{Either, or_default};
use crate::config::model::{Config, Route, UpstreamUrl};

#[derive(Default, Deserialize)]
#[serde(default)]
struct Spec {
    #[serde(deserialize_with = "or_default")]
    server: Server,
    /// Host and path, in operators before 0.0.10.
    ingress: Option<Either<String, OldIngress>>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct OldIngress {
    host: Option<String>,
    path: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Server {
    host: Option<String>,
    insecure: Option<bool>,
    ingress: Switch,
    route: Switch,
    #[serde(deserialize_with = "or_default")]
    grpc: Grpc,
    extra_command_args: Vec<String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Grpc {
    host: Option<String>,
    ingress: Switch,
}

/// A boolean in operators before 0.0.10, an object since.
type Switch = Option<Either<bool, Exposure>>;

#[derive(Clone, Default, Deserialize)]
#[serde(default)]
struct Exposure {
    enabled: Option<bool>,
    path: Option<String>,
    /// A Route has one object here. An Ingress has a list of secrets, which are not ours.
    tls: Option<serde_json::Value>,
}

fn enabled(switch: &Switch) -> Option<Exposure> {
    match switch.as_ref()? {
        Either::Short(on) => on.then(Exposure::default),
        Either::Long(exposure) => exposure.enabled?.then(|| exposure.clone()),
    }
}

impl Contents for Spec {
    const KIND: &str = "ArgoCD";
    const KEY: &str = "spec";
}

/// Adds a route for each host that the file's `ArgoCD` resources publish.
pub fn add_routes(config: &mut Config, name: &str, text: &str) -> Result<(), ConfigError> {
    let file = Place::new(name);
    let resources = manifest::objects::<Spec>(name, text)?;
    if resources.is_empty() {
        return Err(file.error("expected a resource with `kind: ArgoCD`"));
    }
    for resource in resources {
        for mut route in routes(&resource.metadata, &resource.contents, &file.at(resource.line))? {
            route.name = free_name(&config.routes, &route.name);
            config.routes.push(route);
        }
    }
    Ok(())
}

fn routes(metadata: &Metadata, spec: &Spec, place: &Place) -> Result<Vec<Route>, ConfigError> {
    let name = metadata.name.as_deref().ok_or_else(|| place.error("the resource has no `metadata.name`"))?;
    let server = &spec.server;
    let none = OldIngress::default();
    let old = if let Some(Either::Long(old)) = &spec.ingress { old } else { &none };
    let (ingress, openshift_route) = (enabled(&server.ingress), enabled(&server.route));
    let tls = |key: &str| openshift_route.as_ref()?.tls.as_ref()?.get(key)?.as_str().map(str::to_ascii_lowercase);

    let insecure = server.insecure == Some(true) || server.extra_command_args.iter().any(|it| it == "--insecure");
    let plain = match tls("termination").as_deref() {
        None | Some("") => insecure,
        Some("edge") => true,
        Some("reencrypt" | "passthrough") => false,
        Some(_) => return Err(place.error("`tls.termination`: expected edge, reencrypt or passthrough")),
    };
    let service = match &metadata.namespace {
        Some(namespace) => format!("{name}-server.{namespace}.svc.{{clusterDomain}}"),
        None => format!("{name}-server"),
    };
    let url: UpstreamUrl = format!("{}://{service}", if plain { "http" } else { "https" })
        .parse()
        .map_err(|_| place.error("`metadata`: expected a name and a namespace that are DNS labels"))?;
    let publish = |host: &str, path: &str| {
        let mut route = argocd::route(url.clone(), path, place)?;
        route.name = format!("argocd-{name}");
        // Even at the root: otherwise another Argo CD's packages would take this host's gRPC calls.
        route.grpc_packages = built_in_route("argocd", place)?.grpc_packages;
        route.hosts = vec![host.parse().map_err(|cause| place.error(format!("`host`: {cause}")))?];
        route.tls.insecure = !plain;
        Ok::<_, ConfigError>(route)
    };

    let mut routes = Vec::new();
    if let Some(exposure) = openshift_route.as_ref().or(ingress.as_ref()) {
        let path = given(&exposure.path).or(ingress.as_ref().and_then(|it| given(&it.path))).or(given(&old.path));
        let rootpath = flag(&server.extra_command_args, "--rootpath");
        let basehref = flag(&server.extra_command_args, "--basehref");
        let host = given(&server.host).or(given(&old.host)).unwrap_or(name);
        let mut route = publish(host, rootpath.or(basehref).or(path).unwrap_or("/"))?;
        // With only a basehref, the server expects the prefix to be gone.
        route.strip_prefix = rootpath.is_none() && basehref.is_some();
        match tls("insecureEdgeTerminationPolicy").as_deref() {
            None | Some("" | "allow") => {}
            Some("redirect") => route.redirect_to_https = Some(443),
            Some("none") => route.require_https = true,
            Some(_) => return Err(place.error("`tls.insecureEdgeTerminationPolicy`: expected Redirect, Allow or None")),
        }
        routes.push(route);
    }
    if let Some(exposure) = enabled(&server.grpc.ingress) {
        let host = given(&server.grpc.host).map_or(format!("{name}-grpc"), String::from);
        let route = publish(&host, given(&exposure.path).unwrap_or("/"))?;
        routes.push(Route { name: format!("argocd-{name}-grpc"), ..route });
    }
    Ok(routes)
}

fn given(text: &Option<String>) -> Option<&str> {
    text.as_deref().filter(|text| !text.is_empty())
}

/// The last value of a flag, written as `--flag=value` or as two arguments.
fn flag<'a>(arguments: &'a [String], name: &str) -> Option<&'a str> {
    let value_at = |(at, argument): (usize, &'a String)| match argument.strip_prefix(name)? {
        "" => arguments.get(at + 1).map(String::as_str),
        rest => rest.strip_prefix(['=', ' ']),
    };
    arguments.iter().enumerate().filter_map(value_at).next_back().filter(|value| !value.trim_matches('/').is_empty())
}
