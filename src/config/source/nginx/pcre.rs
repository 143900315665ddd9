//! Where nginx's regexes, which are PCRE's, mean something else than the same text does in the model.
//!
//! What only PCRE can parse, such as lookaround, is refused when the regex is compiled.

use std::ops::Range;

use regex_syntax::ast::parse::Parser;
use regex_syntax::ast::{
    self, AssertionKind, Ast, ClassSetItem, Flag, Flags, Literal, LiteralKind, Repetition, RepetitionKind, Span,
    SpecialLiteralKind, Visitor,
};

const LAST_NEWLINE: &str = r"\n?";

/// The regex that means in the model what this one does in nginx, or the reason why there is none.
pub fn translate(regex: &str) -> Result<String, &'static str> {
    let mut text = escape_classes(regex);
    // A regex that does not parse gets its own error when it is compiled.
    let Ok(syntax) = Parser::new().parse(&text) else { return Ok(text) };
    let edits = ast::visit(&syntax, Edits { regex: &text, found: Vec::new() })?;
    edits.into_iter().rev().for_each(|(range, new)| text.replace_range(range, &new));
    Ok(text)
}

/// A translated regex with its `$` as the file has it.
pub fn as_written(regex: &str) -> String {
    regex.replace(&format!("{LAST_NEWLINE}$"), "$")
}

/// In PCRE a class has neither inner classes nor the operators `&&`, `--` and `~~`. Those are plain characters.
fn escape_classes(mut rest: &str) -> String {
    let mut out = String::new();
    while let Some(unit) = take_unit(&mut rest) {
        out.push_str(unit);
        if unit == "[" {
            copy_class(&mut rest, &mut out);
        }
    }
    out
}

/// Copies a class from after its `[` up to its `]`.
fn copy_class(rest: &mut &str, out: &mut String) {
    if let Some(after) = rest.strip_prefix('^') {
        out.push('^');
        *rest = after;
    }
    let start = out.len();
    while out.len() == start || !rest.starts_with(']') {
        let is_at_edge = out.len() == start || rest.starts_with("-]");
        let Some(member) = take_member(rest) else { return };
        let range_end = rest.strip_prefix('-').filter(|after| !after.starts_with(']'));
        let needs_escape = match member {
            "[" => true,
            "]" => range_end.is_some(),
            "&" | "~" => rest.starts_with(member),
            "-" => !is_at_edge || rest.starts_with('-'),
            _ => false,
        };
        push_member(out, member, needs_escape);
        if let Some(after) = range_end {
            *rest = after;
            out.push('-');
            let end = take_member(rest).unwrap_or_default();
            push_member(out, end, ["[", "&", "~", "-"].contains(&end));
        }
    }
}

fn push_member(out: &mut String, member: &str, needs_escape: bool) {
    if needs_escape {
        out.push('\\');
    }
    out.push_str(member);
}

/// Takes a name such as `[:alpha:]`, or else one unit.
fn take_member<'a>(rest: &mut &'a str) -> Option<&'a str> {
    let name = rest.strip_prefix("[:").map(|it| it.trim_start_matches(|it: char| it.is_ascii_lowercase() || it == '^'));
    match name.and_then(|after| after.strip_prefix(":]")) {
        Some(after) => take(rest, rest.len() - after.len()),
        None => take_unit(rest),
    }
}

/// Takes one character, with the backslash before it if there is one.
fn take_unit<'a>(rest: &mut &'a str) -> Option<&'a str> {
    let count = if rest.starts_with('\\') { 2 } else { 1 };
    take(rest, rest.chars().take(count).map(char::len_utf8).sum())
}

fn take<'a>(rest: &mut &'a str, length: usize) -> Option<&'a str> {
    let (taken, after) = rest.split_at_checked(length).filter(|_| length > 0)?;
    *rest = after;
    Some(taken)
}

/// The parts of a regex that must be replaced, in order.
struct Edits<'a> {
    regex: &'a str,
    found: Vec<(Range<usize>, String)>,
}

