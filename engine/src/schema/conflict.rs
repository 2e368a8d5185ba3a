//! Names the keywords that make a schema unsatisfiable: a minimal unsatisfiable core, found by leaving out groups of
//! keywords for as long as the rest still has no value.

use rustc_hash::FxHashSet;

use super::algebra::Algebra;
use super::keyword::{Keyword, Rule};
use super::schemas::Schemas;
use crate::json::program::{IMPOSSIBLE, Program};
use crate::json::syntax::ValueId;
use crate::util::limits;
use crate::util::sort::CompactSort;
use crate::{CompileError, CompileErrorKind, Diagnostic, Style};

/// The most keywords that an error points at.
const MAX_SHOWN_KEYWORDS: usize = 6;

/// The error for a schema of which `algebra` has found that nothing satisfies it. `is_overlong` tells that some
/// container counts as impossible only because its shortest text is too long.
pub(super) fn explain(mut algebra: Algebra<'_>, is_overlong: bool) -> CompileError {
    let is_impossible = |program: Program| program.costs[Program::ROOT as usize] == IMPOSSIBLE;
    let (Ok(culprits) | Err(culprits)) = culprits(&mut algebra.schemas, algebra.cx.limits.schema_steps, is_impossible);
    report(&algebra.schemas, &culprits, is_overlong)
}

/// A minimal set of keywords with which the schema's exact program still `has_problem`. If the `allowance` of work runs
/// out, the error holds the keywords that are still suspected.
pub(crate) fn culprits(
    schemas: &mut Schemas<'_>,
    mut allowance: usize,
    has_problem: impl Fn(Program) -> bool,
) -> Result<Vec<Keyword>, Vec<Keyword>> {
    *schemas = schemas.fresh().map_err(|_| Vec::new())?;
    let all = schemas.reachable();
    let mut suspects: Vec<&Keyword> = all
        .iter()
        .flat_map(|schema| schema.1.iter())
        .filter(|keyword| schemas.resolver.is_user_supplied(&schemas.documents, keyword.at))
        .collect();
    suspects.compact_sort_by_key(|keyword| keyword.at);
    suspects.dedup_by_key(|keyword| keyword.at);

    let mut ignored = FxHashSet::default();
    let mut pending = vec![&suspects[..]];
    while let Some(group) = pending.pop_if(|_| allowance > 0 && !schemas.documents.cx().is_aborted()) {
        let mut schemas = schemas.fresh().map_err(|_| Vec::new())?;
        schemas.ignored = ignored.iter().copied().chain(group.iter().map(|keyword| keyword.at)).collect();
        let mut trial = Algebra::new(schemas, &Style::exact());
        let still_has_problem = trial.program().is_ok_and(&has_problem);
        allowance = allowance.saturating_sub(trial.formulas.work + 2 * trial.schemas.documents.len());
        if still_has_problem {
            ignored = std::mem::take(&mut trial.schemas.ignored);
        } else if group.len() > 1 {
            pending.extend([&group[..group.len() / 2], &group[group.len() / 2..]]);
        }
    }
    let left = suspects.iter().filter(|keyword| !ignored.contains(&keyword.at)).map(|&keyword| keyword.clone());
    if pending.is_empty() { Ok(left.collect()) } else { Err(left.collect()) }
}

/// The first few culprits, without those that only lead to another.
pub(crate) fn worth_showing<'k>(schemas: &Schemas<'_>, culprits: &'k [Keyword]) -> Vec<&'k Keyword> {
    let only_leads_on = |keyword: &&Keyword| {
        let holds_another = || culprits.iter().any(|other| is_inside(schemas, other.at, keyword.at));
        matches!(keyword.rule, Rule::AllOf(_) | Rule::Properties(_) | Rule::Items(..) | Rule::PrefixItems(_))
            && holds_another()
    };
    culprits.iter().take(64).filter(|keyword| !only_leads_on(keyword)).take(MAX_SHOWN_KEYWORDS).collect()
}

fn report(schemas: &Schemas<'_>, culprits: &[Keyword], is_overlong: bool) -> CompileError {
    let (documents, shown) = (&schemas.documents, worth_showing(schemas, culprits));
    let mut names: Vec<String> = Vec::new();
    for name in shown.iter().map(|keyword| format!("\"{}\"", schemas.keyword_name(keyword))) {
        if !names.contains(&name) {
            names.push(name);
        }
    }
    let message = match &names[..] {
        [] => "no value satisfies this schema".to_owned(),
        [only] if shown.len() == 1 => format!("no value satisfies this schema: {only} allows none"),
        [only] => format!("no value satisfies this schema: its {only} keywords conflict"),
        [others @ .., last] => format!("no value satisfies this schema: {} and {last} conflict", others.join(", ")),
    };
    let is_reference =
        |keyword: &&Keyword| matches!(schemas.keyword_name(keyword), "$ref" | "$dynamicRef" | "$recursiveRef");
    let is_huge = |keyword: &Keyword| matches!(keyword.rule, Rule::AtLeast(_, least) if u64::from(least) > limits::MAX_SHORTEST_TEXT);
    let (kind, message, help) = if is_overlong || culprits.iter().any(is_huge) {
        let message = format!("the shortest value of this schema has more than {} bytes", limits::MAX_SHORTEST_TEXT);
        (CompileErrorKind::TooLarge, message, "lower the least sizes, or make some of the required parts optional")
    } else if shown.iter().any(is_reference) {
        let help = "loosen or remove one of them; a recursive property needs a way to stop, such as being optional or allowing null";
        (CompileErrorKind::Unsatisfiable, message, help)
    } else {
        (CompileErrorKind::Unsatisfiable, message, "loosen or remove one of them")
    };
    let mut diagnostic = Diagnostic::new(message).help(help);
    for at in shown.iter().map(|keyword| keyword.at).chain(shown.is_empty().then(|| schemas.value(schemas.root))) {
        diagnostic = diagnostic.at(documents.member_location(at), "");
    }
    CompileError::new(kind, diagnostic)
}

fn is_inside(schemas: &Schemas<'_>, inner: ValueId, outer: ValueId) -> bool {
    std::iter::successors(schemas.documents.parent(inner), |&value| schemas.documents.parent(value))
        .any(|value| value == outer)
}
