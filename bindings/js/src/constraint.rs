//! The engine's `Constraint`.

use std::collections::BTreeMap;

use railmask_decode::StyleOptions;
use railmask_engine::{self as engine, Compiler, ConstraintSpec, Source};
use wasm_bindgen::prelude::*;

use crate::error::{Result, fields_of};
use crate::to_json;
use crate::vocabulary::Vocabulary;

#[wasm_bindgen]
#[derive(Clone)]
pub struct Constraint {
    pub(crate) compiled: engine::Constraint,
    source: Source,
    documents: BTreeMap<String, String>,
}

#[wasm_bindgen]
impl Constraint {
    pub fn compile(source: &str, style: &str, documents: &str) -> Result<Self> {
        let (source, style): (Source, StyleOptions) = (serde_json::from_str(source)?, serde_json::from_str(style)?);
        let documents: BTreeMap<_, _> = serde_json::from_str(documents)?;
        let spec = ConstraintSpec::with_documents(source.clone(), style.into(), documents.clone());
        Ok(Self { compiled: Compiler::shared().compile(&spec)?, source, documents })
    }

    pub fn copy(&self) -> Self {
        self.clone()
    }

    pub fn describe(&self, max_bytes: usize) -> Result<Option<String>> {
        let description = Compiler::shared().describe(&self.source, &self.documents, max_bytes)?;
        Ok(description.map(|description| description.text().to_owned()))
    }

    pub fn warnings(&self) -> Result<String> {
        let warnings = self.compiled.sources().into_iter().flat_map(|source| source.warnings());
        to_json(Vec::from_iter(warnings.map(|warning| fields_of(&warning))))
    }

    pub fn warm(&self, vocabulary: &Vocabulary) {
        self.compiled.warm(&vocabulary.0);
    }

    pub fn matches(&self, text: &[u8]) -> bool {
        self.compiled.matches(text)
    }

    pub fn why_not(&self, text: &[u8]) -> Result<String> {
        to_json(self.compiled.check(text).err())
    }
}
