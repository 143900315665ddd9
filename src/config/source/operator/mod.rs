//! Routes from the Argo CD operator's `ArgoCD` resource.

mod command;
mod resource;

use sha1::{Digest, Sha1};

use self::resource::{Exposure, OldIngress, Spec, enabled, given};
use super::argocd;
use super::manifest::{self, Object};
use super::names::RouteNames;
use super::native::built_in_route;
use crate::config::error::{ConfigError, Place};
use crate::config::model::forms::Either;
use crate::config::model::{Config, HostPattern, Role, Route, UpstreamUrl, is_host_name};

/// The operator keeps this much of a resource's name, so that its longest suffix still fits into a DNS label.
const MAX_NAME: usize = 37;
const MAX_RESOURCES: usize = 1024;

/// Adds a route for each host that the file's `ArgoCD` resources publish.
pub fn add_routes(config: &mut Config, name: &str, text: &str) -> Result<(), ConfigError> {
    let file = Place::new(name);
    let objects = manifest::objects::<Spec>(name, text)?;
    if objects.is_empty() {
        return Err(file.error("expected a resource with `kind: ArgoCD`"));
    }
    if objects.len() > MAX_RESOURCES {
        return Err(file.error(format!("the file has more than the limit of {MAX_RESOURCES} `ArgoCD` resources")));
    }
    let mut names = RouteNames::of(&config.routes);
    for object in &objects {
        let place = file.at(object.line);
        let name = given(&object.metadata.name).ok_or_else(|| place.error("the resource has no `metadata.name`"))?;
        let instance = Instance { name, object, place };
        let routes: Vec<Route> = instance.server_route()?.into_iter().chain(instance.grpc_route()?).collect();
        config.origins.warnings.extend(instance.warnings(&routes));
        config.routes.extend(routes.into_iter().map(|route| Route { name: names.claim(&route.name), ..route }));
    }
    Ok(())
}

/// One `ArgoCD` resource.
struct Instance<'a> {
    name: &'a str,
    object: &'a Object<Spec>,
    place: Place,
}

