//! What the environment says about the cache, the token and the network.
//!
//! The variables, their precedence and their values are those of the Python package `huggingface_hub`, so that both
//! find the same cache and the same token. One rule differs: an empty variable always counts as unset, where an empty
//! `HF_HOME` would put that package's cache in the current folder.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::time::Duration;

use crate::HubError;

const DEFAULT_ENDPOINT: &str = "https://huggingface.co";
const DEFAULT_STALL_SECONDS: u32 = 30;

/// Where the cache and the token are, and how the Hub is reached.
pub struct Settings {
    /// `None` if no variable names the cache and there is no home folder.
    pub(crate) cache: Option<PathBuf>,
    /// The Hub's address, without a final slash.
    pub(crate) endpoint: String,
    /// The variable that forbids using the network, if one does.
    pub(crate) offline: Option<&'static str>,
    pub(crate) token: TokenSource,
    /// How long a connection may bring nothing before it is given up.
    pub(crate) stall_timeout: Duration,
    pub(crate) progress_bars: bool,
    pub(crate) symlinks: bool,
}

pub(crate) enum TokenSource {
    /// `HF_HUB_DISABLE_IMPLICIT_TOKEN` withholds every token, the one in `HF_TOKEN` too.
    Disabled,
    Variable {
        name: &'static str,
        token: String,
    },
    /// The file that `hf auth login` writes. It is read only when a request is to be made.
    File(PathBuf),
    Missing,
}

impl Settings {
    /// The settings of this process.
    pub fn from_env() -> Self {
        Self::from_variables(std::env::home_dir().as_deref(), |name| std::env::var_os(name))
    }

