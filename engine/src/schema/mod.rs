//! Compiles a JSON Schema into a program for the JSON machine.
//!
//! The passes, each in its own file:
//!
//! 1. `layout`, `yaml`, `documents`: from text to values. `resolve`, `catalogue`, `meta`, `schemas`, `read`, `sloppy`:
//!    from values to keywords, with references followed.
//! 2. `rules`, `unevaluated`, `algebra`: from keywords to sets of scalars, and to formulas on containers.
//! 3. `alternatives`, `facts`: from a formula to the few alternatives that are worth keeping apart.
//! 4. `build`, `object`, `diagram`, `array`: from each alternative to a *shape*, the machine's table for one kind of
//!    object or array. The members and items of a shape are new conjunctions of schemas, which go through pass 2.
//! 5. `solve`, `unique`: the length of each node's shortest text, which proves the node satisfiable.
//!
//! `overlooked` runs the passes again for the keywords that an older draft ignores. `conflict` explains a schema that
//! nothing satisfies, `lint` finds likely mistakes, and `advice` the habits that hurt answers. `writable` leaves out the
//! strings that a markup cannot hold.

mod advice;
pub(crate) mod algebra;
mod alternatives;
mod array;
mod build;
mod catalogue;
pub(crate) mod conflict;
mod diagram;
pub(crate) mod documents;
mod facts;
pub(crate) mod formula;
pub(crate) mod keyword;
mod layout;
mod lint;
mod meta;
mod object;
mod overlooked;
mod read;
mod resolve;
mod rules;
pub(crate) mod scalars;
pub(crate) mod schemas;
mod sloppy;
mod solve;
pub(crate) mod strings;
pub(crate) mod suggest;
mod unevaluated;
mod unique;
mod uri;
mod writable;
mod yaml;

use std::collections::BTreeMap;
use std::rc::Rc;

pub(crate) use advice::advice;
use algebra::Algebra;
use build::Builder;
use documents::Documents;
use keyword::SchemaId;
pub(crate) use lint::warnings;
use schemas::Schemas;
pub(crate) use writable::Writable;

use crate::json::program::{IMPOSSIBLE, NodeId, Program};
use crate::json::syntax::ValueId;
use crate::json::{Gaps, JsonMachine};
use crate::util::context::CompileContext;
use crate::util::limits::TooLarge;
use crate::util::memory::Memory;
use crate::{CompileError, CompileErrorKind, ExtraKeys, Source, Style};

/// Compiles the schema in `text`. `documents` maps URIs to the texts of the other documents that it may refer to.
pub(crate) fn compile(
    text: &str,
    documents: &BTreeMap<String, String>,
    style: &Style,
    cx: &CompileContext<'_>,
) -> std::result::Result<JsonMachine, CompileError> {
    compile_within(text, documents, style, None, cx)
}

/// Like [`compile`], with only the strings and keys that are `writable`.
pub(crate) fn compile_within(
    text: &str,
    documents: &BTreeMap<String, String>,
    style: &Style,
    writable: Option<Writable>,
    cx: &CompileContext<'_>,
) -> std::result::Result<JsonMachine, CompileError> {
    let gaps = Gaps::new(cx, &style.whitespace)?;
    let mut algebra = Algebra::new(Schemas::new(cx, text, documents)?, style);
    algebra.writable = writable.map(Rc::new);
    let root = algebra.schemas.value(algebra.schemas.root);
    let mut program = algebra.program().map_err(|error| error.at(&algebra.schemas.documents, root))?;
    if program.costs[Program::ROOT as usize] == IMPOSSIBLE {
        if algebra.writable.is_some() {
            compile(text, documents, style, cx)?;
            let message = "every value of this schema has a string that is excluded, or that would end too soon";
            return Err(algebra.schemas.documents.error(CompileErrorKind::Unenforceable, root, message));
        }
        return Err(conflict::explain(algebra, solve::has_overlong_container(&program)));
    }
    if style.extra_keys == ExtraKeys::Auto && algebra.schemas.has_overlooked {
        program = algebra.enforce_overlooked().map_err(|_| CompileError::stopped())?.unwrap_or(program);
    }
    Ok(JsonMachine::new(program, gaps))
}

impl Source {
    /// A schema as compact JSON, whether it is written in JSON, in YAML or in a Markdown fence. `None` if it cannot be
    /// read, and for the sources that are not schemas.
    ///
    /// ```
    /// let source = railmask_engine::Source::Schema("type: integer\nenum: [1, 0x10]".into());
    /// assert_eq!(source.to_json().unwrap(), r#"{"type":"integer","enum":[1,16]}"#);
    /// ```
    pub fn to_json(&self) -> Option<String> {
        to_json(&CompileContext::lenient(Memory::shared()), self)
    }
}

/// [`Source::to_json`], within a compiler's memory.
pub(crate) fn to_json(cx: &CompileContext<'_>, source: &Source) -> Option<String> {
    let Source::Schema(text) = source else { return None };
    let mut documents = Documents::new(cx);
    let root = documents.add(text, None).ok()?;
    Some(documents.compact(root))
}

impl Algebra<'_> {
    /// The program for the root schema.
    fn program(&mut self) -> Result<Program> {
        Ok(self.program_with(&[])?.0)
    }

    /// The program for the root schema, with a node for each of the `others` too.
    fn program_with(&mut self, others: &[SchemaId]) -> Result<(Program, Vec<NodeId>)> {
        let root = self.schemas.root;
        let mut builder = Builder::new(self);
        builder.node_of(&[root])?;
        let nodes = others.iter().map(|&other| builder.node_of(&[other])).collect::<Result<_>>()?;
        Ok((builder.finish()?, nodes))
    }
}

pub(crate) type Result<T> = std::result::Result<T, BuildError>;

/// An error inside the schema compiler: a finished one, or an exceeded limit that has no location in the source yet.
#[derive(Debug)]
pub(crate) enum BuildError {
    Error(CompileError),
    TooLarge(TooLarge),
}

impl From<CompileError> for BuildError {
    fn from(error: CompileError) -> Self {
        Self::Error(error)
    }
}

impl From<TooLarge> for BuildError {
    fn from(limit: TooLarge) -> Self {
        Self::TooLarge(limit)
    }
}

impl BuildError {
    /// The finished error. One that has no location yet points at `schema`.
    pub fn at(self, documents: &Documents<'_>, schema: ValueId) -> CompileError {
        match self {
            Self::Error(error) => error,
            Self::TooLarge(limit) => documents.error(CompileErrorKind::TooLarge, schema, format!("this schema needs {limit}")).help(
                "simplify it: use \"anyOf\" where the branches of a \"oneOf\" need not exclude each other, or give each a required key with its own \"const\"",
            ),
        }
    }
}
