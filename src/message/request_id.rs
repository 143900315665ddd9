//! The id by which a request is found in the router's log and in its upstream's.

use std::fmt;

use smallvec::SmallVec;

/// Up to 128 visible ASCII characters.
#[derive(Clone)]
pub struct RequestId(SmallVec<[u8; 32]>);

impl RequestId {
    /// `None` unless `text` is fit to be one.
    #[inline]
    pub fn parse(text: &[u8]) -> Option<Self> {
        ((1..=128).contains(&text.len()) && text.iter().all(u8::is_ascii_graphic)).then(|| Self(text.into()))
    }

    /// 32 hexadecimal digits, as nginx makes them.
    #[inline]
    pub fn random() -> Self {
        let random = fastrand::u128(..);
        let mut digits = [0; 32];
        digits[..16].copy_from_slice(&random.to_le_bytes());
        digits[16..].copy_from_slice(&(random >> 4).to_le_bytes());
        for digit in &mut digits {
            *digit &= 15;
            *digit += if *digit < 10 { b'0' } else { b'a' - 10 };
        }
        Self(digits.into())
    }

    #[inline]
    pub fn as_bytes(&self) -> &[u8] {
        &self.0
    }
}

impl fmt::Display for RequestId {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        String::from_utf8_lossy(&self.0).fmt(out)
    }
}
