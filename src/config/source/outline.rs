//! Finding the line of each key in a YAML file.

use std::fmt;

use serde::de::{self, Deserialize, Deserializer, MapAccess, SeqAccess, Visitor};
use serde_saphyr::Spanned;

use super::yaml::{self, Dialect};
use crate::config::error::{ConfigError, Place};
use crate::config::model::Origins;

/// Notes the keys of one more file. They hide those of earlier files.
pub fn read(origins: &mut Origins, name: &str, text: &str) -> Result<(), ConfigError> {
    for outline in yaml::parse_all::<Outline>(name, text, Dialect::Foreign)? {
        add(origins, &Place::new(name), "", outline);
    }
    Ok(())
}

fn add(origins: &mut Origins, file: &Place, parent: &str, Outline(children): Outline) {
    // No key that matters is this deep, and the paths of deeper ones would grow without bound.
    for (key, child) in children.into_iter().filter(|(key, _)| parent.len() + key.len() < 64) {
        let path = format!("{parent}{key}");
        add(origins, file, &format!("{path}."), child.value);
        origins.insert(path, file.at(child.referenced.line()));
    }
}

/// A YAML value's keys or positions, without its scalars.
#[derive(Default)]
struct Outline(Vec<(String, Spanned<Outline>)>);

impl<'de> Deserialize<'de> for Outline {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        input.deserialize_any(Self::default())
    }
}

macro_rules! skip {
    ($($method:ident($($kind:ty)?)),*) => {
        $(fn $method<E: de::Error>(self $(, _: $kind)?) -> Result<Self, E> { Ok(self) })*
    };
}

impl<'de> Visitor<'de> for Outline {
    type Value = Self;

    fn expecting(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str("any value")
    }

    skip!(
        visit_unit(),
        visit_none(),
        visit_bool(bool),
        visit_i64(i64),
        visit_u64(u64),
        visit_f64(f64),
        visit_str(&str),
        visit_bytes(&[u8])
    );

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<Self, A::Error> {
        while let Some(entry) = map.next_entry()? {
            self.0.push(entry);
        }
        Ok(self)
    }

    fn visit_seq<A: SeqAccess<'de>>(mut self, mut list: A) -> Result<Self, A::Error> {
        while let Some(item) = list.next_element()? {
            self.0.push((self.0.len().to_string(), item));
        }
        Ok(self)
    }
}
