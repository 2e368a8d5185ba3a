//! The confidence in the values of an output.

use pyo3::prelude::*;
use railmask_decode::confidence::{of_values, to_json};
use railmask_engine::Source;
use railmask_protocol::Step;

use crate::from_json;

/// The `confidence` of a result with these steps, under this source and composition. All four are JSON.
#[pyfunction]
pub fn confidence(steps: &str, source: &str, composition: &str) -> PyResult<String> {
    let (steps, source) = (from_json::<Vec<Step>>(steps)?, from_json::<Option<Source>>(source)?);
    Ok(to_json(&of_values(&steps, source.as_ref(), &from_json(composition)?), &[]).to_string())
}
