//! Finds what is probably a mistake in a schema that compiles.

use std::collections::BTreeMap;
use std::rc::Rc;

use rustc_hash::{FxHashMap, FxHashSet};

use super::algebra::Algebra;
use super::build::Builder;
use super::documents::Documents;
use super::keyword::{ANNOTATIONS, ASSERTIONS, Entry, FALSE, Keyword, Rule, SchemaId, TRUE, introduced, is_keyword};
use super::resolve::Draft;
use super::schemas::Schemas;
use super::sloppy::{self, Sloppy};
use super::{Result, catalogue, suggest};
use crate::automata::{ecma, format, weight};
use crate::json::program::{IMPOSSIBLE, NodeId, Program};
use crate::json::syntax::{Content, ValueId};
use crate::util::bits;
use crate::util::context::CompileContext;
use crate::util::sort::CompactSort;
use crate::{Diagnostic, ExtraKeys, KeyOrder, Style};

/// More warnings than this help nobody.
const MAX_WARNINGS: usize = 50;

/// The schemas that the root leads to, with their keywords.
type Reachable = [(SchemaId, Rc<[Keyword]>)];

struct Lint<'a> {
    algebra: Algebra<'a>,
    /// Whether the style enforces what it can of the keywords that a draft overlooks.
    tries_overlooked: bool,
    found: Vec<(ValueId, String, String)>,
}

pub(crate) fn warnings(
    text: &str,
    supplied: &BTreeMap<String, String>,
    style: &Style,
    cx: &CompileContext<'_>,
) -> Vec<Diagnostic> {
    let Ok(mut schemas) = Schemas::new(cx, text, supplied) else { return Vec::new() };
    let mut reachable = schemas.reachable();
    let tries_overlooked = style.extra_keys == ExtraKeys::Auto;
    if tries_overlooked
        && schemas.has_overlooked
        && let Ok(machine) = super::compile(text, supplied, style, cx)
    {
        schemas.enforce(Some(&machine.view().program.enforced));
        reachable = schemas.reachable();
    }
    // A key order forbids no value, and it makes each shape name all of its declared keys, which `never_has` needs.
    let style = Style { key_order: KeyOrder::Declared, ..Style::exact() };
    let mut lint = Lint { algebra: Algebra::new(schemas, &style), tries_overlooked, found: Vec::new() };
    lint.root_schema(&reachable);
    for (schema, _) in &reachable {
        lint.ineffective_keywords(lint.algebra.schemas.value(*schema));
    }
    lint.sloppy_parts(&reachable);
    lint.patterns(&reachable);
    lint.required_names(&reachable);
    // This check compiles more than the schema itself needs, so it can exceed a limit. It then finds nothing.
    let _ = lint.impossible_parts(&reachable);

    let mut found = std::mem::take(&mut lint.found);
    found.compact_sort();
    found.dedup();
    let placed = |(at, message, help): (_, String, String)| {
        Diagnostic::new(message).at(lint.documents().member_location(at), "").help(help)
    };
    found.into_iter().take(MAX_WARNINGS).map(placed).collect()
}

