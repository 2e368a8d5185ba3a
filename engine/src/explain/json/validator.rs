//! Validates an unfinished value against the schema as it is written, keyword by keyword.
//!
//! The logic has three values, since an open value may still go either way. It never overrules the machine: it is asked
//! only which keyword is to blame, and which branches still apply.

use std::rc::Rc;

use rustc_hash::{FxHashMap, FxHashSet};

use super::partial::{Kind, NodeId, PartialJson};
use super::scalar;
use crate::json::canonical::canonical;
use crate::json::syntax::{Content, ValueId};
use crate::schema::algebra::{Algebra, ValueSet};
use crate::schema::keyword::{Entry, Keyword, Rule, SchemaId, SizeKind};

/// Whether a schema holds of a value that may be unfinished.
#[derive(Clone, Copy, Debug)]
pub(super) enum Verdict {
    /// The schema holds however the value goes on.
    Yes,
    Open,
    No(Violation),
}
use Verdict::{No, Open, Yes};

/// A keyword, by its schema and its index there.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct KeywordId(pub SchemaId, pub usize);

/// A keyword that can no longer hold of a value.
#[derive(Clone, Copy, Debug)]
pub(super) struct Violation {
    pub keyword_id: KeywordId,
    pub value: NodeId,
    /// About the offset in the text at which that became clear.
    pub failed_at: usize,
    pub detail: Detail,
    /// The keyword of a choice or a condition that has more to say, with the value that it applies to.
    pub context: Option<(KeywordId, NodeId)>,
}

/// What a message needs to know of a violation, besides its keyword and its value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Detail {
    None,
    /// No one keyword of the schema fails, but no value that begins so meets them all.
    Together,
    /// The keyword allows no such member or item.
    Child(NodeId),
    /// Two branches that match, or two items that are equal, by index.
    Pair(usize, usize),
    /// The items that match.
    Matches(usize),
}

impl Verdict {
    pub fn is_yes(self) -> bool {
        matches!(self, Yes)
    }

    pub fn violation(self) -> Option<Violation> {
        if let No(violation) = self { Some(violation) } else { None }
    }

    /// The verdict that both hold. Of two violations, the one earlier in the text counts.
    fn and(self, other: Self) -> Self {
        match (self, other) {
            (No(first), No(second)) if second.failed_at < first.failed_at => other,
            (No(_), _) | (Open, Yes) => self,
            _ => other,
        }
    }

    /// This verdict, with a keyword as the context of its violation unless that has one.
    fn within(self, keyword_id: KeywordId, value: NodeId) -> Self {
        self.violation().map_or(self, |violation| {
            No(Violation { context: violation.context.or(Some((keyword_id, value))), ..violation })
        })
    }
}

/// Finds and caches the verdicts of schemas on the values of one text.
pub(super) struct Validator<'j, 'a> {
    pub algebra: &'j mut Algebra<'a>,
    pub partial: &'j PartialJson<'j>,
    /// The verdict of each schema on each value. It is `None` while the verdicts that it needs are being found.
    verdicts: FxHashMap<(SchemaId, NodeId), Option<Verdict>>,
    /// The verdicts that were asked for and are not known yet.
    wanted: Vec<(SchemaId, NodeId)>,
    value_sets: FxHashMap<KeywordId, Option<Rc<ValueSet>>>,
}

impl<'j, 'a> Validator<'j, 'a> {
    pub fn new(algebra: &'j mut Algebra<'a>, partial: &'j PartialJson<'j>) -> Self {
        Self { algebra, partial, verdicts: FxHashMap::default(), wanted: Vec::new(), value_sets: FxHashMap::default() }
    }

    /// The verdict of `schema` on `value`. A value may be nested to any depth, so this does not recurse: an attempt
    /// that needs verdicts that are not known yet is made again after them.
    pub fn verdict(&mut self, schema: SchemaId, value: NodeId) -> Verdict {
        self.with_verdicts(|validator| validator.ask(schema, value))
    }

