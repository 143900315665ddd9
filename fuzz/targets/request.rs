//! No stream of requests causes a panic, or is read otherwise than by hyper, or otherwise for arriving in pieces.
#![no_main]

#[path = "../../tests/router/support/second_opinion.rs"]
mod second_opinion;

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    if let [piece, stream @ ..] = input {
        second_opinion::compare(stream, usize::from(*piece) + 1);
    }
});
