//! Kubernetes manifests: finding objects among documents and lists, and the router's file in its ConfigMap.

use std::borrow::Cow;
use std::fmt;

use serde::Deserialize;
use serde::de::{DeserializeOwned, Deserializer, IgnoredAny, MapAccess, Visitor};
use serde_saphyr::Spanned;

use super::budget::Budget;
use super::node::Node;
use super::yaml::{self, Dialect};
use crate::config::error::{ConfigError, Place};

/// The keys under which a ConfigMap holds the router's file.
pub const NGINX_KEY: &str = "default.conf.template";
pub const NATIVE_KEY: &str = "router.yaml";

/// The part of one kind of object that is read.
pub trait Contents: DeserializeOwned + Default {
    const KIND: &str;
    /// `spec` or `data`.
    const KEY: &str;
    type Status: DeserializeOwned + Default;
}

#[derive(Default)]
pub struct Object<T: Contents> {
    /// The line of `kind`.
    pub line: u64,
    pub metadata: Metadata,
    pub contents: T,
    pub status: T::Status,
    kind: Option<String>,
    items: Vec<Self>,
}

#[derive(Default, Deserialize)]
pub struct Metadata {
    pub name: Option<String>,
    pub namespace: Option<String>,
}

impl<'de, T: Contents> Deserialize<'de> for Object<T> {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        input.deserialize_map(Self::default())
    }
}

/// Written by hand, because other kinds have other shapes under the same keys.
impl<'de, T: Contents> Visitor<'de> for Object<T> {
    type Value = Self;

    fn expecting(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str("a Kubernetes object")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<Self, A::Error> {
        while let Some(key) = map.next_key::<String>()? {
            let may_be_ours = self.kind.as_ref().is_none_or(|kind| kind == T::KIND);
            match key.as_str() {
                "kind" => {
                    let kind: Spanned<String> = map.next_value()?;
                    (self.line, self.kind) = (kind.referenced.line(), Some(kind.value));
                }
                "items" => self.items = map.next_value::<Option<_>>()?.unwrap_or_default(),
                "metadata" if may_be_ours => self.metadata = map.next_value::<Option<_>>()?.unwrap_or_default(),
                "status" if may_be_ours => self.status = map.next_value::<Option<_>>()?.unwrap_or_default(),
                key if may_be_ours && key == T::KEY => {
                    self.contents = map.next_value::<Option<_>>()?.unwrap_or_default()
                }
                _ => drop(map.next_value::<IgnoredAny>()?),
            }
        }
        Ok(self)
    }
}

/// Every object of one kind in a file of documents and `kind: List`s.
pub fn objects<T: Contents>(name: &str, text: &str) -> Result<Vec<Object<T>>, ConfigError> {
    let (file, mut budget) = (Place::new(name), Budget::for_file(text));
    for document in yaml::parse_foreign(name, text)? {
        document.walk("", &mut |key, node: &Node| {
            let is_object = key == "items" && node.is_map();
            budget.charge(if is_object { 4 * size_of::<Object<T>>() } else { 0 }, &file.at(node.line))
        })?;
    }
    let documents = yaml::parse_all::<Object<T>>(name, text, Dialect::Foreign)?;
    let all = documents
        .into_iter()
        .flat_map(|document| if document.items.is_empty() { vec![document] } else { document.items });
    Ok(all.filter(|object| object.kind.as_deref() == Some(T::KIND)).collect())
}

#[derive(Default, Deserialize)]
struct ConfigMap {
    #[serde(rename = "default.conf.template")]
    nginx: Option<Spanned<String>>,
    #[serde(rename = "nginx.conf")]
    whole_nginx: Option<Spanned<String>>,
    #[serde(rename = "default.conf")]
    plain_nginx: Option<Spanned<String>>,
    #[serde(rename = "router.yaml")]
    native: Option<Spanned<String>>,
}

impl Contents for ConfigMap {
    const KIND: &str = "ConfigMap";
    const KEY: &str = "data";
    type Status = IgnoredAny;
}

/// The nginx file: the text itself, or what the chart's ConfigMap in it holds.
pub fn nginx_file<'a>(name: &str, text: &'a str) -> Result<Cow<'a, str>, ConfigError> {
    if !has_manifest_keys(text) {
        return Ok(text.into());
    }
    let maps = objects::<ConfigMap>(name, text)?;
    // A chart may have other nginx servers beside the router, so these keys count only where its own is missing.
    if maps.iter().any(|map| map.contents.nginx.is_some()) {
        return embedded_file(name, maps, NGINX_KEY, |data| data.nginx);
    }
    let keys = format!("{NGINX_KEY}`, `nginx.conf` or `default.conf");
    embedded_file(name, maps, &keys, |data| data.whole_nginx.or(data.plain_nginx))
}

/// The native file: the text itself, or what the router's ConfigMap in it holds.
pub fn native_file<'a>(name: &str, text: &'a str) -> Result<Cow<'a, str>, ConfigError> {
    // A native file may have such keys too, in a header's name or a reply's body, but never at its top.
    let is_object = |document: &Node| document.get("kind").is_some();
    if !has_manifest_keys(text) || !yaml::parse_foreign(name, text)?.iter().any(is_object) {
        return Ok(text.into());
    }
    embedded_file(name, objects(name, text)?, NATIVE_KEY, |data| data.native)
}

pub fn has_manifest_keys(text: &str) -> bool {
    let is_key = |line: &str| ["apiVersion:", "kind:", "\"apiVersion\":"].iter().any(|key| line.starts_with(key));
    text.lines().any(|line| is_key(line.trim_start_matches([' ', '\t', '{'])))
}

/// The file under `key` in the router's ConfigMap, padded so that line numbers still refer to the manifest.
fn embedded_file(
    name: &str,
    maps: Vec<Object<ConfigMap>>,
    key: &str,
    take: fn(ConfigMap) -> Option<Spanned<String>>,
) -> Result<Cow<'static, str>, ConfigError> {
    let mut files: Vec<_> = maps.into_iter().filter_map(|map| Some((map.metadata.name, take(map.contents)?))).collect();
    if files.len() > 1 {
        files.retain(|(name, _)| name.as_ref().is_some_and(|name| name.contains("internal-router")));
    }
    match files.as_slice() {
        [(_, file)] => {
            let lines_before = usize::try_from(file.referenced.line()).unwrap_or(1).saturating_sub(1);
            Ok(Cow::Owned("\n".repeat(lines_before) + &file.value))
        }
        _ => Err(Place::new(name).error(format!("expected one internal-router ConfigMap with the key `{key}`"))),
    }
}
