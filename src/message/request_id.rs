//! The id by which a request is found in the router's log and in its upstream's.

use std::fmt;

use smallvec::SmallVec;

/// Up to 128 visible ASCII characters.
pub struct RequestId(SmallVec<[u8; 32]>);

/// The derived one would copy byte by byte.
impl Clone for RequestId {
    #[inline]
    fn clone(&self) -> Self {
        Self(SmallVec::from_slice(&self.0))
    }
}

impl RequestId {
    /// `None` unless `text` is fit to be one.
    #[inline]
    pub fn parse(text: &[u8]) -> Option<Self> {
        ((1..=128).contains(&text.len()) && text.iter().all(u8::is_ascii_graphic))
            .then(|| Self(SmallVec::from_slice(text)))
    }

    /// 32 hexadecimal digits, as nginx makes them.
    #[inline]
    pub fn random() -> Self {
        const EACH_BYTE: u128 = u128::MAX / 255;
        // This turns the low half of each byte into a digit, all at once. Adding 6 carries for those that need a letter.
        let digits = |bits: u128| {
            let values = bits & (15 * EACH_BYTE);
            let letters = ((values + 6 * EACH_BYTE) >> 4) & EACH_BYTE;
            (values + u128::from(b'0') * EACH_BYTE + u128::from(b'a' - b'0' - 10) * letters).to_le_bytes()
        };
        let (random, mut text) = (fastrand::u128(..), [0; 32]);
        text[..16].copy_from_slice(&digits(random));
        text[16..].copy_from_slice(&digits(random >> 4));
        Self(SmallVec::from_buf(text))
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
