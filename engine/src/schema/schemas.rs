//! The arena of schemas. A schema's keywords are read when something first asks for them, so a definition that
//! nothing refers to costs nothing and cannot fail.

use std::collections::{BTreeMap, BTreeSet};
use std::hash::BuildHasher;
use std::rc::Rc;

use rustc_hash::{FxBuildHasher, FxHashMap, FxHashSet};

use super::documents::Documents;
use super::keyword::{FALSE, Keyword, Rule, SchemaId, TRUE, UNDECIDED, introduced};
use super::overlooked::DraftMode;
use super::read::KeywordReader;
use super::resolve::{Draft, Resolver};
use super::sloppy::{self, Sloppy};
use crate::CompileError;
use crate::json::syntax::{Address, Content, ValueId};
use crate::util::context::{CompileContext, Meter};
use crate::util::limits::{self, TooLarge};

/// The most bytes for a schema, with its places in the two indices.
const SCHEMA_BYTES: usize = 224;
/// The most bytes for a name, a value or a subschema that a keyword lists.
const ENTRY_BYTES: usize = 32;

/// The dynamic anchors that are in force, outermost first, as an index into [`Schemas::scopes`].
pub(super) type Scope = u32;

/// The hash of a schema's text, and what else its values depend on: its resource, scope and mode.
type TextKey = (u64, usize, Scope, DraftMode);

struct Schema {
    /// The JSON value that the schema is written as.
    value: ValueId,
    scope: Scope,
    mode: DraftMode,
    keywords: Option<Rc<[Keyword]>>,
    representative: Option<SchemaId>,
}

/// Every schema that has been met. One JSON value is several schemas if it is entered in several scopes or modes.
pub(crate) struct Schemas<'a> {
    pub documents: Documents<'a>,
    pub(super) resolver: Resolver<'a>,
    pub root: SchemaId,
    /// Keywords to pass over, while looking for those that conflict.
    pub(super) ignored: FxHashSet<ValueId>,
    /// Whether a schema that was read has a keyword that its draft overlooks.
    pub(super) has_overlooked: bool,
    /// The schemas in which overlooked keywords count, outside [`DraftMode::Declared`]. `None` stands for all.
    enforced: Option<BTreeSet<Address>>,
    /// The schemas that lead to an enforced one, so that their readings differ. `None` while they are being found.
    divergent: Option<FxHashSet<ValueId>>,
    schemas: Vec<Schema>,
    by_location: FxHashMap<(ValueId, Scope, DraftMode), SchemaId>,
    by_text: FxHashMap<TextKey, SchemaId>,
    scopes: Vec<Vec<(Rc<str>, ValueId)>>,
    meter: Meter<'a>,
}

impl<'a> Schemas<'a> {
    pub fn new(
        cx: &'a CompileContext<'a>,
        text: &'a str,
        supplied: &'a BTreeMap<String, String>,
    ) -> Result<Self, CompileError> {
        let (mut documents, mut resolver) = (Documents::new(cx), Resolver::new(supplied));
        let document = documents.add(text, None)?;
        let root = unwrapped(&documents, document);
        resolver.index(&documents, root, "", Draft::Unstated)?;
        Ok(Self::of(documents, resolver, root))
    }

    /// The same documents, with nothing read yet and nothing enforced that their drafts overlook.
    pub(super) fn fresh(&self) -> Result<Self, TooLarge> {
        Ok(Self::of(self.documents.try_clone()?, self.resolver.clone(), self.value(self.root)))
    }

    fn of(documents: Documents<'a>, resolver: Resolver<'a>, root: ValueId) -> Self {
        let (ignored, by_location, by_text) = Default::default();
        let mut schemas = Self {
            meter: documents.cx().meter(),
            documents,
            resolver,
            root: TRUE,
            ignored,
            has_overlooked: false,
            enforced: Some(BTreeSet::new()),
            divergent: None,
            schemas: Vec::new(),
            by_location,
            by_text,
            scopes: vec![Vec::new()],
        };
        schemas.restart(root, DraftMode::Declared);
        schemas
    }

