//! The replies of an upstream that takes itself for the whole site, as those of `dev --route` do.

use super::location::{below, restore_prefix, rewrite_links};
use crate::message::{Fields, name};
use crate::route::{Forward, PrefixSwap, Request, header_value};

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
    rewrite_cookies(fields, &request.host(), swap);
}

fn rewrite_cookies(fields: &mut Fields, client_host: &str, swap: Option<&PrefixSwap<'_>>) {
    fields.rewrite(name::SET_COOKIE, |value| {
        let (pair, attributes) = str::from_utf8(value).ok()?.split_once(';')?;
        let kept = attributes.split(';').filter_map(|attribute| rewrite_attribute(attribute, client_host, swap));
        header_value(std::iter::once(pair.to_owned()).chain(kept).collect::<Vec<_>>().join(";").into())
    });
}

/// `None` for one that would make the browser drop the cookie.
fn rewrite_attribute(attribute: &str, client_host: &str, swap: Option<&PrefixSwap<'_>>) -> Option<String> {
    let (name, value) = attribute.split_once('=').unwrap_or_default();
    match (name.trim().to_ascii_lowercase().as_str(), value.trim(), swap) {
        ("domain", domain, _) => {
            let domain = domain.trim_start_matches('.').to_ascii_lowercase();
            format!(".{client_host}").ends_with(&format!(".{domain}")).then(|| attribute.into())
        }
        // A cookie for the whole site stays one, since the front end's scripts may read it.
        ("path", path, Some(swap)) if path != "/" => Some(format!("{name}={}", public_path(path, swap))),
        _ => Some(attribute.into()),
    }
}

fn public_path(path: &str, PrefixSwap { public, internal }: &PrefixSwap<'_>) -> String {
    let covers_the_route = below(internal, path.trim_end_matches('/')).is_some();
    match below(path, internal) {
        _ if covers_the_route => format!("/{}", public.trim_start_matches('/')),
        Some(rest) => format!("{public}{rest}"),
        None => path.into(),
    }
}
