//! Parses a model's name: a path, `owner/repo[:quant or file]`, or an address pasted from huggingface.co.

use std::path::{Path, PathBuf};

use crate::HubError;

#[derive(Debug, PartialEq)]
pub(crate) enum ModelName {
    Path(PathBuf),
    Repo(RepoName),
}

#[derive(Debug, PartialEq)]
pub(crate) struct RepoName {
    /// `owner/repo`.
    pub repo: String,
    /// A quant such as `Q4_K_M`, or a file of the repository.
    pub selector: Option<String>,
}

impl ModelName {
    pub fn parse(model: &str) -> Result<Self, HubError> {
        if Path::new(model).exists() {
            return Ok(Self::Path(model.into()));
        }
        let pasted = ["https://huggingface.co/", "huggingface.co/", "hf.co/"];
        let pasted = pasted.iter().find_map(|prefix| model.strip_prefix(prefix));
        let name = pasted.unwrap_or(model);
        let (repo, selector) = match name.split_once(':') {
            Some((repo, selector)) => (repo, Some(selector)),
            None => (name, None),
        };
        let found = |repo: String, selector: Option<&str>| {
            Ok(Self::Repo(RepoName { repo, selector: selector.filter(|s| !s.is_empty()).map(str::to_owned) }))
        };
        // `models/x.gguf` is a mistyped path, though `owner/x-GGUF` and `owner/x.gguf:Q4_0` are repositories.
        let is_file = selector.is_none() && repo.ends_with(".gguf");
        match repo.trim_end_matches('/').splitn(5, '/').collect::<Vec<_>>()[..] {
            [owner, name] if is_name_part(owner) && is_name_part(name) && !is_file => {
                found(format!("{owner}/{name}"), selector)
            }
            [owner, name, "tree", "main"] if pasted.is_some() && is_name_part(owner) && is_name_part(name) => {
                found(format!("{owner}/{name}"), selector)
            }
            [owner, name, "blob" | "resolve", "main", file]
                if pasted.is_some() && is_name_part(owner) && is_name_part(name) =>
            {
                found(format!("{owner}/{name}"), file.split('?').next())
            }
            _ if pasted.is_none() && (is_file || model.contains(['/', '\\'])) && !model.contains("://") => {
                Ok(Self::Path(model.into()))
            }
            _ => Err(HubError::BadName { name: model.to_owned() }),
        }
    }
}

/// Whether this can be half of a repository's name. Such a word is safe in a URL and as a folder's name.
fn is_name_part(word: &str) -> bool {
    let allowed = |c: char| c.is_ascii_alphanumeric() || matches!(c, '-' | '_' | '.');
    !word.is_empty() && word.chars().all(allowed) && !word.starts_with('.') && !word.contains("--")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn check(model: &str, repo: &str, selector: Option<&str>) {
        let expected = RepoName { repo: repo.into(), selector: selector.map(Into::into) };
        assert_eq!(ModelName::parse(model).unwrap(), ModelName::Repo(expected));
    }

    #[test]
    fn repositories_are_named_or_pasted() {
        check("a/b-GGUF", "a/b-GGUF", None);
        check("a/b:Q4_K_M", "a/b", Some("Q4_K_M"));
        check("a/b:sub/c.gguf", "a/b", Some("sub/c.gguf"));
        check("hf.co/a/b:Q8_0", "a/b", Some("Q8_0"));
        check("https://huggingface.co/a/b/", "a/b", None);
        check("https://huggingface.co/a/b/tree/main", "a/b", None);
        check("https://huggingface.co/a/b/resolve/main/c.gguf?download=true", "a/b", Some("c.gguf"));
    }

    #[test]
    fn a_mistyped_path_starts_no_download() {
        for path in ["models/x.gguf", "x.gguf", "./a/b", "../b", "/no/such", r"C:\no\such.gguf", "a/b/c"] {
            assert_eq!(ModelName::parse(path).unwrap(), ModelName::Path(path.into()));
        }
        for name in ["", "llama3", "llama3:8b", "https://example.invalid/a/b"] {
            assert!(ModelName::parse(name).unwrap_err().is_usage(), "{name}");
        }
    }
}
