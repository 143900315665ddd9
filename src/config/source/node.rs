//! An untyped YAML value with its line. It takes a fraction of the memory of a JSON value, since nothing is indexed.

use std::convert::Infallible;
use std::fmt;

use serde::de::{self, Deserialize, Deserializer, MapAccess, SeqAccess, Visitor};
use serde_saphyr::Spanned;

pub struct Node {
    pub line: u64,
    /// The line of its key, which is an earlier one if the value is a block. Without a key, its own.
    pub key_line: u64,
    pub value: Value,
}

pub enum Value {
    Null,
    Scalar(Box<str>),
    List(Box<[Node]>),
    Map(Box<[(Box<str>, Node)]>),
}

impl Node {
    pub fn text(&self) -> Option<&str> {
        if let Value::Scalar(text) = &self.value { Some(text) } else { None }
    }

    /// The items of a list. Any other value has none.
    pub fn items(&self) -> &[Self] {
        if let Value::List(items) = &self.value { items } else { &[] }
    }

    /// The entries of a mapping. Any other value has none.
    pub fn entries(&self) -> &[(Box<str>, Self)] {
        if let Value::Map(entries) = &self.value { entries } else { &[] }
    }

    pub fn get(&self, key: &str) -> Option<&Self> {
        self.entries().iter().rfind(|(name, _)| **name == *key).map(|(_, node)| node)
    }

    /// The items of the list under a key.
    pub fn items_of(&self, key: &str) -> &[Self] {
        self.get(key).map_or(&[], Self::items)
    }

    pub fn is_map(&self) -> bool {
        matches!(self.value, Value::Map(_))
    }

    pub fn is_null(&self) -> bool {
        matches!(self.value, Value::Null)
    }

    /// Visits this value and all within it, each with its key. The items of a list get the list's key.
    pub fn walk<E>(&self, key: &str, visit: &mut impl FnMut(&str, &Self) -> Result<(), E>) -> Result<(), E> {
        visit(key, self)?;
        self.items().iter().try_for_each(|item| item.walk(key, visit))?;
        self.entries().iter().try_for_each(|(key, node)| node.walk(key, visit))
    }

    /// Does as `walk`, for a visitor that cannot fail.
    pub fn for_each(&self, key: &str, mut visit: impl FnMut(&str, &Self)) {
        let Ok(()) = self.walk::<Infallible>(key, &mut |key, node| {
            visit(key, node);
            Ok(())
        });
    }
}

impl<'de> Deserialize<'de> for Node {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        Spanned::deserialize(input).map(|Spanned { value, referenced, .. }| Self {
            line: referenced.line(),
            key_line: referenced.line(),
            value,
        })
    }
}

impl<'de> Deserialize<'de> for Value {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        input.deserialize_any(ValueVisitor)
    }
}

struct ValueVisitor;

macro_rules! scalars {
    ($($method:ident($kind:ty)),*) => {
        $(fn $method<E: de::Error>(self, scalar: $kind) -> Result<Value, E> {
            Ok(Value::Scalar(scalar.to_string().into()))
        })*
    };
}

impl<'de> Visitor<'de> for ValueVisitor {
    type Value = Value;

    fn expecting(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str("any value")
    }

    scalars!(visit_bool(bool), visit_i64(i64), visit_u64(u64), visit_f64(f64), visit_str(&str));

    fn visit_bytes<E: de::Error>(self, bytes: &[u8]) -> Result<Value, E> {
        self.visit_str(&String::from_utf8_lossy(bytes))
    }

    fn visit_unit<E: de::Error>(self) -> Result<Value, E> {
        Ok(Value::Null)
    }

    fn visit_none<E: de::Error>(self) -> Result<Value, E> {
        Ok(Value::Null)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Value, A::Error> {
        let mut entries = Vec::with_capacity(1);
        while let Some((key, node)) = map.next_entry::<Spanned<Box<str>>, Node>()? {
            entries.push((key.value, Node { key_line: key.referenced.line(), ..node }));
        }
        Ok(Value::Map(entries.into()))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut list: A) -> Result<Value, A::Error> {
        let mut items = Vec::with_capacity(1);
        while let Some(item) = list.next_element()? {
            items.push(item);
        }
        Ok(Value::List(items.into()))
    }
}
