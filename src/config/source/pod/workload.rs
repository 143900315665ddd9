//! Finding the router's container in a manifest, and reading its variables.

use super::{Pod, PodValue, PodVariable, describe};
use crate::config::error::{ConfigError, Place};
use crate::config::source::budget::{self, Budget};
use crate::config::source::manifest::{self, NATIVE_KEY, NGINX_KEY};
use crate::config::source::node::Node;
use crate::config::source::yaml;

pub fn read(name: &str, text: &str) -> Result<Pod, ConfigError> {
    let mut pod = Pod::default();
    if !manifest::has_manifest_keys(text) {
        return Ok(pod);
    }
    let (file, documents) = (Place::new(name), yaml::parse_foreign(name, text)?);
    let in_lists = documents.iter().flat_map(|document| document.items_of("items"));
    let manifest = Manifest { objects: documents.iter().chain(in_lists).collect() };
    let Some(container) = manifest.router_container() else { return Ok(pod) };

    let mut budget = Budget::for_file(text);
    let mut set = |pod: &mut Pod, name: String, line: u64, value: PodValue| {
        let (PodValue::Text(text) | PodValue::Elsewhere(text)) = &value;
        let place = file.at(line);
        budget.charge(name.len() + budget::value(text), &place)?;
        pod.variables.insert(name, PodVariable { place, value });
        Ok::<_, ConfigError>(())
    };
    // Kubernetes lets `env` win over `envFrom`, and a later entry over an earlier one.
    for source in container.items_of("envFrom") {
        let Some(data) = source.get("configMapRef").and_then(|reference| manifest.config_map(reference)) else {
            pod.unread.push((file.at(source.line), describe(source)));
            continue;
        };
        for (key, node) in data.entries() {
            let name = format!("{}{key}", text_at(source, &["prefix"]));
            set(&mut pod, name, node.key_line, PodValue::Text(node.text().unwrap_or_default().into()))?;
        }
    }
    for entry in container.items_of("env") {
        let value = match entry.get("valueFrom").filter(|source| source.is_map()) {
            Some(source) => manifest.value_from(source),
            None => pod.expand(text_at(entry, &["value"])),
        };
        set(&mut pod, text_at(entry, &["name"]).into(), entry.line, value)?;
    }
    Ok(pod)
}

struct Manifest<'a> {
    objects: Vec<&'a Node>,
}

impl<'a> Manifest<'a> {
    /// A runtime's manifest has many pods. The router's mounts its file, or else has its name or its variables.
    fn router_container(&self) -> Option<&'a Node> {
        let has_file = |data: &Node| data.get(NGINX_KEY).or(data.get(NATIVE_KEY)).is_some();
        let mut candidates = Vec::new();
        for object in &self.objects {
            let Some(spec) = pod_spec(object) else { continue };
            let holds_file =
                |volume: &&Node| volume.get("configMap").and_then(|it| self.config_map(it)).is_some_and(has_file);
            let volumes: Vec<&str> =
                spec.items_of("volumes").iter().filter(holds_file).map(|it| text_at(it, &["name"])).collect();
            for container in spec.items_of("containers").iter().chain(spec.items_of("initContainers")) {
                let names = |key| container.items_of(key).iter().map(|it| text_at(it, &["name"]));
                let signs = [
                    names("volumeMounts").any(|name| volumes.contains(&name)),
                    text_at(object, &["metadata", "name"]).contains("internal-router"),
                    text_at(container, &["name"]).contains("internal-router"),
                    names("env").any(|name| name.starts_with("ROUTER_")),
                ];
                candidates.extend(signs.contains(&true).then_some((signs, container)));
            }
        }
        candidates.into_iter().rev().max_by_key(|(signs, _)| *signs).map(|(_, container)| container)
    }

    /// The data of the ConfigMap that a reference names, if the manifest has it.
    fn config_map(&self, reference: &Node) -> Option<&'a Node> {
        let name = reference.get("name")?.text()?;
        let is_it = |it: &&&Node| text_at(it, &["kind"]) == "ConfigMap" && text_at(it, &["metadata", "name"]) == name;
        self.objects.iter().find(is_it)?.get("data")
    }

    /// A Secret is never read, even if the manifest has it, since messages quote values.
    fn value_from(&self, source: &Node) -> PodValue {
        let reference = source.get("configMapKeyRef");
        let text = reference.and_then(|it| self.config_map(it)?.get(text_at(it, &["key"]))?.text());
        text.map_or_else(|| PodValue::Elsewhere(describe(source)), |text| PodValue::Text(text.into()))
    }
}

fn pod_spec(object: &Node) -> Option<&Node> {
    match text_at(object, &["kind"]) {
        "Pod" => object.get("spec"),
        "Deployment" | "StatefulSet" | "DaemonSet" | "Rollout" => object.get("spec")?.get("template")?.get("spec"),
        _ => None,
    }
}

/// The text at the end of a path of keys. It is empty if there is none.
fn text_at<'a>(node: &'a Node, keys: &[&str]) -> &'a str {
    keys.iter().try_fold(node, |node, key| node.get(key)).and_then(Node::text).unwrap_or_default()
}
