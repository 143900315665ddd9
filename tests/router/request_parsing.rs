//! The reading of requests, beside hyper's server and beside nginx's rules.

use std::cell::{Cell, RefCell};
use std::collections::BTreeSet;

use internal_router::config::Limits;
use internal_router::http1::RequestReader;
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;

use crate::support::second_opinion::{Leniency, compare};
use crate::support::*;

/// Mostly the first of the choices, so that many streams get past their first request.
fn usually(choices: &'static [&'static [u8]]) -> impl Strategy<Value = &'static [u8]> {
    prop_oneof![12 => Just(choices[0]), 1 => select(choices)]
}

fn bodies() -> impl Strategy<Value = Vec<u8>> {
    let data = select(vec![&b"a"[..], b"\r\n\r\n", b"0\r\n\r\n", b"GET /inner HTTP/1.1\r\nHost: a\r\n\r\n"]);
    let extension = usually(&[b"", b";a=b", b" ", b";\"x\"", b"\t;", b";\n", b"x"]);
    let length = usually(&[
        b"Content-Length: N",
        b"content-length:N",
        b"Content-Length: +N",
        b"Content-Length: N, N",
        b"Content-Length : N",
        b"Content-Length: 0N",
        b"Content-Length: N\r\nContent-Length: N",
        b"Content_Length: N",
    ]);
    let coding = usually(&[
        b"Transfer-Encoding: chunked",
        b"transfer-encoding:\tCHUNKED ",
        b"Transfer-Encoding: gzip, chunked",
        b"Transfer-Encoding: chunked\r\nContent-Length: 4",
        b"Transfer-Encoding:\r\n chunked",
        b"Transfer-Encoding[]: chunked",
    ]);
    let trailers = select(vec![&b""[..], b"", b"X-Sum: 1\r\n", b"no colon\r\n", b"Content-Length: 9\r\n", b"X: 1\n"]);
    let sized = (length, data.clone()).prop_map(|(field, data)| {
        let field = String::from_utf8_lossy(field).replace('N', &data.len().to_string());
        [field.as_bytes(), b"\r\n\r\n", data].concat()
    });
    let chunk = (data, extension, usually(&[b"\r\n", b"\n", b""])).prop_map(|(data, extension, end)| {
        [format!("{:x}", data.len()).as_bytes(), extension, b"\r\n", data, end].concat()
    });
    let chunked = (coding, vec(chunk, 0..3), trailers).prop_map(|(field, chunks, trailers)| {
        [field, b"\r\n\r\n", &chunks.concat(), b"0\r\n", trailers, b"\r\n"].concat()
    });
    prop_oneof![Just(b"\r\n".to_vec()), sized, chunked]
}

fn requests() -> impl Strategy<Value = Vec<u8>> {
    let start = usually(&[b"POST ", b"GET  ", b"\r\nGET ", b"\nHEAD ", b"\rPUT ", b"CONNECT ", b"get\t"]);
    let target =
        usually(&[b"/a?b", b"*", b"http://a/b?c", b"/<a>?\"", b"/caf\xe9", b"/caf\xc3\xa9", b"/a#b", b"/a b", b"?"]);
    let version =
        usually(&[b" HTTP/1.1\r\n", b" HTTP/1.0\r\n", b" HTTP/1.1\n", b" HTTP/1.1 \r\n", b" HTTP/2.0\r\n", b"\r\n"]);
    let field = usually(&[
        b"Host: a\r\n",
        b"X-Tags[]: a\r\n",
        b"X:\r\n",
        b"X: \xff\t \n",
        b" folded\r\n",
        b"X : a\r\n",
        b"X: a\rb\r\n",
        b"Connection: close\r\n",
        b"Connection: keep-alive\r\n",
        b"Expect: 100-continue\r\n",
        b": a\r\n",
        b"X: \0\r\n",
    ]);
    (start, target, version, vec(field, 0..4), bodies())
        .prop_map(|(start, target, version, fields, body)| [start, target, version, &fields.concat(), &body].concat())
}

