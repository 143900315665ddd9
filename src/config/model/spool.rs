//! Where webhooks wait while their source is down, and how many may.

use std::num::NonZeroU32;
use std::path::PathBuf;

use http::StatusCode;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::limit::Rate;
use super::scalar::Status;
use super::units::{Period, Size};

const DEFAULT_RATE: NonZeroU32 = NonZeroU32::new(50).unwrap();
const DEFAULT_RETRY_ON: [StatusCode; 4] = [
    StatusCode::TOO_MANY_REQUESTS,
    StatusCode::INTERNAL_SERVER_ERROR,
    StatusCode::BAD_GATEWAY,
    StatusCode::SERVICE_UNAVAILABLE,
];

/// Stores the webhooks that their source does not take, and delivers them when it is back.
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
    /// The statuses by which a source says that it did not take a webhook, and may later. With none, a webhook that a
    /// source has answered is never stored.
    pub retry_on: Vec<Status>,
    /// Send a webhook again if it got no answer. Its source may then get it twice.
    pub resend_uncertain: bool,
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
            retry_on: DEFAULT_RETRY_ON.map(Status).into(),
            resend_uncertain: false,
        }
    }
}
