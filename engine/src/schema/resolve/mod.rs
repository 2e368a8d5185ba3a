//! Finds what a reference names. Nothing is fetched: other documents come from the caller.

mod unresolved;

use std::collections::BTreeMap;
use std::rc::Rc;

use rustc_hash::FxHashMap;

use super::documents::Documents;
use super::sloppy::SCHEMA_MAPS;
use super::{meta, uri};
use crate::json::syntax::{Content, ValueId};
use crate::{CompileError, CompileErrorKind};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Draft {
    Four,
    Six,
    Seven,
    Of2019,
    Of2020,
    /// No `$schema`, or an unknown one: 2020-12, with the older spellings that cannot be misread.
    Unstated,
}

impl Draft {
    pub fn named(uri: &str) -> Option<Self> {
        let drafts = [
            ("draft-04/", Self::Four),
            ("draft-05/", Self::Four),
            ("draft-06/", Self::Six),
            ("draft-07/", Self::Seven),
            ("draft/2019-09/", Self::Of2019),
            ("draft/2020-12/", Self::Of2020),
        ];
        let path = uri.split_once("json-schema.org/")?.1;
        drafts.into_iter().find(|draft| path.starts_with(draft.0)).map(|draft| draft.1)
    }

    pub fn name(self) -> &'static str {
        ["draft 4", "draft 6", "draft 7", "draft 2019-09", "draft 2020-12", "draft 2020-12"][self as usize]
    }
}

/// A document, or a part of one that has its own `$id`.
#[derive(Clone)]
pub(super) struct Resource {
    uri: String,
    root: ValueId,
    pub draft: Draft,
    anchors: FxHashMap<Rc<str>, ValueId>,
    /// `$dynamicAnchor`s. `$recursiveAnchor` is the one with the empty name.
    pub dynamic_anchors: Vec<(Rc<str>, ValueId)>,
}

/// Finds the targets of references, and parses a supplied document when one first leads to it.
#[derive(Clone)]
pub(super) struct Resolver<'a> {
    supplied: &'a BTreeMap<String, String>,
    resources: Vec<Resource>,
    by_uri: FxHashMap<String, usize>,
    by_root: FxHashMap<ValueId, usize>,
    /// Draft 4's `id` where no draft is stated. It can be the target of a reference, but it changes no base.
    old_ids: FxHashMap<String, ValueId>,
}

impl<'a> Resolver<'a> {
    pub fn new(supplied: &'a BTreeMap<String, String>) -> Self {
        Self {
            supplied,
            resources: Vec::new(),
            by_uri: Default::default(),
            by_root: Default::default(),
            old_ids: Default::default(),
        }
    }

    /// The index of the resource that holds `value`.
    pub fn resource_of(&self, documents: &Documents<'_>, value: ValueId) -> usize {
        if self.resources.len() == 1 {
            return 0;
        }
        let mut ancestors = std::iter::successors(Some(value), |&value| documents.parent(value));
        ancestors.find_map(|value| self.by_root.get(&value).copied()).unwrap_or(0)
    }

    /// Whether `value` is in a text that the user has, and not in a built-in meta-schema.
    pub fn is_user_supplied(&self, documents: &Documents<'_>, value: ValueId) -> bool {
        documents.uri(value).is_none_or(|uri| self.supplied.contains_key(uri))
    }

    pub fn resource(&self, index: usize) -> &Resource {
        &self.resources[index]
    }

    /// Records the identifiers and anchors of the document at `root`.
    pub fn index(
        &mut self,
        documents: &Documents<'_>,
        root: ValueId,
        address: &str,
        draft: Draft,
    ) -> Result<(), CompileError> {
        let mut pending = vec![(root, None)];
        while let Some((value, outer)) = pending.pop() {
            if let Content::Array(items) = documents.content(value) {
                // A document that is a list is a resource all the same.
                let outer = outer.map_or_else(|| self.index_schema(documents, value, None, address, draft), Ok)?;
                pending.extend(items.iter().rev().map(|&item| (item, Some(outer))));
                continue;
            }
            if outer.is_some() && documents.members(value).is_empty() {
                continue;
            }
            let resource = Some(self.index_schema(documents, value, outer, address, draft)?);
            for &member in documents.members(value).iter().rev() {
                match &**documents.key(member) {
                    "enum" | "const" | "default" | "examples" | "example" | "required" => {}
                    key if SCHEMA_MAPS.contains(&key) => {
                        pending.extend(documents.members(member).iter().rev().map(|&schema| (schema, resource)));
                    }
                    _ if matches!(documents.content(member), Content::Array(_) | Content::Object(_)) => {
                        pending.push((member, resource))
                    }
                    _ => {}
                }
            }
        }
        Ok(())
    }

