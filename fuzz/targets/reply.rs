//! No reply causes a panic, or is read differently for arriving in pieces.
#![no_main]

use http::{HeaderMap, Method, StatusCode};
use internal_router::http1::{Decoder, ReplyReader, Reuse};
use internal_router::message::Fields;

/// The head, the data, the trailers, and whether the body is complete. `None` unless a valid head and body began.
fn read(input: &[u8], piece: usize) -> Option<(StatusCode, HeaderMap, Reuse, Vec<u8>, Option<HeaderMap>, bool)> {
    let (mut reader, mut pieces) = (ReplyReader::new(&Method::GET, 2048), input.chunks(piece));
    let (head, rest) = loop {
        let next = pieces.next()?;
        if let Some((head, used)) = reader.feed(next).ok()? {
            break (head, &next[used..]);
        }
    };
    let (mut decoder, mut body) = (Decoder::new(head.reply.body), Vec::new());
    for mut next in [rest].into_iter().chain(pieces).map(<[u8]>::to_vec) {
        let length = decoder.decode(&mut next).ok()?.length;
        body.extend_from_slice(&next[..length]);
    }
    let is_done = decoder.is_done();
    Some((head.reply.status, head.reply.fields.into_map(), head.reuse, body, decoder.take_trailers().map(Fields::into_map), is_done))
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    if let [piece, reply @ ..] = input {
        assert_eq!(read(reply, usize::from(*piece) + 1), read(reply, usize::MAX));
    }
});
