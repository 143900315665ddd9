//! Where a body ends.

use crate::message::{Fields, name};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Framing {
    Length(u64),
    Chunked,
    /// Only a reply, or one direction of a tunnel, ends like this.
    UntilClose,
}

impl Framing {
    /// What a head's fields say, if they say anything. An error names the doubt that they leave.
    #[inline]
    pub(super) fn of(fields: &Fields) -> Result<Option<Self>, &'static str> {
        match (fields.get(name::CONTENT_LENGTH), fields.get(name::TRANSFER_ENCODING)) {
            (None, None) => Ok(None),
            (Some(_), Some(_)) => Err("it has both a content-length and a transfer-encoding"),
            (Some(_), None) if fields.is_repeated(name::CONTENT_LENGTH) => Err("it has more than one content-length"),
            (Some(length), None) => {
                Ok(Some(Self::Length(decimal(length).ok_or("its content-length is not a number")?)))
            }
            (None, Some(coding))
                if coding.eq_ignore_ascii_case(b"chunked") && !fields.is_repeated(name::TRANSFER_ENCODING) =>
            {
                Ok(Some(Self::Chunked))
            }
            // Nobody would undo another coding once the field is gone.
            (None, Some(_)) => Err("it has a transfer-encoding other than chunked"),
        }
    }
}

/// Digits alone, up to the largest length that HTTP/2 can carry.
#[inline]
pub(super) fn decimal(text: &[u8]) -> Option<u64> {
    let add = |sum: u64, byte: &u8| sum.checked_mul(10)?.checked_add(char::from(*byte).to_digit(10)?.into());
    text.iter().try_fold(0, add).filter(|number| !text.is_empty() && i64::try_from(*number).is_ok())
}

/// Whether another parser might trim or fold a malformed name into one of the framing, and so see a body where we see none.
pub(super) fn resembles_framing(line: &[u8]) -> bool {
    let name = line.split(|byte| *byte == b':').next().unwrap_or_default();
    // Unicode has letters that fold into `s` and `i`, so those two are passed over.
    let is_telling = |letter: &u8| letter.is_ascii_alphabetic() && !b"si".contains(letter);
    let letters: Vec<u8> = name.iter().map(u8::to_ascii_lowercase).filter(is_telling).collect();
    letters.starts_with(b"contentlength") || letters.starts_with(b"tranferencodng")
}