    /// Forgets every schema that was read.
    fn restart(&mut self, root: ValueId, mode: DraftMode) {
        (self.schemas, self.by_location, self.by_text) = Default::default();
        for rules in [vec![], vec![Rule::Nothing], vec![]] {
            self.synthetic(root, rules);
        }
        self.root = self.at(root, 0, mode);
    }

    /// Makes the root stand for what is valid both with and without the overlooked keywords of the schemas at these
    /// addresses, or of all. Returns those of them that the root leads to. Earlier ids are void.
    pub fn enforce(&mut self, addresses: Option<&BTreeSet<Address>>) -> Vec<SchemaId> {
        if addresses.is_some_and(BTreeSet::is_empty) {
            return Vec::new();
        }
        let root = self.value(self.root);
        (self.enforced, self.divergent) = (addresses.cloned(), None);
        self.restart(root, DraftMode::Latest);
        let mut parents = FxHashMap::<ValueId, Vec<ValueId>>::default();
        for (id, keywords) in self.reachable() {
            let children = keywords.iter().flat_map(|keyword| keyword.rule.subschemas());
            for child in children.filter(|&child| child > UNDECIDED) {
                parents.entry(self.value(child)).or_default().push(self.value(id));
            }
        }
        let written = self.schemas[self.root as usize..].iter().map(|schema| (schema.value, schema.scope));
        let holders: Vec<_> = written.filter(|holder| self.enforces(holder.0)).collect();
        let (mut divergent, mut pending) =
            (FxHashSet::default(), Vec::from_iter(holders.iter().map(|holder| holder.0)));
        while let Some(value) = pending.pop() {
            divergent.insert(value);
            pending.extend(parents.remove(&value).unwrap_or_default());
        }
        self.divergent = Some(divergent);
        self.restart(root, DraftMode::Both);
        holders.into_iter().map(|(value, scope)| self.at(value, scope, DraftMode::Both)).collect()
    }

    /// Whether the draft of the schema that has this member overlooks it, though a later one takes it for an assertion.
    pub(super) fn is_overlooked(&self, schema: ValueId, member: ValueId) -> bool {
        let is_hidden = || self.sole_reference(schema).is_some_and(|reference| reference != member);
        let draft = self.draft(schema);
        draft < Draft::Of2020
            && introduced(self.documents.key(member)).is_some_and(|first| first > draft || is_hidden())
    }

    /// Whether the schema at `value` has overlooked keywords that count, outside [`DraftMode::Declared`].
    pub(super) fn enforces(&self, value: ValueId) -> bool {
        self.documents.members(value).iter().any(|&member| self.is_overlooked(value, member))
            && self.enforced.as_ref().is_none_or(|enforced| enforced.contains(&self.documents.address(value)))
    }

    /// Whether the schema at `value` has readings that may differ.
    pub(super) fn diverges(&self, value: ValueId) -> bool {
        self.divergent.as_ref().is_none_or(|divergent| divergent.contains(&value))
    }

    pub(super) fn mode(&self, schema: SchemaId) -> DraftMode {
        self.schemas[schema as usize].mode
    }

    /// Another reading of a schema that is written somewhere.
    pub(super) fn in_mode(&mut self, schema: SchemaId, mode: DraftMode) -> SchemaId {
        let Schema { value, scope, .. } = self.schemas[schema as usize];
        self.at(value, scope, mode)
    }

    pub fn len(&self) -> usize {
        self.schemas.len()
    }

    /// The JSON value that a schema is written as.
    pub fn value(&self, schema: SchemaId) -> ValueId {
        self.schemas[schema as usize].value
    }

    pub fn draft(&self, value: ValueId) -> Draft {
        self.resolver.resource(self.resolver.resource_of(&self.documents, value)).draft
    }

