//! Serves the playground. `build.rs` decides where its files come from.
//!
//! The files are the same for everybody and hold no secret, so they need no key.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io;
use std::path::Path;

use axum::http::{HeaderMap, HeaderValue, StatusCode, Uri, header};
use axum::response::{IntoResponse, Response};
use axum::routing::{MethodRouter, get};

/// The content security policy: the page may load from and talk to this server alone, and runs no inline script or
/// style.
const POLICY: &str = "default-src 'none'; script-src 'self' 'wasm-unsafe-eval'; style-src 'self'; font-src 'self'; \
                      img-src 'self' data:; connect-src 'self'; worker-src 'self'; base-uri 'none'; \
                      form-action 'none'; frame-ancestors 'none'";

const INDEX: &str = "index.html";

#[allow(dead_code, reason = "a build makes one of these")]
enum Page {
    Embedded(&'static [(&'static str, &'static [u8])]),
    Folder(&'static str),
    /// There is no page, for this reason.
    Missing(&'static str),
}

static PAGE: Page = include!(concat!(env!("OUT_DIR"), "/page.rs"));

impl Page {
    fn file(&self, name: &str) -> Option<Cow<'static, [u8]>> {
        match self {
            Self::Embedded(files) => files.iter().find(|(known, _)| *known == name).map(|&(_, bytes)| bytes.into()),
            Self::Folder(folder) if is_plain(name) => std::fs::read(Path::new(folder).join(name)).ok().map(Cow::from),
            _ => None,
        }
    }

    fn names(&self) -> io::Result<Vec<String>> {
        fn under(folder: &Path, prefix: &str) -> io::Result<Vec<String>> {
            let mut names = Vec::new();
            for entry in std::fs::read_dir(folder)? {
                let entry = entry?;
                let name = format!("{prefix}{}", entry.file_name().display());
                names.extend(if entry.path().is_dir() { under(&entry.path(), &(name + "/"))? } else { vec![name] });
            }
            Ok(names)
        }
        match self {
            Self::Embedded(files) => Ok(files.iter().map(|&(name, _)| name.into()).collect()),
            Self::Folder(folder) => under(Path::new(folder), ""),
            Self::Missing(_) => Ok(Vec::new()),
        }
    }

    fn missing(&self) -> Option<&'static str> {
        match self {
            Self::Missing(cause) => Some(cause),
            _ => self.file(INDEX).is_none().then_some("web/dist has not been built"),
        }
    }

    fn respond(&self, path: &str, request: &HeaderMap) -> Response {
        let name = path.strip_prefix('/').filter(|name| !name.is_empty()).unwrap_or(INDEX);
        let compressed = [("br", "br"), ("gzip", "gz")]
            .into_iter()
            .filter(|(encoding, _)| accepts(request, encoding))
            .find_map(|(encoding, suffix)| Some((Some(encoding), self.file(&format!("{name}.{suffix}"))?)));
        let Some((encoding, bytes)) = compressed.or_else(|| Some((None, self.file(name)?))) else {
            let text = match self.missing().filter(|_| name == INDEX) {
                Some(cause) => format!(
                    "This railmask has no playground: {cause}.\nThe API works without it. `make run`, in a checkout, \
                     installs what is missing and builds both.\n"
                ),
                None => "There is no such page.\n".into(),
            };
            return (StatusCode::NOT_FOUND, text).into_response();
        };

        // File names carry no hash, so a browser must ask each time whether its copy still holds.
        let mut hasher = DefaultHasher::new();
        bytes.hash(&mut hasher);
        let tag = format!("\"{:016x}\"", hasher.finish());
        let unchanged = request.get(header::IF_NONE_MATCH).is_some_and(|known| *known == tag);
        let headers = [
            (header::CONTENT_TYPE, media_type(name)),
            (header::CONTENT_SECURITY_POLICY, POLICY),
            (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
            (header::REFERRER_POLICY, "no-referrer"),
            (header::CACHE_CONTROL, "no-cache"),
            (header::VARY, "accept-encoding"),
            (header::ETAG, &tag),
        ];
        if unchanged {
            return (StatusCode::NOT_MODIFIED, headers).into_response();
        }
        let mut response = (headers, bytes).into_response();
        response.headers_mut().extend(encoding.map(|name| (header::CONTENT_ENCODING, HeaderValue::from_static(name))));
        response
    }
}

/// Whether a relative path stays inside its folder, and names nothing hidden.
pub(crate) fn is_plain(name: &str) -> bool {
    name.split('/').all(|part| {
        !part.is_empty()
            && !part.starts_with('.')
            && part.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"._-".contains(&byte))
    })
}

fn accepts(request: &HeaderMap, encoding: &str) -> bool {
    let offers = request.get(header::ACCEPT_ENCODING).and_then(|offers| offers.to_str().ok()).unwrap_or_default();
    offers.split(',').any(|offer| {
        let (name, weight) = offer.split_once(';').unwrap_or((offer, "q=1"));
        name.trim() == encoding && weight.trim().trim_start_matches("q=").parse().is_ok_and(|weight: f32| weight > 0.0)
    })
}

fn media_type(name: &str) -> &'static str {
    match name.rsplit('.').next() {
        Some("html") => "text/html; charset=utf-8",
        Some("js") => "text/javascript; charset=utf-8",
        Some("css") => "text/css; charset=utf-8",
        Some("txt") => "text/plain; charset=utf-8",
        Some("json") => "application/json",
        Some("wasm") => "application/wasm",
        Some("svg") => "image/svg+xml",
        Some("woff2") => "font/woff2",
        _ => "application/octet-stream",
    }
}

