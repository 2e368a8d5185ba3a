//! From a model's name to a GGUF file on this machine.
//!
//! A name is a path, or `owner/repo[:quant or file]` on Hugging Face. Downloads go to the cache that the other Hugging
//! Face tools use. The invariant throughout: a file gets its final name only once it is whole and its hash is right, so
//! whatever is found in the cache can be trusted.

mod cache;
mod client;
mod convert;
mod download;
mod error;
pub(crate) mod gguf;
mod local;
mod name;
mod plan;

use std::path::PathBuf;

use indicatif::ProgressBar;

use cache::RepoCache;
use client::{Client, RemoteFile};
pub use error::HubError;
pub use local::read_header;
pub(crate) use local::{model_bytes, model_files};
use name::{ModelName, RepoName};
use plan::Plan;

/// The model that is used when none is named. It is small enough for any machine, and a toy.
pub const DEFAULT_MODEL: &str = "HuggingFaceTB/SmolLM2-135M-Instruct";

/// The GGUF file of `model`; the first part, if it is split. A cached model is used without asking the network.
pub fn resolve(model: &str) -> Result<PathBuf, HubError> {
    match ModelName::parse(model)? {
        ModelName::Path(path) => local::check(path),
        ModelName::Repo(name) => {
            let cache = RepoCache::new(&name.repo)?;
            cached(&name, &cache).map_or_else(|| fetch(&name, &cache), Ok)
        }
    }
}

/// Like [`resolve`], but asks for the newest revision first, and settles for a cached one only without a network.
pub fn pull(model: &str) -> Result<PathBuf, HubError> {
    let name = match ModelName::parse(model)? {
        ModelName::Path(path) => return local::check(path),
        ModelName::Repo(name) => name,
    };
    let cache = RepoCache::new(&name.repo)?;
    fetch(&name, &cache).or_else(|error| match error {
        HubError::Unreachable { .. } | HubError::Offline { .. } => {
            let path = cached(&name, &cache).ok_or(error)?;
            crate::log(format_args!("could not look for a newer {}; using the cached copy", name.repo));
            Ok(path)
        }
        _ => Err(error),
    })
}

/// The default model's `tokenizer.json`, fetched without the weights.
pub(crate) fn default_tokenizer() -> Result<PathBuf, HubError> {
    const FILE: &str = "tokenizer.json";
    let cache = RepoCache::new(DEFAULT_MODEL)?;
    let path = |commit: &String| cache.snapshot(commit).join(FILE);
    if let Some(path) = cache.commits().iter().map(path).find(|path| path.is_file()) {
        return Ok(path);
    }
    let client = Client::new(DEFAULT_MODEL)?;
    let commit = client.newest_commit()?;
    let missing = || HubError::NoSuchFile { repo: DEFAULT_MODEL.into(), reason: format!("has no {FILE}") };
    let file = client.files(&commit)?.into_iter().find(|file| file.path == FILE).ok_or_else(missing)?;
    download::download(&client, &cache, &commit, &file)?;
    Ok(path(&commit))
}

fn cached(name: &RepoName, cache: &RepoCache) -> Option<PathBuf> {
    cache.commits().iter().find_map(|commit| {
        let paths = match Plan::new(name, &cache.listing(commit)).ok()? {
            Plan::Gguf(parts) => parts.iter().map(|part| cache.snapshot(commit).join(part)).collect(),
            Plan::Convert { .. } => vec![cache.converted(commit)],
        };
        paths.iter().all(|path| path.is_file()).then(|| paths.into_iter().next())?
    })
}

fn fetch(name: &RepoName, cache: &RepoCache) -> Result<PathBuf, HubError> {
    let client = Client::new(&name.repo)?;
    let commit = client.newest_commit()?;
    let files = client.files(&commit)?;
    let listing: Vec<String> = files.iter().map(|file| file.path.clone()).collect();
    let plan = Plan::new(name, &listing)?;
    cache.save_listing(&commit, &listing)?;

    let download = |paths: &[String]| {
        let wanted = |file: &&RemoteFile| paths.contains(&file.path);
        files.iter().filter(wanted).try_for_each(|file| download::download(&client, cache, &commit, file))
    };
    let path = match plan {
        Plan::Gguf(parts) => {
            download(&parts)?;
            cache.snapshot(&commit).join(&parts[0])
        }
        Plan::Convert { settings, weights } => {
            let target = cache.converted(&commit);
            let _lock = cache.lock(&commit)?;
            if !target.is_file() {
                let refused = |reason| HubError::Convert { repo: name.repo.clone(), reason };
                // The small files say whether the model can be converted, so they come before gigabytes of weights.
                download(&settings)?;
                let conversion = convert::Conversion::new(&name.repo, &cache.snapshot(&commit)).map_err(refused)?;
                download(&weights)?;
                let weights: Vec<PathBuf> = weights.iter().map(|file| cache.snapshot(&commit).join(file)).collect();
                cache::write_whole(&target, |file| conversion.write(&weights, file)).map_err(|error| match error {
                    HubError::Disk { source, .. } if source.kind() == std::io::ErrorKind::InvalidData => {
                        refused(source.to_string())
                    }
                    other => other,
                })?;
            }
            target
        }
    };
    cache.set_newest(&commit)?;
    Ok(path)
}

/// A bar over `bytes` on standard error, or one plain line where that is not a terminal.
fn progress(label: String, bytes: u64) -> ProgressBar {
    let bar = crate::progress_bar(bytes, "{msg} [{wide_bar}] {bytes}/{total_bytes}, {bytes_per_sec}, {eta} left");
    if bar.is_hidden() {
        crate::log(format_args!("{label} ({})", indicatif::HumanBytes(bytes)));
    }
    bar.with_message(label)
}
