//! Latencies in buckets that are fine enough for percentiles. The histogram in `/metrics` is far coarser, since each of
//! its buckets is a series.

use std::sync::atomic::{AtomicU32, Ordering};

/// Each doubling is split in eight, so a bucket's middle is within 6.25% of all that it holds.
const SPLIT_BITS: u32 = 3;
const SPLIT: usize = 1 << SPLIT_BITS;
/// From a microsecond to 71 minutes.
const BUCKETS: usize = (u32::BITS - SPLIT_BITS + 1) as usize * SPLIT;

/// One worker writes it. The counts wrap, so a reader takes differences modulo 2³².
#[derive(Debug)]
pub struct Latencies([AtomicU32; BUCKETS]);

impl Default for Latencies {
    fn default() -> Self {
        Self([const { AtomicU32::new(0) }; BUCKETS])
    }
}

impl Latencies {
    #[inline]
    pub fn add(&self, micros: u64) {
        let count = &self.0[bucket(u32::try_from(micros).unwrap_or(u32::MAX))];
        count.store(count.load(Ordering::Relaxed).wrapping_add(1), Ordering::Relaxed);
    }

    /// The buckets that are not empty, in order, each as its middle in milliseconds and its count.
    pub fn merge<'a>(all: impl Iterator<Item = &'a Self> + Clone) -> Vec<(f64, u32)> {
        let count = |at: usize| all.clone().fold(0, |sum: u32, it| sum.wrapping_add(it.0[at].load(Ordering::Relaxed)));
        (0..BUCKETS).map(|at| (middle(at) / 1000.0, count(at))).filter(|(_, count)| *count > 0).collect()
    }
}

#[inline]
fn bucket(micros: u32) -> usize {
    let shift = (micros | SPLIT as u32).ilog2() - SPLIT_BITS;
    shift as usize * SPLIT + (micros >> shift) as usize
}

fn middle(bucket: usize) -> f64 {
    let shift = (bucket / SPLIT).saturating_sub(1);
    ((bucket - shift * SPLIT) as f64 + 0.5) * f64::from(1u32 << shift)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_latency_is_reported_within_seven_percent() {
        let growing = std::iter::successors(Some(8u32), |micros| micros.checked_add(micros / 50 + 1));
        for micros in growing.chain([u32::MAX]) {
            let latencies = Latencies::default();
            latencies.add(micros.into());
            let [(reported, 1)] = Latencies::merge([&latencies].into_iter())[..] else { panic!("{micros}") };
            assert!((reported * 1000.0 / f64::from(micros) - 1.0).abs() < 0.07, "{micros}: {reported}");
        }
    }
}
