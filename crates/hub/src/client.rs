//! The three requests that are made of the Hub: a repository's newest commit, its files, and a file's bytes.
//!
//! The `hf-hub` crate is not used for them. Its version 1.0 brings 228 crates, of which 131 would be new to a runner of
//! 170. Over plain HTTP it starts an interrupted download again from the first byte, and names a file without checking
//! its hash. It sets no timeout for a stalled connection, and a second process gives up on a locked file after 10
//! seconds. It also ignores `HF_HUB_OFFLINE`, and expands no `~` in `HF_HOME`.

use std::io::Read;
use std::time::Duration;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use ureq::http::{Response, Uri};
use ureq::tls::{RootCerts, TlsConfig};
use ureq::{Agent, Body};

use crate::settings::TokenSource;
use crate::{HubError, Settings};

const PATH_ESCAPES: &AsciiSet = &NON_ALPHANUMERIC.remove(b'/').remove(b'-').remove(b'_').remove(b'.');
/// The most pages of a repository's listing. A page lists a thousand files, so only a listing that loops gets this far.
const MAX_PAGES: usize = 100;
const MAX_REDIRECTS: usize = 10;

pub(crate) struct RemoteFile {
    /// Relative, and free of `..`.
    pub path: String,
    pub size: u64,
    /// In hexadecimal: the SHA-256 of a large file, Git's SHA-1 of a small one.
    pub hash: String,
}

pub(crate) struct Client {
    agent: Agent,
    endpoint: String,
    repo: String,
    token: Option<String>,
    token_disabled: bool,
}

impl Client {
    pub fn new(repo: &str, settings: &Settings) -> Result<Self, HubError> {
        if let Some(variable) = settings.offline {
            return Err(HubError::Offline { repo: repo.to_owned(), variable });
        }
        #[allow(deprecated, reason = "the other provider takes minutes to build, for public downloads")]
        let provider = std::sync::Arc::new(rustls::crypto::ring::default_provider());
        let tls =
            TlsConfig::builder().root_certs(RootCerts::PlatformVerifier).unversioned_rustls_crypto_provider(provider);
        let config = Agent::config_builder()
            .tls_config(tls.build())
            .user_agent(concat!("railmask/", env!("CARGO_PKG_VERSION")))
            .http_status_as_error(false)
            // `follow_redirects` does this, since ureq would send the token to any port of the same host.
            .max_redirects(0)
            .timeout_connect(Some(Duration::from_secs(15)))
            .timeout_per_read(Some(settings.stall_timeout));
        Ok(Self {
            agent: config.build().into(),
            endpoint: settings.endpoint.clone(),
            repo: repo.to_owned(),
            token: settings.token.read()?,
            token_disabled: matches!(settings.token, TokenSource::Disabled),
        })
    }

    pub fn newest_commit(&self) -> Result<String, HubError> {
        #[derive(Deserialize)]
        struct Revision {
            sha: String,
        }
        let url = format!("{}/api/models/{}/revision/main", self.endpoint, self.repo);
        let Revision { sha } = self.json(self.get(&url, 0)?)?;
        if is_hash(&sha) { Ok(sha) } else { Err(self.bad_answer(format!("{sha:?} is not a commit"))) }
    }

    pub fn files(&self, commit: &str) -> Result<Vec<RemoteFile>, HubError> {
        let mut files = Vec::new();
        let mut url = format!("{}/api/models/{}/tree/{commit}?recursive=true", self.endpoint, self.repo);
        for _ in 0..MAX_PAGES {
            let response = self.get(&url, 0)?;
            let next = next_page_query(&response);
            for entry in self.json::<Vec<Entry>>(response)?.into_iter().filter(|entry| entry.kind == "file") {
                files.push(self.validate(entry)?);
            }
            // Only the query is taken from the link: a mirror's links name the Hub itself.
            let Some(query) = next else { return Ok(files) };
            url = format!("{}?{query}", url.split('?').next().unwrap_or_default());
        }
        Err(self.bad_answer("the list of files does not end".into()))
    }

    /// Names and hashes become paths in the cache, so any that could lead out of it is refused.
    fn validate(&self, entry: Entry) -> Result<RemoteFile, HubError> {
        let Object { oid: hash, size } = entry.lfs.unwrap_or(entry.object);
        let is_unsafe = |part: &str| matches!(part, "" | "." | "..") || part.contains(['\\', ':', '\n']);
        if entry.path.split('/').any(is_unsafe) {
            Err(self.bad_answer(format!("{:?} is not a safe file name", entry.path)))
        } else if hash.starts_with('*') {
            // The Hub hides the hashes of a gated repository from those who may not download it.
            Err(self.denied(403))
        } else if !is_hash(&hash) {
            Err(self.bad_answer(format!("{hash:?} is not a hash")))
        } else {
            Ok(RemoteFile { path: entry.path, size, hash })
        }
    }

    /// A file's bytes, and the offset at which they start: `from`, or 0 where the server cannot resume.
    pub fn open(&self, commit: &str, path: &str, from: u64) -> Result<(impl Read + use<>, u64), HubError> {
        let url =
            format!("{}/{}/resolve/{commit}/{}", self.endpoint, self.repo, utf8_percent_encode(path, PATH_ESCAPES));
        let response = self.get(&url, from)?;
        let start = if response.status() == 206 { from } else { 0 };
        Ok((response.into_body().into_reader(), start))
    }

