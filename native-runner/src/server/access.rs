//! Access control: the API key, and the checks of `Host` and `Origin`.
//!
//! On loopback without a key, the danger is a web page in the user's own browser. It can send requests here, but it
//! cannot forge `Origin`, it cannot send JSON without asking first, and if it points its own name at 127.0.0.1 that
//! name is in `Host`. Anywhere else there is a key as well.

use std::net::IpAddr;
use std::sync::Arc;

use axum::extract::{Request, State};
use axum::http::uri::Authority;
use axum::http::{HeaderMap, HeaderValue, Method, StatusCode, Uri, header};
use axum::middleware::Next;
use axum::response::Response;
use railmask_protocol as protocol;
use sha2::{Digest, Sha256};
use subtle::ConstantTimeEq;
use tower_http::cors::{AllowHeaders, AllowOrigin, CorsLayer};

use super::error::ApiError;
use super::{App, ServerOptions};

pub(super) struct Access {
    key: Option<String>,
    /// Whether only this machine can reach the server.
    pub private: bool,
    /// The host names that the server accepts, besides `localhost` and IP addresses.
    names: Vec<String>,
    origins: Vec<String>,
    public_url: Option<String>,
}

impl Access {
    /// The rules for a server on `address`. The error says which option is wrong.
    pub fn new(options: &ServerOptions, address: IpAddr) -> Result<Self, String> {
        let public = options.public_url.as_deref().map(|url| origin_of(url, "--public-url")).transpose()?;
        let private = address.is_loopback() && public.as_ref().is_none_or(|(_, host)| is_loopback(host));
        match options.api_key.as_deref() {
            None if !private => {
                let place = options.public_url.as_ref().filter(|_| address.is_loopback()).unwrap_or(&options.host);
                return Err(format!(
                    "others can reach a server on {place}, so it needs a key\nhelp: pass --api-key KEY, or set RAILMASK_API_KEY"
                ));
            }
            Some(key) if key.is_empty() || !key.bytes().all(|byte| byte.is_ascii_graphic()) => {
                return Err("the API key must be printable ASCII, with no spaces, and not empty".into());
            }
            _ => {}
        }
        let (public_origin, public_host) = public.unzip();
        let allowed = options.allowed_origins.iter().map(|url| Ok(origin_of(url, "--allow-origin")?.0));
        Ok(Self {
            key: options.api_key.clone(),
            private,
            names: public_host.into_iter().chain([options.host.to_ascii_lowercase()]).collect(),
            origins: allowed.chain(public_origin.map(Ok)).collect::<Result<_, String>>()?,
            public_url: options.public_url.as_ref().map(|url| url.trim_end_matches('/').to_owned()),
        })
    }

    pub fn needs_key(&self) -> bool {
        self.key.is_some()
    }

    /// The playground's address, as the sender of a request that has passed [`check_site`] knows it.
    pub fn page_url(&self, headers: &HeaderMap) -> String {
        match &self.public_url {
            Some(url) => format!("{url}/"),
            None => format!("http://{}/", text(headers, header::HOST).unwrap_or_default()),
        }
    }

    /// Lets pages of the allowed origins read the replies.
    pub fn cors(&self) -> CorsLayer {
        let origins = self.origins.iter().filter_map(|origin| HeaderValue::from_str(origin).ok());
        CorsLayer::new()
            .allow_origin(AllowOrigin::list(origins))
            .allow_methods([Method::GET, Method::POST, Method::DELETE])
            .allow_headers(AllowHeaders::mirror_request())
    }

    fn knows_host(&self, authority: &str) -> bool {
        let Some(parsed) = authority.parse::<Authority>().ok().filter(|_| !authority.contains('@')) else {
            return false;
        };
        let host = parsed.host().to_ascii_lowercase();
        is_loopback(&host) || self.names.contains(&host) || !self.private && address(&host).is_some()
    }

    fn accepts_key(&self, headers: &HeaderMap) -> bool {
        let Some(key) = &self.key else { return true };
        // Digests are all one length, so not even the key's length shows in the time taken.
        let same = |offered: &str, key: &str| bool::from(Sha256::digest(offered).ct_eq(&Sha256::digest(key)));
        let bearer = text(headers, header::AUTHORIZATION).and_then(|value| value.split_once(' '));
        let protocols = headers.get_all(header::SEC_WEBSOCKET_PROTOCOL).iter().filter_map(|value| value.to_str().ok());
        bearer.is_some_and(|(scheme, offered)| scheme.eq_ignore_ascii_case("bearer") && same(offered.trim(), key))
            || headers.get("x-api-key").is_some_and(|offered| same(offered.to_str().unwrap_or_default(), key))
            || protocols
                .flat_map(|list| list.split(','))
                .any(|offered| same(offered.trim(), &protocol::key_protocol(key)))
    }
}

/// The origin of a URL as a browser writes it, and its host.
fn origin_of(url: &str, flag: &str) -> Result<(String, String), String> {
    let parts = url.to_ascii_lowercase().parse::<Uri>().ok().and_then(|uri| {
        let (scheme, host) = (uri.scheme_str()?, uri.host()?);
        let port = uri.port_u16().filter(|&port| ![("http", 80), ("https", 443)].contains(&(scheme, port)));
        Some((format!("{scheme}://{host}{}", port.map_or(String::new(), |port| format!(":{port}"))), host.to_owned()))
    });
    parts.ok_or_else(|| format!("{flag} needs a URL such as https://example.org, not {url:?}"))
}

fn address(host: &str) -> Option<IpAddr> {
    host.trim_matches(['[', ']']).parse().ok()
}

fn is_loopback(host: &str) -> bool {
    host == "localhost" || host.ends_with(".localhost") || address(host).is_some_and(|address| address.is_loopback())
}

fn text(headers: &HeaderMap, name: header::HeaderName) -> Option<&str> {
    headers.get(name).map(|value| value.to_str().unwrap_or_default())
}

/// Checks `Host` and `Origin`, on every route.
pub(super) async fn check_site(
    State(app): State<Arc<App>>,
    request: Request,
    next: Next,
) -> Result<Response, ApiError> {
    let (access, headers) = (&app.access, request.headers());
    let host = text(headers, header::HOST).unwrap_or_default();
    if !access.knows_host(host) {
        let message =
            format!("this server does not go by the name {host:?}; start it with --public-url to give it one");
        return Err(ApiError::new(StatusCode::FORBIDDEN, "unknown_host", message));
    }
    if let Some(origin) = text(headers, header::ORIGIN)
        && !origin.strip_prefix("http://").is_some_and(|own| own.eq_ignore_ascii_case(host))
        && !access.origins.iter().any(|allowed| allowed == origin)
    {
        let message =
            format!("pages from {origin:?} may not use this server; start it with --allow-origin to let them");
        return Err(ApiError::new(StatusCode::FORBIDDEN, "unknown_origin", message));
    }
    Ok(next.run(request).await)
}

/// Checks the key, on all routes but `/health` and the page's files.
pub(super) async fn check_key(State(app): State<Arc<App>>, request: Request, next: Next) -> Result<Response, ApiError> {
    if !app.access.accepts_key(request.headers()) {
        let message = "the API key is missing or wrong; send it as `Authorization: Bearer KEY` or `x-api-key: KEY`";
        return Err(ApiError::new(StatusCode::UNAUTHORIZED, "invalid_api_key", message));
    }
    Ok(next.run(request).await)
}
