//! Inheritance: which directives hold in a block.

use std::collections::BTreeMap;

use super::syntax::Directive;

/// The directives in effect, by the row that their kind has in the table.
#[derive(Clone, Default)]
pub struct Scope<'a>(BTreeMap<usize, Vec<&'a Directive>>);

impl<'a> Scope<'a> {
    /// The scope inside a block. nginx inherits the directives of a kind only into a block that has none of that kind.
    pub fn enter(&self, block: &'a [Directive]) -> Self {
        let mut kinds: BTreeMap<usize, Vec<&'a Directive>> = BTreeMap::new();
        for (kind, directive) in block.iter().filter_map(|directive| Some((directive.kind?, directive))) {
            kinds.entry(kind.row).or_default().push(directive);
        }
        for (row, inherited) in &self.0 {
            kinds.entry(*row).or_insert_with(|| inherited.clone());
        }
        Self(kinds)
    }

    /// In the order of the table.
    pub fn directives(&self) -> impl Iterator<Item = &'a Directive> {
        self.0.values().flatten().copied()
    }

    /// The directives of this name, and the others of its kind.
    pub fn all(&self, name: &str) -> impl DoubleEndedIterator<Item = &'a Directive> + use<'a, '_> {
        let has_name = |first: &&Directive| first.kind.is_some_and(|kind| kind.names.contains(&name));
        self.0.values().find(|kind| kind.first().is_some_and(has_name)).into_iter().flatten().copied()
    }

    pub fn get(&self, name: &str) -> Option<&'a Directive> {
        self.all(name).next_back()
    }

    /// About how much memory these settings take in a route.
    pub fn cost(&self) -> usize {
        self.directives().map(Directive::cost).sum()
    }
}
