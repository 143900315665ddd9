//! The variables that the router's pod will have, by the manifest or the values that describe it.

mod workload;

use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use indexmap::IndexMap;
use regex::{Captures, Regex};

use super::node::Node;
use super::values::Values;
use crate::config::error::{ConfigError, Place};
use crate::config::file::Files;

static EXPANSION: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"\$\$|\$\(([^)]*)\)").expect("the pattern is a constant"));
/// How much one value may take from others. Without a bound, a few lines that each double the last would fill the memory.
const MAX_EXPANDED: usize = 4 << 10;

#[derive(Default)]
pub struct Pod {
    pub variables: IndexMap<String, PodVariable>,
    /// The objects that `envFrom` names and that cannot be read here. They may set any variable.
    pub unread: Vec<(Place, String)>,
}

pub struct PodVariable {
    pub place: Place,
    pub value: PodValue,
}

pub enum PodValue {
    Text(String),
    /// It is in an object that is not read, such as "the Secret `rules`".
    Elsewhere(String),
}

impl Pod {
    /// A file that is no manifest, or has no pod of the router, gives no variables.
    pub fn in_manifest(path: &Path, files: &mut Files) -> Result<Self, ConfigError> {
        workload::read(&Files::name(path), &files.read_text(path)?)
    }

    /// The variables of `internal-router.env`.
    pub fn in_values(paths: &[PathBuf], files: &mut Files) -> Result<Self, ConfigError> {
        let (values, mut pod) = (Values::read(paths, files)?, Self::default());
        for name in values.keys("internal-router/env") {
            let key = format!("internal-router/env/{name}");
            let Some(node) = values.node(&key).filter(|node| !node.is_null()) else { continue };
            let value = match (node.text().or(node.get("value").and_then(Node::text)), node.get("valueFrom")) {
                (Some(text), _) => pod.expand(text),
                (None, Some(source)) => PodValue::Elsewhere(describe(source)),
                (None, None) => return Err(values.error(&key, "expected one string, or `valueFrom`")),
            };
            pod.variables.insert(name.into(), PodVariable { place: values.place(&key), value });
        }
        Ok(pod)
    }

    /// Kubernetes replaces `$(NAME)` by a variable that comes before, and `$$` by `$`.
    fn expand(&self, text: &str) -> PodValue {
        let (mut unknown, mut room) = (None, MAX_EXPANDED);
        let expanded = EXPANSION.replace_all(text, |found: &Captures<'_>| {
            let Some(name) = found.get(1) else { return "$".into() };
            match self.variables.get(name.as_str()).map(|variable| &variable.value) {
                Some(PodValue::Text(value)) if value.len() <= room => {
                    room -= value.len();
                    return value.clone();
                }
                Some(PodValue::Elsewhere(source)) => unknown = Some(source.clone()),
                Some(PodValue::Text(_)) => unknown = Some("variables that are too long to put together".into()),
                None => {}
            }
            found[0].to_owned()
        });
        unknown.map_or_else(|| PodValue::Text(expanded.into()), PodValue::Elsewhere)
    }
}

/// The object that a `valueFrom`, or an entry of `envFrom`, refers to.
fn describe(source: &Node) -> String {
    let kinds = [
        ("secretKeyRef", "Secret"),
        ("secretRef", "Secret"),
        ("configMapKeyRef", "ConfigMap"),
        ("configMapRef", "ConfigMap"),
    ];
    let named = kinds.into_iter().find_map(|(key, kind)| Some((kind, source.get(key)?.get("name")?.text()?)));
    named.map_or("the cluster".into(), |(kind, name)| format!("the {kind} `{}`", name.escape_debug()))
}
