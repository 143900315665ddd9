//! Looking for unusual bytes in the short texts of a request.

/// Whether any byte is `wanted`. Blocks of a fixed size, which may overlap, compile to a few vector instructions, while
/// a plain loop spends most of its time on the bytes after the last whole vector.
#[inline(always)]
pub fn any(text: &[u8], wanted: impl Fn(u8) -> bool + Copy) -> bool {
    if let Some(last) = text.last_chunk::<16>() {
        any_in_blocks(text, last, wanted)
    } else if let Some(last) = text.last_chunk::<8>() {
        any_in_blocks(text, last, wanted)
    } else {
        text.iter().any(|byte| wanted(*byte))
    }
}

/// `last` is the end of the text, and covers what is left after the whole blocks.
#[inline(always)]
fn any_in_blocks<const SIZE: usize>(text: &[u8], last: &[u8; SIZE], wanted: impl Fn(u8) -> bool) -> bool {
    let has = |block: &[u8; SIZE]| block.iter().fold(false, |found, byte| found | wanted(*byte));
    // An iterator's `any` is not inlined here, and the call would cost more than the search.
    for block in text.as_chunks().0 {
        if has(block) {
            return true;
        }
    }
    has(last)
}
