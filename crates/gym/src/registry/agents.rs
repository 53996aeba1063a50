//! Built-in agents: those of each environment, and those that apply to any task.

use appsec_gym_core::{
    Agent, AgentKind, AgentSpec, Episode, Error, ResetOptions, ScenarioConfig, ScriptedAgent,
};

use super::Gym;

pub(crate) const SOLVER: &str = "solver";
pub(crate) const NO_OP: AgentSpec =
    AgentSpec { name: "no-op", description: "Stops without acting.", kind: AgentKind::Blind };
const REPLAY_OTHER: AgentSpec = AgentSpec {
    name: "replay-other",
    description: "Sends the solver's actions for another seed.",
    kind: AgentKind::Blind,
};
/// Selects the seed of `replay-other`. The lowest bit would select the scenario's twin, which is nearly identical.
const OTHER_SEED_MASK: u64 = 1 << 40;

impl Gym {
    pub fn list_agents(&self, task_id: &str) -> Result<Vec<AgentSpec>, Error> {
        let (environment, task) = self.find_task(Some(task_id))?;
        let mut agents = environment.agents(task_id).to_vec();
        agents.push(NO_OP);
        // A classic task has the same scenario for every seed.
        agents.extend(task.is_generated().then_some(REPLAY_OTHER));
        Ok(agents)
    }

    /// Finds the agent `name`, ignoring `-` and `_` so that `noop` and `no_op` both match.
    pub fn find_agent(&self, task_id: &str, name: &str) -> Result<AgentSpec, Error> {
        let normalize_name = |name: &str| name.replace(['-', '_'], "");
        let agents = self.list_agents(task_id)?;
        let agent = agents.iter().find(|agent| normalize_name(agent.name) == normalize_name(name));
        agent
            .copied()
            .ok_or_else(|| Error::unknown_value("agent", name, agents.iter().map(|agent| agent.name)))
    }

    /// Constructs the built-in agent `name` for the episode that `config` describes.
    pub fn create_agent(&self, name: &str, config: &ScenarioConfig) -> Result<Box<dyn Agent>, Error> {
        let task_id = &config.options.task_id;
        match self.find_agent(task_id, name)? {
            spec if spec == NO_OP => Ok(Box::new(ScriptedAgent::new(Vec::new()))),
            spec if spec == REPLAY_OTHER => {
                let other_config = config.with_seed(config.options.seed ^ OTHER_SEED_MASK);
                let trajectory =
                    self.run_agent(other_config.options.into(), SOLVER)?.take_trajectory(SOLVER)?;
                Ok(Box::new(ScriptedAgent::new(trajectory.actions().cloned().collect())))
            }
            spec => self.find_task(Some(task_id))?.0.create_agent(spec.name, config),
        }
    }

    /// Runs the built-in agent `name`, and returns the ended, recorded episode.
    pub fn run_agent(&self, options: ResetOptions, name: &str) -> Result<Episode, Error> {
        let (mut episode, first_step) = self.reset_recorded(options)?;
        let mut agent = self.create_agent(name, episode.config())?;
        episode.run_agent(first_step, agent.as_mut())?;
        Ok(episode)
    }
}
