//! A list that several routes, and their compiled forms, can hold without copying it.

use std::collections::HashSet;
use std::hash::Hash;
use std::ops::Deref;
use std::sync::Arc;

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::forms::or_default;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct SharedList<T>(Arc<Vec<T>>);

impl<T: Clone> SharedList<T> {
    /// The items, for a change that no other holder sees.
    pub fn make_mut(&mut self) -> &mut Vec<T> {
        Arc::make_mut(&mut self.0)
    }
}

impl<T: Clone + Eq + Hash> SharedList<T> {
    /// Makes all equal lists one. An alias in YAML, or inheritance in nginx, has made a copy for each route.
    pub fn merge_equal<'a>(lists: impl Iterator<Item = &'a mut Self>)
    where
        T: 'a,
    {
        let mut known: HashSet<Self> = HashSet::new();
        for list in lists {
            match known.get(list) {
                Some(first) => list.clone_from(first),
                None => drop(known.insert(list.clone())),
            }
        }
    }
}

impl<T> Default for SharedList<T> {
    fn default() -> Self {
        Self(Arc::default())
    }
}

impl<T> Deref for SharedList<T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        &self.0
    }
}

impl<T: Serialize> Serialize for SharedList<T> {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        out.collect_seq(self.iter())
    }
}

/// A key without a value is an empty list, since that is how a template renders one.
impl<'de, T: Deserialize<'de>> Deserialize<'de> for SharedList<T> {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        or_default(input).map(|items| Self(Arc::new(items)))
    }
}
