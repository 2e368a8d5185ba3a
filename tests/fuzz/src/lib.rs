//! What the fuzz targets share. Each check panics where the engine breaks a promise.

pub mod constraint;
#[path = "../../conformance/src/generate.rs"]
pub mod generate;
#[path = "../../conformance/src/oracle.rs"]
pub mod oracle;
pub mod protocol;
#[path = "../../conformance/src/validator.rs"]
pub mod validator;
pub mod vocabulary;

use std::hash::{DefaultHasher, Hash, Hasher};

/// The choices that an input does not spell out come from its hash, so that a finding repeats.
pub fn rng(input: &(impl Hash + ?Sized)) -> fastrand::Rng {
    let mut hasher = DefaultHasher::new();
    input.hash(&mut hasher);
    fastrand::Rng::with_seed(hasher.finish())
}
