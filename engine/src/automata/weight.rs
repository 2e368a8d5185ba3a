//! What parsing a regex will cost, judged from its text, so that one that is too large is refused before it is parsed.

use crate::util::context::CompileContext;
use crate::util::limits::{self, TooLarge};
use crate::util::memory::Charge;

/// The most bytes that the syntax trees of a regex or a grammar take for each part.
pub(crate) const PART_BYTES: usize = 400;

// A byte of a regex counts as one part, and these count as more.
/// The parts of a Unicode class. `\w` takes kilobytes as a list of ranges.
const UNICODE_CLASS_PARTS: usize = 50;
/// The parts of a wide class whose case is ignored. To ignore case, `regex-syntax` visits every character of a class,
/// which takes milliseconds for a wide one.
const FOLDED_CLASS_PARTS: usize = 2500;

/// Counts the memory for parsing `regex`. One that has too many parts needs none, since its parser refuses it first.
pub(crate) fn charge(regex: &str, cx: &CompileContext<'_>) -> Result<Charge, TooLarge> {
    cx.charge(Some(parts(regex, false)).filter(|&parts| parts <= limits::MAX_PARTS).unwrap_or(0) * PART_BYTES)
}

/// The parts that a regex in any of the three syntaxes counts as. `ignores_case` is a flag from outside it.
pub(crate) fn parts(regex: &str, mut ignores_case: bool) -> usize {
    let (mut unicode_classes, mut wide_classes, mut depth) = (0usize, 0usize, 0usize);
    let mut chars = regex.chars();
    while let Some(char) = chars.next() {
        match (char, chars.clone().next().unwrap_or_default()) {
            ('\\', escape) => {
                chars.next();
                if "dDwWSpP".contains(escape) {
                    unicode_classes += 1;
                    wide_classes += usize::from((depth > 0 && escape != 'd') || matches!(escape, 'p' | 'P'));
                }
            }
            ('[', next) => {
                wide_classes += usize::from(depth > 0 && next == '^');
                depth += 1;
            }
            (']', _) => depth = depth.saturating_sub(1),
            ('-', '\\' | '\u{800}'..) if depth > 0 => wide_classes += 1,
            ('(', '?') => {
                ignores_case |= chars.clone().skip(1).take_while(char::is_ascii_alphabetic).any(|it| it == 'i')
            }
            _ => {}
        }
    }
    let folded = if ignores_case { wide_classes.saturating_mul(FOLDED_CLASS_PARTS) } else { 0 };
    regex.len().saturating_add(unicode_classes.saturating_mul(UNICODE_CLASS_PARTS)).saturating_add(folded)
}
