//! No reply causes a panic, or is read differently for arriving in pieces.
#![no_main]

use http::{HeaderMap, Method, StatusCode};
use internal_router::upstream::http1::{HeadReader, Reuse};

/// The head, the data, the trailers, and whether the body is complete. `None` unless a valid head and body began.
fn read(input: &[u8], piece: usize) -> Option<(StatusCode, HeaderMap, Reuse, Vec<u8>, Option<HeaderMap>, bool)> {
    let (mut reader, mut pieces) = (HeadReader::new(&Method::GET, 2048), input.chunks(piece));
    let (mut head, rest) = loop {
        let next = pieces.next()?;
        if let Some((head, used)) = reader.feed(next).ok()? {
            break (head, &next[used..]);
        }
    };
    let mut body = Vec::new();
    for mut next in [rest].into_iter().chain(pieces).map(<[u8]>::to_vec) {
        let length = head.decoder.decode(&mut next).ok()?.length;
        body.extend_from_slice(&next[..length]);
    }
    let is_done = head.decoder.is_done();
    Some((head.status, head.headers, head.reuse, body, head.decoder.take_trailers(), is_done))
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    if let [piece, reply @ ..] = input {
        assert_eq!(read(reply, usize::from(*piece) + 1), read(reply, usize::MAX));
    }
});
