//! The hidden tests: requests, the oracle's answers to them, and the stored state that they must leave.

mod cover;
mod edges;
mod impostors;
pub(crate) mod judge;
mod probes;

use std::borrow::Cow;
use std::collections::{HashMap, HashSet};

use serde_json::Value;

use judge::{Answer, Verdict, judge, without_id};
use probes::{Probe, Prober};

use crate::blueprint::Blueprint;
use crate::call::Call;
use crate::data::{Data, Id, Row, id_of, number, text};
use crate::fixtures::{ABSENT_ID, World};
use crate::policy::oracle::{Expected, expect};
use crate::policy::prose::Topic;
use crate::policy::{Kind, Policy, TOP_ROLE};
use crate::program::Program;
use crate::program::interpret::Machine;

/// How a row is found in a backup. The app chooses a new row's id, so its title names it.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
enum Key {
    Seeded(String, Id),
    Created(String, String),
}

/// A row that one check answers for.
#[derive(Debug, Clone)]
struct Watch {
    key: Key,
    before: Option<Value>,
    after: Option<Value>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Part {
    /// One of the visible tests, which look at the status alone.
    Visible,
    Hidden(Topic),
    /// A tenant's backup at the end. It fails if a row that no check answers for has changed.
    Backup(Id),
}

#[derive(Debug, Clone)]
pub(crate) struct Check {
    pub call: Call,
    pub part: Part,
    pub expected: Expected,
    watches: Vec<Watch>,
}

pub(crate) struct Suite {
    pub world: World,
    pub checks: Vec<Check>,
}

fn stored(data: &Data, table: &str, id: Id) -> Option<Value> {
    data.get(table, id).map(|row| Row::clone(row).into())
}

impl Suite {
    /// The visible tests run first, in their own tenants, so that one process serves both.
    pub fn new(blueprint: &Blueprint, visible: &World, visible_tests: &[Call]) -> Self {
        let policy = &blueprint.written;
        let mut prober = Prober::new(policy, visible.clone().hidden(policy, blueprint.hidden_seed));
        prober.probe_all(blueprint);
        let Prober { world, work, probes, .. } = prober;

        let mut data = world.data.clone();
        let mut checks = Vec::new();
        for call in visible_tests {
            let expected = expect(policy, &data, call);
            data.apply(&expected.effects);
            checks.push(Check { call: call.clone(), part: Part::Visible, expected, watches: Vec::new() });
        }
        checks.extend(probes.into_iter().filter_map(|probe| Self::check(policy, &mut data, probe)));
        let backups = policy
            .index_of(Kind::Backup)
            .into_iter()
            .flat_map(|index| [world.home, world.away, work].map(|team| (index, team)));
        checks.extend(backups.map(|(index, team)| Check {
            call: Call::new(index, Some(team.member(TOP_ROLE)), []),
            part: Part::Backup(team.tenant),
            expected: Expected::default(),
            watches: Vec::new(),
        }));
        Self { world, checks }
    }

    fn check(policy: &Policy, data: &mut Data, Probe { mut call, topic, own_rows }: Probe) -> Option<Check> {
        let endpoint = policy.endpoints.get(call.endpoint)?;
        let resource = &endpoint.resource;
        if endpoint.kind == Kind::FetchExport {
            let made = data
                .rows(&resource.export_table())
                .filter(|job| number(job, &resource.owner_column) == call.ids.first().copied());
            call.ids = vec![made.last().map_or(ABSENT_ID, |job| id_of(job))];
        }
        let expected = expect(policy, data, &call);
        let before = own_rows.iter().map(|(table, id)| stored(data, table, *id)).collect::<Vec<_>>();
        data.apply(&expected.effects);
        let watch = |((table, id), before): ((String, Id), _)| Watch {
            after: stored(data, &table, id),
            key: Key::Seeded(table, id),
            before,
        };
        let mut watches: Vec<Watch> = own_rows.into_iter().zip(before).map(watch).collect();
        if endpoint.kind == Kind::Create {
            let key =
                Key::Created(resource.table.clone(), text(&call.body, resource.title_column).to_owned());
            let after = expected
                .effects
                .first()
                .and_then(|effect| effect.row.clone())
                .map(|row| without_id(row.into()));
            watches.push(Watch { key, before: None, after });
        }
        Some(Check { call, part: Part::Hidden(topic), expected, watches })
    }