    /// The `$ref` of the schema at `value`, if its draft ignores the keywords beside that.
    pub(super) fn sole_reference(&self, value: ValueId) -> Option<ValueId> {
        let reference = self.documents.get(value, "$ref")?;
        (self.draft(value) <= Draft::Seven && Sloppy::of(&self.documents, reference).is_none()).then_some(reference)
    }

    /// The schema at `value`, entered from `scope`.
    pub(super) fn at(&mut self, value: ValueId, mut scope: Scope, mode: DraftMode) -> SchemaId {
        let mode = if self.diverges(value) { mode } else { DraftMode::Declared };
        let anchors = &self.resolver.resource(self.resolver.resource_of(&self.documents, value)).dynamic_anchors;
        if !anchors.is_empty() {
            let outer = &self.scopes[scope as usize];
            let added = anchors.iter().filter(|anchor| outer.iter().all(|known| known.0 != anchor.0));
            let wider: Vec<_> = outer.iter().chain(added).cloned().collect();
            scope = self.scopes.iter().position(|known| *known == wider).unwrap_or_else(|| {
                // A refusal is reported when the next keywords are read.
                let _ = self.meter.add(2 * size_of_val(&wider[..]));
                self.scopes.push(wider);
                self.scopes.len() - 1
            }) as Scope;
        }
        *self.by_location.entry((value, scope, mode)).or_insert_with(|| {
            self.schemas.push(Schema { value, scope, mode, keywords: None, representative: None });
            self.schemas.len() as SchemaId - 1
        })
    }

    /// The outermost dynamic anchor of this name.
    pub(super) fn dynamic_anchor(&self, scope: Scope, name: &str) -> Option<ValueId> {
        self.scopes[scope as usize].iter().find(|anchor| *anchor.0 == *name).map(|anchor| anchor.1)
    }

    /// A schema that is not written anywhere, but stands for something at `value`.
    pub(super) fn synthetic(&mut self, value: ValueId, rules: Vec<Rule>) -> SchemaId {
        let id = self.schemas.len() as SchemaId;
        let keywords = Some(rules.into_iter().map(|rule| Keyword { at: value, rule }).collect());
        self.schemas.push(Schema { value, scope: 0, mode: DraftMode::Declared, keywords, representative: Some(id) });
        id
    }

    /// The schema that only the JSON value at `value` satisfies.
    pub fn constant(&mut self, value: ValueId) -> SchemaId {
        let key = (FxBuildHasher.hash_one(self.documents.text(value)), usize::MAX, 0, DraftMode::Declared);
        if let Some(known) = self.with_text_of(value, key) {
            return known;
        }
        // A refusal is reported at the next step of the algebra.
        let _ = self.meter.add(SCHEMA_BYTES + 2 * size_of::<Keyword>());
        let id = self.synthetic(value, vec![Rule::Values(vec![value])]);
        self.by_text.insert(key, id);
        id
    }

    /// The schema that is known under `key`, if it has the same text as `value`.
    fn with_text_of(&self, value: ValueId, key: TextKey) -> Option<SchemaId> {
        let is_same = |known: &SchemaId| self.documents.text(self.value(*known)) == self.documents.text(value);
        self.by_text.get(&key).copied().filter(is_same)
    }

    /// The keywords that assert something, in the order in which they are written.
    pub fn keywords(&mut self, id: SchemaId) -> Result<Rc<[Keyword]>, CompileError> {
        let Schema { value, scope, mode, ref keywords, .. } = self.schemas[id as usize];
        if let Some(keywords) = keywords {
            return Ok(keywords.clone());
        }
        // Each member of the schema can be a keyword, and each value directly in that a subschema or an entry.
        let members = self.documents.members(value);
        let children = |&member: &ValueId| match self.documents.content(member) {
            Content::Array(children) | Content::Object(children) => children.len(),
            _ => 0,
        };
        let bytes =
            members.len() * 2 * size_of::<Keyword>() + members.iter().map(children).sum::<usize>() * ENTRY_BYTES;
        self.meter.add(bytes).map_err(CompileError::too_large)?;
        let known = self.schemas.len();
        let keywords: Rc<[Keyword]> = KeywordReader::new(self, value, scope, mode).keywords()?.into();
        self.meter.add((self.schemas.len() - known) * SCHEMA_BYTES).map_err(CompileError::too_large)?;
        self.schemas[id as usize].keywords = Some(keywords.clone());
        Ok(keywords)
    }

