//! Parses a `--regex`, or a regex in a grammar: the syntax of the `regex` crate, and Python's.
//!
//! [`super::python`] rewrites the text for `regex-syntax`. The groups that stand for lookarounds and back-references
//! are then given names that no user's group can have, by which [`Pattern::from_hir`] knows them.

use regex_syntax::ast::{self, Ast, ErrorKind};
use regex_syntax::hir::Hir;
use regex_syntax::hir::translate::TranslatorBuilder;

use super::back_references;
use super::ecma::PatternError;
use super::pattern::Pattern;
use super::perl_classes::{self, ClassSemantics};
use super::python::{Role, Translation};
use super::weight;
use crate::util::context::Meter;
use crate::util::limits::{self, TooLarge};
use crate::{CompileError, CompileErrorKind, Diagnostic, Location, Spelling};

/// How a regex is read.
#[derive(Clone, Copy)]
pub(crate) struct Syntax<'a> {
    /// The letters of the flags that are set from outside it.
    pub flags: &'a str,
    /// Whether a class is Rust's where it can be, with nesting and set operations. Otherwise it is Python's.
    pub is_rust: bool,
    pub max_nesting: u32,
}

impl Syntax<'_> {
    /// The syntax of `--regex`.
    pub const WHOLE_OUTPUT: Self = Self { flags: "", is_rust: true, max_nesting: 250 };
}

pub(crate) struct Regex<'a> {
    pub tree: Ast,
    pub translation: Translation<'a>,
    flags: &'a str,
}

/// Parses a `--regex`. `meter` counts the memory that its back-references add.
pub(super) fn parse(source: &str, spelling: Spelling, meter: &Meter<'_>) -> Result<Pattern, CompileError> {
    TooLarge::check(weight::parts(source, false), limits::MAX_PARTS, "parts").map_err(|limit| {
        let error = CompileError::new(CompileErrorKind::TooLarge, Diagnostic::new(format!("this regex has {limit}")));
        error.help(
            "for a long list of texts, use the \"enum\" of a JSON Schema; a class such as \\w counts as many parts",
        )
    })?;
    let pattern = Regex::parse(source, Syntax::WHOLE_OUTPUT).and_then(|mut regex| {
        if spelling == Spelling::Plain {
            perl_classes::narrow(&mut regex.tree, ClassSemantics::AsciiDigits);
        }
        regex.pattern(&regex.hir()?, meter)
    });
    pattern.map_err(|PatternError { kind, span, reason, help }| {
        let diagnostic = Diagnostic::new("this regex cannot be used").at(Location::new(source, span), reason);
        CompileError::new(kind, if help.is_empty() { diagnostic } else { diagnostic.help(help) })
    })
}

impl<'a> Regex<'a> {
    pub fn parse(source: &'a str, syntax: Syntax<'a>) -> Result<Self, PatternError> {
        let translation = Translation::new(source, syntax.flags, syntax.is_rust)?;
        let mut builder = ast::parse::ParserBuilder::new();
        builder.nest_limit(syntax.max_nesting).ignore_whitespace(syntax.flags.contains('x'));
        let mut tree = match builder.build().parse(&translation.pattern) {
            Ok(tree) => tree,
            // In Python the second bracket of `[^[]` is a character.
            Err(error) if syntax.is_rust && *error.kind() == ErrorKind::ClassUnclosed => {
                return Self::parse(source, Syntax { is_rust: false, ..syntax });
            }
            Err(error) => {
                let is_deep = matches!(error.kind(), ErrorKind::NestLimitExceeded(_));
                let kind = if is_deep { CompileErrorKind::TooLarge } else { CompileErrorKind::Malformed };
                return Err(refusal(&translation, kind, error.span(), error.kind().to_string()));
            }
        };
        if !translation.is_plain() {
            name_groups(&mut tree, &translation, false).map_err(|span| {
                let reason = "a lookbehind can hold no lookahead, and no assertion but `\\A`";
                let error = refusal(&translation, CompileErrorKind::Unenforceable, &span, reason.into());
                PatternError { help: "move it out of the lookbehind, or list the alternatives instead", ..error }
            })?;
        }
        Ok(Self { tree, translation, flags: syntax.flags })
    }

    pub fn hir(&self) -> Result<Hir, PatternError> {
        let mut translator = TranslatorBuilder::new()
            .case_insensitive(self.flags.contains('i'))
            .dot_matches_new_line(self.flags.contains('s'))
            .multi_line(self.flags.contains('m'))
            .build();
        translator.translate(&self.translation.pattern, &self.tree).map_err(|error| {
            refusal(&self.translation, CompileErrorKind::Malformed, error.span(), error.kind().to_string())
        })
    }

    /// The pattern for the regex's `hir`, with its back-references written out.
    pub fn pattern(&self, hir: &Hir, meter: &Meter<'_>) -> Result<Pattern, PatternError> {
        back_references::expand(Pattern::from_hir(hir), &self.translation.references, meter)
    }
}

fn refusal(translation: &Translation<'_>, kind: CompileErrorKind, span: &ast::Span, reason: String) -> PatternError {
    PatternError { kind, span: translation.origin(span.start.offset..span.end.offset), reason, help: "" }
}

/// Gives each group a name for its [`Role`]. The error is the span of something inside a lookbehind that may look
/// ahead, as even `^` does under some flags.
fn name_groups(tree: &mut Ast, translation: &Translation<'_>, mut in_lookbehind: bool) -> Result<(), ast::Span> {
    let parts = match tree {
        Ast::Group(group) => {
            let found = translation.roles.binary_search_by_key(&group.span.start.offset, |role| role.0);
            let named = match found.map(|at| translation.roles[at].1) {
                Ok(Role::Lookaround("=" | "!")) if in_lookbehind => return Err(group.span),
                Ok(Role::Lookaround(operator)) => Some((operator, 0)),
                Ok(Role::Group(number)) if !translation.references.is_empty() => Some(("(", number)),
                Ok(Role::Reference { group, ignores_case }) => Some((if ignores_case { r"\i" } else { r"\" }, group)),
                _ => None,
            };
            if let Some((name, index)) = named {
                in_lookbehind |= name.starts_with('<');
                let name = ast::CaptureName { span: group.span, name: name.into(), index };
                group.kind = ast::GroupKind::CaptureName { starts_with_p: false, name };
            }
            std::slice::from_mut(&mut *group.ast)
        }
        Ast::Assertion(assertion) if in_lookbehind && assertion.kind != ast::AssertionKind::StartText => {
            return Err(assertion.span);
        }
        Ast::Repetition(repetition) => std::slice::from_mut(&mut *repetition.ast),
        Ast::Alternation(choice) => &mut choice.asts[..],
        Ast::Concat(sequence) => &mut sequence.asts[..],
        _ => &mut [],
    };
    parts.iter_mut().try_for_each(|part| name_groups(part, translation, in_lookbehind))
}
