use std::sync::{Arc, OnceLock};

use appsec_gym_core::{Environment, ResetOptions};
use appsec_gym_registry::Schemas;
use axum::extract::State;

use crate::api_error::Result;
use crate::session::SessionStore;
use crate::state::ServerState;

const ROOT_DESCRIPTION: &str = "Reinforcement-learning environments for defensive application security.";

/// The extractor that gives a handler its [`MountPoint`].
pub(crate) type MountState = State<Arc<MountPoint>>;

/// The API at one path prefix: the root, an environment's name, or an episode URL.
pub(crate) struct MountPoint {
    pub state: Arc<ServerState>,
    pub sessions: Arc<SessionStore>,
    /// `None` at the root.
    pub environment: Option<Arc<dyn Environment>>,
    pub default_options: ResetOptions,
    /// Whether the prefix is an episode URL, whose path parameter is a session id.
    pub is_episode_url: bool,
    schemas: OnceLock<Result<Schemas>>,
}

impl MountPoint {
    pub fn new(sessions: &Arc<SessionStore>, environment: Option<&Arc<dyn Environment>>) -> Self {
        let default_options = environment.map(|environment| ResetOptions::for_task(environment.name()));
        Self {
            state: Arc::clone(&sessions.state),
            sessions: Arc::clone(sessions),
            environment: environment.cloned(),
            default_options: default_options.unwrap_or_default(),
            is_episode_url: false,
            schemas: OnceLock::new(),
        }
    }

    pub fn for_episode_urls(sessions: &Arc<SessionStore>) -> Self {
        Self { is_episode_url: true, ..Self::new(sessions, None) }
    }

    /// Returns the mount's environment, or all environments at the root.
    pub fn environments(&self) -> &[Arc<dyn Environment>] {
        self.environment.as_ref().map_or(self.state.gym.environments(), std::slice::from_ref)
    }

    /// Returns the schemas of [`environments`](Self::environments), which are generated on first use.
    pub fn get_schemas(&self) -> Result<&Schemas> {
        let generate_schemas = || Ok(self.state.gym.generate_schemas(self.environments())?);
        self.schemas.get_or_init(generate_schemas).as_ref().map_err(Clone::clone)
    }

    pub fn name(&self) -> &'static str {
        self.environment.as_ref().map_or("appsec-gym", |environment| environment.name())
    }

    pub fn description(&self) -> &'static str {
        self.environment.as_ref().map_or(ROOT_DESCRIPTION, |environment| environment.description())
    }
}