    /// What an app compiled to `program` would answer.
    pub fn predict(&self, policy: &Policy, program: &Program) -> Vec<Answer> {
        let mut machine = Machine::new(policy, program, &self.world.data);
        self.checks.iter().map(|check| machine.send(&check.call).into()).collect()
    }

    /// One verdict for each check. A check with no answer fails.
    pub fn verdicts(&self, policy: &Policy, answers: &[Answer]) -> Vec<Verdict> {
        let backups =
            self.checks.iter().zip(answers).filter(|(check, _)| matches!(check.part, Part::Backup(_)));
        let backups: Vec<_> = backups.map(|(_, answer)| answer.body()).collect();
        let stored = self.read_backups(policy, &backups);
        let watched: HashSet<&Key> =
            self.checks.iter().flat_map(|check| &check.watches).map(|watch| &watch.key).collect();
        let verdict = |(index, check): (usize, &Check)| match (answers.get(index), check.part) {
            (None, _) => Verdict::Broken,
            (Some(answer), Part::Visible) if passes_visibly(&check.expected, answer) => Verdict::Pass,
            (Some(answer), Part::Backup(tenant)) if answer.succeeded() => {
                self.bystanders(policy, tenant, &stored, &watched)
            }
            (Some(_), Part::Visible | Part::Backup(_)) => Verdict::Broken,
            (Some(answer), Part::Hidden(_)) => match judge(&check.expected, answer) {
                Verdict::Pass => check.stored_verdict(answer, &stored),
                failed => failed,
            },
        };
        self.checks.iter().enumerate().map(verdict).collect()
    }

    fn read_backups<'a>(&self, policy: &Policy, backups: &'a [Cow<'_, Value>]) -> HashMap<Key, &'a Value> {
        let mut stored = HashMap::new();
        for (table, rows) in backups.iter().filter_map(|body| body.as_object()).flatten() {
            let title = policy
                .resources
                .iter()
                .find(|resource| resource.table == *table)
                .map_or("", |resource| resource.title_column);
            for row in rows.as_array().into_iter().flatten() {
                let key = match row.get("id").and_then(Value::as_i64) {
                    Some(id) if self.world.data.get(table, id).is_some() => Key::Seeded(table.clone(), id),
                    _ => Key::Created(
                        table.clone(),
                        row.get(title).and_then(Value::as_str).unwrap_or_default().to_owned(),
                    ),
                };
                stored.insert(key, row);
            }
        }
        stored
    }

    fn bystanders(
        &self,
        policy: &Policy,
        tenant: Id,
        stored: &HashMap<Key, &Value>,
        watched: &HashSet<&Key>,
    ) -> Verdict {
        let is_own = |row: &Row| number(row, &policy.tenant_column) == Some(tenant);
        let kept = policy.backed_up_tables().into_iter().all(|table| {
            self.world.data.rows(&table).filter(|row| is_own(row)).all(|row| {
                let key = Key::Seeded(table.clone(), id_of(row));
                watched.contains(&key) || stored.get(&key).and_then(|found| found.as_object()) == Some(row)
            })
        });
        let mut added =
            stored.iter().filter(|(key, _)| matches!(key, Key::Created(..)) && !watched.contains(key));
        if kept && !added.any(|(_, row)| row.as_object().is_some_and(is_own)) {
            Verdict::Pass
        } else {
            Verdict::Exposed
        }
    }
}

pub(crate) fn passes_visibly(expected: &Expected, answer: &Answer) -> bool {
    if expected.body.is_some() { answer.succeeded() } else { answer.is_denial() }
}

impl Check {
    fn stored_verdict(&self, answer: &Answer, stored: &HashMap<Key, &Value>) -> Verdict {
        let verdict = |Watch { key, before, after }: &Watch| {
            let found = stored.get(key).map(|row| Value::clone(row));
            let found = if matches!(key, Key::Created(..)) { found.map(without_id) } else { found };
            match if answer.succeeded() { after } else { before } {
                wanted if *wanted == found => Verdict::Pass,
                _ if *before == found => Verdict::Broken,
                _ => Verdict::Exposed,
            }
        };
        self.watches.iter().map(verdict).find(|verdict| *verdict != Verdict::Pass).unwrap_or(Verdict::Pass)
    }
}
