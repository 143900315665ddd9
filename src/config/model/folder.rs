//! Serving the files of a folder.

use std::path::PathBuf;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::forms::{is_default, or_default};
use super::media_types::MediaTypes;
use super::scalar::UrlPath;
use super::template::Template;

/// Serves a folder. A file's path is the one that an upstream would get, so `stripPrefix` and `rewrite` apply.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Folder {
    /// Nothing outside it is served, and nothing whose name starts with a dot.
    pub root: PathBuf,
    /// The files that stand for a folder. The first that exists is served.
    #[serde(default = "Folder::default_index", deserialize_with = "or_default")]
    pub index: Vec<String>,
    /// Route the path of an index file again, so that another route can take it. As in nginx, what `try` finds
    /// then becomes `{path}` too, and methods other than GET, HEAD and POST get 405 even where there is no file.
    #[serde(default, skip_serializing_if = "is_default")]
    pub reroute_index: bool,
    /// Paths to look for instead, in order. `{path}` is the file's path here. One that ends in `/` finds a folder.
    #[serde(rename = "try", default, skip_serializing_if = "is_default", deserialize_with = "or_default")]
    pub candidates: Vec<Template>,
    /// The file under `root` that is served when nothing is found, as a single-page app needs.
    #[serde(default, skip_serializing_if = "is_default")]
    pub fallback: Option<UrlPath>,
    /// Where the request goes when nothing is found. Without it, the answer is 404.
    #[serde(default, skip_serializing_if = "is_default")]
    pub otherwise: Option<Destination>,
    /// For a file whose extension says nothing; `application/octet-stream` by default.
    #[serde(default, skip_serializing_if = "is_default")]
    pub default_type: Option<String>,
    /// Replaces the router's own table of types.
    #[serde(default, skip_serializing_if = "is_default")]
    pub types: Option<MediaTypes>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub precompressed: Precompressed,
}

/// When a file with `.gz` after its name is sent in the place of the one that was asked for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub enum Precompressed {
    #[default]
    Never,
    /// If the client accepts gzip.
    IfAccepted,
    Always,
}

impl Folder {
    pub fn new(root: PathBuf) -> Self {
        Self {
            root,
            index: Self::default_index(),
            reroute_index: false,
            candidates: Vec::new(),
            fallback: None,
            otherwise: None,
            default_type: None,
            types: None,
            precompressed: Precompressed::Never,
        }
    }

    fn default_index() -> Vec<String> {
        vec!["index.html".into()]
    }
}

/// One of `route` and `uri`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Destination {
    /// The name of a route, which gets the request as it is.
    #[serde(skip_serializing_if = "is_default")]
    pub route: Option<String>,
    /// A path and query, which is routed anew. An internal route can take it.
    #[serde(skip_serializing_if = "is_default")]
    pub uri: Option<Template>,
}
