//! Values files, merged as Helm merges them, and read key by key.

use std::path::PathBuf;
use std::str::FromStr;

use indexmap::IndexSet;

use crate::config::error::{ConfigError, Place};
use crate::config::file::Files;
use crate::config::model::Origins;
use crate::config::source::node::{Node, Value};
use crate::config::source::{spaces, yaml};

/// A runtime that is managed from Git is an umbrella chart, whose values hold ours under this key.
const SUBCHART: &str = "gitops-runtime";

/// Keys are paths with slashes, since some of the chart's keys have dots in them.
pub struct Values {
    /// The files' names, for errors that belong to no key, and the warnings about the files.
    pub origins: Origins,
    /// The documents, in the order of their files. They are merged only along the keys that are asked for.
    documents: Vec<(Place, Node)>,
}

/// A value, and the file that has it.
type Layer<'a> = (&'a Place, &'a Node);

/// The value at which the search for a key has ended.
struct Found<'a> {
    /// The key, or the start of it that leads to something other than a mapping.
    key: &'a str,
    place: Place,
    node: &'a Node,
}

impl Values {
    pub fn read(paths: &[PathBuf], files: &mut Files) -> Result<Self, ConfigError> {
        let mut origins = Origins::new(&Files::names(paths));
        let mut documents = Vec::new();
        for path in paths {
            let (name, text) = (Files::name(path), files.read_text(path)?);
            let file = Place::new(&name);
            // Helm accepts an empty file, but it is more often what a failed export has left.
            if text.trim().is_empty() {
                origins.warnings.push(format!("{file}the file is empty; write `{{}}` if the defaults are meant"));
            }
            // `helm get values` prints a title first.
            let text = text.trim_start_matches("USER-SUPPLIED VALUES:").trim_start_matches("COMPUTED VALUES:");
            for document in yaml::parse_foreign(&name, text)? {
                let ours = document.get(SUBCHART).filter(|node| !node.is_null()).unwrap_or(&document);
                if !ours.is_map() {
                    return Err(file.at(ours.line).error(not_a_mapping(ours)));
                }
                documents.push((file.clone(), document));
            }
        }
        Ok(Self { origins, documents })
    }

    /// The mappings in which a key may start. Of an umbrella chart's own values, only `global` reaches a subchart.
    fn roots(&self, key: &str) -> Vec<Layer<'_>> {
        let (mut roots, mut globals) = (Vec::new(), Vec::new());
        for (file, document) in &self.documents {
            match document.get(SUBCHART).filter(|node| node.is_map()) {
                Some(nested) => {
                    roots.push((file, nested));
                    globals.push((file, document));
                }
                None if globals.is_empty() || !key.starts_with("global/") => roots.push((file, document)),
                None => globals.push((file, document)),
            }
        }
        if key.starts_with("global/") {
            roots.extend(globals);
        }
        roots
    }

    /// Helm's rule: mappings merge, and any other value, null included, replaces what was there.
    fn find<'a>(&'a self, key: &'a str) -> Option<Found<'a>> {
        let (mut layers, mut found, mut end) = (self.roots(key), None, 0);
        for step in key.split('/') {
            layers = layers.into_iter().filter_map(|(file, node)| Some((file, node.get(step)?))).collect();
            let (file, node) = *layers.last()?;
            found = Some(Found { key: &key[..end + step.len()], place: file.at(node.line), node });
            end += step.len() + 1;
            if !node.is_map() {
                break;
            }
            let replaced = layers.iter().rposition(|(_, node)| !node.is_map()).map_or(0, |at| at + 1);
            layers.drain(..replaced);
        }
        found
    }

    /// The keys that any file has in the mapping at `key`. A later file may have removed some.
    pub fn keys(&self, key: &str) -> IndexSet<&str> {
        let mappings = self.roots(key).into_iter().filter_map(|(_, root)| key.split('/').try_fold(root, Node::get));
        mappings.flat_map(Node::entries).map(|(name, _)| &**name).collect()
    }

    /// The value of a key in the last file that sets it.
    pub fn node<'a>(&'a self, key: &'a str) -> Option<&'a Node> {
        self.find(key).filter(|found| found.key == key).map(|found| found.node)
    }

    pub fn place(&self, key: &str) -> Place {
        self.find(key).map_or_else(|| self.origins.whole.clone(), |found| found.place)
    }

    /// An error about a key. It never quotes the value, which may be a secret under a wrong key.
    pub fn error(&self, key: &str, cause: impl std::fmt::Display) -> ConfigError {
        self.place(key).error(format!("`{}`: {cause}", key.replace('/', ".")))
    }

    /// In Helm, a null removes the chart's default for the key, and for all below it. A component's whole section
    /// that is left empty is taken for none.
    pub fn is_removed(&self, key: &str) -> bool {
        self.find(key).is_some_and(|found| found.node.is_null() && found.key.contains('/'))
    }

    /// Whether the key is a mapping to which some file has given an entry.
    pub fn has_entries(&self, key: &str) -> bool {
        self.find(key).is_some_and(|found| found.node.is_map()) && !self.keys(key).is_empty()
    }

    /// A scalar as text, if the key is set.
    pub fn scalar(&self, key: &str) -> Result<Option<String>, ConfigError> {
        let Some(found) = self.find(key) else { return Ok(None) };
        match &found.node.value {
            Value::Null => Ok(None),
            _ if found.key != key => Err(self.error(found.key, not_a_mapping(found.node))),
            Value::Scalar(text) => Ok(Some(text.trim().into())),
            Value::List(_) | Value::Map(_) => Err(self.error(key, "expected a single value")),
        }
    }

    /// Empty text counts as none, as it does in the chart's templates.
    pub fn given(&self, key: &str) -> Result<Option<String>, ConfigError> {
        Ok(self.scalar(key)?.filter(|text| !text.is_empty()))
    }

    pub fn text(&self, key: &str, default: &str) -> Result<String, ConfigError> {
        Ok(self.given(key)?.unwrap_or_else(|| default.into()))
    }

    /// A default that was removed counts as false, as it does in the chart's templates.
    pub fn flag(&self, key: &str, default: bool) -> Result<bool, ConfigError> {
        self.parsed(key, default && !self.is_removed(key), "expected true or false")
    }

    pub fn port(&self, key: &str, default: u16) -> Result<u16, ConfigError> {
        self.parsed(key, default, "expected a whole number up to 65535")
    }

    fn parsed<T: FromStr>(&self, key: &str, default: T, expected: &str) -> Result<T, ConfigError> {
        let parse = |text: String| text.to_ascii_lowercase().parse().map_err(|_| self.error(key, expected));
        self.given(key)?.map_or(Ok(default), parse)
    }
}

fn not_a_mapping(node: &Node) -> String {
    let space = node.text().and_then(spaces::misplaced).map(|space| format!(", found {space}"));
    format!("expected keys and values{}", space.unwrap_or_default())
}
