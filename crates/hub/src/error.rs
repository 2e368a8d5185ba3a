//! The errors of finding, downloading and converting a model.

use std::io;
use std::path::{Path, PathBuf};

/// A model that cannot be found, downloaded or converted.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each message describes its variant")]
pub enum HubError {
    #[error("{name:?} is neither a file nor a model's name\nhelp: give the path of a GGUF file, or owner/repo[:quant]")]
    BadName { name: String },
    #[error("{} is not a usable model: {reason}", path.display())]
    BadFile { path: PathBuf, reason: String },
    #[error("{repo} is not in the cache, and {variable} forbids downloading it")]
    Offline { repo: String, variable: &'static str },
    #[error("cannot reach {endpoint}: {reason}\nhelp: check the network and HF_ENDPOINT, or name a local GGUF file")]
    Unreachable { endpoint: String, reason: String },
    #[error(
        "{repo} does not exist, or is private or gated (HTTP {status})\n\
         help: check the name; for a gated model, accept its terms on its page and {}",
        if *token_disabled { "unset HF_HUB_DISABLE_IMPLICIT_TOKEN, which withholds your token" } else { "set HF_TOKEN" }
    )]
    Denied { repo: String, status: u16, token_disabled: bool },
    #[error("the token in {place} has a character that no token has\nhelp: copy it again, or run `hf auth login`")]
    BadToken { place: String },
    #[error("{endpoint} gave an unusable answer for {repo}: {reason}")]
    BadAnswer { endpoint: String, repo: String, reason: String },
    #[error("{repo} {reason}")]
    NoSuchFile { repo: String, reason: String },
    #[error("the download of {file} was interrupted: {reason}\nhelp: run the command again to resume it")]
    Interrupted { file: String, reason: String },
    #[error("{file} arrived with the wrong checksum and was deleted\nhelp: run the command again")]
    Corrupt { file: String },
    #[error("cannot convert {repo}: {reason}\nhelp: use a repository that has this model as GGUF files")]
    Convert { repo: String, reason: String },
    #[error("cannot write {}: {source}\nhelp: make room there, or move the cache with HF_HOME", path.display())]
    Disk { path: PathBuf, source: io::Error },
    #[error("there is no home folder for the model cache\nhelp: set HF_HOME")]
    NoCache,
}

impl HubError {
    /// Whether the command line is at fault, and not the model, the disk or the network.
    pub fn is_usage(&self) -> bool {
        matches!(self, Self::BadName { .. })
    }

    pub(crate) fn disk(path: &Path) -> impl Fn(io::Error) -> Self {
        move |source| Self::Disk { path: path.to_owned(), source }
    }
}
