//! Compression, which is set at the top level or for one route.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::forms::or_default;
use super::units::Size;

/// Which replies are compressed, with zstd or gzip.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Compression {
    pub enabled: bool,
    /// Media types. One `*` stands for any text: `text/*`, `*+json`.
    #[serde(deserialize_with = "or_default")]
    pub types: Vec<String>,
    /// Replies known to be shorter than this are left alone.
    pub min_size: Size,
    /// How many long or open-ended replies may hold a compressor at once. The rest go uncompressed.
    pub max_streams: usize,
}

impl Default for Compression {
    fn default() -> Self {
        let types = ["text/*", "application/json", "application/xml", "application/javascript", "*+json", "*+xml"];
        Self { enabled: true, types: types.map(String::from).into(), min_size: Size(1001), max_streams: 64 }
    }
}