#[test]
fn what_both_parsers_accept_has_the_same_boundaries_and_what_only_ours_does_has_a_reason() {
    let damage = prop::option::weighted(0.3, (any::<usize>(), select(&b"\r\n :;,0f-\x01\0\xff"[..]), any::<bool>()));
    let (agreed, reasons) = (Cell::new(0), RefCell::new(BTreeSet::new()));
    for_all(4000, (vec(requests(), 1..4), damage, 1..40_usize), |(requests, damage, piece)| {
        let mut stream = requests.concat();
        if let Some((at, byte, replaces)) = damage {
            let at = at % stream.len();
            stream.splice(at..at + usize::from(replaces), [byte]);
        }
        let (count, reason) = compare(&stream, piece);
        agreed.set(agreed.get() + count);
        reasons.borrow_mut().extend(reason);
    });
    assert!(agreed.get() > 4000, "only {} requests were compared", agreed.get());
    assert_eq!(Vec::from_iter(reasons.take()), [Leniency::RawTarget, Leniency::OddName, Leniency::MalformedTrailer]);
}

/// A parse that fails allocates, so the count of allocations is a count of parses.
#[test]
fn a_head_that_trickles_in_is_not_parsed_anew_for_each_byte() {
    let head = format!("GET / HTTP/1.1\r\nX[]: 1\r\n{}\r\n", format!("X: {}\r\n", "y".repeat(995)).repeat(110));
    let (mut reader, limits) = (RequestReader::default(), Limits::default());
    let cost = allocation_counter::measure(|| {
        let ends = head.as_bytes().chunks(1).filter(|byte| reader.feed(byte, &limits).unwrap().is_some());
        assert_eq!(ends.count(), 1);
    });
    assert!(cost.count_total < 1000, "{cost:?}");
}

#[test]
fn a_pipelined_request_is_served_as_when_it_comes_alone() {
    let upstream = Upstream::ok();
    let router = proxy_to(&upstream, "", "");
    let mut client = router.connect();
    let head = |target: &str, fields: &str| format!("GET {target} HTTP/1.1\r\nHost: a\r\n{fields}\r\n");
    client.send(
        [head("/", ""), head("/?<", ""), head("/odd", "X[]: 1\r\n"), head("/many", &"X: y\r\n".repeat(150))].concat(),
    );
    assert_eq!([(); 4].map(|()| client.receive().unwrap().status()), [200; 4]);
    assert_eq!(upstream.requests().iter().map(Message::target).collect::<Vec<_>>(), ["/", "/?%3C", "/odd", "/many"]);
}

#[test]
fn names_keep_their_case_in_both_directions() {
    let upstream = Upstream::scripted(|_, peer| {
        let head: Vec<_> = std::iter::from_fn(|| peer.line().ok().filter(|line| !line.is_empty())).collect();
        peer.reply(200, "X-Reply-ID: 1\r\n", head.join("\n"));
    });
    let router = proxy_to(&upstream, "setHeaders: {X-OWN: a}, setResponseHeaders: {X-OURS: b}", "");
    let mut reply = String::new();
    std::io::Read::read_to_string(
        &mut router.connect().ask("GET", "/", "SOAPAction: x\r\nConnection: close\r\n", b"").0,
        &mut reply,
    )
    .unwrap();
    for line in ["X-Reply-ID: 1", "X-OURS: b", "SOAPAction: x", "X-OWN: a"] {
        assert!(reply.contains(line), "{line} is not in {reply}");
    }
}

#[test]
fn what_nginx_finds_ambiguous_is_refused_and_its_neighbours_are_not() {
    let upstream = Upstream::ok();
    let router = proxy_to(&upstream, "", "");
    let status = |fields: &str| {
        router.connect().send(format!("POST / HTTP/1.1\r\n{fields}\r\n\r\n")).receive().unwrap().status()
    };
    for host in ["a:1:2", "[::1", "a..b", "::1", "[::1]x", ":80", "a:b", "."] {
        assert_eq!(status(&format!("Host: {host}")), 400, "{host}");
    }
    for twice in ["Authorization: a", "Content-Length: 0", "Transfer-Encoding: chunked"] {
        assert_eq!(status(&format!("Host: a\r\n{twice}\r\n{twice}")), 400, "{twice}");
    }
    assert_eq!(upstream.opened(), 0);
    for host in ["a:", "a.:80", "[::1]", "[::ffff:192.0.2.1]:80", "192.0.2.1", "under_score", "80"] {
        assert_eq!(status(&format!("Host: {host}")), 200, "{host}");
    }
}

#[test]
fn an_apostrophe_in_a_name_and_a_split_raw_target_are_read_as_hyper_or_nginx_would() {
    assert_eq!(compare(b"GET / HTTP/1.1\r\nIt's: 1\r\n\r\n", 5), (2, None));
    let raw = b"PUT http://a/\xba HTTP/1.1\r\n\r\n";
    for piece in 1..raw.len() {
        assert_eq!(compare(raw, piece).1, Some(Leniency::RawTarget));
    }
}
