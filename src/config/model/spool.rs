//! Where webhooks wait while their source is down, and how many may.

use std::num::NonZeroU32;
use std::path::PathBuf;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::limit::Rate;
use super::units::{Period, Size};

const DEFAULT_RATE: NonZeroU32 = NonZeroU32::new(50).unwrap();

/// Stores the webhooks that cannot be sent, and delivers them when their source is back.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Spool {
    /// The folder of the store. Without one, the spool is off.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub dir: Option<PathBuf>,
    /// For all stored webhooks together.
    pub max_size: Size,
    /// For those of one source. The default is a quarter of `maxSize`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_size_per_source: Option<Size>,
    /// A webhook that has waited this long is not delivered, and stays as `failed`.
    pub max_age: Period,
    /// How fast a source gets its backlog, on top of the webhooks that arrive meanwhile.
    pub rate: Rate,
}

impl Spool {
    /// How many bytes the webhooks of one source may take.
    pub fn share(&self) -> u64 {
        self.max_size_per_source.map_or(self.max_size.0 / 4, |size| size.0)
    }
}

impl Default for Spool {
    fn default() -> Self {
        Self {
            dir: None,
            max_size: Size(1 << 30),
            max_size_per_source: None,
            max_age: Period::secs(72 * 3600),
            rate: Rate::per_second(DEFAULT_RATE),
        }
    }
}
