//! From a model's name to a GGUF file on this machine.
//!
//! A name is a path, or `owner/repo[:quant or file]` on Hugging Face. Downloads go to the cache that the other Hugging
//! Face tools use. The invariant throughout: a file gets its final name only once it is whole and its hash is right, so
//! whatever is found in the cache can be trusted.
//!
//! This crate exists for the `railmask` binary, and its interface may change in any release.

mod cache;
mod client;
mod companion;
mod convert;
mod download;
mod error;
pub mod gguf;
mod gguf_name;
mod local;
mod name;
mod plan;
pub mod progress;
mod settings;
pub mod whole_file;

use std::io;
use std::path::PathBuf;

use cache::RepoCache;
use client::{Client, RemoteFile};
use convert::Conversion;
use download::download;
pub use error::HubError;
pub use local::{model_bytes, model_files, read_header};
use name::{ModelName, RepoName};
use plan::{Listing, Plan};
pub use settings::Settings;

/// The model that is used when none is named. It is small enough for any machine, and a toy.
pub const DEFAULT_MODEL: &str = "HuggingFaceTB/SmolLM2-135M-Instruct";

/// The GGUF file of `model`; the first part, if it is split. A cached model is used without asking the network.
pub fn resolve(model: &str) -> Result<PathBuf, HubError> {
    match ModelName::parse(model)? {
        ModelName::Path(path) => local::check(path),
        ModelName::Repo(name) => {
            let settings = Settings::from_env();
            let cache = RepoCache::new(&name.repo, &settings)?;
            find_cached(&name, &cache).map_or_else(|| fetch(&name, &cache, &settings), Ok)
        }
    }
}

/// Like [`resolve`], but asks for the newest revision first, and settles for a cached one only without a network.
pub fn pull(model: &str, settings: &Settings) -> Result<PathBuf, HubError> {
    let name = match ModelName::parse(model)? {
        ModelName::Path(path) => return local::check(path),
        ModelName::Repo(name) => name,
    };
    let cache = RepoCache::new(&name.repo, settings)?;
    fetch(&name, &cache, settings).or_else(|error| match error {
        HubError::Unreachable { .. } | HubError::Offline { .. } => {
            let path = find_cached(&name, &cache).ok_or(error)?;
            tracing::info!("could not look for a newer {}; using the cached copy", name.repo);
            Ok(path)
        }
        _ => Err(error),
    })
}

/// The default model's `tokenizer.json`, fetched without the weights.
pub fn default_tokenizer() -> Result<PathBuf, HubError> {
    const FILE: &str = "tokenizer.json";
    let settings = Settings::from_env();
    let cache = RepoCache::new(DEFAULT_MODEL, &settings)?;
    let path = |commit: &String| cache.snapshot(commit).join(FILE);
    if let Some(path) = cache.commits().iter().map(path).find(|path| path.is_file()) {
        return Ok(path);
    }
    let client = Client::new(DEFAULT_MODEL, &settings)?;
    let commit = client.newest_commit()?;
    let missing = || HubError::NoSuchFile { repo: DEFAULT_MODEL.into(), reason: format!("has no {FILE}") };
    let file = client.files(&commit)?.into_iter().find(|file| file.path == FILE).ok_or_else(missing)?;
    download(&client, &cache, &commit, &file, &settings)?;
    Ok(path(&commit))
}

/// The model of the newest commit that has all its files in the cache.
fn find_cached(name: &RepoName, cache: &RepoCache) -> Option<PathBuf> {
    cache.commits().iter().find_map(|commit| {
        let paths = match Plan::new(name, &cache.listing(commit)).ok()? {
            Plan::Gguf(parts) => parts.iter().map(|part| cache.snapshot(commit).join(part)).collect(),
            Plan::Convert { .. } => vec![cache.converted(commit)],
        };
        paths.iter().all(|path| path.is_file()).then(|| paths.into_iter().next())?
    })
}

/// Downloads what the cache lacks of the newest commit, and converts it if it is safetensors.
fn fetch(name: &RepoName, cache: &RepoCache, settings: &Settings) -> Result<PathBuf, HubError> {
    let client = Client::new(&name.repo, settings)?;
    let commit = client.newest_commit()?;
    let files = client.files(&commit)?;
    let listing: Listing = files.iter().map(|file| (file.path.clone(), Some(file.size))).collect();
    let plan = Plan::new(name, &listing)?;
    cache.save_listing(&commit, &listing)?;

    let download_all = |paths: &[String]| {
        let is_wanted = |file: &&RemoteFile| paths.contains(&file.path);
        files.iter().filter(is_wanted).try_for_each(|file| download(&client, cache, &commit, file, settings))
    };
    let snapshot = cache.snapshot(&commit);
    let path = match plan {
        Plan::Gguf(parts) => {
            download_all(&parts)?;
            snapshot.join(&parts[0])
        }
        Plan::Convert { configs, weights } => {
            let target = cache.converted(&commit);
            let _lock = cache.lock(&commit)?;
            if !target.is_file() {
                let refused = |reason| HubError::Convert { repo: name.repo.clone(), reason };
                // The small files say whether the model can be converted, so they come before gigabytes of weights.
                download_all(&configs)?;
                let conversion = Conversion::new(&name.repo, &snapshot).map_err(refused)?;
                download_all(&weights)?;
                let weights: Vec<PathBuf> = weights.iter().map(|file| snapshot.join(file)).collect();
                let written = cache::write_whole(&target, |file| conversion.write(&weights, file, settings));
                written.map_err(|error| match error {
                    HubError::Disk { source, .. } if source.kind() == io::ErrorKind::InvalidData => {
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
