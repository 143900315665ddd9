//! Durations, sizes and shares.

use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use super::forms::text_value;

/// A duration.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Period(pub Duration);
text_value!(Period, "a duration, such as 250ms, 5s or 1h", "string");

impl Period {
    /// Longer ones mean "never", and would overflow the clock.
    const LONGEST: Duration = Duration::from_secs(10 * 365 * 24 * 3600);

    pub const fn secs(seconds: u64) -> Self {
        Self(Duration::from_secs(seconds))
    }
}

impl FromStr for Period {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let parsed = humantime::parse_duration(text).map(|duration| Self(duration.min(Self::LONGEST)));
        parsed.map_err(|_| format!("expected a duration with its unit, such as 250ms, 5s or 1h, found {text:?}"))
    }
}

impl fmt::Display for Period {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        humantime::format_duration(self.0).fmt(out)
    }
}

/// A number of bytes.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Size(pub u64);
text_value!(Size, "a size, such as 1000, 16KiB or 25MiB", ["string", "integer"]);

impl Size {
    pub fn bytes(self) -> usize {
        usize::try_from(self.0).unwrap_or(usize::MAX)
    }
}

impl FromStr for Size {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let parsed = text.parse::<bytesize::ByteSize>().map(|size| Self(size.as_u64()));
        parsed.map_err(|_| format!("expected a size such as 1000, 16KiB or 25MiB, found {text:?}"))
    }
}

/// The largest unit that loses nothing.
impl fmt::Display for Size {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let units = [(30, "GiB"), (20, "MiB"), (10, "KiB")];
        let fits = units.into_iter().find(|(bits, _)| self.0 > 0 && self.0.trailing_zeros() >= *bits);
        let (bits, unit) = fits.unwrap_or((0, "B"));
        write!(out, "{}{unit}", self.0 >> bits)
    }
}

/// A share of all requests.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Share {
    percent: f64,
}
text_value!(Share, "a percentage, such as 5%", "string");

impl Share {
    /// Whether this request is in the share.
    pub fn draw(self) -> bool {
        fastrand::f64() * 100.0 < self.percent
    }
}

impl FromStr for Share {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let percent = text.strip_suffix('%').and_then(|number| number.trim().parse().ok());
        let share = percent.filter(|percent| (0.0..=100.0).contains(percent)).map(|percent| Self { percent });
        share.ok_or_else(|| format!("expected a percentage from 0% to 100%, with its sign, found {text:?}"))
    }
}

impl fmt::Display for Share {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{}%", self.percent)
    }
}
