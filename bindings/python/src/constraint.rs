//! The engine's `Compiler` and `Constraint`.

use std::collections::BTreeMap;

use pyo3::prelude::*;
use railmask_decode::StyleOptions;
use railmask_engine::{self as engine, ConstraintSpec, Source, Style, TokenId};
use railmask_protocol::Composition;

use crate::errors::{bad_value, detached};
use crate::vocabulary::Vocabulary;
use crate::{from_json, to_json};

#[pyclass(frozen, module = "railmask._native")]
pub struct Compiler(engine::Compiler);

#[pymethods]
impl Compiler {
    #[new]
    fn new(memory_limit: Option<usize>) -> Self {
        Self(memory_limit.map_or_else(engine::Compiler::default, engine::Compiler::with_memory_limit))
    }

    #[staticmethod]
    fn shared() -> Self {
        Self(engine::Compiler::shared())
    }

    /// The style that these options give.
    #[staticmethod]
    fn style(options: &str) -> PyResult<String> {
        to_json(&Style::from(from_json::<StyleOptions>(options)?))
    }

    fn memory_use(&self) -> usize {
        self.0.memory_use().total()
    }

    fn clear(&self) {
        self.0.clear();
    }

    fn with_end_tokens(&self, py: Python<'_>, vocabulary: &Vocabulary, tokens: Vec<TokenId>) -> PyResult<Vocabulary> {
        detached(py, || self.0.with_end_tokens(&vocabulary.0, &tokens)).map(Vocabulary)
    }

    fn compile(&self, py: Python<'_>, spec: &str) -> PyResult<Constraint> {
        self.compile_spec(py, &from_json(spec)?)
    }

    fn sequence(&self, py: Python<'_>, parts: Vec<PyRef<'_, Constraint>>) -> PyResult<Constraint> {
        self.compile_spec(py, &ConstraintSpec::sequence(parts.iter().map(|part| part.0.spec())))
    }

    fn choice(&self, py: Python<'_>, parts: Vec<PyRef<'_, Constraint>>) -> PyResult<Constraint> {
        self.compile_spec(py, &ConstraintSpec::choice(parts.iter().map(|part| part.0.spec())))
    }

    fn repeat(&self, py: Python<'_>, item: &Constraint, min: u32, max: Option<u32>) -> PyResult<Constraint> {
        self.compile_spec(py, &item.0.spec().repeat(min, max))
    }

    /// A think block and tool calls around `answer`. With neither those nor an answer, any text.
    fn compose(
        &self,
        py: Python<'_>,
        composition: &str,
        answer: Option<&Constraint>,
        style: &str,
    ) -> PyResult<Constraint> {
        let (composition, answer) = (from_json::<Composition>(composition)?, answer.map(|answer| answer.0.spec()));
        let spec = railmask_chat::compose_spec(&composition, answer, &from_json(style)?);
        self.compile_spec(py, &spec.unwrap_or_else(ConstraintSpec::text))
    }

    fn describe(
        &self,
        py: Python<'_>,
        source: &str,
        documents: BTreeMap<String, String>,
        max_bytes: usize,
    ) -> PyResult<Option<String>> {
        let source: Source = from_json(source)?;
        let description = detached(py, || self.0.describe(&source, &documents, max_bytes))?;
        Ok(description.map(|description| description.text().to_owned()))
    }
}

impl Compiler {
    fn compile_spec(&self, py: Python<'_>, spec: &ConstraintSpec) -> PyResult<Constraint> {
        detached(py, || self.0.compile(spec)).map(Constraint)
    }
}

#[pyclass(frozen, module = "railmask._native")]
pub struct Constraint(pub engine::Constraint);

#[pymethods]
impl Constraint {
    fn spec(&self) -> PyResult<String> {
        to_json(&self.0.spec())
    }

    /// Each warning as a sentence, and as data.
    fn warnings(&self, py: Python<'_>) -> PyResult<Vec<(String, String)>> {
        detached(py, || {
            let warnings = self.0.sources().into_iter().flat_map(|source| source.warnings());
            warnings.map(|warning| Ok((warning.to_string(), to_json(&warning)?))).collect::<PyResult<_>>()
        })
    }

    fn warm(&self, py: Python<'_>, vocabulary: &Vocabulary) -> PyResult<()> {
        detached(py, || {
            self.0.warm(&vocabulary.0);
            Ok::<_, PyErr>(())
        })
    }

    fn matches(&self, py: Python<'_>, text: &[u8]) -> PyResult<bool> {
        detached(py, || Ok::<_, PyErr>(self.0.matches(text)))
    }

    fn why_not(&self, py: Python<'_>, text: &[u8]) -> PyResult<String> {
        detached(py, || to_json(&self.0.check(text).err()))
    }

    fn position(&self, py: Python<'_>, text: &[u8]) -> PyResult<String> {
        detached(py, || to_json(&self.0.position(text).map_err(bad_value)?))
    }
}
