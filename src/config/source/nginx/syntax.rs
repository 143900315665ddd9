//! nginx's syntax: words, quotes, comments and blocks.

use std::iter::Peekable;
use std::str::{Chars, FromStr};

use crate::config::error::{ConfigError, Place};
use crate::config::source::budget::{self, Budget};

pub const MAX_DEPTH: usize = 16;

/// `name args;` or `name args { block }`.
#[derive(Debug)]
pub struct Directive {
    pub name: String,
    pub args: Vec<String>,
    pub block: Option<Vec<Directive>>,
    pub place: Place,
    /// Only if inner blocks inherit it. It is known once the directive has been checked against the table.
    pub kind: Option<Kind>,
}

/// Directives that are inherited together, as `allow` and `deny` are.
#[derive(Clone, Copy, Debug)]
pub struct Kind {
    /// Their row in the table of directives.
    pub row: usize,
    pub names: &'static [&'static str],
}

impl Directive {
    pub fn error(&self, cause: impl std::fmt::Display) -> ConfigError {
        self.place.error(format!("`{}`: {cause}", self.name.escape_debug()))
    }

    /// About how much memory the directive takes in a route.
    pub fn cost(&self) -> usize {
        let block = self.block.iter().flatten().map(Self::cost);
        self.args.iter().map(|word| budget::value(word)).chain(block).sum()
    }

    pub fn words(&self) -> Vec<&str> {
        self.args.iter().map(String::as_str).collect()
    }

    /// The only argument, read by `parse`.
    pub fn value<T>(&self, expected: &str, parse: impl Fn(&str) -> Option<T>) -> Result<T, ConfigError> {
        match self.args.as_slice() {
            [word] => parse(word).ok_or_else(|| self.error(format!("expected {expected}, found {word:?}"))),
            _ => Err(self.error(format!("expected {expected}, and then `;`"))),
        }
    }

    pub fn flag(&self) -> Result<bool, ConfigError> {
        self.value("on or off", |word| {
            ["off", "on"].iter().position(|it| word.eq_ignore_ascii_case(it)).map(|at| at == 1)
        })
    }

    /// One argument. The table of directives says how many there are.
    pub fn word(&self, index: usize) -> &str {
        self.args.get(index).map_or("", String::as_str)
    }

    /// Reads a text as one of the model's values.
    pub fn parse<T: FromStr<Err = String>>(&self, text: &str) -> Result<T, ConfigError> {
        text.parse().map_err(|cause| self.error(cause))
    }

    pub fn children(&self) -> &[Self] {
        self.block.as_deref().unwrap_or_default()
    }
}

/// The directives of one name in a block.
pub fn named<'a>(block: &'a [Directive], name: &'a str) -> impl Iterator<Item = &'a Directive> + Clone {
    block.iter().filter(move |directive| directive.name == name)
}

/// The directives of a block and of all the blocks in it, in the order that they are written.
pub fn descendants(block: &[Directive]) -> Vec<&Directive> {
    block.iter().flat_map(|directive| [directive].into_iter().chain(descendants(directive.children()))).collect()
}

pub fn parse(file: &Place, text: &str, budget: &mut Budget) -> Result<Vec<Directive>, ConfigError> {
    // Only a line feed ends a comment, so the first one would swallow the rest of such a file.
    if text.contains('#') && text.trim_end().contains('\r') && !text.trim_end().contains('\n') {
        return Err(file.at(1).error("its lines end with a carriage return alone; save it with LF or CRLF"));
    }
    Reader { rest: text.chars().peekable(), line: 1, file, budget }.block(None, 0)
}

struct Reader<'a> {
    rest: Peekable<Chars<'a>>,
    line: u64,
    file: &'a Place,
    budget: &'a mut Budget,
}