impl Instance<'_> {
    fn server_route(&self) -> Result<Option<Route>, ConfigError> {
        let server = &self.object.contents.server;
        let exposures: Vec<&Exposure> = [&server.route, &server.ingress].into_iter().filter_map(enabled).collect();
        if exposures.is_empty() {
            return Ok(None);
        }
        let (mut rootpath, basehref) = (command::rootpath(server), command::basehref(server));
        if argocd::is_root(rootpath) && argocd::is_root(basehref) {
            let old_path = self.old_ingress().and_then(|old| given(&old.path));
            rootpath = exposures.iter().find_map(|exposure| given(&exposure.path)).or(old_path).unwrap_or("/");
        }
        let mut route = self.route("", &self.server_hosts(), rootpath, basehref)?;
        match self.route_tls("insecureEdgeTerminationPolicy").as_deref() {
            None | Some("" | "allow") => {}
            Some("redirect") => route.redirect_to_https = Some(443),
            Some("none") => route.require_https = true,
            Some(_) => {
                return Err(self.place.error("`tls.insecureEdgeTerminationPolicy`: expected Redirect, Allow or None"));
            }
        }
        Ok(Some(route))
    }

    fn grpc_route(&self) -> Result<Option<Route>, ConfigError> {
        let grpc = &self.object.contents.server.grpc;
        let Some(exposure) = enabled(&grpc.ingress) else { return Ok(None) };
        let host = given(&grpc.host).map_or_else(|| self.object_name("grpc"), String::from);
        self.route("-grpc", &[host], given(&exposure.path).unwrap_or("/"), "").map(Some)
    }

    fn route(&self, suffix: &str, hosts: &[String], rootpath: &str, basehref: &str) -> Result<Route, ConfigError> {
        let url = self.url()?;
        let mut route = argocd::route_for_paths(url.clone(), rootpath, basehref, &self.place)?;
        (route.name, route.role) = (format!("argocd-{}{suffix}", self.name), Role::OperatorArgoCd);
        // Even at the root: otherwise another Argo CD's packages would take this host's gRPC calls.
        route.grpc_packages = built_in_route("argocd", &self.place)?.grpc_packages;
        let parse = |host: &String| host.parse().map_err(|cause| self.place.error(format!("`host`: {cause}")));
        route.hosts = hosts.iter().map(parse).collect::<Result<Vec<HostPattern>, _>>()?;
        route.tls.insecure = url.https;
        Ok(route)
    }

    fn url(&self) -> Result<UpstreamUrl, ConfigError> {
        let spec = &self.object.contents;
        let is_plain = match self.route_tls("termination").as_deref() {
            None | Some("") => command::is_insecure(&spec.server),
            Some("edge") => true,
            Some("reencrypt" | "passthrough") => false,
            Some(_) => return Err(self.place.error("`tls.termination`: expected edge, reencrypt or passthrough")),
        };
        let domain = given(&spec.cluster_domain).map(|domain| domain.trim_matches('.'));
        if domain.is_some_and(|domain| !is_host_name(domain)) {
            return Err(self.place.error("`clusterDomain`: expected a DNS name"));
        }
        let mut host = self.object_name("server");
        if let Some(namespace) = given(&self.object.metadata.namespace) {
            host = format!("{host}.{namespace}.svc.{}", domain.unwrap_or("{clusterDomain}"));
        }
        let url = format!("{}://{host}", if is_plain { "http" } else { "https" });
        url.parse().map_err(|_| self.place.error("`metadata`: expected a name and a namespace that are DNS labels"))
    }

    /// Without a `host`, an Ingress and a Route each have a default of their own.
    fn server_hosts(&self) -> Vec<String> {
        let server = &self.object.contents.server;
        if let Some(host) = given(&server.host).or(self.old_ingress().and_then(|old| given(&old.host))) {
            return vec![host.into()];
        }
        let of_route = enabled(&server.route).map(|_| self.generated_host());
        of_route.into_iter().chain(enabled(&server.ingress).map(|_| self.name.into())).collect()
    }

    /// OpenShift calls a Route's host `<route>-<namespace>.<its own domain>`, and the operator copies that to `status`.
    fn generated_host(&self) -> String {
        let route = self.object_name("server").replace('.', "-");
        // While the Route is pending, the status holds the word `Unavailable`.
        let reported = given(&self.object.status.host).filter(|host| host.contains('.') && is_host_name(host));
        match (reported, given(&self.object.metadata.namespace)) {
            (Some(host), _) => host.into(),
            (None, Some(namespace)) if is_host_name(&format!("{route}-{namespace}")) => {
                format!("{route}-{namespace}.*")
            }
            (None, _) => format!(r"~^{}-[a-z0-9-]+\.", regex::escape(&route)),
        }
    }

    /// The name that the operator gives an object of this resource. A long one is cut, and ends in a hash of the whole.
    fn object_name(&self, suffix: &str) -> String {
        if self.name.len() <= MAX_NAME {
            return format!("{}-{suffix}", self.name);
        }
        let digest = Sha1::digest(self.name);
        let hash = format!("-{:07x}", u32::from_be_bytes([digest[0], digest[1], digest[2], digest[3]]) >> 4);
        let start: String = self.name.chars().take(MAX_NAME - hash.len()).collect();
        format!("{start}{hash}-{suffix}")
    }

    fn route_tls(&self, key: &str) -> Option<String> {
        enabled(&self.object.contents.server.route)?.tls.as_ref()?.get(key)?.text().map(str::to_ascii_lowercase)
    }

    fn old_ingress(&self) -> Option<&OldIngress> {
        if let Some(Either::Long(old)) = &self.object.contents.ingress { Some(old) } else { None }
    }

    fn warnings(&self, routes: &[Route]) -> Vec<String> {
        let warning = |text: &str| format!("{}ArgoCD `{}` {text}", self.place, self.name.escape_debug());
        if routes.is_empty() {
            return vec![warning("publishes nothing; enable `ingress`, `route` or `grpc.ingress` under `spec.server`")];
        }
        let unreadable = command::unreadable_variables(&self.object.contents.server);
        unreadable.map(|name| warning(&format!("takes {name} from another object, so it counts as unset"))).collect()
    }
}
