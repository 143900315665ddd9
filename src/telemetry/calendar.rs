//! The time of day as text. It is formatted once a second, not once a line.

use std::time::{Duration, Instant};

use jiff::Timestamp;

use crate::clock::Moment;

pub struct Calendar {
    /// When the second that the texts name began.
    second_began: Instant,
    /// When it is over, by the coarse clock.
    second_ends: Moment,
    /// `01/Jan/2027:10:00:00 +0000`
    pub nginx: String,
    /// `2027-01-01T10:00:00`
    iso: String,
}

impl Calendar {
    pub fn new() -> Self {
        let now = Timestamp::now();
        let into_second = Duration::from_nanos(now.subsec_nanosecond().unsigned_abs().into());
        Self {
            second_began: Instant::now().checked_sub(into_second).unwrap_or_else(Instant::now),
            // The coarse clock counts whole milliseconds, so this rounds up.
            second_ends: Moment::now() + (Duration::from_millis(1001) - into_second),
            nginx: now.strftime("%d/%b/%Y:%H:%M:%S +0000").to_string(),
            iso: now.strftime("%Y-%m-%dT%H:%M:%S").to_string(),
        }
    }

    /// Moves on with the coarse clock, for the formats that read no other.
    #[inline]
    pub fn catch_up(&mut self) {
        if self.second_ends <= Moment::now() {
            *self = Self::new();
        }
    }

    /// Moves on to the second of `now`, and gives the milliseconds into it.
    #[inline]
    pub fn update(&mut self, now: Instant) -> u32 {
        let into_second = now.saturating_duration_since(self.second_began);
        if into_second.as_secs() == 0 {
            return into_second.subsec_millis();
        }
        *self = Self::new();
        now.saturating_duration_since(self.second_began).subsec_millis()
    }

    /// `2027-01-01T10:00:00.123Z`
    #[inline]
    pub fn write_iso(&mut self, out: &mut Vec<u8>, now: Instant) {
        let millis = self.update(now);
        out.extend_from_slice(self.iso.as_bytes());
        write_thousandths(out, millis);
        out.push(b'Z');
    }

    /// `10:00:00`
    pub fn time_of_day(&self) -> &str {
        self.iso.rsplit('T').next().unwrap_or_default()
    }
}

/// `.123`
#[inline]
pub fn write_thousandths(out: &mut Vec<u8>, thousandths: u32) {
    let digit = |place: u32| b'0' + (thousandths / place % 10) as u8;
    out.extend_from_slice(&[b'.', digit(100), digit(10), digit(1)]);
}
