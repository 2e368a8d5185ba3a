//! `\d`, `\w` and `\s` where they have two readings.
//!
//! To `regex-syntax` these are Unicode's classes. But the author of `\d{4}` means `[0-9]`, and a Lark grammar is
//! read by Python, whose `\w` has no combining marks. The plain spelling allows only what matches under both readings.
//! So `\d` is ASCII, while `\D`, `[^\d]` and `(?!\d)` still exclude the digits of every script.

use regex_syntax::ast::{self, Ast, ClassPerlKind, ClassSet, ClassSetItem};

/// What the classes mean under the second reading. The first is always Unicode's.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum ClassSemantics {
    /// `\d` is `[0-9]`.
    AsciiDigits,
    /// `\d` is `[0-9]`, and `\w` and `\s` are Python's.
    Python,
}

/// Rewrites each class so that `tree` matches only what it does under both readings. Lookarounds must have been named
/// as [`super::regex`] names them.
pub(crate) fn narrow(tree: &mut Ast, semantics: ClassSemantics) {
    rewrite(tree, semantics, false, &mut true);
}

/// Does the work of [`narrow`]. `is_negated` holds inside an odd number of negative lookarounds, where a wider class
/// makes a narrower regex. `is_unicode` follows the flag `u`, without which the classes are ASCII already.
fn rewrite(tree: &mut Ast, semantics: ClassSemantics, is_negated: bool, is_unicode: &mut bool) {
    match tree {
        Ast::Flags(set) => *is_unicode = set.flags.flag_state(ast::Flag::Unicode).unwrap_or(*is_unicode),
        Ast::Group(group) => {
            let negates = matches!(&group.kind, ast::GroupKind::CaptureName { name, .. } if name.name.ends_with('!'));
            let flag = group.flags().and_then(|flags| flags.flag_state(ast::Flag::Unicode));
            rewrite(&mut group.ast, semantics, is_negated != negates, &mut flag.unwrap_or(*is_unicode));
        }
        Ast::Repetition(repetition) => rewrite(&mut repetition.ast, semantics, is_negated, is_unicode),
        Ast::Alternation(choice) => {
            choice.asts.iter_mut().for_each(|part| rewrite(part, semantics, is_negated, is_unicode))
        }
        Ast::Concat(sequence) => {
            sequence.asts.iter_mut().for_each(|part| rewrite(part, semantics, is_negated, is_unicode))
        }
        Ast::ClassBracketed(class) if *is_unicode => {
            if let Some(both) = under_both(ClassSetItem::Bracketed(class.clone()), semantics, is_negated) {
                *tree = both;
            }
        }
        Ast::ClassPerl(class) if *is_unicode => {
            if let Some(both) = under_both(ClassSetItem::Perl((**class).clone()), semantics, is_negated) {
                *tree = case_sensitive(both);
            }
        }
        _ => {}
    }
}

/// The intersection of the two readings of `class`, or their union. `None` if there is only one.
fn under_both(class: ClassSetItem, semantics: ClassSemantics, is_union: bool) -> Option<Ast> {
    let (span, mut other) = (*class.span(), class.clone());
    if !substitute(&mut other, semantics) {
        return None;
    }
    let kind = if is_union {
        ClassSet::union(ast::ClassSetUnion { span, items: vec![class, other] })
    } else {
        let [lhs, rhs] = [class, other].map(|item| Box::new(ClassSet::Item(item)));
        ClassSet::BinaryOp(ast::ClassSetBinaryOp { span, kind: ast::ClassSetBinaryOpKind::Intersection, lhs, rhs })
    };
    Some(Ast::class_bracketed(ast::ClassBracketed { span, negated: false, kind }))
}

/// Gives `item` the second reading, and says whether that changed it.
fn substitute(item: &mut ClassSetItem, semantics: ClassSemantics) -> bool {
    match item {
        ClassSetItem::Perl(class) => {
            let source = match (&class.kind, semantics) {
                (ClassPerlKind::Digit, _) => "[0-9]",
                (ClassPerlKind::Word, ClassSemantics::Python) => r"[\p{L}\p{N}_]",
                (ClassPerlKind::Space, ClassSemantics::Python) => r"[\s\x1C-\x1F]",
                (_, ClassSemantics::AsciiDigits) => return false,
            };
            let Ok(Ast::ClassBracketed(other)) = &ast::parse::Parser::new().parse(source) else { return false };
            let other = ast::ClassBracketed { span: class.span, negated: class.negated, kind: other.kind.clone() };
            *item = ClassSetItem::Bracketed(Box::new(other));
            true
        }
        ClassSetItem::Bracketed(class) => substitute_set(&mut class.kind, semantics),
        ClassSetItem::Union(union) => union.items.iter_mut().fold(false, |any, item| substitute(item, semantics) | any),
        _ => false,
    }
}

fn substitute_set(set: &mut ClassSet, semantics: ClassSemantics) -> bool {
    match set {
        ClassSet::Item(item) => substitute(item, semantics),
        ClassSet::BinaryOp(both) => substitute_set(&mut both.lhs, semantics) | substitute_set(&mut both.rhs, semantics),
    }
}

/// Wraps `tree` in `(?-i:…)`. A bare `\w` is never case-folded, and folding the brackets that replace it would take
/// milliseconds.
fn case_sensitive(tree: Ast) -> Ast {
    let span = *tree.span();
    let kinds = [ast::FlagsItemKind::Negation, ast::FlagsItemKind::Flag(ast::Flag::CaseInsensitive)];
    let flags = ast::Flags { span, items: kinds.map(|kind| ast::FlagsItem { span, kind }).into() };
    Ast::group(ast::Group { span, kind: ast::GroupKind::NonCapturing(flags), ast: Box::new(tree) })
}
