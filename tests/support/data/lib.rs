//! Finds the public cases and vocabularies. They belong to others, so they are not in the repository.

use std::io::Write;
use std::path::{Path, PathBuf};

/// Where a file should be: under `RAILMASK_DATA`, by default `../shared`, from the repository's root.
pub fn path(name: &str) -> PathBuf {
    let folder = std::env::var_os("RAILMASK_DATA").unwrap_or_else(|| "../shared".into());
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../../..").join(folder).join(name)
}

/// The file or folder, for a test. `None` comes with a notice that the test is skipped; under `CI=true` it fails.
#[track_caller]
pub fn find(name: &str) -> Option<PathBuf> {
    let path = path(name);
    if path.exists() {
        return Some(path);
    }
    let notice = format!("{} is missing; set RAILMASK_DATA", path.display());
    assert!(std::env::var("CI").as_deref() != Ok("true"), "{notice}");
    // Written past the test harness, which would swallow it.
    let _ = writeln!(std::io::stderr(), "skipped: {notice}");
    None
}