    /// Records the `$id` and the anchors of one schema, and returns the index of its resource. `outer` is that of the
    /// resource around it.
    fn index_schema(
        &mut self,
        documents: &Documents<'_>,
        value: ValueId,
        outer: Option<usize>,
        address: &str,
        draft: Draft,
    ) -> Result<usize, CompileError> {
        let text = |key: &str| documents.string(documents.get(value, key)?);
        let (base, inherited) =
            outer.map_or((address, draft), |outer| (&self.resources[outer].uri, self.resources[outer].draft));
        let may_state_draft = outer.is_none() || inherited >= Draft::Of2019 && text("$id").is_some();
        let stated = documents.get(value, "$schema").filter(|_| may_state_draft);
        if let Some(stated) =
            stated.filter(|&stated| (0..=3).any(|old| documents.text(stated).contains(&format!("/draft-0{old}/"))))
        {
            let error = documents.error(CompileErrorKind::Unenforceable, stated, "drafts before 4 are not supported");
            return Err(
                error.help("rewrite the schema for draft 4 or later; above all, `required` is now a list of names")
            );
        }
        let draft = stated.and_then(|stated| Draft::named(documents.string(stated)?)).unwrap_or(inherited);
        let is_hidden = draft <= Draft::Seven && outer.is_some() && text("$ref").is_some();
        let id = text(if draft == Draft::Four { "id" } else { "$id" }).filter(|_| !is_hidden);
        let (own_address, anchor) = uri::split_fragment(id.map_or("", |id| id));
        if let Some(old) = text("id").filter(|_| draft == Draft::Unstated) {
            self.old_ids.entry(old.trim_end_matches('#').to_owned()).or_insert(value);
        }
        if !own_address.is_empty() {
            // Each resource has two copies of its whole URI, however short its own `$id` is.
            documents.count(4 * size_of::<Resource>() + 4 * (base.len() + own_address.len()))?;
        }
        let index = match outer {
            Some(outer) if own_address.is_empty() => outer,
            _ => {
                let (uri, index) = (uri::resolve(base, own_address), self.resources.len());
                for known_as in [&uri[..]].into_iter().chain(outer.is_none().then_some(address)) {
                    self.by_uri.entry(known_as.to_owned()).or_insert(index);
                }
                self.by_root.insert(value, index);
                self.resources.push(Resource {
                    uri,
                    root: value,
                    draft,
                    anchors: FxHashMap::default(),
                    dynamic_anchors: Vec::new(),
                });
                index
            }
        };
        let resource = &mut self.resources[index];
        let (plain, dynamic) =
            if draft >= Draft::Of2019 { (text("$anchor"), text("$dynamicAnchor")) } else { (None, None) };
        for name in
            [(!anchor.is_empty()).then(|| anchor.into()), plain.cloned(), dynamic.cloned()].into_iter().flatten()
        {
            resource.anchors.entry(name).or_insert(value);
        }
        resource.dynamic_anchors.extend(dynamic.map(|name| (name.clone(), value)));
        if resource.root == value
            && documents.get(value, "$recursiveAnchor").is_some_and(|anchor| documents.is_true(anchor))
        {
            resource.dynamic_anchors.push(("".into(), value));
        }
        Ok(index)
    }

    /// The schema that the string at `reference` names.
    pub fn resolve(&mut self, documents: &mut Documents<'a>, reference: ValueId) -> Result<ValueId, CompileError> {
        let written = documents.string(reference).cloned().unwrap_or_default();
        let (address, fragment) = uri::split_fragment(&written);
        let here = self.resource_of(documents, reference);
        let resource = if address.is_empty() {
            here
        } else if let Some(&target) = self.old_ids.get(address).filter(|_| !self.supplied.contains_key(address)) {
            return follow(documents, target, &fragment).ok_or_else(|| self.dangling(documents, reference, target));
        } else {
            self.load(documents, reference, here, address)?
        };
        let Resource { root, anchors, .. } = &self.resources[resource];
        let found = if fragment.is_empty() || fragment.starts_with('/') {
            // Generators put an `id` on every subschema, and still mean the document's root by `#`.
            let from_document =
                || follow(documents, documents.root(reference), &fragment).filter(|_| address.is_empty());
            follow(documents, *root, &fragment).or_else(from_document)
        } else {
            anchors.get(&*fragment).or_else(|| self.old_ids.get(&*written)).copied()
        };
        found.ok_or_else(|| self.dangling(documents, reference, *root))
    }

    /// The index of the resource at `address`, relative to the resource `here`. Parses its document on first use.
    fn load(
        &mut self,
        documents: &mut Documents<'a>,
        reference: ValueId,
        here: usize,
        address: &str,
    ) -> Result<usize, CompileError> {
        let uri = uri::resolve(&self.resources[here].uri, address);
        if let Some(&known) = self.by_uri.get(&uri) {
            return Ok(known);
        }
        // A file with an `$id` on the web still finds its neighbours in the folder that it was read from.
        let beside = uri::resolve(documents.uri(reference).unwrap_or_default(), address);
        let supplied = self.supplied.get_key_value(&uri).or_else(|| self.supplied.get_key_value(&beside));
        let supplied = supplied.map(|(name, text)| (name, (self.resources[here].draft, text.as_str())));
        let Some((name, (draft, text))) = supplied.or_else(|| Some((&uri, meta::find(&uri)?))) else {
            return Err(self.unsupplied(documents, reference, here, &uri).with_missing_document(beside));
        };
        let index = self.by_uri.get(name).copied().unwrap_or(self.resources.len());
        if index == self.resources.len() {
            let root = documents.add(text, Some(name.clone()))?;
            self.index(documents, root, name, draft)?;
        }
        self.by_uri.insert(uri, index);
        Ok(index)
    }
}

/// Follows a JSON pointer.
fn follow(documents: &Documents<'_>, from: ValueId, pointer: &str) -> Option<ValueId> {
    pointer.split('/').skip(1).try_fold(from, |value, step| match documents.content(value) {
        Content::Array(items) => items.get(step.parse::<usize>().ok()?).copied(),
        _ if step.contains('~') => documents.get(value, &step.replace("~1", "/").replace("~0", "~")),
        _ => documents.get(value, step),
    })
}