    /// The name under which a keyword is written.
    pub fn keyword_name(&self, keyword: &Keyword) -> &str {
        let at = match keyword.rule {
            Rule::Nothing => return "false",
            Rule::DependentRequired(..) | Rule::DependentSchema(_) => {
                self.documents.parent(keyword.at).unwrap_or(keyword.at)
            }
            _ => keyword.at,
        };
        self.documents.key(at)
    }

    /// Every schema that the root leads to and that can be read, each once.
    pub(super) fn reachable(&mut self) -> Vec<(SchemaId, Rc<[Keyword]>)> {
        let (mut found, mut visited, mut pending) = (Vec::new(), FxHashSet::from_iter([TRUE]), vec![self.root]);
        while let Some(id) = pending.pop() {
            if visited.insert(id)
                && let Ok(keywords) = self.keywords(id)
            {
                pending.extend(keywords.iter().flat_map(|keyword| keyword.rule.subschemas()).rev());
                found.push((id, keywords));
            }
        }
        found
    }

    /// The one schema that stands for all that are trivially the same as `start`: references to it, and copies of its
    /// text.
    pub(super) fn representative(&mut self, start: SchemaId) -> Result<SchemaId, CompileError> {
        let mut id = start;
        // A ring of references is left for the caller to report.
        for _ in 0..limits::MAX_APPLICATOR_NESTING {
            let Schema { value, scope, mode, representative, .. } = self.schemas[id as usize];
            if let Some(representative) = representative {
                id = representative;
                break;
            }
            let hash = FxBuildHasher.hash_one(self.documents.text(value));
            let key = (hash, self.resolver.resource_of(&self.documents, value), scope, mode);
            if let Some(first) = self.with_text_of(value, key) {
                id = first;
                break;
            }
            id = match &self.keywords(id)?[..] {
                [] => TRUE,
                [Keyword { rule: Rule::Nothing, .. }] => FALSE,
                [Keyword { rule: Rule::AllOf(parts), .. }] if parts.len() == 1 => parts[0],
                _ if !self.ignored.is_empty() => break,
                _ => {
                    self.by_text.insert(key, id);
                    break;
                }
            };
        }
        self.schemas[start as usize].representative = Some(id);
        Ok(id)
    }
}

/// The schema inside an OpenAI `response_format` or a tool definition, or `root` itself.
fn unwrapped(documents: &Documents<'_>, mut root: ValueId) -> ValueId {
    loop {
        let type_name = documents.get(root, "type").and_then(|name| documents.string(name));
        let is_tagged = type_name.is_some_and(|name| ["json_schema", "function"].contains(&&**name));
        let mut keys = documents.members(root).iter().map(|&member| documents.key(member));
        if keys.any(|key| (introduced(key).is_some() || &**key == "$schema") && !(is_tagged && &**key == "type")) {
            return root;
        }
        let is_named = is_tagged || documents.get(root, "name").is_some_and(|name| documents.string(name).is_some());
        let inner =
            ["response_format", "json_schema", "function", "schema", "parameters", "input_schema", "inputSchema"];
        let mut inner =
            inner[..if is_named { inner.len() } else { 2 }].iter().filter_map(|key| documents.get(root, key));
        let is_schema = |&inner: &ValueId| {
            matches!(documents.content(inner), Content::Object(_)) || sloppy::is_empty_schema(documents, inner)
        };
        match inner.find(is_schema) {
            Some(inner) => root = inner,
            None => return root,
        }
    }
}