impl Reader<'_> {
    fn next_if(&mut self, wanted: impl FnOnce(&char) -> bool) -> Option<char> {
        let next = self.rest.next_if(wanted)?;
        self.line += u64::from(next == '\n');
        Some(next)
    }

    fn here(&self) -> Place {
        self.file.at(self.line)
    }

    /// Reads directives up to the brace that closes the block opened at `opened`, or to the end of the file.
    fn block(&mut self, opened: Option<&Place>, depth: usize) -> Result<Vec<Directive>, ConfigError> {
        let mut directives = Vec::new();
        let mut current: Option<Directive> = None;
        loop {
            self.skip_space_and_comments();
            let mark = self.next_if(|next| ";{}".contains(*next));
            match (mark, current.take()) {
                (Some(';'), Some(directive)) => directives.push(directive),
                (Some('{'), Some(directive)) if directive.name.ends_with("_by_lua_block") => {
                    self.skip_block();
                    directives.push(directive);
                }
                (Some('{'), Some(directive)) if depth < MAX_DEPTH => {
                    let block = Some(self.block(Some(&directive.place), depth + 1)?);
                    directives.push(Directive { block, ..directive });
                }
                (Some('{'), Some(directive)) => return Err(directive.error("blocks nest too deeply")),
                (Some('}'), None) if opened.is_some() => return Ok(directives),
                (Some(mark), None) => return Err(self.here().error(format!("unexpected `{mark}`"))),
                (None, directive) if self.rest.peek().is_some() => {
                    let (place, word) = (self.here(), self.word()?);
                    let holder = if directive.is_none() { 2 * size_of::<Directive>() } else { 0 };
                    self.budget.charge(holder + budget::value(&word), &place)?;
                    current = Some(match directive {
                        Some(mut directive) => {
                            directive.args.push(word);
                            directive
                        }
                        None => Directive { name: word, args: Vec::new(), block: None, place, kind: None },
                    });
                }
                (_, Some(directive)) => return Err(directive.error("expected `;` at its end")),
                (None, None) => {
                    return opened.map_or(Ok(directives), |at| Err(at.error("this block has no closing `}`")));
                }
            }
        }
    }

    /// Passes over a block in another language, so that what follows it can still be checked.
    fn skip_block(&mut self) {
        let mut open = 1;
        while open > 0 {
            match self.next_if(|_| true) {
                Some('{') => open += 1,
                Some('}') => open -= 1,
                Some(_) => {}
                None => return,
            }
        }
    }

    fn skip_space_and_comments(&mut self) {
        while let Some(first) = self.next_if(|next| next.is_ascii_whitespace() || *next == '#') {
            while first == '#' && self.next_if(|next| *next != '\n').is_some() {}
        }
    }

    fn word(&mut self) -> Result<String, ConfigError> {
        let start = self.here();
        let quote = self.next_if(|next| "\"'".contains(*next));
        let mut word = String::new();
        loop {
            // Outside quotes a brace ends the word, except in `${name}`.
            let ends = |next: char| next.is_ascii_whitespace() || next == ';' || (next == '{' && !word.ends_with('$'));
            match self.next_if(|next| quote.is_some() || !ends(*next)) {
                Some('\\') => match self.next_if(|_| true) {
                    Some(escaped @ ('"' | '\'' | '\\')) => word.push(escaped),
                    Some('n') => word.push('\n'),
                    Some('r') => word.push('\r'),
                    Some('t') => word.push('\t'),
                    other => word.extend(['\\'].into_iter().chain(other)),
                },
                None if quote.is_some() => return Err(start.error("this quote is never closed")),
                None => return Ok(word),
                closing if closing == quote => break,
                // A line that was saved with CRLF means the same as one that was not.
                Some('\r') if self.rest.peek() == Some(&'\n') => {}
                Some(next) => word.push(next),
            }
        }
        match self.rest.peek() {
            Some(next) if !next.is_ascii_whitespace() && !";{)".contains(*next) => {
                Err(start.error("expected a space or `;` after the closing quote"))
            }
            _ => Ok(word),
        }
    }
}
