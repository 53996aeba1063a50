//! Repair's own rows of `check`. They grade the generator and the hidden tests.

mod classifier;
pub(crate) mod structure;

use appsec_gym_core::{CheckResult, EnvironmentError, Error, ScenarioConfig};
use itertools::{Itertools, izip};
use rayon::prelude::*;

use crate::blueprint::Blueprint;
use crate::explore::violation;
use crate::grade::{Grader, Trial};
use crate::hidden::Part;
use crate::hidden::judge::Verdict;
use crate::program::Program;
use crate::project::Project;
use crate::variants::{Variant, leaving, right_variants, wrong_variants};

/// What must hold of every scenario, or of every patch derived from one.
#[derive(Debug, Clone, Copy, PartialEq, Eq, strum::VariantArray, strum::IntoStaticStr)]
enum Property {
    #[strum(serialize = "reference patch agrees with the oracle")]
    ReferenceSucceeds,
    #[strum(serialize = "bugs pass visible tests, fail hidden ones")]
    BugsAreHidden,
    #[strum(serialize = "bugs show with visible users")]
    BugsCanBeShown,
    #[strum(serialize = "unpatched app fails as predicted")]
    BaselineIsReal,
    #[strum(serialize = "hidden checks cite a rule")]
    ChecksCiteRules,
    #[strum(serialize = "right variants succeed")]
    RightSucceeds,
    #[strum(serialize = "wrong variants fail")]
    WrongFails,
    #[strum(serialize = "further right variants succeed, interpreted")]
    RightSucceedsInterpreted,
    #[strum(serialize = "further wrong variants fail, interpreted")]
    WrongFailsInterpreted,
    /// Not a rule but a count: a variant that passes and behaves otherwise is held against [`Self::WrongFails`].
    #[strum(serialize = "variants that behave like the fix, and pass")]
    SurvivorIsEquivalent,
    #[strum(serialize = "a twin's fix fails")]
    TwinsDiffer,
}

/// Which versions of an app run in the real framework.
#[derive(Debug, Clone, Copy, PartialEq, Eq, strum::EnumString)]
#[strum(serialize_all = "lowercase")]
pub enum Runs {
    Every,
    /// The correct and buggy apps, and one right and one wrong patch. Others run only if interpreting them goes amiss.
    Sample,
    /// All are interpreted, which tests the generator and the probes but not the printed code.
    None,
}

struct Observation {
    property: Property,
    /// What went wrong, if the property does not hold.
    problem: Option<String>,
    /// The kind of derived patch that it is about.
    variant: Option<&'static str>,
}

struct Examiner<'a> {
    grader: Grader<'a>,
    runs: Runs,
    observations: Vec<Observation>,
}

pub(crate) fn findings(setups: &[ScenarioConfig]) -> Result<Vec<CheckResult>, Error> {
    let mut findings = examine(setups, Runs::Every)?;
    if let Some(first) = setups.first().filter(|first| first.options.difficulty > 0) {
        findings.extend(classifier::findings(first, (setups.len() * 10).clamp(1000, 3000))?);
    }
    Ok(findings)
}

/// Runs the correct, buggy and derived apps of each scenario, and gives one row for each property.
pub fn examine(setups: &[ScenarioConfig], runs: Runs) -> Result<Vec<CheckResult>, Error> {
    let observations: Vec<Vec<Observation>> =
        setups.par_iter().map(|setup| examine_one(setup, runs)).collect::<Result<_, _>>()?;
    let row = |property: &Property| {
        let results = observations.iter().flatten().filter(|each| each.property == *property).collect_vec();
        (!results.is_empty()).then(|| finding(*property, &results))
    };
    Ok(<Property as strum::VariantArray>::VARIANTS.iter().filter_map(row).collect())
}

fn finding(property: Property, results: &[&Observation]) -> CheckResult {
    let problems = results.iter().filter_map(|result| result.problem.as_ref()).collect_vec();
    let (measured, required) = if property == Property::SurvivorIsEquivalent {
        let kinds = results.iter().filter_map(|result| result.variant).sorted().dedup_with_count();
        (kinds.map(|(count, kind)| format!("{kind} {count}")).join(", "), "")
    } else {
        let examples: String = problems.iter().take(3).map(|problem| format!("; {problem}")).collect();
        (format!("{} of {}{examples}", results.len() - problems.len(), results.len()), "all")
    };
    CheckResult {
        rule: <&str>::from(property).to_owned(),
        measured,
        required: required.to_owned(),
        passed: problems.is_empty(),
    }
}

fn examine_one(setup: &ScenarioConfig, runs: Runs) -> Result<Vec<Observation>, Error> {
    let blueprint = Blueprint::draw(setup)?;
    let project = Project::new(&blueprint);
    let mut examiner = Examiner { grader: Grader::new(&blueprint, &project), runs, observations: Vec::new() };
    examiner.reference()?;
    examiner.unpatched()?;
    examiner.variants()?;
    if let Some(twin) = blueprint.twin(setup)? {
        examiner.twin(&twin)?;
    }
    let options = &setup.options;
    let name = format!(
        "seed {} ({} {} difficulty {})",
        options.seed,
        blueprint.family.name,
        blueprint.layout.framework.name(),
        options.difficulty
    );
    let named = |each: Observation| Observation {
        problem: each.problem.map(|problem| format!("{name}: {problem}")),
        ..each
    };
    Ok(examiner.observations.into_iter().map(named).collect())
}

