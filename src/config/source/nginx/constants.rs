//! Variables whose value is known at load, so that a URL that is made of them can be a fixed upstream.

use std::collections::HashMap;

use crate::config::model::{Piece, Step, Template, Then, Variable};

/// Follows the variables whose value after these steps is known at load, perhaps in terms of captures.
pub fn track_constants(steps: &[Step], constants: &mut HashMap<String, Template>) {
    const LONGEST: usize = 2048;
    let mut is_certain = true;
    for step in steps {
        let all = Step::flatten(std::slice::from_ref(step));
        let has_regex =
            |it: &&Step| it.rewrite.is_some() || it.condition.as_ref().is_some_and(|it| it.matches.is_some());
        if all.iter().any(has_regex) {
            constants.retain(|_, value| !value.variables().any(Variable::is_capture));
        }
        for (name, value) in all.iter().flat_map(|inner| &inner.set) {
            let value = with_constants(value, constants);
            let is_stable = value.variables().all(|it| it.is_capture() || *it == Variable::RequestUri);
            if is_certain && step.condition.is_none() && is_stable && value.to_string().len() <= LONGEST {
                constants.insert(name.clone(), value);
            } else {
                constants.remove(name);
            }
        }
        is_certain &= all.iter().all(|inner| inner.then == Then::Continue);
    }
}

pub fn with_constants(template: &Template, constants: &HashMap<String, Template>) -> Template {
    // No URL has more parts, and the bound keeps a small file from growing into a large value.
    const MOST_PIECES: usize = 64;
    let value = |piece: &Piece| match piece {
        Piece::Variable(Variable::Var(name)) if template.pieces().len() <= MOST_PIECES => constants.get(name),
        _ => None,
    };
    template
        .pieces()
        .iter()
        .flat_map(|it| value(it).map_or(std::slice::from_ref(it), Template::pieces))
        .cloned()
        .collect()
}
