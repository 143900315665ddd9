//! Inheritance: which directives hold in a block.

use super::directives::{self, Handler, Rule};
use super::syntax::Directive;

/// The directives in effect, each with its rule, in the order of the table.
#[derive(Clone, Default)]
pub struct Scope<'a>(Vec<(usize, &'static Rule, &'a Directive)>);

impl<'a> Scope<'a> {
    /// The scope inside a block. nginx inherits the directives of a kind only into a block that has none of that kind.
    pub fn enter(&self, block: &'a [Directive]) -> Self {
        let inheritable = |directive: &'a Directive| {
            let (row, rule) = directives::rules(&directive.name).next()?;
            matches!(rule.handler, Handler::Route(..) | Handler::Setting).then_some((row, rule, directive))
        };
        let mut entries: Vec<_> = block.iter().filter_map(inheritable).collect();
        let mut own_rows: Vec<usize> = entries.iter().map(|(row, ..)| *row).collect();
        own_rows.sort_unstable();
        entries.extend(self.0.iter().filter(|(row, ..)| own_rows.binary_search(row).is_err()));
        entries.sort_by_key(|(row, ..)| *row);
        Self(entries)
    }

    pub fn entries(&self) -> impl Iterator<Item = (&'static Rule, &'a Directive)> {
        self.0.iter().map(|(_, rule, directive)| (*rule, *directive))
    }

    /// The directives of this name, and those that share its row in the table, as `allow` and `deny` do.
    pub fn all(&self, name: &str) -> impl Iterator<Item = &'a Directive> {
        let wanted = directives::rules(name).next().map_or(usize::MAX, |(row, _)| row);
        let start = self.0.partition_point(|(row, ..)| *row < wanted);
        self.0[start..].iter().take_while(move |(row, ..)| *row == wanted).map(|(.., directive)| *directive)
    }

    pub fn get(&self, name: &str) -> Option<&'a Directive> {
        self.all(name).last()
    }

    /// About how much memory these settings take in a route.
    pub fn cost(&self) -> usize {
        self.entries().map(|(_, directive)| directive.cost()).sum()
    }
}
