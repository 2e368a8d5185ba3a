//! What the conformance tests share: the public data, the validator, generated schemas and awkward vocabularies.

pub mod data;
pub mod generate;
pub mod markup;
pub mod oracle;
pub mod validator;
