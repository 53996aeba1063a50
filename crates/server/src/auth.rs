//! Authentication by the operator's bearer token, and the checks that depend on it.

use appsec_gym_core::ScenarioConfig;
use axum::http::{HeaderMap, header};

use crate::api_error::{ErrorCode, Result};
use crate::config::TOKEN_VARIABLE;

/// What a request may do. Each role includes the permissions of those before it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Role {
    Anonymous,
    /// A request without the token, under `--public-solutions`.
    SolutionReader,
    /// A request with the token that the server generated. That token is printed, so it may reach a log.
    GeneratedTokenHolder,
    /// A request with the token that the operator configured.
    Operator,
}

impl Role {
    /// Requires the configured token if `config` is on the private `test` split, which `operation` would disclose.
    pub fn authorize_private_split(self, config: &ScenarioConfig, operation: &str) -> Result<()> {
        if config.is_private() {
            self.require_role(Self::Operator, &format!("{operation} on the private `test` split"))?;
        }
        Ok(())
    }

    /// Requires at least `required_role`. The error message names `operation`.
    pub fn require_role(self, required_role: Self, operation: &str) -> Result<()> {
        if self >= required_role {
            return Ok(());
        }
        let alternatives = match required_role {
            Self::Operator => "",
            Self::GeneratedTokenHolder => " or, if that is unset, the token that it printed at startup",
            Self::Anonymous | Self::SolutionReader => {
                " or, if that is unset, the token that it printed at startup; \
                 `--public-solutions` removes this requirement"
            }
        };
        Err(ErrorCode::Unauthorized.with_message(format_args!(
            "{operation} needs the header `Authorization: Bearer TOKEN`, with the server's \
             {TOKEN_VARIABLE}{alternatives}"
        )))
    }
}

pub(crate) struct TokenAuthenticator {
    expected_digest: blake3::Hash,
    /// `None` if the operator configured a token.
    generated_token: Option<String>,
    default_role: Role,
}

impl TokenAuthenticator {
    /// Generates a token if `configured_token` is `None`.
    pub fn new(configured_token: Option<String>, are_solutions_public: bool) -> Self {
        let is_generated = configured_token.is_none();
        let token = configured_token.unwrap_or_else(|| format!("{:032x}", rand::random::<u128>()));
        Self {
            expected_digest: blake3::hash(token.as_bytes()),
            generated_token: is_generated.then_some(token),
            default_role: if are_solutions_public { Role::SolutionReader } else { Role::Anonymous },
        }
    }

    pub fn generated_token(&self) -> Option<&str> {
        self.generated_token.as_deref()
    }

    /// Returns a key for `purpose` that only holders of the token can compute.
    pub fn derive_key(&self, purpose: &str) -> [u8; blake3::KEY_LEN] {
        blake3::derive_key(purpose, self.expected_digest.as_bytes())
    }

    pub fn authenticate_request(&self, headers: &HeaderMap) -> Role {
        // `blake3::Hash` compares in constant time.
        if hash_bearer_token(headers) != Some(self.expected_digest) {
            self.default_role
        } else if self.generated_token.is_some() {
            Role::GeneratedTokenHolder
        } else {
            Role::Operator
        }
    }
}

fn hash_bearer_token(headers: &HeaderMap) -> Option<blake3::Hash> {
    let (scheme, token) = headers.get(header::AUTHORIZATION)?.to_str().ok()?.split_once(' ')?;
    scheme.eq_ignore_ascii_case("bearer").then(|| blake3::hash(token.trim().as_bytes()))
}
