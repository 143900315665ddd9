//! Finding every value of a native file that cannot be read. serde stops at the first, so that one is taken out of the
//! file's outline, and the rest is read again.

use super::node::{Node, Value};
use super::spaces;
use super::yaml::{self, ParseError};
use crate::config::error::{ConfigError, Place};
use crate::config::model::{Config, Mistakes};

/// How many keys, values and bytes may be read in all rounds together.
const MAX_WORK: usize = 16 << 20;
const WORK_PER_NODE: usize = 32;

/// The way from the top of the outline to a value: the position of each entry or item on it.
type NodePath = Vec<usize>;

/// Reads all of a file that can be read, and leaves only that in `outline`. `first` is the error that stopped the
/// usual reading. If the file is too large to go through, the mistakes that were found so far are the error.
pub fn read_around(
    outline: &mut Node,
    file: &Place,
    text: &str,
    first: ConfigError,
) -> Result<(Config, Mistakes), ConfigError> {
    let mut mistakes = Mistakes::default();
    // The mapping or list that has last lost a value.
    let mut last_gap = NodePath::new();
    for _ in 0..MAX_WORK / work_per_round(outline) {
        let listing = Listing::of(outline);
        let error = match yaml::try_parse::<Config>(&listing.text) {
            Ok(config) if !mistakes.errors.is_empty() => return Ok((config, mistakes)),
            Ok(_) => break,
            Err(error) => error,
        };
        let Some(path) = listing.path_of(&error).filter(|path| !path.is_empty()) else { break };
        note_damage(outline, path, &mut mistakes);
        let Some((key, line)) = remove(outline, path, "") else { break };
        // A key that is missing because it has just been taken out is no further mistake.
        if !(error.is_missing_key() && last_gap.starts_with(path)) {
            mistakes.errors.push(file.at(line).error(error.describe(&key, text) + &spaces::hint(text, line)));
        }
        last_gap = path[..path.len() - 1].into();
    }
    Err(ConfigError::all(mistakes.errors).unwrap_or(first))
}

fn work_per_round(outline: &Node) -> usize {
    let mut work = 0;
    outline.for_each("", |key, node| work += WORK_PER_NODE + key.len() + node.text().map_or(0, str::len));
    work
}

fn note_damage(outline: &Node, path: &[usize], mistakes: &mut Mistakes) {
    let Some((section, node)) = path.first().and_then(|at| outline.entries().get(*at)) else { return };
    mistakes.sections.insert(section.to_string());
    if let Some(route) = path.get(1).and_then(|at| node.items().get(*at)).filter(|_| &**section == "routes") {
        mistakes.routes.insert(route.get("name").and_then(Node::text).unwrap_or_default().into());
    }
}

/// Takes a value out, and gives its key and its line. The items of a list have the list's key.
fn remove(node: &mut Node, path: &[usize], own_key: &str) -> Option<(String, u64)> {
    fn take_out<T>(list: &mut Box<[T]>, at: usize) -> Option<T> {
        let mut items = std::mem::take(list).into_vec();
        let taken = (at < items.len()).then(|| items.remove(at));
        *list = items.into();
        taken
    }
    match (&mut node.value, path) {
        (Value::List(items), [at]) => take_out(items, *at).map(|item| (own_key.into(), item.line)),
        (Value::Map(entries), [at]) => take_out(entries, *at).map(|(key, value)| (key.into(), value.key_line)),
        (Value::List(items), [at, rest @ ..]) => remove(items.get_mut(*at)?, rest, own_key),
        (Value::Map(entries), [at, rest @ ..]) => {
            entries.get_mut(*at).and_then(|(key, value)| remove(value, rest, key))
        }
        _ => None,
    }
}

/// An outline as YAML with one value on each line, so that the line of an error tells the value.
#[derive(Default)]
struct Listing {
    text: String,
    lines: Vec<NodePath>,
}

impl Listing {
    fn of(outline: &Node) -> Self {
        let mut listing = Self::default();
        listing.write("", outline, &[]);
        listing
    }

    fn write(&mut self, label: &str, node: &Node, path: &[usize]) {
        let quoted = |text: &str| serde_json::Value::from(text).to_string();
        let below = |at: usize| [path, &[at]].concat();
        let comma = if path.is_empty() { "" } else { "," };
        match &node.value {
            Value::Null => self.line(&format!("{label}null{comma}"), path),
            Value::Scalar(text) => self.line(&format!("{label}{}{comma}", quoted(text)), path),
            Value::List(items) => {
                self.line(&format!("{label}["), path);
                items.iter().enumerate().for_each(|(at, item)| self.write("", item, &below(at)));
                self.line(&format!("]{comma}"), path);
            }
            Value::Map(entries) => {
                self.line(&format!("{label}{{"), path);
                for (at, (key, value)) in entries.iter().enumerate() {
                    self.write(&format!("{}: ", quoted(key)), value, &below(at));
                }
                self.line(&format!("}}{comma}"), path);
            }
        }
    }

    fn line(&mut self, text: &str, path: &[usize]) {
        self.text.extend([" ", text, "\n"]);
        self.lines.push(path.into());
    }

    fn path_of(&self, error: &ParseError) -> Option<&NodePath> {
        self.lines.get(usize::try_from(error.line()).ok()?.checked_sub(1)?)
    }
}