impl<'a> Lint<'a> {
    fn documents(&self) -> &Documents<'a> {
        &self.algebra.schemas.documents
    }

    fn warn(&mut self, at: ValueId, message: impl Into<String>, help: impl Into<String>) {
        let warning = (at, message.into(), help.into());
        if self.documents().count(3 * size_of_val(&warning) + warning.1.capacity() + warning.2.capacity()).is_ok() {
            self.found.push(warning);
        }
    }

    /// Warns of an unknown draft, and of a schema that asserts nothing.
    fn root_schema(&mut self, reachable: &Reachable) {
        let root = self.algebra.schemas.value(self.algebra.schemas.root);
        if let Some(stated) =
            self.documents().get(root, "$schema").filter(|_| self.algebra.schemas.draft(root) == Draft::Unstated)
        {
            self.warn(
                stated,
                "this is not a known draft, so the schema is read as 2020-12",
                "name draft 4, 6, 7, 2019-09 or 2020-12",
            );
        }
        let is_unknown =
            |&member: &ValueId| !ANNOTATIONS.split(' ').any(|known| **self.documents().key(member) == *known);
        let help = match catalogue::definitions(self.documents(), root).first() {
            _ if !reachable.iter().all(|schema| schema.1.is_empty()) => return,
            Some(&first) => format!("refer to a definition: \"$ref\": \"#{}\"", self.documents().pointer(first)),
            None if !self.documents().members(root).iter().any(is_unknown) => return,
            None => {
                "if this is an example of the output, describe it instead: {\"type\": \"object\", \"properties\": {…}}"
                    .into()
            }
        };
        self.warn(root, "this schema has no keyword that asserts anything, so it allows every JSON value", help);
    }

    /// Warns of the keywords and formats of one schema that have no effect.
    fn ineffective_keywords(&mut self, schema: ValueId) {
        let (draft, is_enforced) = (self.algebra.schemas.draft(schema), self.algebra.schemas.enforces(schema));
        let is_api =
            self.documents().parent(schema).is_none() && catalogue::api_marker(self.documents(), schema).is_some();
        for at in self.documents().members(schema).to_vec() {
            let name = self.documents().key(at).clone();
            let lacks =
                |other| self.documents().get(schema, other).is_none_or(|at| Sloppy::of(self.documents(), at).is_some());
            let restricts = |other| {
                let at = self.documents().get(schema, other).filter(|_| !lacks(other));
                at.is_some_and(|at| !self.documents().is_true(at) && !self.algebra.schemas.is_overlooked(schema, at))
            };
            let is_tuple = self
                .documents()
                .get(schema, "items")
                .is_some_and(|items| matches!(self.documents().content(items), Content::Array(_)));
            let (message, help) = match (introduced(&name), &*name) {
                (None, "nullable") if self.documents().is_true(at) && (lacks("type") || draft != Draft::Unstated) => (
                    "\"nullable\" works only beside \"type\", in a schema with no \"$schema\"".to_owned(),
                    "add {\"type\": \"null\"} as a branch of \"anyOf\"".to_owned(),
                ),
                (None, _) if is_keyword(&name) || is_api => continue,
                (None, _) => {
                    let known = ASSERTIONS.iter().map(|known| known.0).chain(ANNOTATIONS.split(' '));
                    let help = suggestion(&name, known)
                        .unwrap_or_else(|| "if it is a property, put it inside \"properties\"".to_owned());
                    (format!("{name:?} is not a keyword, so it is not enforced"), help)
                }
                (Some(first), _) if !is_enforced && self.algebra.schemas.is_overlooked(schema, at) => {
                    self.not_enforced(&name, first, draft)
                }
                _ if let Some(sloppy) = Sloppy::of(self.documents(), at) => {
                    let (message, help) = sloppy.warning(&name);
                    (message, help.to_owned())
                }
                (_, "format") => {
                    match self.documents().string(at).filter(|format| !format::NAMES.contains(&&***format)) {
                        Some(format) => {
                            let help = if &**format == "url" {
                                Some("did you mean \"uri\"?".to_owned())
                            } else {
                                suggestion(format, format::NAMES)
                            };
                            (
                                format!("the format {format:?} is unknown, so it is not enforced"),
                                help.unwrap_or_else(|| "say what it means with \"pattern\" or bounds".to_owned()),
                            )
                        }
                        None => continue,
                    }
                }
                (_, "prefixItems") if is_enforced && !is_tuple && restricts("items") => (
                    format!("in {}, \"items\" applies to the items of \"prefixItems\" too", draft.name()),
                    "change \"$schema\" to draft 2020-12".to_owned(),
                ),
                (_, "minContains")
                    if is_enforced
                        && self.documents().text(at) == "0"
                        && draft <= Draft::Seven
                        && restricts("contains") =>
                {
                    (
                        format!("in {}, \"contains\" needs a match whatever \"minContains\" says", draft.name()),
                        "change \"$schema\" to draft 2019-09 or later".to_owned(),
                    )
                }
                (_, "then" | "else") if lacks("if") => needs(&name, "\"if\""),
                (_, "minContains" | "maxContains") if lacks("contains") => needs(&name, "\"contains\""),
                (_, "additionalItems") if !is_tuple && !self.documents().is_true(at) => {
                    needs(&name, "an array in \"items\"")
                }
                _ => continue,
            };
            self.warn(at, message, help);
        }
    }

    /// The message and the help for a keyword of the draft `first` that the schema's `draft` overlooks.
    fn not_enforced(&self, name: &str, first: Draft, draft: Draft) -> (String, String) {
        let (message, help) = if first > draft {
            let message = format!("{name:?} is not a keyword of {}, so it is not enforced", draft.name());
            (message, format!("change \"$schema\" to {} or later", first.name()))
        } else {
            (format!("in {}, {name:?} is ignored beside \"$ref\"", draft.name()), "put both in an \"allOf\"".to_owned())
        };
        let yielded = "such keywords are enforced where they can be, but those here leave no value, or are malformed or \
            too large; change \"$schema\" to draft 2020-12 to see which";
        (message, if self.tries_overlooked { yielded.to_owned() } else { help })
    }

    /// Warns of what is sloppy inside the value of a keyword.
    fn sloppy_parts(&mut self, reachable: &Reachable) {
        for (schema, keywords) in reachable {
            let value = self.algebra.schemas.value(*schema);
            if sloppy::is_empty_schema(self.documents(), value) {
                self.warn(value, "a schema is an object, so this `[]` is read as `{}`", "write `{}`");
            }
            for &Keyword { at, ref rule } in keywords.iter() {
                match (rule, self.documents().content(at)) {
                    (Rule::DependentRequired(..), _) if sloppy::is_empty_list(self.documents(), at) => {
                        self.warn(at, "this takes an array of names, so it is read as `[]`", "leave it out");
                    }
                    (Rule::Type { .. }, Content::Array(names))
                        if let Some(&null) = names.iter().find(|&&name| self.documents().string(name).is_none()) =>
                    {
                        self.warn(null, "a type is a string, so this is read as \"null\"", "put it in quotes");
                    }
                    _ => {}
                }
            }
        }
    }

    /// Warns of patterns that are valid, but were written for another regex syntax.
    fn patterns(&mut self, reachable: &Reachable) {
        for keyword in reachable.iter().flat_map(|schema| schema.1.iter()) {
            let patterns = match &keyword.rule {
                Rule::Pattern(source) => vec![(keyword.at, source)],
                Rule::PatternProperties(entries) => entries.iter().map(|entry| (entry.at, &entry.key)).collect(),
                _ => continue,
            };
            for (at, source) in patterns {
                if source.starts_with("/^") || source.trim_end_matches(['g', 'i', 'm', 's', 'u']).ends_with("$/") {
                    self.warn(at, "the slashes around this pattern are matched as text", "remove them");
                } else if let Ok(_trees) = weight::charge(source, self.algebra.cx)
                    && let Some((span, help)) = ecma::parse(source).ok().and_then(|parsed| parsed.foreign)
                {
                    self.warn(
                        at,
                        format!("a pattern is ECMA-262, in which this `{}` is plain text", &source[span]),
                        help,
                    );
                }
            }
        }
    }

    /// Warns of required names that no schema of the same value has among its properties.
    fn required_names(&mut self, reachable: &Reachable) {
        let by_id: FxHashMap<SchemaId, &Rc<[Keyword]>> = reachable.iter().map(|schema| (schema.0, &schema.1)).collect();
        let (mut doubted, mut cleared) = (Vec::new(), FxHashSet::default());
        for &start in &value_schemas(self.algebra.schemas.root, reachable) {
            let keywords = in_place(start, &by_id, |rule| !matches!(rule, Rule::Not(_)));
            let entries = keywords
                .iter()
                .filter_map(|keyword| if let Rule::Properties(entries) = &keyword.rule { Some(entries) } else { None });
            let declared: FxHashSet<&str> = entries.flatten().map(|entry| &*entry.key).collect();
            let has_patterns = keywords.iter().any(|keyword| matches!(keyword.rule, Rule::PatternProperties(_)));
            for keyword in keywords.iter().filter(|keyword| matches!(keyword.rule, Rule::Required(_))) {
                let Content::Array(names) = self.documents().content(keyword.at) else { continue };
                for (&at, name) in names.iter().filter_map(|at| Some((at, self.documents().string(*at)?))) {
                    if declared.is_empty() || has_patterns || declared.contains(&**name) {
                        cleared.insert(at);
                    } else if doubted.len() < 4 * MAX_WARNINGS {
                        let help = suggestion(name, declared.iter().copied())
                            .unwrap_or_else(|| "add it to \"properties\"".to_owned());
                        doubted.push((at, format!("{name:?} is required, but it is not among the properties"), help));
                    }
                }
            }
        }
        self.found.extend(doubted.into_iter().filter(|doubt| !cleared.contains(&doubt.0)));
    }

    /// Warns of branches and properties that no valid value has.
    fn impossible_parts(&mut self, reachable: &Reachable) -> Result<()> {
        let by_id: FxHashMap<SchemaId, &Rc<[Keyword]>> = reachable.iter().map(|schema| (schema.0, &schema.1)).collect();
        let mut builder = Builder::new(&mut self.algebra);
        let mut node = |schemas: &[SchemaId]| builder.node_of(schemas);
        let (mut branches, mut holders) = (Vec::new(), Vec::new());
        for (schema, keywords) in reachable {
            for keyword in keywords.iter() {
                // Each branch of a `oneOf` is set against all the others, so a long one would take too long.
                if let Rule::AnyOf(options) | Rule::OneOf(options) = &keyword.rule
                    && options.len() <= 24
                {
                    for &option in options {
                        branches.push((option, node(&[*schema])?, node(&[*schema, option])?));
                    }
                }
            }
        }
        for start in value_schemas(reachable.first().map_or(TRUE, |root| root.0), reachable) {
            holders.push((start, node(&[start])?));
        }
        let program = builder.finish()?;

        let is_possible = |node: NodeId| program.costs[node as usize] != IMPOSSIBLE;
        for (option, _, _) in branches.into_iter().filter(|&(_, whole, part)| is_possible(whole) && !is_possible(part))
        {
            if !self.is_meant_to_fail(option)? {
                let help = "it contradicts itself or the keywords beside it; in a \"oneOf\", another branch may cover all of it";
                self.warn(self.algebra.schemas.value(option), "no value can take this branch", help);
            }
        }
        for (start, node) in holders {
            for keyword in in_place(start, &by_id, |rule| matches!(rule, Rule::AllOf(_))) {
                let Rule::Properties(entries) = &keyword.rule else { continue };
                for Entry { key, at, schema } in entries {
                    if never_has(&program, node, key) && !self.is_meant_to_fail(*schema)? {
                        let help = "its keywords conflict, or another rule forbids the key, such as \"additionalProperties\" in an \"allOf\"";
                        self.warn(*at, format!("the property {key:?} can never occur"), help);
                    }
                }
            }
        }
        Ok(())
    }

    /// Whether a schema is `false` or `{"not": {}}`.
    fn is_meant_to_fail(&mut self, schema: SchemaId) -> Result<bool> {
        let schemas = &mut self.algebra.schemas;
        let representative = schemas.representative(schema)?;
        Ok(representative == FALSE
            || matches!(&schemas.keywords(representative)?[..], [Keyword { rule: Rule::Not(inner), .. }] if schemas.representative(*inner)? == TRUE))
    }
}

