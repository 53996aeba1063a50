//! Resolves the endpoint's URL and model, and the key that may be sent to it.

use ureq::http::{HeaderName, HeaderValue, Uri};

use super::{ModelApi, ModelSettings};

#[derive(Debug, thiserror::Error)]
pub enum EndpointConfigError {
    #[error("no endpoint: pass --base-url or set API_BASE_URL")]
    MissingBaseUrl,
    // The URL is not quoted, since it may contain a secret.
    #[error("the endpoint must be an http or https address, such as http://127.0.0.1:8080/v1")]
    InvalidBaseUrl,
    #[error("no model: pass --model or set MODEL_NAME")]
    MissingModel,
    // The name is not quoted, since users sometimes pass the key itself.
    #[error("the variable that --api-key-env names is not set")]
    MissingKeyVariable,
    // The header is not quoted, since it may contain a key.
    #[error("--header number {0} must have the form `NAME: VALUE`, on one line")]
    InvalidHeader(usize),
    #[error("--extra-body must not set `{0}`, which the harness controls")]
    ReservedBodyKey(&'static str),
    #[error("`{0}` must be a finite number")]
    NonFiniteNumber(&'static str),
}

/// A provider whose key is often set for unrelated work, and must not be sent to other endpoints.
struct Provider {
    key_variable: &'static str,
    domains: &'static [&'static str],
    base_url: &'static str,
}

const PROVIDERS: [Provider; 2] = [
    Provider {
        key_variable: "HF_TOKEN",
        domains: &["huggingface.co", "huggingface.cloud"],
        base_url: "https://router.huggingface.co/v1",
    },
    Provider {
        key_variable: "OPENAI_API_KEY",
        domains: &["api.openai.com"],
        base_url: "https://api.openai.com/v1",
    },
];

/// It does not implement `Debug`, so that `key` cannot be logged.
pub struct Endpoint {
    root_url: String,
    /// Empty, or starts with `?`.
    query: String,
    /// The API that the user chose, if any.
    pub api: Option<ModelApi>,
    pub model: String,
    pub key: Option<String>,
    pub headers: Vec<(HeaderName, String)>,
}

impl Endpoint {
    /// Combines `settings` with the environment variables that `read_variable` returns.
    pub fn resolve(
        settings: &ModelSettings,
        read_variable: impl Fn(&str) -> Option<String>,
    ) -> Result<Self, EndpointConfigError> {
        let read_variable = |name: &str| {
            read_variable(name).map(|value| value.trim().to_owned()).filter(|value| !value.is_empty())
        };
        let base_url = (settings.base_url.clone())
            .or_else(|| read_variable("API_BASE_URL"))
            .or_else(|| read_variable("OPENAI_BASE_URL"))
            .or_else(|| {
                match PROVIDERS
                    .each_ref()
                    .map(|provider| read_variable(provider.key_variable).map(|_| provider))
                {
                    [Some(only), None] | [None, Some(only)] => Some(only.base_url.to_owned()),
                    _ => None,
                }
            })
            .ok_or(EndpointConfigError::MissingBaseUrl)?;
        let uri = (base_url.parse::<Uri>().ok())
            .filter(|uri| matches!(uri.scheme_str(), Some("http" | "https")) && uri.host().is_some())
            .ok_or(EndpointConfigError::InvalidBaseUrl)?;
        let model = (settings.model.clone())
            .or_else(|| read_variable("MODEL_NAME"))
            .ok_or(EndpointConfigError::MissingModel)?;

        let key = match &settings.api_key_env {
            Some(name) => Some(read_variable(name).ok_or(EndpointConfigError::MissingKeyVariable)?),
            None => {
                let is_base_url_in = |name| {
                    read_variable(name)
                        .is_some_and(|url| url.trim_end_matches('/') == base_url.trim_end_matches('/'))
                };
                let provider = PROVIDERS.iter().find(|provider| provider.matches_uri(&uri));
                let candidates = match provider {
                    _ if is_base_url_in("OPENAI_BASE_URL") => vec!["OPENAI_API_KEY"],
                    Some(provider) if is_base_url_in("API_BASE_URL") => {
                        vec![provider.key_variable, "API_KEY"]
                    }
                    Some(provider) => vec![provider.key_variable],
                    None if is_base_url_in("API_BASE_URL") => vec!["API_KEY", "HF_TOKEN", "OPENAI_API_KEY"],
                    None => Vec::new(),
                };
                // With OPENAI_BASE_URL set, OPENAI_API_KEY may be sent only to that URL.
                let is_reserved = |name: &&str| {
                    *name == "OPENAI_API_KEY"
                        && read_variable("OPENAI_BASE_URL").is_some()
                        && !is_base_url_in("OPENAI_BASE_URL")
                };
                candidates.into_iter().filter(|name| !is_reserved(name)).find_map(read_variable)
            }
        };
        let (path, query) = base_url.split_at(base_url.find('?').unwrap_or(base_url.len()));
        let path = path.trim_end_matches('/');
        let (root_url, implied_api) = match path.strip_suffix("/responses") {
            Some(root_url) => (root_url, Some(ModelApi::Responses)),
            None => (path.trim_end_matches("/chat/completions"), None),
        };
        Ok(Self {
            root_url: root_url.to_owned(),
            query: query.to_owned(),
            api: settings.api.or(implied_api),
            model,
            key,
            headers: settings.header.iter().enumerate().map(parse_header).collect::<Result<_, _>>()?,
        })
    }

    /// Returns the parts of the URL that may be secrets: its query values and its user information.
    pub(super) fn list_url_secrets(&self) -> impl Iterator<Item = &str> {
        let user_information =
            self.root_url.split_once("://").and_then(|(_, rest)| Some(rest.split_once('@')?.0));
        let query_values = self.query.split('&').filter_map(|pair| Some(pair.split_once('=')?.1));
        query_values.chain(user_information.into_iter().flat_map(|text| text.split(':')))
    }

    pub fn build_url(&self, api: ModelApi) -> String {
        let route = match api {
            ModelApi::Chat => "chat/completions",
            ModelApi::Responses => "responses",
        };
        format!("{}/{route}{}", self.root_url, self.query)
    }
}

fn parse_header((index, header): (usize, &String)) -> Result<(HeaderName, String), EndpointConfigError> {
    let (name, value) = header.split_once(':').ok_or(EndpointConfigError::InvalidHeader(index + 1))?;
    match (HeaderName::try_from(name.trim()), HeaderValue::try_from(value.trim())) {
        (Ok(name), Ok(_)) => Ok((name, value.trim().to_owned())),
        _ => Err(EndpointConfigError::InvalidHeader(index + 1)),
    }
}

impl Provider {
    fn matches_uri(&self, uri: &Uri) -> bool {
        let host = format!(".{}", uri.host().unwrap_or_default().to_ascii_lowercase());
        uri.scheme_str() == Some("https")
            && self.domains.iter().any(|domain| host.ends_with(&format!(".{domain}")))
    }
}
