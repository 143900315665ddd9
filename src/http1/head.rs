//! Collecting a head that may come in pieces, and the lines in it.

use std::mem::MaybeUninit;

/// A head with more fields than this takes the slower way through the parser.
const USUAL_FIELDS: usize = 64;

/// What a parser makes of some bytes: the head that they begin with and its length, if all of it is there.
pub type Parsed<T, E> = Result<Option<(T, usize)>, E>;

/// The start of a head, while the rest has yet to come. It holds nothing for a head that comes whole.
#[derive(Default)]
pub struct Partial(pub Vec<u8>);

impl Partial {
    /// Takes the next bytes. Once the head is complete, gives it with the number of those bytes that belonged to it. After
    /// an error it holds all that it was given.
    #[inline]
    pub fn feed<T, E>(
        &mut self,
        input: &[u8],
        limit: usize,
        parse: impl FnOnce(&[u8]) -> Parsed<T, E>,
    ) -> Parsed<T, E> {
        // Empty lines may come before a head, and may be cut in the middle.
        if self.0 == b"\r" && input.starts_with(b"\n") {
            self.0.clear();
        }
        let earlier = self.0.len();
        if earlier == 0 {
            let mut start = input;
            while let [b'\n', rest @ ..] | [b'\r', b'\n', rest @ ..] = start {
                start = rest;
            }
            let skipped = input.len() - start.len();
            let parsed = parse(start);
            if !matches!(parsed, Ok(Some(_))) {
                self.0.extend_from_slice(start);
            }
            return Ok(parsed?.map(|(head, length)| (head, skipped + length)));
        }
        self.0.extend_from_slice(input);
        // Parsing it all again for each piece would take quadratic time.
        if self.0.len() <= limit && end_of_head(&self.0[earlier.saturating_sub(2)..]).is_none() {
            return Ok(None);
        }
        let Some((head, length)) = parse(&self.0)? else { return Ok(None) };
        self.0 = Vec::new();
        Ok(Some((head, length.saturating_sub(earlier))))
    }
}

#[inline]
pub fn room_for_fields<'a>() -> [MaybeUninit<httparse::Header<'a>>; USUAL_FIELDS] {
    [const { MaybeUninit::uninit() }; USUAL_FIELDS]
}

/// The position after the first empty line.
pub fn end_of_head(bytes: &[u8]) -> Option<usize> {
    memchr::memchr_iter(b'\n', bytes).find_map(|at| match bytes[at + 1..] {
        [b'\n', ..] => Some(at + 2),
        [b'\r', b'\n', ..] => Some(at + 3),
        _ => None,
    })
}

/// The lines of a head's fields, each with its end. One that is cut short is left out.
pub fn field_lines(head: &[u8]) -> impl Iterator<Item = &[u8]> {
    let lines = head.split_inclusive(|byte| *byte == b'\n').skip(1);
    lines.take_while(|line| line.ends_with(b"\n") && !matches!(*line, b"\n" | b"\r\n"))
}

/// The name and the value on one line, if the parser takes it.
pub fn parse_field(line: &[u8]) -> Option<(String, Vec<u8>)> {
    let (section, mut room) = ([line, b"\n"].concat(), [httparse::EMPTY_HEADER]);
    let httparse::Status::Complete((_, [field])) = httparse::parse_headers(&section, &mut room).ok()? else {
        return None;
    };
    Some((field.name.into(), field.value.into()))
}
