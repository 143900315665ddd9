//! Where nginx's regexes, which are PCRE's, mean something else than the same text does in the model.

use std::convert::Infallible;

use regex_syntax::ast::parse::Parser;
use regex_syntax::ast::{self, AssertionKind, Ast, Visitor};

const LAST_NEWLINE: &str = r"\n?";

/// PCRE's `$` also matches before a last newline, so a rule for `\.env$` holds for `/x.env%0a`.
pub fn translate(regex: &str) -> String {
    let mut text = regex.to_owned();
    // A regex that does not parse gets its own error when it is compiled.
    let Ok(syntax) = Parser::new().parse(regex) else { return text };
    let Ok(offsets) = ast::visit(&syntax, EndAnchors(Vec::new()));
    offsets.into_iter().rev().for_each(|offset| text.insert_str(offset, LAST_NEWLINE));
    text
}

/// A translated regex as the file has it.
pub fn as_written(regex: &str) -> String {
    regex.replace(&format!("{LAST_NEWLINE}$"), "$")
}

/// The offset of each `$` that is an anchor, in order.
struct EndAnchors(Vec<usize>);

impl Visitor for EndAnchors {
    type Output = Vec<usize>;
    type Err = Infallible;

    fn visit_pre(&mut self, syntax: &Ast) -> Result<(), Infallible> {
        if let Ast::Assertion(assertion) = syntax
            && assertion.kind == AssertionKind::EndLine
        {
            self.0.push(assertion.span.start.offset);
        }
        Ok(())
    }

    fn finish(self) -> Result<Vec<usize>, Infallible> {
        Ok(self.0)
    }
}
