//! Values that are shared by key, for as long as someone holds them.

use std::collections::HashMap;
use std::hash::Hash;
use std::sync::{Arc, Mutex, Weak};

use crate::sync::lock;

pub struct WeakMap<K, V>(Mutex<HashMap<K, Weak<V>>>);

impl<K, V> Default for WeakMap<K, V> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<K: Hash + Eq, V> WeakMap<K, V> {
    pub fn get_or_insert_with(&self, key: K, new: impl FnOnce() -> V) -> Arc<V> {
        let mut map = lock(&self.0);
        if map.len() == map.capacity() {
            map.retain(|_, value| value.strong_count() > 0);
            // Without spare room, a map that stays nearly full would be swept at every call.
            let held = map.len();
            map.reserve(held);
        }
        let entry = map.entry(key).or_default();
        entry.upgrade().unwrap_or_else(|| {
            let value = Arc::new(new());
            *entry = Arc::downgrade(&value);
            value
        })
    }
}
