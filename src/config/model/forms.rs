//! The forms in which a value may be written: as text, short or long, alone or in a list.

use std::fmt;
use std::marker::PhantomData;
use std::str::FromStr;

use schemars::JsonSchema;
use serde::de::value::{MapAccessDeserializer, SeqAccessDeserializer};
use serde::de::{self, Deserializer, MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Serialize};

/// Reads a scalar through `FromStr`.
pub struct Parse<T>(&'static str, PhantomData<T>);

impl<T> Parse<T> {
    pub fn new(expected: &'static str) -> Self {
        Self(expected, PhantomData)
    }
}

impl<T: FromStr<Err = String>> Visitor<'_> for Parse<T> {
    type Value = T;

    fn expecting(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(self.0)
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<T, E> {
        text.parse().map_err(E::custom)
    }
}

/// Reads a `Long` from a mapping or list, or a `Short` from a scalar. Unlike serde's untagged enums, this keeps the
/// inner error and its line.
pub enum Either<Short, Long> {
    Short(Short),
    Long(Long),
}

impl<'de, S: FromStr<Err: fmt::Display>, L: Deserialize<'de>> Deserialize<'de> for Either<S, L> {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        input.deserialize_any(EitherVisitor(PhantomData))
    }
}

struct EitherVisitor<S, L>(PhantomData<(S, L)>);

impl<'de, S: FromStr<Err: fmt::Display>, L: Deserialize<'de>> Visitor<'de> for EitherVisitor<S, L> {
    type Value = Either<S, L>;

    fn expecting(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str("a value")
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<Self::Value, E> {
        text.parse().map(Either::Short).map_err(E::custom)
    }

    fn visit_u64<E: de::Error>(self, number: u64) -> Result<Self::Value, E> {
        self.visit_str(&number.to_string())
    }

    fn visit_bool<E: de::Error>(self, flag: bool) -> Result<Self::Value, E> {
        self.visit_str(&flag.to_string())
    }

    fn visit_map<A: MapAccess<'de>>(self, map: A) -> Result<Self::Value, A::Error> {
        L::deserialize(MapAccessDeserializer::new(map)).map(Either::Long)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, list: A) -> Result<Self::Value, A::Error> {
        L::deserialize(SeqAccessDeserializer::new(list)).map(Either::Long)
    }
}

/// What has its default value is left out of a printed configuration.
pub fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

/// An empty section means the same as none.
pub fn or_default<'de, D: Deserializer<'de>, T: Deserialize<'de> + Default>(input: D) -> Result<T, D::Error> {
    Option::deserialize(input).map(Option::unwrap_or_default)
}

/// `Some` whenever the key is written, even without a value.
pub fn written<'de, D: Deserializer<'de>, T: Deserialize<'de>>(input: D) -> Result<Option<T>, D::Error> {
    T::deserialize(input).map(Some)
}

const LEFT_EMPTY: &str = "expected a value; leave the key out if none is meant";

/// For a key that guards something. Without its value it must not pass for a key that was left out.
pub fn not_null<'de, D: Deserializer<'de>, T: Deserialize<'de>>(input: D) -> Result<Option<T>, D::Error> {
    Option::deserialize(input)?.map(Some).ok_or_else(|| de::Error::custom(LEFT_EMPTY))
}

/// The same for a list that narrows a guard.
pub fn not_empty<'de, D: Deserializer<'de>, T: Deserialize<'de>>(input: D) -> Result<Vec<T>, D::Error> {
    let items: Vec<T> = or_default(input)?;
    if items.is_empty() { Err(de::Error::custom(LEFT_EMPTY)) } else { Ok(items) }
}

/// A list whose items are each a scalar or a mapping.
pub fn short_or_long<'de, D: Deserializer<'de>, T>(input: D) -> Result<Vec<T>, D::Error>
where
    T: Deserialize<'de> + FromStr<Err = String>,
{
    let items: Vec<Either<T, T>> = or_default(input)?;
    Ok(items.into_iter().map(|(Either::Short(item) | Either::Long(item))| item).collect())
}

/// A list, or its only item.
pub fn one_or_many<'de, D: Deserializer<'de>, T>(input: D) -> Result<Vec<T>, D::Error>
where
    T: Deserialize<'de> + FromStr<Err = String>,
{
    Ok(match Option::<Either<T, Vec<T>>>::deserialize(input)? {
        Some(Either::Short(item)) => vec![item],
        Some(Either::Long(items)) => items,
        None => Vec::new(),
    })
}

/// Gives a type with `FromStr` and `Display` its serde and JSON Schema forms.
macro_rules! text_value {
    ($name:ident, $description:literal, $json_type:tt) => {
        impl serde::Serialize for $name {
            fn serialize<S: serde::Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
                out.collect_str(self)
            }
        }

        impl<'de> serde::Deserialize<'de> for $name {
            fn deserialize<D: serde::Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
                input.deserialize_str($crate::config::model::forms::Parse::new($description))
            }
        }

        impl schemars::JsonSchema for $name {
            fn schema_name() -> std::borrow::Cow<'static, str> {
                stringify!($name).into()
            }

            fn json_schema(_: &mut schemars::SchemaGenerator) -> schemars::Schema {
                schemars::json_schema!({ "type": $json_type, "description": $description })
            }
        }
    };
}
pub(super) use text_value;

/// A switch that is on unless the file turns it off.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(transparent)]
pub struct OnByDefault(pub bool);

impl Default for OnByDefault {
    fn default() -> Self {
        Self(true)
    }
}

/// One value, or a list of them.
#[derive(JsonSchema)]
#[serde(untagged)]
#[expect(dead_code, reason = "it only describes `one_or_many` to the schema")]
pub(super) enum OneOrMany<T> {
    One(T),
    Many(Vec<T>),
}
