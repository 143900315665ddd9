//! Finding a cookie, and changing the attributes of a `Set-Cookie`.

use super::fields::Fields;
use super::name;

/// What becomes of one attribute of a cookie.
pub enum Attribute {
    Kept,
    Replaced(String),
    Dropped,
}

impl Fields {
    /// A cookie that a request has.
    pub fn cookie(&self, cookie: &str) -> Option<&[u8]> {
        find(self.get_all(name::COOKIE).flat_map(parts), cookie)
    }

    /// A cookie that a reply sets.
    pub fn new_cookie(&self, cookie: &str) -> Option<&[u8]> {
        find(self.get_all(name::SET_COOKIE).filter_map(|line| parts(line).next()), cookie)
    }
}

fn parts(line: &[u8]) -> impl Iterator<Item = &[u8]> {
    line.split(|byte| *byte == b';')
}

/// The value of the first pair with this name. As in nginx, the name's case and the spaces around `=` do not matter.
fn find<'a>(mut pairs: impl Iterator<Item = &'a [u8]>, cookie: &str) -> Option<&'a [u8]> {
    let value = |pair: &'a [u8]| {
        let (name, rest) = pair.trim_ascii_start().split_at_checked(cookie.len())?;
        rest.trim_ascii_start().strip_prefix(b"=").filter(|_| name.eq_ignore_ascii_case(cookie.as_bytes()))
    };
    pairs.find_map(value).map(<[u8]>::trim_ascii_start)
}

/// `change` gets the name of each attribute in lower case, and its value. `None` if it keeps them all.
pub fn rewrite_cookie(line: &[u8], change: impl Fn(&str, &str) -> Attribute) -> Option<Vec<u8>> {
    let mut parts = parts(line).map(<[u8]>::trim_ascii);
    let (mut kept, mut has_changed) = (vec![parts.next()?.to_vec()], false);
    for part in parts {
        let (key, value) = str::from_utf8(part).ok().and_then(|part| part.split_once('=')).unwrap_or_default();
        let (key, value) = (key.trim(), value.trim());
        let attribute = change(&key.to_ascii_lowercase(), value);
        has_changed |= !matches!(attribute, Attribute::Kept);
        match attribute {
            Attribute::Kept => kept.push(part.into()),
            Attribute::Replaced(value) => kept.push(format!("{key}={value}").into()),
            Attribute::Dropped => {}
        }
    }
    has_changed.then(|| kept.join(&b"; "[..]))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cookie_need_not_be_utf8_to_be_rewritten() {
        let change =
            |key: &str, _: &str| if key == "path" { Attribute::Replaced("/b".into()) } else { Attribute::Kept };
        assert_eq!(rewrite_cookie(b"a=\xE9; Path=/a; x=\xE9", change).unwrap(), b"a=\xE9; Path=/b; x=\xE9");
    }
}
