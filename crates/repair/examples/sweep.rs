//! Runs the correct, buggy and derived apps of a grid of scenarios, and exits 1 if any misbehaves.
//!
//! `sweep every|sample|none FAMILIES SEEDS DIFFICULTY...` takes the first FAMILIES families, in every framework. The first
//! argument says which apps are run; see [`Runs`].

use std::collections::HashSet;
use std::error::Error;
use std::process::ExitCode;

use appsec_gym_core::{Environment, EnvironmentOptions, EpisodeOptions, ScenarioConfig, Split};
use appsec_gym_repair::{FAMILIES, RepairEnvironment, Runs, examine};
use appsec_gym_sandbox::Framework;
use itertools::iproduct;

fn main() -> Result<ExitCode, Box<dyn Error>> {
    let usage = "usage: sweep every|sample|none FAMILIES SEEDS DIFFICULTY...";
    let mut arguments = std::env::args().skip(1);
    let runs: Runs = arguments.next().and_then(|runs| runs.parse().ok()).ok_or(usage)?;
    let numbers: Vec<u8> = arguments.map(|argument| argument.parse()).collect::<Result<_, _>>()?;
    let [families, seeds, difficulties @ ..] = numbers.as_slice() else { return Err(usage.into()) };
    let grid = iproduct!(FAMILIES.iter().take((*families).into()), Framework::ALL, 0..*seeds, difficulties);
    let setups: Vec<ScenarioConfig> = grid
        .map(|(family, framework, seed, difficulty)| EpisodeOptions {
            task_id: "repair".to_owned(),
            seed: seed.into(),
            split: if family.held_out { Split::Test } else { Split::Train },
            difficulty: *difficulty,
            reward: None,
            max_steps: 1,
            environment_options: EnvironmentOptions::from_iter([
                ("framework", framework.name()),
                ("family", family.name),
            ]),
        })
        .map(|options| ScenarioConfig::new(options, None))
        .collect();
    let structure =
        |setup| RepairEnvironment.create_scenario(setup).map(|scenario| scenario.view().metadata().structure);
    let structures: HashSet<String> = setups.iter().map(structure).collect::<Result<_, _>>()?;
    if runs == Runs::None {
        println!("no app is run: every figure is the interpreter's");
    }
    println!("distinct structures: {} of {}", structures.len(), setups.len());
    let findings = examine(&setups, runs)?;
    for finding in &findings {
        println!("{}: {}", finding.rule, finding.measured);
    }
    Ok(if findings.iter().all(|finding| finding.passed) { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
