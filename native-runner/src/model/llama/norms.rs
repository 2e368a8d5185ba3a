//! Finds NaN in a model's norms, where it would not show in the logits.
//!
//! Every token passes through every norm, so one NaN there makes all logits NaN. But a quantised model rounds a norm's
//! output to integers next, where a lone NaN becomes an ordinary number, and the model writes nonsense with no sign of
//! why. Norms are a few kilobytes each, so they are read and checked.

use std::fs::File;
use std::io::{Read, Seek, SeekFrom};
use std::path::Path;

use super::ffi;

/// The name of the first norm that holds NaN.
pub(super) fn find_nan(path: &Path) -> Option<String> {
    let mut file = File::open(path).ok()?;
    let mut norms = ffi::float_tensors(path).into_iter().filter(|(name, _)| name.contains("norm."));
    let found = norms.find(|(_, place)| {
        let mut bytes = Vec::new();
        let sought = file.seek(SeekFrom::Start(place.start));
        let read = sought.and_then(|_| file.by_ref().take(place.end - place.start).read_to_end(&mut bytes));
        read.is_ok() && bytes.as_chunks().0.iter().any(|&number| f32::from_le_bytes(number).is_nan())
    });
    found.map(|(name, _)| name)
}