/// Whether the node has objects, but none with this key.
fn never_has(program: &Program, node: NodeId, key: &str) -> bool {
    let shapes = &program.nodes[node as usize].objects;
    let lacks = |&shape: &u32| {
        let shape = &program.objects[shape as usize];
        shape.names.rank(key).is_some_and(|rank| !bits::get(&shape.usable, rank))
    };
    !shapes.is_empty() && shapes.iter().all(lacks)
}

/// Whether the rule is an in-place applicator: its subschemas apply to the same value, not to members or items.
fn applies_in_place(rule: &Rule) -> bool {
    matches!(
        rule,
        Rule::AllOf(_) | Rule::AnyOf(_) | Rule::OneOf(_) | Rule::Not(_) | Rule::If { .. } | Rule::DependentSchema(_)
    )
}

/// The root, and the schemas of members and items.
fn value_schemas(root: SchemaId, reachable: &Reachable) -> Vec<SchemaId> {
    let rules = reachable.iter().flat_map(|schema| schema.1.iter()).map(|keyword| &keyword.rule);
    [root].into_iter().chain(rules.filter(|rule| !applies_in_place(rule)).flat_map(Rule::subschemas)).collect()
}

/// The keywords that apply to the same value as `start`, through the rules that `follow` picks.
fn in_place<'k>(
    start: SchemaId,
    by_id: &FxHashMap<SchemaId, &'k Rc<[Keyword]>>,
    follow: impl Fn(&Rule) -> bool,
) -> Vec<&'k Keyword> {
    let (mut found, mut visited, mut pending) = (Vec::new(), FxHashSet::default(), vec![start]);
    while let Some(schema) = pending.pop() {
        for keyword in
            by_id.get(&schema).filter(|_| visited.insert(schema)).into_iter().flat_map(|&keywords| keywords.iter())
        {
            if applies_in_place(&keyword.rule) && follow(&keyword.rule) {
                pending.extend(keyword.rule.subschemas());
            }
            found.push(keyword);
        }
    }
    found
}

fn needs(name: &str, other: &str) -> (String, String) {
    (format!("{name:?} has no effect without {other}"), format!("add {other}, or remove it"))
}

fn suggestion<'k>(word: &str, known: impl IntoIterator<Item = &'k str>) -> Option<String> {
    suggest::nearest(word, known.into_iter().map(|name| (name, name))).map(|name| format!("did you mean {name:?}?"))
}