    /// The result of `query` once every verdict that it asks for is known.
    pub fn with_verdicts<T>(&mut self, mut query: impl FnMut(&mut Self) -> T) -> T {
        loop {
            let answer = query(self);
            let mut goals = std::mem::take(&mut self.wanted);
            if goals.is_empty() {
                return answer;
            }
            while let Some(&goal) = goals.last() {
                let known = *self.verdicts.entry(goal).or_default();
                let verdict = known.unwrap_or_else(|| self.attempt(goal.0, goal.1));
                if self.wanted.is_empty() {
                    self.verdicts.insert(goal, Some(verdict));
                    goals.pop();
                }
                goals.append(&mut self.wanted);
            }
        }
    }

    /// The verdict if it is known. Otherwise it is noted as wanted, and counts as open until the next attempt.
    fn ask(&mut self, schema: SchemaId, value: NodeId) -> Verdict {
        let known = self.verdicts.get(&(schema, value)).copied();
        self.wanted.extend(known.is_none().then_some((schema, value)));
        known.flatten().unwrap_or(Open)
    }

    pub fn keywords(&mut self, schema: SchemaId) -> Rc<[Keyword]> {
        self.algebra.schemas.keywords(schema).unwrap_or_default()
    }

    /// The algebra, with a fresh allowance: what was compiled once is not too much to work out again.
    pub fn algebra(&mut self) -> &mut Algebra<'a> {
        self.algebra.formulas.work = 0;
        self.algebra
    }

    /// The values that a keyword allows, for one that mentions no schema.
    pub fn value_set(&mut self, keyword_id: KeywordId) -> Option<Rc<ValueSet>> {
        if !self.value_sets.contains_key(&keyword_id) {
            let keywords = self.keywords(keyword_id.0);
            let value_set = self.algebra().of_keyword(&keywords[keyword_id.1], &keywords).ok().map(Rc::new);
            self.value_sets.insert(keyword_id, value_set);
        }
        self.value_sets[&keyword_id].clone()
    }

    fn end(&self, value: NodeId) -> usize {
        self.partial.nodes[value].end.unwrap_or(self.partial.text.len())
    }

    fn fails(&self, keyword_id: KeywordId, value: NodeId, failed_at: usize, detail: Detail) -> Verdict {
        No(Violation { keyword_id, value, failed_at, detail, context: None })
    }

    /// The verdict on a condition that holds so far, and that only more of the value can break.
    fn so_far(&self, value: NodeId) -> Verdict {
        if self.partial.nodes[value].end.is_some() { Yes } else { Open }
    }

    /// The verdict on a condition that, once `met`, stays so.
    fn by_the_end(&self, met: bool, keyword_id: KeywordId, value: NodeId) -> Verdict {
        match self.partial.nodes[value].end {
            _ if met => Yes,
            Some(end) => self.fails(keyword_id, value, end, Detail::None),
            None => Open,
        }
    }

    /// The verdict of all keywords of `schema`. It is final only if no other verdict is wanted afterwards.
    fn attempt(&mut self, schema: SchemaId, value: NodeId) -> Verdict {
        let (keywords, node) = (self.keywords(schema), &self.partial.nodes[value]);
        let mut verdict = Yes;
        for index in 0..keywords.len() {
            verdict = verdict.and(self.keyword(KeywordId(schema, index), &keywords, value));
        }
        if matches!(verdict, Open) && self.wanted.is_empty() && !matches!(node.kind, Kind::Array | Kind::Object) {
            let value_set = self.algebra().value_set(schema).ok();
            if value_set.and_then(|value_set| scalar::allows(self.algebra.cx, &value_set, self.partial, value))
                == Some(false)
            {
                return self.fails(KeywordId(schema, 0), value, self.end(value), Detail::Together);
            }
        }
        verdict
    }

    fn keyword(&mut self, keyword_id: KeywordId, siblings: &[Keyword], value: NodeId) -> Verdict {
        let (rule, node) = (&siblings[keyword_id.1].rule, &self.partial.nodes[value]);
        let (count, end) = (node.children.len(), self.end(value));
        match (rule, node.kind) {
            (Rule::Nothing, _) => self.fails(keyword_id, value, node.start, Detail::None),
            (Rule::AllOf(parts), _) => parts.iter().fold(Yes, |all, &part| all.and(self.ask(part, value))),
            (Rule::AnyOf(branches) | Rule::OneOf(branches), _) => {
                self.branches(keyword_id, branches, matches!(rule, Rule::OneOf(_)), value)
            }
            (Rule::Not(inner), _) => match self.ask(*inner, value) {
                Yes => self.fails(keyword_id, value, end, Detail::None),
                Open => Open,
                No(_) => Yes,
            },
            (Rule::If { condition, then, otherwise }, _) => {
                match [condition, then, otherwise].map(|&schema| self.ask(schema, value)) {
                    [Yes, outcome, _] | [No(_), _, outcome] => outcome.within(keyword_id, value),
                    [Open, Yes, Yes] => Yes,
                    [Open, No(first), No(second)] => {
                        No(if second.failed_at > first.failed_at { second } else { first })
                    }
                    _ => Open,
                }
            }
            (_, Kind::Pending) => Open,
            (Rule::Type { allowed, .. }, Kind::Array | Kind::Object) => {
                let is_allowed = allowed[if node.kind == Kind::Array { 5 } else { 6 }];
                if is_allowed { Yes } else { self.fails(keyword_id, value, node.start, Detail::None) }
            }
            (Rule::Values(constants), Kind::Array | Kind::Object) => {
                let mut best = self.fails(keyword_id, value, node.start, Detail::None);
                for &constant in constants {
                    best = match (best, self.equals(keyword_id, constant, value)) {
                        (No(known), No(Violation { failed_at, .. })) => {
                            No(Violation { failed_at: failed_at.max(known.failed_at), ..known })
                        }
                        (No(_), other) | (Open, other @ Yes) => other,
                        _ => best,
                    };
                }
                best
            }
            (Rule::AtLeast(SizeKind::Array, min), Kind::Array)
            | (Rule::AtLeast(SizeKind::Object, min), Kind::Object) => {
                self.by_the_end(count >= *min as usize, keyword_id, value)
            }
            (Rule::AtMost(SizeKind::Array, max), Kind::Array) | (Rule::AtMost(SizeKind::Object, max), Kind::Object) => {
                let extra = node.children.get(*max as usize).map(|&extra| self.partial.key(extra).start);
                extra.map_or(self.so_far(value), |failed_at| self.fails(keyword_id, value, failed_at, Detail::None))
            }
            (Rule::Required(keys), Kind::Object) => self.by_the_end(self.has_all(value, keys), keyword_id, value),
            (Rule::DependentRequired(key, others), Kind::Object) => match self.partial.member(value, key) {
                Some(_) => self.by_the_end(self.has_all(value, others), keyword_id, value),
                None => self.so_far(value),
            },
            (Rule::DependentSchema(entry), Kind::Object) => match self.partial.member(value, &entry.key) {
                Some(member) => match self.ask(entry.schema, value).within(keyword_id, value) {
                    No(violation) => No(Violation {
                        failed_at: violation.failed_at.max(self.partial.key(member).start),
                        ..violation
                    }),
                    other => other,
                },
                None => self.so_far(value),
            },
            (Rule::PropertyNames(names), Kind::Object) => {
                node.children.iter().fold(self.so_far(value), |all, &member| {
                    let key = self.partial.nodes[member].key.unwrap_or(member);
                    all.and(self.child(keyword_id, value, *names, key))
                })
            }
            (Rule::Contains { schema, min, max, .. }, Kind::Array) => {
                let verdicts: Vec<_> = node.children.iter().map(|&item| self.ask(*schema, item)).collect();
                let matches = verdicts.iter().filter(|verdict| verdict.is_yes()).count();
                let is_short = matches < *min as usize;
                if max.is_some_and(|max| matches > max as usize) || (is_short && node.end.is_some()) {
                    return self.fails(keyword_id, value, end, Detail::Matches(matches));
                }
                if is_short || max.is_some() { self.so_far(value) } else { Yes }
            }
            (Rule::UniqueItems, Kind::Array) => self.unique(keyword_id, value),
            (_, Kind::Array | Kind::Object) => self.children(keyword_id, siblings, value),
            (Rule::Type { .. } | Rule::Values(_), _)
            | (Rule::Minimum(_) | Rule::Maximum(_) | Rule::MultipleOf(_), Kind::Number)
            | (Rule::AtLeast(SizeKind::String, _) | Rule::AtMost(SizeKind::String, _), Kind::String)
            | (Rule::Pattern(_) | Rule::Format(_), Kind::String) => {
                let Some(value_set) = self.value_set(keyword_id) else { return Open };
                match scalar::allows(self.algebra.cx, &value_set, self.partial, value) {
                    Some(true) => Yes,
                    Some(false) if scalar::has_kind(&value_set, node.kind) => {
                        let reach = || {
                            node.start + 1 + scalar::reach(self.algebra.cx, &value_set.scalars.strings, &node.content)
                        };
                        self.fails(
                            keyword_id,
                            value,
                            if node.kind == Kind::String { reach() } else { end },
                            Detail::None,
                        )
                    }
                    Some(false) => self.fails(keyword_id, value, node.start, Detail::None),
                    None => Open,
                }
            }
            _ => Yes,
        }
    }

    fn has_all(&self, object: NodeId, keys: &[Rc<str>]) -> bool {
        keys.iter().all(|key| self.partial.member(object, key).is_some())
    }

    /// The verdict of an `anyOf` or, with `only_one`, a `oneOf`. Where every branch fails, the one that lasted longest
    /// is taken for the one that was meant.
    fn branches(&mut self, keyword_id: KeywordId, branches: &[SchemaId], only_one: bool, value: NodeId) -> Verdict {
        let verdicts: Vec<_> = branches.iter().map(|&branch| self.ask(branch, value)).collect();
        let violations: Vec<_> = verdicts.iter().filter_map(|verdict| verdict.violation()).collect();
        let mut matching = (0..verdicts.len()).filter(|&index| verdicts[index].is_yes());
        match (matching.next(), matching.next()) {
            (Some(first), Some(second)) if only_one => {
                self.fails(keyword_id, value, self.end(value), Detail::Pair(first, second))
            }
            (Some(_), _) if !only_one || violations.len() + 1 == verdicts.len() => Yes,
            _ if violations.len() < verdicts.len() => Open,
            _ => {
                let latest = violations.iter().map(|violation| violation.failed_at).max();
                let mut best = violations.into_iter().filter(|violation| Some(violation.failed_at) == latest);
                match (best.next(), best.next()) {
                    (Some(violation), None) => No(violation),
                    (Some(violation), _) => No(Violation { context: Some((keyword_id, value)), ..violation }),
                    _ => self.fails(keyword_id, value, self.partial.nodes[value].start, Detail::None),
                }
            }
        }
    }

    /// Whether a container is the one that is written at `constant`.
    fn equals(&mut self, keyword_id: KeywordId, constant: ValueId, value: NodeId) -> Verdict {
        let (partial, node) = (self.partial, &self.partial.nodes[value]);
        let parts = match (self.algebra.schemas.documents.content(constant), node.kind) {
            (Content::Array(parts), Kind::Array) | (Content::Object(parts), Kind::Object) => parts.clone(),
            _ => return self.fails(keyword_id, value, node.start, Detail::None),
        };
        let mut verdict =
            self.by_the_end(node.children.len() >= parts.len(), keyword_id, value).and(self.so_far(value));
        for (index, &child) in node.children.iter().enumerate() {
            let (documents, key) = (&self.algebra.schemas.documents, partial.key(child));
            let part = match (node.kind, key.end) {
                _ if index >= parts.len() => None,
                (Kind::Array, _) => Some(parts[index]),
                (_, Some(_)) => documents.get(constant, &key.content),
                _ if parts.iter().any(|&part| documents.key(part).starts_with(&key.content)) => continue,
                _ => None,
            };
            let part = part.map(|part| self.algebra.schemas.constant(part));
            verdict = verdict
                .and(part.map_or(self.fails(keyword_id, value, key.start, Detail::None), |part| self.ask(part, child)));
        }
        verdict
    }

    fn unique(&self, keyword_id: KeywordId, array: NodeId) -> Verdict {
        let (items, mut seen) = (&self.partial.nodes[array].children, FxHashMap::default());
        for (index, item) in items.iter().map(|&item| &self.partial.nodes[item]).enumerate() {
            if let Some(end) = item.end.filter(|_| items.len() > 1)
                && let Some(first) = seen.insert(canonical(&self.partial.text[item.start..end]), index)
            {
                return self.fails(keyword_id, array, end, Detail::Pair(first, index));
            }
        }
        self.so_far(array)
    }

    /// The verdict of `schema` on a child. If the schema is `false`, the keyword that leads to it gets the blame.
    fn child(&mut self, keyword_id: KeywordId, parent: NodeId, schema: SchemaId, child: NodeId) -> Verdict {
        match self.ask(schema, child) {
            No(violation)
                if violation.value == child
                    && self.is_false(violation.keyword_id)
                    && violation.keyword_id.0 == schema =>
            {
                self.fails(keyword_id, parent, self.partial.key(child).start, Detail::Child(child))
            }
            verdict => verdict,
        }
    }

    fn is_false(&mut self, keyword_id: KeywordId) -> bool {
        matches!(self.keywords(keyword_id.0)[keyword_id.1].rule, Rule::Nothing)
    }

    /// The verdict of a keyword that applies schemas to members or items.
    fn children(&mut self, keyword_id: KeywordId, siblings: &[Keyword], value: NodeId) -> Verdict {
        let (rule, node) = (&siblings[keyword_id.1].rule, &self.partial.nodes[value]);
        let mut verdict = match (rule, node.kind) {
            (Rule::Properties(entries), Kind::Object) => {
                let is_there = |entry: &Entry| self.partial.member(value, &entry.key).is_some();
                if node.end.is_some() || entries.iter().all(is_there) { Yes } else { Open }
            }
            (Rule::PrefixItems(schemas), Kind::Array) if node.children.len() >= schemas.len() => Yes,
            (Rule::PrefixItems(_) | Rule::Items(..) | Rule::UnevaluatedItems(_), Kind::Array)
            | (
                Rule::PatternProperties(_) | Rule::AdditionalProperties(_) | Rule::UnevaluatedProperties(_),
                Kind::Object,
            ) => self.so_far(value),
            _ => return Yes,
        };
        let others = self.covering_keywords(keyword_id, value);
        for (index, &child) in node.children.iter().enumerate() {
            for schema in self.schemas_for(rule, &others, index, child) {
                verdict = verdict.and(self.child(keyword_id, value, schema, child));
            }
        }
        verdict
    }

    /// For `additionalProperties` or an `unevaluated…` keyword: the other keywords whose members and items it leaves
    /// alone.
    pub fn covering_keywords(&mut self, keyword_id: KeywordId, value: NodeId) -> Vec<KeywordId> {
        let is_additional = match self.keywords(keyword_id.0)[keyword_id.1].rule {
            Rule::AdditionalProperties(_) => true,
            Rule::UnevaluatedProperties(_) | Rule::UnevaluatedItems(_) => false,
            _ => return Vec::new(),
        };
        let mut others = Vec::new();
        for schema in if is_additional { vec![keyword_id.0] } else { self.in_place(&[keyword_id.0], value, true) } {
            let keywords = self.keywords(schema);
            let counts = |&index: &usize| {
                !is_additional || matches!(keywords[index].rule, Rule::Properties(_) | Rule::PatternProperties(_))
            };
            others.extend((0..keywords.len()).filter(counts).map(|index| KeywordId(schema, index)));
        }
        others.retain(|&other| other != keyword_id);
        others
    }

    /// The schemas that a rule surely applies to the child with this index. `others` are its
    /// [`Self::covering_keywords`].
    pub fn schemas_for(&mut self, rule: &Rule, others: &[KeywordId], index: usize, child: NodeId) -> Vec<SchemaId> {
        let is_member = self.partial.nodes[child].key.is_some();
        let key = self.partial.key(child);
        match rule {
            Rule::Properties(entries) if is_member && key.end.is_some() => {
                entries.iter().filter(|entry| *entry.key == key.content).map(|entry| entry.schema).collect()
            }
            Rule::PatternProperties(entries) if is_member && key.end.is_some() => {
                entries.iter().filter(|entry| self.may_match(entry, child)).map(|entry| entry.schema).collect()
            }
            Rule::PrefixItems(schemas) if !is_member => schemas.get(index).copied().into_iter().collect(),
            Rule::Items(from, schema) if !is_member && index >= *from as usize => vec![*schema],
            Rule::AdditionalProperties(schema)
            | Rule::UnevaluatedProperties(schema)
            | Rule::UnevaluatedItems(schema)
                if is_member != matches!(rule, Rule::UnevaluatedItems(_))
                    && !others.iter().any(|&other| self.may_cover(other, index, child)) =>
            {
                vec![*schema]
            }
            _ => Vec::new(),
        }
    }

    /// Whether the key of a member matches a pattern, or still can.
    fn may_match(&mut self, pattern: &Entry, member: NodeId) -> bool {
        let Ok(keys) = self.algebra().pattern(&pattern.key, pattern.at, true) else { return true };
        scalar::allows_string(self.algebra.cx, &keys, self.partial.key(member), self.partial.decoder) != Some(false)
    }

    /// Whether a keyword speaks of a child, or still can.
    fn may_cover(&mut self, keyword_id: KeywordId, index: usize, child: NodeId) -> bool {
        let (partial, keywords) = (self.partial, self.keywords(keyword_id.0));
        let (node, key) = (&partial.nodes[child], partial.key(child));
        match (&keywords[keyword_id.1].rule, node.key.and(node.parent)) {
            (Rule::Properties(entries), Some(_)) if key.end.is_some() => {
                entries.iter().any(|entry| *entry.key == key.content)
            }
            (Rule::Properties(entries), Some(object)) => entries.iter().any(|entry| {
                scalar::begins(&entry.key, &key.content, partial.decoder)
                    && partial.member(object, &entry.key).is_none()
            }),
            (Rule::PatternProperties(entries), Some(_)) => entries.iter().any(|entry| self.may_match(entry, child)),
            (Rule::AdditionalProperties(_) | Rule::UnevaluatedProperties(_), Some(_))
            | (Rule::Items(..) | Rule::UnevaluatedItems(_), None) => true,
            (Rule::PrefixItems(schemas), None) => index < schemas.len(),
            (Rule::Contains { schema, evaluates: true, .. }, None) => self.ask(*schema, child).violation().is_none(),
            _ => false,
        }
    }

    /// `schemas`, and those that they apply to the same value and that can still hold, outermost first. Those under
    /// `if` count only `with_conditions`.
    pub fn in_place(&mut self, schemas: &[SchemaId], value: NodeId, with_conditions: bool) -> Vec<SchemaId> {
        let mut seen = FxHashSet::default();
        let mut found: Vec<_> = schemas.iter().copied().filter(|&schema| seen.insert(schema)).collect();
        let mut next = 0;
        while let Some(&schema) = found.get(next) {
            next += 1;
            for keyword in self.keywords(schema).iter() {
                let mut may_hold = |schema: &SchemaId| self.ask(*schema, value).violation().is_none();
                let inner = match &keyword.rule {
                    Rule::AllOf(parts) => parts.clone(),
                    Rule::AnyOf(branches) | Rule::OneOf(branches) => {
                        branches.iter().copied().filter(may_hold).collect()
                    }
                    Rule::If { condition, then, otherwise } => {
                        let holds = may_hold(condition);
                        let fails = !self.ask(*condition, value).is_yes();
                        let parts = [(*condition, holds && with_conditions), (*then, holds), (*otherwise, fails)];
                        parts.iter().filter(|part| part.1).map(|part| part.0).collect()
                    }
                    Rule::DependentSchema(entry)
                        if self.partial.member(value, &entry.key).is_some()
                            || (with_conditions && self.partial.nodes[value].end.is_none()) =>
                    {
                        vec![entry.schema]
                    }
                    _ => continue,
                };
                found.extend(inner.into_iter().filter(|&schema| seen.insert(schema)));
            }
        }
        found
    }
}
