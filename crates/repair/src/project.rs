//! A scenario's app as files, and the agent's edits to them.

use appsec_gym_sandbox::{AppBundle, SEED_PATH};
use itertools::Itertools;
use serde_json::json;

use crate::blueprint::Blueprint;
use crate::call::Call;
use crate::data::Data;
use crate::explore::visible_tests;
use crate::fixtures::World;
use crate::policy::oracle::expect;
use crate::policy::prose::{Statement, statements};
use crate::print::{CLIENT_PATH, Files};
use crate::program::Program;

pub(crate) const POLICY_PATH: &str = "POLICY.md";
pub(crate) const MAX_FILE_BYTES: usize = 64 * 1024;
pub(crate) const MAX_NEW_FILES: usize = 20;
const MAX_PATH_BYTES: usize = 120;

/// All that is made from a blueprint. Reset does not wait for it.
pub(crate) struct Project {
    pub program: Program,
    /// The editable files, as first given.
    pub original: Files,
    pub store: String,
    pub statements: Vec<Statement>,
    pub world: World,
    pub tests: Vec<Call>,
}

impl Project {
    pub fn new(blueprint: &Blueprint) -> Self {
        let program = blueprint.buggy_program();
        let printer = blueprint.printer(&program);
        let (original, store) = (printer.sources(), printer.store());
        let world = World::visible(&blueprint.written, blueprint.visible_seed);
        let tests = visible_tests(blueprint, &world);
        Self {
            original,
            store,
            statements: statements(&blueprint.written, blueprint.difficulty),
            world,
            tests,
            program,
        }
    }

    /// The files of another version of the app. The web client stays as it is, since it enforces nothing.
    pub fn version(&self, blueprint: &Blueprint, program: &Program) -> Files {
        let mut files = blueprint.sources(program);
        files.extend(self.original.get(CLIENT_PATH).map(|client| (CLIENT_PATH.to_owned(), client.clone())));
        files
    }

    pub fn solution(&self, blueprint: &Blueprint) -> Files {
        self.version(blueprint, &blueprint.correct_program())
    }

    /// The entries of `files` that are new or changed.
    pub fn changes<'a>(&'a self, files: &'a Files) -> impl Iterator<Item = (&'a String, &'a String)> {
        files.iter().filter(|(path, text)| self.original.get(*path) != Some(text))
    }

    /// Lines added plus lines removed, whatever their order or indentation.
    pub fn lines_changed(&self, files: &Files) -> usize {
        let lines = |text: &'_ str| {
            text.lines().map(str::trim).filter(|line| !line.is_empty()).map(str::to_owned).counts()
        };
        let distance = |(path, text): (&String, &String)| {
            let (before, after) = (lines(self.original.get(path).map_or("", String::as_str)), lines(text));
            let count = |line| before.get(line).unwrap_or(&0).abs_diff(*after.get(line).unwrap_or(&0));
            before.keys().chain(after.keys()).unique().map(count).sum::<usize>()
        };
        self.changes(files).map(distance).sum()
    }

    pub fn app(&self, blueprint: &Blueprint, files: &Files, data: &Data) -> AppBundle {
        let mut sources = files.clone();
        sources.insert(blueprint.layout.store(), self.store.clone());
        AppBundle { framework: blueprint.layout.framework, sources, seed: data.to_seed() }
    }

    pub fn policy_file(&self) -> String {
        format!("# Access policy\n\n{}\n", self.statements.iter().format("\n\n"))
    }

    pub fn read_only(&self, blueprint: &Blueprint) -> Files {
        let policy = &blueprint.written;
        let case = |call: &Call| {
            let (method, path) = call.line(policy);
            let body = (!matches!(method, "GET" | "DELETE")).then_some(&call.body);
            json!([method, path, call.token(&self.world.data), body, self.must_succeed(blueprint, call)])
        };
        let tests = blueprint.printer(&self.program).tests(&self.tests.iter().map(case).collect_vec());
        let texts = [self.policy_file(), self.store.clone(), self.world.data.to_seed(), tests];
        read_only_paths(blueprint).into_iter().zip(texts).collect()
    }

    /// Whether a visible test expects success, rather than a refusal.
    pub fn must_succeed(&self, blueprint: &Blueprint, test: &Call) -> bool {
        test.caller.is_some() || expect(&blueprint.written, &self.world.data, test).body.is_some()
    }
}

pub(crate) fn read_only_paths(blueprint: &Blueprint) -> [String; 4] {
    [
        POLICY_PATH.to_owned(),
        blueprint.layout.store(),
        SEED_PATH.to_owned(),
        blueprint.layout.tests().to_owned(),
    ]
}

/// Whether a file may be created at `path`: source code, beside the app's own.
pub(crate) fn may_create(blueprint: &Blueprint, path: &str) -> bool {
    let (folder, extension) = blueprint.layout.language();
    let stem = path.strip_prefix(folder).and_then(|rest| rest.strip_prefix('/')?.strip_suffix(extension));
    let is_name = |name: &str| {
        !name.is_empty() && name.chars().all(|letter| letter.is_ascii_alphanumeric() || "_-".contains(letter))
    };
    path.len() <= MAX_PATH_BYTES && stem.is_some_and(|stem| stem.split('/').all(is_name))
}
