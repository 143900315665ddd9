//! What someone may have meant by a key that the native file does not have.

use crate::config::error::{did_you_mean, suggestion};

/// Our keys, each with the words that other proxies and gateways have for it.
const SYNONYMS: [(&str, &[&str]); 18] = [
    ("prefix", &["path", "paths", "pathprefix", "location", "match"]),
    ("setHeaders", &["header", "headers", "requestheaders", "proxysetheader"]),
    ("responseHeaders", &["addheader", "addheaders"]),
    ("upstream", &["url", "backend", "service", "proxy", "proxypass", "reverseproxy", "to"]),
    ("upstreams", &["backends", "servers"]),
    ("hosts", &["hostname", "hostnames", "servername", "domain", "domains"]),
    ("allowFrom", &["allow", "allowlist", "whitelist"]),
    ("access", &["deny", "denyfrom"]),
    ("forwardAuth", &["auth", "authrequest"]),
    ("respond", &["return", "redirect", "status", "body"]),
    ("files", &["root", "static"]),
    ("stripPrefix", &["strip", "strippath"]),
    ("rateLimit", &["limit", "limitreq"]),
    ("bodySize", &["maxbodysize", "clientmaxbodysize"]),
    ("corsOnError", &["cors"]),
    ("onError", &["errorpage"]),
    ("listen", &["port", "listeners"]),
    ("routes", &["locations", "rules"]),
];

/// A longer list of keys is more than anyone reads in a message.
const MAX_LISTED: usize = 12;

/// The end of the message about `key`.
pub fn hint(key: &str, known: &[&str]) -> String {
    let word = key.to_ascii_lowercase().replace(['_', '-'], "");
    let synonym = SYNONYMS.iter().find(|(ours, theirs)| known.contains(ours) && theirs.contains(&word.as_str()));
    let meant = synonym.map_or(key, |(ours, _)| ours);
    if known.len() <= MAX_LISTED {
        return did_you_mean(meant, known.iter().copied());
    }
    suggestion(meant, known).unwrap_or_else(|| "; `internal-router schema` prints the keys".into())
}
