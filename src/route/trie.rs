//! A radix tree of paths, so that matching costs the length of the path and not the size of the table.

use std::ops::Range;

use smallvec::SmallVec;

/// The segments that the wildcards on the way to a node stood for.
pub type Segments = SmallVec<[Range<usize>; 4]>;

pub struct Node<T> {
    label: Vec<u8>,
    /// The first byte of each child's label, kept apart so that it fits one cache line.
    first_bytes: Vec<u8>,
    children: Vec<Self>,
    /// The child that follows any one segment.
    wildcard: Option<Box<Self>>,
    values: Vec<T>,
}

impl<T> Default for Node<T> {
    fn default() -> Self {
        Self { label: Vec::new(), first_bytes: Vec::new(), children: Vec::new(), wildcard: None, values: Vec::new() }
    }
}

impl<T> Node<T> {
    /// Adds a value under `texts`, which have one wildcard segment between each two.
    pub fn insert(&mut self, texts: &[String], value: T) {
        let mut node = self;
        for (index, text) in texts.iter().enumerate() {
            if index > 0 {
                node = node.wildcard.get_or_insert_default();
            }
            node = node.descend(text.as_bytes());
        }
        // Most nodes have one value and one child at most, and a vector would make room for four.
        node.values.reserve_exact(1);
        node.values.push(value);
    }

    fn descend(&mut self, mut text: &[u8]) -> &mut Self {
        let mut node = self;
        while let Some(first) = text.first() {
            let at = node.first_bytes.iter().position(|byte| byte == first).unwrap_or_else(|| {
                node.first_bytes.push(*first);
                node.children.reserve_exact(1);
                node.children.push(Self { label: text.into(), ..Self::default() });
                node.children.len() - 1
            });
            node = &mut node.children[at];
            let shared = node.label.iter().zip(text).take_while(|(ours, theirs)| ours == theirs).count();
            if shared < node.label.len() {
                let mut tail = std::mem::take(node);
                node.label = tail.label.drain(..shared).collect();
                node.first_bytes.push(tail.label[0]);
                node.children = vec![tail];
            }
            text = &text[shared..];
        }
        node
    }

    /// Shows `visit` the values of each node that the path leads through, and how much of the path that took.
    #[inline]
    pub fn walk<'a>(&'a self, path: &[u8], visit: &mut impl FnMut(&'a [T], usize, &Segments)) {
        self.walk_from(path, 0, &mut Segments::new(), visit);
    }

    fn walk_from<'a>(
        &'a self,
        path: &[u8],
        mut at: usize,
        segments: &mut Segments,
        visit: &mut impl FnMut(&'a [T], usize, &Segments),
    ) {
        let mut node = self;
        loop {
            if !node.values.is_empty() {
                visit(&node.values, at, segments);
            }
            let rest = &path[at..];
            let Some(first) = rest.first() else { return };
            if let Some(wildcard) = &node.wildcard {
                let end = at + rest.iter().position(|byte| *byte == b'/').unwrap_or(rest.len());
                segments.push(at..end);
                wildcard.walk_from(path, end, segments, visit);
                segments.pop();
            }
            let child = node.first_bytes.iter().position(|byte| byte == first).map(|index| &node.children[index]);
            let Some(child) = child.filter(|child| rest.starts_with(&child.label)) else { return };
            at += child.label.len();
            node = child;
        }
    }
}
