//! The errors for references that lead nowhere. Each names the target, and the nearest one that exists.

use super::{Resolver, follow};
use crate::json::syntax::ValueId;
use crate::schema::documents::Documents;
use crate::schema::{catalogue, suggest, uri};
use crate::{CompileError, CompileErrorKind, Diagnostic};

/// Something that a reference can name.
enum Target<'t> {
    /// A value in the resource at `root`.
    Pointer {
        address: &'t str,
        root: ValueId,
        value: ValueId,
    },
    Anchor {
        address: &'t str,
        name: &'t str,
    },
    Uri(&'t str),
}

impl Target<'_> {
    fn reference(&self, documents: &Documents<'_>) -> String {
        match *self {
            Self::Pointer { address, root, value } => format!("{address}#{}", pointer_from(documents, root, value)),
            Self::Anchor { address, name } => format!("{address}#{name}"),
            Self::Uri(uri) => uri.to_owned(),
        }
    }
}

impl Resolver<'_> {
    /// The error for a reference, in the resource with the index `here`, to a document that nobody has.
    pub(super) fn unsupplied(
        &self,
        documents: &Documents<'_>,
        reference: ValueId,
        here: usize,
        uri: &str,
    ) -> CompileError {
        let meant = suggest::nearest(last_name(uri), self.targets(documents, self.resources[here].root, ""));
        let meant = meant.map(|target| target.reference(documents));
        let note = meant.map(|meant| format!("did you mean {meant:?}?")).unwrap_or_default();
        let diagnostic =
            Diagnostic::new(format!("this reference leads to the document {uri:?}, which was not supplied"))
                .at(documents.member_location(reference), note)
                .help("nothing is fetched from the network; copy the schema into \"$defs\" and refer to it there");
        CompileError::new(CompileErrorKind::Malformed, diagnostic)
    }

    /// The error for a reference whose fragment names nothing in the resource at `root`.
    pub(super) fn dangling(&self, documents: &Documents<'_>, reference: ValueId, root: ValueId) -> CompileError {
        let written = documents.string(reference).cloned().unwrap_or_default();
        let (address, fragment) = uri::split_fragment(&written);
        let message = format!("this reference leads nowhere: there is no {written:?}");
        let help = match correct_pointer(documents, root, &fragment) {
            Some(pointer) => format!("did you mean \"{address}#{pointer}\"?"),
            None => match suggest::closest(last_name(&fragment), self.targets(documents, root, address)) {
                Some(target) => {
                    format!("did you mean {:?}? It is the nearest that exists", target.reference(documents))
                }
                None => {
                    "a reference is `#` and a JSON pointer from the schema's root, such as \"#/$defs/Name\"".to_owned()
                }
            },
        };
        documents.error(CompileErrorKind::Malformed, reference, message).help(help)
    }

    /// What a reference could have meant, by name: the definitions, anchors and properties of the resource at `root`,
    /// which it calls `address`, and whatever has a URI of its own.
    fn targets<'t>(
        &'t self,
        documents: &'t Documents<'_>,
        root: ValueId,
        address: &'t str,
    ) -> Vec<(&'t str, Target<'t>)> {
        let pointed = |value| (&**documents.key(value), Target::Pointer { address, root, value });
        let anchors = self.resources[self.resource_of(documents, root)].anchors.keys();
        let uris =
            self.by_uri.keys().chain(self.old_ids.keys()).chain(self.supplied.keys()).filter(|uri| !uri.is_empty());
        let properties = documents.get(root, "properties").map_or(&[][..], |properties| documents.members(properties));
        (catalogue::definitions(documents, root).into_iter().map(pointed))
            .chain(anchors.map(|name| (&**name, Target::Anchor { address, name })))
            .chain(uris.map(|uri| (last_name(uri), Target::Uri(uri))))
            .chain(properties.iter().copied().map(pointed))
            .collect()
    }
}

/// What follows the last `/` or `#`.
fn last_name(reference: &str) -> &str {
    reference.trim_end_matches('/').rsplit(['/', '#']).next().unwrap_or_default()
}

fn pointer_from(documents: &Documents<'_>, root: ValueId, value: ValueId) -> String {
    documents.pointer(value).split_off(documents.pointer(root).len())
}

/// The pointer from `root` that `pointer` becomes if each key that is not there is taken for its near miss.
fn correct_pointer(documents: &Documents<'_>, root: ValueId, pointer: &str) -> Option<String> {
    let found = pointer.strip_prefix('/')?.trim_end_matches('/').split('/').try_fold(root, |value, step| {
        let members = documents.members(value).iter().map(|&member| (&**documents.key(member), member));
        follow(documents, value, &format!("/{step}")).or_else(|| suggest::nearest(step, members))
    })?;
    Some(pointer_from(documents, root, found))
}