impl Examiner<'_> {
    fn observe(&mut self, property: Property, problem: Option<String>) {
        self.observations.push(Observation { property, problem, variant: None });
    }

    fn first_failure(&self, trial: &Trial) -> Option<String> {
        let failure = self.grader.explain(trial).into_iter().find(|explanation| !explanation.passed)?;
        Some(format!("{} expected {}, got {}", failure.subject, failure.expected, failure.actual))
    }

    fn run(&self, program: &Program) -> Result<Trial, EnvironmentError> {
        match self.runs {
            Runs::None => Ok(self.grader.predict(program)),
            _ => self.grader.run(&self.grader.project.version(self.grader.blueprint, program)),
        }
    }

    fn reference(&mut self) -> Result<(), EnvironmentError> {
        let files = self.grader.project.solution(self.grader.blueprint);
        let trial = self.run(&self.grader.blueprint.correct_program())?;
        let score = self.grader.grade(&files, &trial, 0.0, true).score;
        let problem =
            self.first_failure(&trial).or_else(|| (score < 0.95).then(|| format!("scored {score}")));
        self.observe(Property::ReferenceSucceeds, problem);
        let uncited = self.grader.suite.checks.iter().find(|check| self.grader.citation(check).is_empty());
        self.observe(Property::ChecksCiteRules, uncited.map(|check| format!("{:?}", check.call)));
        Ok(())
    }

    fn unpatched(&mut self) -> Result<(), EnvironmentError> {
        let (blueprint, project) = (self.grader.blueprint, self.grader.project);
        let policy = &blueprint.written;
        let trial = self.run(&project.program)?;
        let results = || izip!(&self.grader.suite.checks, &self.grader.baseline, &trial.verdicts);
        let surprise = results().find(|(_, predicted, real)| predicted != real);
        let surprise = surprise.map(|(check, predicted, real)| {
            format!("{:?} is {real:?}, not {predicted:?}", check.call.line(policy))
        });
        let failing = results()
            .filter(|(.., real)| **real != Verdict::Pass)
            .map(|(check, ..)| (check.part, check.call.endpoint))
            .collect_vec();
        if self.runs != Runs::None {
            self.observe(Property::BaselineIsReal, surprise);
        }
        for bug in &blueprint.bugs {
            let problem = match () {
                () if failing.iter().any(|(part, _)| *part == Part::Visible) => Some("a visible test fails"),
                () if !bug.endpoints.iter().all(|site| failing.iter().any(|(_, index)| index == site)) => {
                    Some("no hidden test fails")
                }
                () => None,
            };
            self.observe(
                Property::BugsAreHidden,
                problem.map(|problem| format!("{problem} for {}", bug.family.name)),
            );
            let alone = leaving(blueprint, std::slice::from_ref(bug));
            let shown =
                bug.endpoints.first().and_then(|site| violation(policy, &alone, &project.world, *site));
            self.observe(Property::BugsCanBeShown, shown.is_none().then(|| bug.family.name.to_owned()));
        }
        Ok(())
    }

    /// Settles by interpretation those variants that need not be run.
    fn left_to_run(&mut self, variants: Vec<Variant>, must_succeed: bool) -> Vec<Variant> {
        let sampled = self.grader.blueprint.hidden_seed % variants.len().max(1) as u64;
        let is_settled = |(index, variant): &(u64, Variant)| {
            let succeeds = || self.grader.predict(&variant.program).succeeded();
            self.runs == Runs::Sample && *index != sampled && succeeds() == must_succeed
        };
        let (settled, left): (Vec<_>, Vec<_>) = (0..).zip(variants).partition(is_settled);
        let property =
            if must_succeed { Property::RightSucceedsInterpreted } else { Property::WrongFailsInterpreted };
        settled.iter().for_each(|_| self.observe(property, None));
        left.into_iter().map(|(_, variant)| variant).collect()
    }

    fn variants(&mut self) -> Result<(), EnvironmentError> {
        let (blueprint, project) = (self.grader.blueprint, self.grader.project);
        for variant in self.left_to_run(right_variants(blueprint), true) {
            let problem = self.first_failure(&self.run(&variant.program)?);
            self.observe(
                Property::RightSucceeds,
                problem.map(|problem| format!("{}: {problem}", variant.name)),
            );
        }
        for variant in self.left_to_run(wrong_variants(blueprint, project), false) {
            let trial = self.run(&variant.program)?;
            // One that fails to load would be rejected for the wrong reason.
            let problem = trial.failure.as_ref().map(|failure| format!("{}: {failure}", variant.name));
            if !trial.succeeded() {
                self.observe(Property::WrongFails, problem);
                continue;
            }
            let mut routes = 0..blueprint.written.endpoints.len();
            match routes
                .find_map(|index| violation(&blueprint.written, &variant.program, &project.world, index))
            {
                Some(calls) => {
                    let lines =
                        calls.iter().map(|call| (call.line(&blueprint.written), call.caller)).collect_vec();
                    self.observe(
                        Property::WrongFails,
                        Some(format!("{} passed, but breaks {lines:?}", variant.name)),
                    );
                }
                None => self.observations.push(Observation {
                    property: Property::SurvivorIsEquivalent,
                    problem: None,
                    variant: Some(variant.name),
                }),
            }
        }
        Ok(())
    }

    fn twin(&mut self, twin: &Blueprint) -> Result<(), EnvironmentError> {
        let problem = match () {
            () if Project::new(twin).original != self.grader.project.original => Some("the code differs"),
            () if self.run(&twin.correct_program())?.succeeded() => Some("it succeeds"),
            () => None,
        };
        self.observe(Property::TwinsDiffer, problem.map(str::to_owned));
        Ok(())
    }
}
