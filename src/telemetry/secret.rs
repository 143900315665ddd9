//! The one rule for what is a secret. `redact` applies it to URLs, and `mask` to headers and bodies.
//!
//! Names are compared by their letters alone, so `api_key`, `apiKey` and `X-Api-Key-2` all hold `apikey`.

use percent_encoding::percent_decode;

pub(super) const MASK: &[u8] = b"REDACTED";

/// A value is secret if its name holds one of these…
const WITHIN: [&str; 8] = ["token", "secret", "passw", "passphrase", "credential", "apikey", "accesskey", "privatekey"];
/// …or ends in one of these…
const ENDINGS: [&str; 23] = [
    "auth",
    "authorization",
    "authcode",
    "authkey",
    "assertion",
    "bearer",
    "certkey",
    "clientkey",
    "cookie",
    "cookies",
    "encryptionkey",
    "jwt",
    "keydata",
    "masterkey",
    "pass",
    "passcode",
    "pwd",
    "samlresponse",
    "session",
    "sessionid",
    "sessionkey",
    "signingkey",
    "sshkey",
];
/// …or if it looks random, and its name ends in one of these, which are as often those of ordinary values.
const AMBIGUOUS: [&str; 5] = ["key", "code", "state", "nonce", "verifier"];
/// A name that ends in one of these only speaks of a secret, or has nothing to do with one.
const ORDINARY: [&str; 16] = [
    "name",
    "type",
    "file",
    "url",
    "endpoint",
    "count",
    "length",
    "expiresat",
    "tokenizer",
    "secretary",
    "bypass",
    "compass",
    "allowcredentials",
    "idempotencykey",
    "websocketkey",
    "publickey",
];
const SHORTEST_RANDOM: usize = 16;

pub(super) fn is_secret(name: &[u8], value: &[u8]) -> bool {
    is_secret_by(&letters(name.iter().copied()), value)
}

/// For a URL or a form. There a signature is what grants access, and a bare `code` or `key` is OAuth's or an API's.
pub(super) fn is_secret_parameter(escaped_name: &[u8], value: &[u8]) -> bool {
    let name = letters(percent_decode(escaped_name));
    matches!(name.as_str(), "code" | "key" | "sig") || name.ends_with("signature") || is_secret_by(&name, value)
}

fn letters(name: impl Iterator<Item = u8>) -> String {
    let mut letters = String::with_capacity(32);
    letters.extend(name.filter(u8::is_ascii_alphabetic).map(|letter| char::from(letter.to_ascii_lowercase())));
    letters
}

fn is_secret_by(name: &str, value: &[u8]) -> bool {
    let ends_in = |endings: &[&str]| endings.iter().any(|ending| name.ends_with(ending));
    // On texts as short as these, `str::contains` spends most of its time getting ready.
    let holds = |part: &&str| name.as_bytes().windows(part.len()).any(|found| found == part.as_bytes());
    let is_suspect = WITHIN.iter().any(holds) || ends_in(&ENDINGS) || (ends_in(&AMBIGUOUS) && looks_random(value));
    let counts_tokens =
        || name.ends_with("tokens") && value.trim_ascii().iter().all(|it| matches!(it, b'0'..=b'9' | b'"'));
    is_suspect && !ends_in(&ORDINARY) && !counts_tokens()
}

fn looks_random(value: &[u8]) -> bool {
    value.len() >= SHORTEST_RANDOM && value.iter().any(u8::is_ascii_digit) && !value.contains(&b' ')
}

#[cfg(test)]
mod tests {
    use crate::telemetry::{mask, redact};

    /// Whether the value is hidden in a URL, a header, a form, JSON and a multipart form.
    fn hidden(name: &str, value: &str) -> [bool; 5] {
        let part = format!("--x\r\nContent-Disposition: form-data; name=\"{name}\"\r\n\r\n{value}\r\n--x--");
        let shown = [
            redact(format!("/?{name}={value}").as_bytes()).into(),
            mask::header(&name.to_lowercase(), value.as_bytes()),
            mask::body(format!("user:name=a&{name}={value}").as_bytes()),
            mask::body(format!(r#"{{"{name}": "{value}"}}"#).as_bytes()),
            mask::body(part.as_bytes()),
        ];
        shown.map(|text: Vec<u8>| !String::from_utf8_lossy(&text).contains(value))
    }

    #[test]
    fn a_name_is_judged_alike_wherever_it_stands() {
        let (short, random) = ("hunter2", "9f86d081884c7d659a2f");
        let secret = "password passwordConfirm secret_key_base user[password] X-Api-Key accessToken jsessionid db_pass";
        for name in secret.split(' ') {
            assert_eq!(hidden(name, short), [true; 5], "{name}");
        }
        for name in "state zip_code sort_key nonce X-Functions-Key".split(' ') {
            assert_eq!([hidden(name, short), hidden(name, random)], [[false; 5], [true; 5]], "{name}");
        }
        for name in "keyword author token_type secretName session_count Idempotency-Key".split(' ') {
            assert_eq!(hidden(name, random), [false; 5], "{name}");
        }
        assert_eq!([hidden("max_tokens", "512"), hidden("access_tokens", short)], [[false; 5], [true; 5]]);
        for name in ["code", "key", "X-Amz-Signature"] {
            assert_eq!(hidden(name, short), [true, false, true, false, true], "{name}");
        }
    }

    #[test]
    fn a_secret_is_found_within_other_values() {
        let bodies = [
            r#"{"env": [{"name": "DB_PASSWORD", "value": "hunter2"}, {"value": "visible"}]}"#,
            r#"{"max_tokens": 5, "cookies": ["hunter2"], "env": {"name": "HOST", "value": "visible"}}"#,
            r#"{"database": "Server=visible;Password=hunter2"}"#,
            "--x\r\nContent-Disposition: form-data; name=password\r\n\r\nhunter2\r\n--x-- visible",
        ];
        let urls = [
            "/visible?variables=%7B%22password%22%3A%22hunter2%22%7D",
            r#"/tokens/page=2/visible?q={"a":1,"password":"hunter2"}"#,
            "/reset/eyJhbGciOiJ9.hunter2.c/visible",
        ];
        for shown in
            bodies.map(|it| mask::body(it.as_bytes())).into_iter().chain(urls.map(|it| mask::url(it.as_bytes())))
        {
            let shown = String::from_utf8_lossy(&shown);
            assert!(shown.contains("visible") && !shown.contains("hunter2"), "{shown}");
        }
    }

    #[test]
    fn a_form_is_known_whatever_its_other_fields_are() {
        for start in ["user:name=a", "a/b=c", "é=1", "flag", "=1", "a==", "full name=a b", "a[]=1"] {
            let masked = mask::body(format!("{start}&password=hunter2&next=1").as_bytes());
            assert_eq!(String::from_utf8_lossy(&masked), format!("{start}&password=REDACTED&next=1"));
        }
    }
}
