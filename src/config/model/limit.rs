//! How many requests a route takes: in a given time, and at once.

use std::fmt;
use std::num::NonZeroU32;
use std::str::FromStr;
use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::forms::{is_default, text_value};
use super::scalar::{FieldName, Status};
use super::template::Template;
use super::units::Period;

/// Refuses requests that come too fast. Each replica of the router counts on its own.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct RateLimit {
    pub rate: Rate,
    /// How many requests may come at once after a pause. The default is the number in `rate`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub burst: Option<NonZeroU32>,
    /// Pass only this many of a burst at once, and hold the others back to `rate`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub delay_after: Option<NonZeroU32>,
    /// What is counted together. The default is `client`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub per: Option<Per>,
    /// Count no request for which the text of `per` is empty, as nginx does. Without this, those are counted by client.
    #[serde(default, skip_serializing_if = "is_default")]
    pub skip_empty: bool,
    /// Routes that name the same zone share their counts.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub zone: Option<String>,
    /// The default is 429.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub status: Option<Status>,
}

/// Caps the requests in flight, over all workers. A stream counts until it ends.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Concurrency {
    pub max: NonZeroU32,
    /// How many more may wait for their turn.
    #[serde(default = "Concurrency::default_queue")]
    pub queue: u32,
    /// How long they wait.
    #[serde(default = "Concurrency::default_wait")]
    pub wait: Period,
    /// What is counted together. The default is `upstream`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub per: Option<Per>,
    /// Count no request for which the text of `per` is empty, as nginx does. Without this, those are counted by client.
    #[serde(default, skip_serializing_if = "is_default")]
    pub skip_empty: bool,
    /// Routes that name the same zone share their counts.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub zone: Option<String>,
    /// The default is 503.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub status: Option<Status>,
}

impl RateLimit {
    /// What is counted together, with the default filled in.
    pub fn counted_per(&self) -> &Per {
        self.per.as_ref().unwrap_or(&Per::Client)
    }
}

impl Concurrency {
    /// What is counted together, with the default filled in.
    pub fn counted_per(&self) -> &Per {
        self.per.as_ref().unwrap_or(&Per::Upstream)
    }

    fn default_queue() -> u32 {
        100
    }

    /// GitHub gives a webhook ten seconds in all.
    fn default_wait() -> Period {
        Period::secs(5)
    }
}

/// A number of requests in a unit of time.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Rate {
    pub count: NonZeroU32,
    unit: (&'static str, Duration),
}
text_value!(Rate, "a rate, such as 10/s, 600/m or 1000/h", "string");

impl Rate {
    const UNITS: [(&str, Duration); 3] =
        [("s", Duration::from_secs(1)), ("m", Duration::from_secs(60)), ("h", Duration::from_secs(3600))];

    pub fn per_second(count: NonZeroU32) -> Self {
        Self { count, unit: Self::UNITS[0] }
    }

    /// The time from one request to the next.
    pub fn interval(self) -> Duration {
        self.unit.1 / self.count.get()
    }
}

impl FromStr for Rate {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let parse = |(count, unit): (&str, &str)| {
            let unit = Self::UNITS.into_iter().find(|(name, _)| *name == unit.trim())?;
            Some(Self { count: count.trim().parse().ok()?, unit })
        };
        let rate = text.split_once('/').and_then(parse);
        rate.ok_or_else(|| {
            format!("expected a whole number above 0 and a unit, as in 10/s, 600/m or 1000/h, found {text:?}")
        })
    }
}

impl fmt::Display for Rate {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{}/{}", self.count, self.unit.0)
    }
}

/// Which requests a limit counts together.
#[derive(Clone, Debug, PartialEq)]
pub enum Per {
    /// Those of one client address, or of one /64 for IPv6.
    Client,
    Route,
    /// Those for one upstream host.
    Upstream,
    /// Those with one value of a header. Requests without it are counted by client.
    Header(FieldName),
    /// Those for which a template gives one text. Requests for which it is empty are counted by client.
    Text(Template),
}
text_value!(Per, "client, route, upstream, header.NAME, or text with variables such as {host}", "string");

impl Per {
    pub fn template(&self) -> Option<&Template> {
        if let Self::Text(template) = self { Some(template) } else { None }
    }
}

impl FromStr for Per {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match (text, text.strip_prefix("header."), text.parse::<Template>()?) {
            ("client", ..) => Ok(Self::Client),
            ("route", ..) => Ok(Self::Route),
            ("upstream", ..) => Ok(Self::Upstream),
            (_, Some(name), _) => name.parse().map(Self::Header),
            (.., template) if template.as_literal().is_none() => Ok(Self::Text(template)),
            _ => Err(format!("expected client, route, upstream, header.NAME or text with variables, found {text:?}")),
        }
    }
}

impl fmt::Display for Per {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Client => out.write_str("client"),
            Self::Route => out.write_str("route"),
            Self::Upstream => out.write_str("upstream"),
            Self::Header(name) => write!(out, "header.{name}"),
            Self::Text(template) => template.fmt(out),
        }
    }
}

impl fmt::Display for RateLimit {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (burst, per) = (self.burst.unwrap_or(self.rate.count), self.counted_per());
        write!(out, "{} per {per}, in bursts of {burst}", self.rate)
    }
}

impl fmt::Display for Concurrency {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { max, queue, wait, .. } = self;
        write!(out, "{max} at once per {}; {queue} more wait up to {wait}", self.counted_per())
    }
}
