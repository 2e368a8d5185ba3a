//! A user with an empty home folder, whose environment is apart from that of the tests.

use std::fs;
use std::path::PathBuf;

use railmask_hub::{HubError, Settings};
use railmask_mock_hub::{MockHub, contents};
use tempfile::TempDir;

/// The default place of `owner/repo` in a home folder.
pub const REPO: &str = ".cache/huggingface/hub/models--owner--repo";

pub type Variables<'a> = &'a [(&'a str, &'a str)];

pub struct User {
    home: TempDir,
}

impl User {
    pub fn new() -> Self {
        Self { home: tempfile::tempdir().unwrap() }
    }

    pub fn path(&self, in_home: &str) -> PathBuf {
        self.home.path().join(in_home)
    }

    pub fn write(&self, in_home: &str, contents: impl AsRef<[u8]>) -> PathBuf {
        let path = self.path(in_home);
        path.parent().map(fs::create_dir_all).unwrap().and_then(|()| fs::write(&path, contents)).unwrap();
        path
    }

    pub fn write_to_repo(&self, in_repo: &str, contents: impl AsRef<[u8]>) -> PathBuf {
        self.write(&format!("{REPO}/{in_repo}"), contents)
    }

    pub fn pull(&self, hub: &MockHub, model: &str) -> Result<PathBuf, HubError> {
        self.pull_with(&[], hub, model)
    }

    pub fn pull_offline(&self, model: &str) -> Result<PathBuf, HubError> {
        self.pull_with(&[("HF_HUB_OFFLINE", "1")], &MockHub::new([("unused.gguf", Vec::new())]), model)
    }

    pub fn pull_with(&self, variables: Variables, hub: &MockHub, model: &str) -> Result<PathBuf, HubError> {
        let lookup = |name: &str| match name {
            "HF_ENDPOINT" => Some(hub.endpoint().into()),
            _ => variables.iter().find(|(found, _)| *found == name).map(|(_, value)| value.into()),
        };
        railmask_hub::pull(model, &Settings::from_variables(Some(self.home.path()), lookup))
    }

    /// Asserts that nothing in the cache is taken for `owner/repo`.
    #[track_caller]
    pub fn has_no_model(&self) {
        fails(self.pull_offline("owner/repo"), &["not in the cache"]);
    }
}

/// A Hub whose model holds `contents(0)`, and a new user.
pub fn one_file() -> (MockHub, User) {
    (MockHub::new([("m-Q4_K_M.gguf", contents(0))]), User::new())
}

/// Asserts that a pull gave a file with these contents.
#[track_caller]
pub fn pulled(result: Result<PathBuf, HubError>, expected: &[u8]) -> PathBuf {
    let path = result.unwrap();
    assert!(fs::read(&path).unwrap() == expected, "{} has other contents", path.display());
    path
}

/// Asserts that a pull failed with a message that holds each of `phrases`.
#[track_caller]
pub fn fails(result: Result<PathBuf, HubError>, phrases: &[&str]) {
    let message = result.unwrap_err().to_string();
    assert!(phrases.iter().all(|phrase| message.contains(phrase)), "not all of {phrases:?} are in: {message}");
}
