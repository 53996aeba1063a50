//! Rejects cross-site requests and DNS rebinding, by which another site could call the server from a browser.

use std::net::IpAddr;

use axum::http::HeaderMap;

use crate::api_error::{ApiError, ErrorCode, Result};

pub(crate) struct OriginValidator {
    pub is_loopback: bool,
    pub public_hosts: Vec<String>,
}

impl OriginValidator {
    pub fn validate_request(&self, headers: &HeaderMap) -> Result<()> {
        let get_header = |name: &str| headers.get(name).map(|value| value.to_str().unwrap_or("(not text)"));
        let host = get_header("host").unwrap_or("localhost");
        // On other interfaces, programs use host names that the server cannot know, such as a cluster service's.
        // A rebound page can then read public routes, but its POSTs and WebSocket handshakes carry an `Origin`.
        if self.is_loopback && !self.is_trusted_host(host) {
            return Err(build_unknown_host_error(host));
        }
        let fetch_site = get_header("sec-fetch-site");
        let Some(origin) = get_header("origin") else {
            let is_embedded = matches!(fetch_site, Some("cross-site" | "same-site"))
                && get_header("sec-fetch-mode") != Some("navigate");
            return if is_embedded { Err(build_cross_site_error("another site")) } else { Ok(()) };
        };
        let (scheme, authority) = origin.split_once("://").ok_or_else(|| build_cross_site_error(origin))?;
        let matches_origin = |name: &str| name.eq_ignore_ascii_case(authority);
        // A page cannot rebind an https name, since it has no certificate for this server.
        let is_proxied = scheme == "https"
            && (matches_origin(host)
                || get_header("x-forwarded-host").is_some_and(matches_origin)
                || fetch_site == Some("same-origin"));
        if is_proxied || self.public_hosts.iter().any(|name| matches_origin(name)) {
            Ok(())
        } else if !matches_origin(host) {
            Err(build_cross_site_error(origin))
        } else if self.is_trusted_host(host) {
            Ok(())
        } else {
            Err(build_unknown_host_error(host))
        }
    }

    /// Returns whether the request must be from this machine. A proxy forwards remote clients to loopback.
    pub fn is_local(&self, headers: &HeaderMap) -> bool {
        let is_forwarded =
            ["forwarded", "x-forwarded-for", "x-real-ip"].iter().any(|name| headers.contains_key(*name));
        self.is_loopback && self.public_hosts.is_empty() && !is_forwarded
    }

    /// Returns whether `host` is safe from DNS rebinding: an IP address, `localhost` or a public host.
    fn is_trusted_host(&self, host: &str) -> bool {
        let name = strip_port(host);
        name.trim_matches(['[', ']']).parse::<IpAddr>().is_ok()
            || name.rsplit('.').next().is_some_and(|label| label.eq_ignore_ascii_case("localhost"))
            || self.public_hosts.iter().any(|public_host| strip_port(public_host).eq_ignore_ascii_case(name))
    }
}

fn strip_port(host: &str) -> &str {
    host.rsplit_once(':').filter(|(_, port)| port.parse::<u16>().is_ok()).map_or(host, |(name, _)| name)
}

fn build_cross_site_error(origin: &str) -> ApiError {
    ErrorCode::Forbidden.with_message(format_args!(
        "a cross-site request from {origin} is refused; if that is this server's address, name it with --allowed-host"
    ))
}

fn build_unknown_host_error(host: &str) -> ApiError {
    ErrorCode::Forbidden.with_message(format_args!(
        "the host `{host}` is unknown; if it is this server's, name it with --allowed-host"
    ))
}