    /// The settings of a user who has this home folder and these environment variables.
    pub fn from_variables(home: Option<&Path>, lookup: impl Fn(&str) -> Option<OsString>) -> Self {
        let variable = |name: &str| lookup(name).filter(|value| !value.is_empty());
        let text = |name: &str| variable(name).map(|value| value.to_string_lossy().into_owned());
        let path = |name: &str| variable(name).map(|value| expand_home(expand_variables(value, &lookup), home));
        let is_true = |name: &str| {
            text(name).is_some_and(|value| ["1", "ON", "YES", "TRUE"].contains(&value.to_ascii_uppercase().as_str()))
        };
        // Of a variable and its older name, the first that is set decides, even if it says no or is blank.
        let first_set = |names: [&'static str; 2]| names.into_iter().find(|name| variable(name).is_some());

        let hf_home = path("HF_HOME")
            .or_else(|| Some(path("XDG_CACHE_HOME").or_else(|| Some(home?.join(".cache")))?.join("huggingface")));
        let in_hf_home = |name: &str| Some(hf_home.as_ref()?.join(name));
        let token = if is_true("HF_HUB_DISABLE_IMPLICIT_TOKEN") {
            TokenSource::Disabled
        } else if let Some(name) = first_set(["HF_TOKEN", "HUGGING_FACE_HUB_TOKEN"])
            && let Some(token) = text(name).as_deref().and_then(clean_token)
        {
            TokenSource::Variable { name, token }
        } else {
            path("HF_TOKEN_PATH").or_else(|| in_hf_home("token")).map_or(TokenSource::Missing, TokenSource::File)
        };
        let stall_seconds = text("HF_HUB_DOWNLOAD_TIMEOUT").and_then(|seconds| seconds.trim().parse::<u32>().ok());
        let stall_seconds = stall_seconds.filter(|&seconds| seconds > 0).unwrap_or(DEFAULT_STALL_SECONDS);
        Self {
            cache: path("HF_HUB_CACHE").or_else(|| path("HUGGINGFACE_HUB_CACHE")).or_else(|| in_hf_home("hub")),
            endpoint: text("HF_ENDPOINT").as_deref().unwrap_or(DEFAULT_ENDPOINT).trim_end_matches('/').into(),
            offline: first_set(["HF_HUB_OFFLINE", "TRANSFORMERS_OFFLINE"]).filter(|name| is_true(name)),
            token,
            stall_timeout: Duration::from_secs(stall_seconds.into()),
            progress_bars: !is_true("HF_HUB_DISABLE_PROGRESS_BARS"),
            symlinks: !is_true("HF_HUB_DISABLE_SYMLINKS"),
        }
    }
}

impl TokenSource {
    /// The token to send, if there is one. Public models need none, so a file that cannot be read is no error.
    pub fn read(&self) -> Result<Option<String>, HubError> {
        let (token, place) = match self {
            Self::Disabled | Self::Missing => return Ok(None),
            Self::Variable { name, token } => (Some(token.clone()), name.to_string()),
            Self::File(path) => {
                (std::fs::read_to_string(path).ok().as_deref().and_then(clean_token), path.display().to_string())
            }
        };
        match token {
            Some(token) if !token.bytes().all(|byte| matches!(byte, b' '..=b'~')) => Err(HubError::BadToken { place }),
            token => Ok(token),
        }
    }
}

/// A token without the line breaks, outer whitespace and byte-order mark that pasting or saving it may have added.
fn clean_token(token: &str) -> Option<String> {
    Some(token.replace(['\r', '\n', '\u{FEFF}'], "").trim().to_owned()).filter(|token| !token.is_empty())
}

/// Replaces `$NAME` and `${NAME}`. A variable that is not set stays as it is written.
fn expand_variables(path: OsString, lookup: &impl Fn(&str) -> Option<OsString>) -> PathBuf {
    let Some(text) = path.to_str() else { return path.into() };
    shellexpand::env_with_context_no_errors(text, |name| lookup(name)?.into_string().ok()).into_owned().into()
}

/// Replaces a leading `~` or `~user` with that home folder, if there is one.
fn expand_home(path: PathBuf, home: Option<&Path>) -> PathBuf {
    let mut components = path.iter();
    let folder = match components.next().and_then(|first| first.to_str()?.strip_prefix('~')) {
        Some("") => home.map(Path::to_owned),
        #[cfg(unix)]
        Some(user) => uzers::get_user_by_name(user).map(|user| uzers::os::unix::UserExt::home_dir(&user).to_owned()),
        _ => None,
    };
    folder.map(|folder| folder.join(components.as_path())).unwrap_or(path)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// `variables` is written as `NAME=value NAME=value`.
    fn settings(variables: &str) -> Settings {
        let lookup = |name: &str| variables.split(' ').find_map(|pair| pair.strip_prefix(name)?.strip_prefix('='));
        Settings::from_variables(Some(Path::new("/home/me")), |name| lookup(name).map(Into::into))
    }

    #[test]
    fn the_cache_and_the_token_file_are_where_huggingface_hub_has_them() {
        for (variables, cache, token_file) in [
            ("", "/home/me/.cache/huggingface/hub", "/home/me/.cache/huggingface/token"),
            ("XDG_CACHE_HOME=~/x", "/home/me/x/huggingface/hub", "/home/me/x/huggingface/token"),
            ("XDG_CACHE_HOME=/x HF_HOME=~/hf", "/home/me/hf/hub", "/home/me/hf/token"),
            ("XDG_CACHE_HOME=/x HF_HOME= HF_HUB_CACHE=", "/x/huggingface/hub", "/x/huggingface/token"),
            ("HF_HOME=~", "/home/me/hub", "/home/me/token"),
            ("HF_HOME=$A/${B}c A=/a B=b", "/a/bc/hub", "/a/bc/token"),
            ("HF_HOME=$A/hf A=~", "/home/me/hf/hub", "/home/me/hf/token"),
            ("HF_HOME=/a/$UNSET/${UNSET}/~", "/a/$UNSET/${UNSET}/~/hub", "/a/$UNSET/${UNSET}/~/token"),
            ("HF_HOME=~no-such-user", "~no-such-user/hub", "~no-such-user/token"),
            ("HF_HOME=/hf HUGGINGFACE_HUB_CACHE=~/old", "/home/me/old", "/hf/token"),
            ("HF_HUB_CACHE=$A/new HUGGINGFACE_HUB_CACHE=/old HF_TOKEN_PATH=~/$B A=/a B=b", "/a/new", "/home/me/b"),
        ] {
            let settings = settings(variables);
            assert_eq!(settings.cache.as_deref(), Some(Path::new(cache)), "{variables}");
            assert!(matches!(settings.token, TokenSource::File(path) if path == Path::new(token_file)), "{variables}");
        }
    }

    #[cfg(unix)]
    #[test]
    fn another_users_home_is_the_one_that_the_shell_finds() {
        let echoed = std::process::Command::new("sh").args(["-c", "echo ~root/models"]).output().unwrap().stdout;
        let expected = Path::new(str::from_utf8(&echoed).unwrap().trim_end());
        assert!(expected.is_absolute());
        assert_eq!(settings("HF_HUB_CACHE=~root/models").cache.unwrap(), expected);
    }

    #[test]
    fn the_first_offline_variable_that_is_set_decides() {
        for value in ["1", "on", "Yes", "TRUE"] {
            assert_eq!(settings(&format!("HF_HUB_OFFLINE={value}")).offline, Some("HF_HUB_OFFLINE"));
        }
        for value in ["0", "false", "off", "y", "2"] {
            assert_eq!(settings(&format!("HF_HUB_OFFLINE={value} TRANSFORMERS_OFFLINE=1")).offline, None);
        }
        assert_eq!(settings("HF_HUB_OFFLINE= TRANSFORMERS_OFFLINE=1").offline, Some("TRANSFORMERS_OFFLINE"));
    }

    #[test]
    fn a_timeout_of_zero_means_the_default() {
        let seconds = |variables| settings(variables).stall_timeout.as_secs();
        assert_eq!(["", "HF_HUB_DOWNLOAD_TIMEOUT=0", "HF_HUB_DOWNLOAD_TIMEOUT=5"].map(seconds), [30, 30, 5]);
    }
}