/// Why this binary has no playground, if it has none.
pub(crate) fn missing() -> Option<&'static str> {
    PAGE.missing()
}

/// Files by their paths within the page.
pub(crate) type Files = BTreeMap<String, Cow<'static, [u8]>>;

/// All of the playground but the compressed copies, or why there is none.
pub(crate) fn contents() -> Result<Files, String> {
    if let Some(cause) = missing() {
        return Err(cause.into());
    }
    let names = PAGE.names().map_err(|error| error.to_string())?;
    let wanted = names.into_iter().filter(|name| is_plain(name) && !name.ends_with(".br") && !name.ends_with(".gz"));
    wanted.map(|name| Ok((name.clone(), PAGE.file(&name).ok_or(format!("{name} cannot be read"))?))).collect()
}

/// Answers every `GET` that no other route takes.
pub(crate) fn files<S: Clone + Send + Sync + 'static>() -> MethodRouter<S> {
    get(async |uri: Uri, headers: HeaderMap| PAGE.respond(uri.path(), &headers))
}

#[cfg(test)]
mod tests {
    use super::*;

    const SMALL: Page = Page::Embedded(&[("index.html", b"page"), ("index.html.br", b"b"), ("index.html.gz", b"g")]);

    fn ask(name: header::HeaderName, value: &str) -> Response {
        SMALL.respond("/", &HeaderMap::from_iter([(name, value.parse().unwrap())]))
    }

    #[test]
    fn the_smallest_encoding_that_the_client_takes_is_sent() {
        for (offers, sent) in [("gzip, br", Some("br")), ("gzip, br;q=0", Some("gzip")), ("identity", None)] {
            let response = ask(header::ACCEPT_ENCODING, offers);
            assert_eq!(response.headers().get(header::CONTENT_ENCODING).map(|name| name.to_str().unwrap()), sent);
            assert_eq!(response.headers()[header::CONTENT_TYPE], "text/html; charset=utf-8");
        }
    }

    #[test]
    fn a_file_is_sent_again_only_if_it_changed() {
        let first = ask(header::IF_NONE_MATCH, "\"old\"");
        assert_eq!(first.status(), StatusCode::OK);
        assert_eq!(
            ask(header::IF_NONE_MATCH, first.headers()[header::ETAG].to_str().unwrap()).status(),
            StatusCode::NOT_MODIFIED
        );
    }

    #[test]
    fn a_folder_serves_nothing_outside_itself() {
        let page = Page::Folder(concat!(env!("CARGO_MANIFEST_DIR"), "/src"));
        assert!(page.file("cli/mod.rs").is_some());
        for name in ["../Cargo.toml", "cli/../../Cargo.toml", concat!(env!("CARGO_MANIFEST_DIR"), "/Cargo.toml")] {
            assert!(page.file(name).is_none(), "{name}");
        }
        assert_eq!(page.missing(), Some("web/dist has not been built"));
    }
}
