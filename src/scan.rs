//! Looking for unusual bytes in the short texts of a request.
//!
//! Blocks of a fixed size, which may overlap, compile to a few vector instructions, while a plain loop spends most of its
//! time on the bytes after the last whole vector. The test must have no branch, so write `|` for `||`.

/// Whether any byte is `wanted`.
#[inline(always)]
pub fn any(text: &[u8], wanted: impl Fn(u8) -> bool + Copy) -> bool {
    any_side_by_side(text, text, |byte, _| wanted(byte))
}

/// Whether any byte and the one after it are `wanted`.
#[inline(always)]
pub fn any_pair(text: &[u8], wanted: impl Fn(u8, u8) -> bool + Copy) -> bool {
    text.split_first().is_some_and(|(_, rest)| any_side_by_side(&text[..rest.len()], rest, wanted))
}

/// The two texts have the same length.
#[inline(always)]
fn any_side_by_side(left: &[u8], right: &[u8], wanted: impl Fn(u8, u8) -> bool + Copy) -> bool {
    match left.len() {
        16.. => any_in_blocks::<16>(left, right, wanted),
        8.. => any_in_blocks::<8>(left, right, wanted),
        _ => left.iter().zip(right).any(|(left, right)| wanted(*left, *right)),
    }
}

#[inline(always)]
fn any_in_blocks<const SIZE: usize>(left: &[u8], right: &[u8], wanted: impl Fn(u8, u8) -> bool) -> bool {
    let has = |(left, right): (&[u8; SIZE], &[u8; SIZE])| {
        (0..SIZE).fold(false, |found, at| found | wanted(left[at], right[at]))
    };
    // An iterator's `any` is not inlined here, and the call would cost more than the search.
    for blocks in left.as_chunks().0.iter().zip(right.as_chunks().0) {
        if has(blocks) {
            return true;
        }
    }
    // The last block covers what is left after the whole ones.
    left.last_chunk().zip(right.last_chunk()).is_some_and(has)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_byte_or_a_pair_is_found_at_every_place_in_a_text_of_every_length() {
        let (is_dot, is_slash_dot) = (|byte| byte == b'.', |before, byte| [before, byte] == *b"/.");
        for length in 0..50 {
            let plain = vec![b'/'; length];
            assert!(!any(&plain, is_dot) && !any_pair(&plain, is_slash_dot));
            for at in 0..length {
                let mut text = plain.clone();
                text[at] = b'.';
                assert_eq!([any(&text, is_dot), any_pair(&text, is_slash_dot)], [true, at > 0], "{at} of {length}");
            }
        }
    }
}