    /// Asks for the bytes of `url` from the offset `from` on. Any answer but success is an error.
    fn get(&self, url: &str, from: u64) -> Result<Response<Body>, HubError> {
        let response = self.follow_redirects(url.parse().map_err(|error| self.unreachable(error))?, from)?;
        match response.status().as_u16() {
            200 | 206 => Ok(response),
            status @ (401 | 403 | 404) => Err(self.denied(status)),
            429 | 500.. => Err(self.unreachable(format!("HTTP {}", response.status()))),
            _ => Err(self.bad_answer(format!("HTTP {}", response.status()))),
        }
    }

    /// Large files redirect to a storage host, which must not see the token. Once dropped, the token stays dropped.
    fn follow_redirects(&self, mut url: Uri, from: u64) -> Result<Response<Body>, HubError> {
        let mut token = self.token.as_deref();
        for _ in 0..=MAX_REDIRECTS {
            let mut request = self.agent.get(&url);
            if let Some(token) = token {
                request = request.header("authorization", format!("Bearer {token}"));
            }
            if from > 0 {
                request = request.header("range", format!("bytes={from}-"));
            }
            let response = request.call().map_err(|error| self.unreachable(error))?;
            let location = response.headers().get("location").filter(|_| response.status().is_redirection());
            let Some(location) = location else { return Ok(response) };
            let next = location.to_str().ok().and_then(|location| redirect_target(&url, location));
            let next = next.ok_or_else(|| self.bad_answer(format!("it redirects to {location:?}, which is no URL")))?;
            token = token.filter(|_| is_same_server(&url, &next));
            url = next;
        }
        Err(self.bad_answer(format!("it redirects more than {MAX_REDIRECTS} times")))
    }

    fn json<T: DeserializeOwned>(&self, response: Response<Body>) -> Result<T, HubError> {
        let body = response.into_body().read_to_vec().map_err(|error| self.unreachable(error))?;
        serde_json::from_slice(&body).map_err(|error| self.bad_answer(error.to_string()))
    }

    fn denied(&self, status: u16) -> HubError {
        HubError::Denied { repo: self.repo.clone(), status, token_disabled: self.token_disabled }
    }

    fn unreachable(&self, reason: impl ToString) -> HubError {
        HubError::Unreachable { endpoint: self.endpoint.clone(), reason: reason.to_string() }
    }

    fn bad_answer(&self, reason: String) -> HubError {
        HubError::BadAnswer { endpoint: self.endpoint.clone(), repo: self.repo.clone(), reason }
    }
}

/// A file or a folder in the Hub's listing. For a large file, `object` is only Git's pointer to `lfs`.
#[derive(Deserialize)]
struct Entry {
    #[serde(rename = "type")]
    kind: String,
    path: String,
    #[serde(flatten)]
    object: Object,
    lfs: Option<Object>,
}

#[derive(Deserialize)]
struct Object {
    oid: String,
    #[serde(default)]
    size: u64,
}

fn is_hash(text: &str) -> bool {
    matches!(text.len(), 40 | 64) && text.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f'))
}

fn next_page_query(response: &Response<Body>) -> Option<String> {
    let links = response.headers().get("link")?.to_str().ok()?;
    let next = links.split('<').find(|link| link.contains("rel=\"next\""))?;
    Some(next.split_once('>')?.0.split_once('?')?.1.to_owned())
}

/// The URL that a `Location` header stands for, in an answer to a request for `base`.
fn redirect_target(base: &Uri, location: &str) -> Option<Uri> {
    let (scheme, authority, path) = (base.scheme_str()?, base.authority()?, base.path());
    let has_scheme = location.split(['/', '?', '#']).next()?.contains(':');
    let prefix = match location.as_bytes() {
        _ if has_scheme => String::new(),
        [b'/', b'/', ..] => format!("{scheme}:"),
        [b'/', ..] => format!("{scheme}://{authority}"),
        [b'?', ..] => format!("{scheme}://{authority}{path}"),
        _ => format!("{scheme}://{authority}{}/", path.rsplit_once('/')?.0),
    };
    format!("{prefix}{location}").parse().ok()
}

/// Whether a redirect keeps its scheme, host and port, or only moves from HTTP to HTTPS on their usual ports.
fn is_same_server(from: &Uri, to: &Uri) -> bool {
    let service = |url: &Uri| {
        let is_https = url.scheme_str() == Some("https");
        (is_https, url.port_u16().unwrap_or(if is_https { 443 } else { 80 }))
    };
    from.host().zip(to.host()).is_some_and(|(from, to)| from.eq_ignore_ascii_case(to))
        && (service(from) == service(to) || (service(from), service(to)) == ((false, 80), (true, 443)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_redirect_within_one_server_keeps_the_token() {
        let base = Uri::from_static("https://hub.test/a/b?c");
        for (location, target, keeps_token) in [
            ("/x?to=https://cdn.test", "https://hub.test/x?to=https://cdn.test", true),
            ("x", "https://hub.test/a/x", true),
            ("?x", "https://hub.test/a/b?x", true),
            ("https://HUB.test:443/x", "https://hub.test:443/x", true),
            ("//cdn.test/x", "https://cdn.test/x", false),
            ("https://cdn.hub.test/x", "https://cdn.hub.test/x", false),
            ("https://hub.test@cdn.test/x", "https://hub.test@cdn.test/x", false),
            ("https://hub.test:8443/x", "https://hub.test:8443/x", false),
            ("http://hub.test/x", "http://hub.test/x", false),
        ] {
            let found = redirect_target(&base, location).unwrap();
            assert_eq!((is_same_server(&base, &found), found), (keeps_token, Uri::from_static(target)));
        }
        assert!(is_same_server(&Uri::from_static("http://hub.test/a"), &base));
    }
}