impl Edits<'_> {
    fn replace(&mut self, span: &Span, new: impl Into<String>) {
        self.found.push((span.start.offset..span.end.offset, new.into()));
    }

    fn literal(&mut self, literal: &Literal) {
        match (&literal.kind, u8::try_from(literal.c)) {
            // In PCRE it stands for any vertical space.
            (LiteralKind::Special(SpecialLiteralKind::VerticalTab), _) => self.replace(&literal.span, r"[\n-\r\x85]"),
            // In PCRE it is a byte, and not a character in UTF-8.
            (LiteralKind::HexBrace(_), Ok(byte)) => self.replace(&literal.span, format!(r"\x{byte:02X}")),
            _ => {}
        }
    }

    fn check_repetition(&self, Repetition { op, ast, .. }: &Repetition) -> Result<(), &'static str> {
        match &**ast {
            Ast::Repetition(_) if op.kind == RepetitionKind::OneOrMore => {
                Err("a possessive quantifier such as `++` is not supported")
            }
            Ast::Literal(literal) if literal.kind == LiteralKind::Verbatim && !literal.c.is_ascii() => {
                Err("nginx repeats only the last byte of a character that is not ASCII; put it in a group")
            }
            _ if self.regex[op.span.start.offset..op.span.end.offset].contains(char::is_whitespace) => {
                Err("the meaning of a space between `{` and `}` depends on the version of PCRE")
            }
            _ => Ok(()),
        }
    }
}

/// With `x` PCRE keeps the spaces in a class, and `(?R)` is its recursion.
fn check_flags(flags: &Flags) -> Result<(), &'static str> {
    let differs = [Flag::IgnoreWhitespace, Flag::CRLF, Flag::Unicode].iter().any(|it| flags.flag_state(*it).is_some());
    if differs { Err("of a regex's flags, only i, m, s and U are supported") } else { Ok(()) }
}

impl Visitor for Edits<'_> {
    type Output = Vec<(Range<usize>, String)>;
    type Err = &'static str;

    fn visit_pre(&mut self, syntax: &Ast) -> Result<(), Self::Err> {
        match syntax {
            Ast::Assertion(assertion) => match assertion.kind {
                // PCRE's `$` also matches before a last newline, so a rule for `\.env$` holds for `/x.env%0a`.
                AssertionKind::EndLine => self.replace(&assertion.span, format!("{LAST_NEWLINE}$")),
                AssertionKind::WordBoundaryStartAngle => self.replace(&assertion.span, "<"),
                AssertionKind::WordBoundaryEndAngle => self.replace(&assertion.span, ">"),
                AssertionKind::WordBoundaryStart
                | AssertionKind::WordBoundaryEnd
                | AssertionKind::WordBoundaryStartHalf
                | AssertionKind::WordBoundaryEndHalf => return Err(r"a `{` after `\b` must be escaped"),
                _ => {}
            },
            Ast::Literal(literal) => self.literal(literal),
            Ast::Repetition(repetition) => self.check_repetition(repetition)?,
            Ast::Flags(set) => check_flags(&set.flags)?,
            Ast::Group(group) => group.flags().map_or(Ok(()), check_flags)?,
            _ => {}
        }
        Ok(())
    }

    fn visit_class_set_item_pre(&mut self, item: &ClassSetItem) -> Result<(), Self::Err> {
        if let ClassSetItem::Literal(literal) = item {
            self.literal(literal);
        }
        Ok(())
    }

    fn finish(self) -> Result<Self::Output, Self::Err> {
        Ok(self.found)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_parses_in_both_dialects_keeps_the_meaning_that_it_has_in_pcre() {
        let cases = [
            (r"\<a\>$", r"<a>\n?$"),
            ("[;&&|][~~!]", r"[;\&&|][\~~!]"),
            ("[[]a]", r"[\[]a]"),
            ("[+--a-z][--a]", r"[+-\-a-z][\--a]"),
            (r"\v\x{e9}", r"[\n-\r\x85]\xE9"),
        ];
        for (written, expected) in cases {
            assert_eq!(translate(written).as_deref(), Ok(expected));
        }
        for same in [r"[^]a][[:alpha:]_-][-a]\[a&&b", "(?i)(a+)+b+?"] {
            assert_eq!(translate(same).as_deref(), Ok(same));
        }
        for refused in ["a++", "a{2}+", "(?x)[ a]", "a(?R)", "é+", "a{1, 2}", r"\b{end}"] {
            assert!(translate(refused).is_err(), "{refused}");
        }
    }
}
