//! The replies of an upstream that takes itself for the whole site, as those of `dev --route` do.

use super::location::{below, restore_prefix, rewrite_cookies, rewrite_links};
use crate::message::{Attribute, Fields, name};
use crate::route::{Forward, PrefixSwap, Request};

/// Moves its redirects and cookies to where the browser sees the upstream.
#[cold]
pub fn rewrite_reply(fields: &mut Fields, request: Request<'_>, forward: &Forward<'_>) {
    let swap = forward.target.as_ref().and_then(|target| target.swap.as_ref());
    if forward.proxy.rewrite_location && swap.is_some() {
        let authority = request.head.fields.text(name::HOST).unwrap_or_default();
        rewrite_links(fields, |link| {
            let (scheme, rest) =
                link.split_once("//").filter(|(scheme, _)| ["", "http:", "https:"].contains(scheme))?;
            Some(format!("{scheme}//{authority}{}", restore_prefix(below(rest, authority)?, swap)))
        });
    }
    let host = format!(".{}", request.host());
    rewrite_cookies(fields, |key, value| match (key, swap) {
        // The browser would drop a cookie for another domain.
        ("domain", _) if !host.ends_with(&format!(".{}", value.trim_start_matches('.').to_ascii_lowercase())) => {
            Attribute::Dropped
        }
        // A cookie for the whole site stays one, since the front end's scripts may read it.
        ("path", Some(swap)) if value != "/" => Attribute::Replaced(public_path(value, swap)),
        _ => Attribute::Kept,
    });
}

fn public_path(path: &str, PrefixSwap { public, internal }: &PrefixSwap<'_>) -> String {
    let covers_the_route = below(internal, path.trim_end_matches('/')).is_some();
    match below(path, internal) {
        _ if covers_the_route => format!("/{}", public.trim_start_matches('/')),
        Some(rest) => format!("{public}{rest}"),
        None => path.into(),
    }
}
