//! Prints a program as a FastAPI, Express or Django project.

mod code;
mod layout;
mod routes;
mod templates;

use std::collections::{BTreeMap, HashSet};

use appsec_gym_sandbox::Framework;
use itertools::Itertools;
use serde_json::Value;

use code::Code;
pub(crate) use layout::{CLIENT_PATH, Layout};

use crate::policy::Policy;
use crate::program::{Helper, Module, Program};

/// Text by path.
pub(crate) type Files = BTreeMap<String, String>;

pub(crate) struct Printer<'a> {
    pub policy: &'a Policy,
    pub program: &'a Program,
    pub layout: Layout,
}

const PYTHON_LIBRARY_NAMES: [(&str, &str); 11] = [
    ("functools", "wraps"),
    ("typing", "Annotated"),
    ("django.http", "JsonResponse"),
    ("django.urls", "path"),
    ("fastapi", "APIRouter"),
    ("fastapi", "Depends"),
    ("fastapi", "HTTPException"),
    ("fastapi", "Request"),
    ("fastapi.responses", "JSONResponse"),
    ("app", "store"),
    ("app.support", "error"),
];
const SUPPORT_NAMES: [&str; 5] = ["bearer_token", "methods", "outranks", "pick", "read_json"];
const GATE_NAMES: [&str; 5] =
    ["CurrentUser", "current_user", "login_required", "require_role", "require_user"];

fn module_name(path: &str) -> String {
    path.trim_end_matches(".py").replace('/', ".")
}

/// What `from` passes to `require` to get `to`. Both lie under `src`.
fn relative(from: &str, to: &str) -> String {
    let (folder, _) = from.rsplit_once('/').unwrap_or_default();
    let to = to.trim_end_matches(".js");
    match to.strip_prefix(folder).filter(|rest| rest.starts_with('/')) {
        Some(rest) => format!(".{rest}"),
        None => format!("..{}", to.trim_start_matches("src")),
    }
}

impl Printer<'_> {
    fn code(&self) -> Code<'_> {
        Code {
            program: self.program,
            python: self.layout.framework != Framework::Express,
            answering: None,
            width: self.layout.width(),
        }
    }

    fn template(&self, name: &str) -> &'static str {
        templates::template(self.layout.framework, name)
    }

    /// The files that an agent may change.
    pub fn sources(&self) -> Files {
        let roles = self.code().literal(&self.policy.domain.roles.as_slice().into());
        let mut files = Files::from([
            (self.layout.entry(), self.entry()),
            (self.layout.support(), self.template("support").replace("__ROLES__", &roles)),
            (CLIENT_PATH.to_owned(), self.client()),
        ]);
        if self.layout.framework == Framework::Django {
            files.insert("config/settings.py".to_owned(), self.template("settings").to_owned());
        }
        // In the order of first use, a helper's place would show which routes do without it.
        let homes = self
            .program
            .helpers
            .iter()
            .sorted_by_key(|helper| (&helper.module, &helper.name))
            .map(|helper| (self.layout.path(&helper.module), helper))
            .collect_vec();
        for path in self.layout.editable(self.policy) {
            files.entry(path).or_insert_with_key(|path| self.module(path, &homes));
        }
        files
    }

    /// The store, which stands for a database and is read-only.
    pub fn store(&self) -> String {
        let code = self.code();
        let defaults = self.policy.resources.iter().map(|resource| {
            let (indent, defaults) =
                (if code.python { "    " } else { "  " }, code.literal(&resource.defaults().into()));
            format!("{indent}{}: {defaults},\n", code.quoted(&resource.table))
        });
        self.template("store").replace("__DEFAULTS__\n", &defaults.collect::<String>())
    }

    /// A test file for cases of the form `[method, path, token, body, status class]`.
    pub fn tests(&self, cases: &[Value]) -> String {
        let code = self.code();
        let indent = if code.python { "    " } else { "  " };
        let cases: String = cases.iter().map(|case| format!("{indent}{},\n", code.literal(case))).collect();
        self.template("tests").replace("__CASES__\n", &cases)
    }

    /// What a project needs on disk besides its sources.
    pub fn scaffolding(&self) -> Files {
        templates::scaffolding(self.layout.framework)
    }

    pub fn helper(&self, helper: &Helper) -> String {
        self.code().function(helper)
    }

    fn client(&self) -> String {
        let code = Code { python: false, ..self.code() };
        let buttons = self.program.helpers.iter().filter(|helper| helper.module == Module::Client);
        let functions: String = buttons.map(|helper| format!("\nexport {}", code.function(helper))).collect();
        format!("// Runs in the browser, and decides which buttons a page shows.\n{functions}")
    }

    fn module(&self, path: &str, homes: &[(String, &Helper)]) -> String {
        let code = self.code();
        let own = homes.iter().filter(|(home, _)| home == path).map(|(_, helper)| *helper);
        let (tabled, functions): (Vec<_>, Vec<_>) = own.partition(|helper| helper.entry.is_some());
        let mut blocks = Vec::new();
        let mut exported = Vec::new();
        for name in tabled.iter().map(|helper| self.exported_name(helper)).unique() {
            let entries =
                tabled.iter().copied().filter(|helper| self.exported_name(helper) == name).collect_vec();
            blocks.push(code.table(&name, &entries));
            exported.push(name);
        }
        blocks.extend(functions.iter().map(|helper| code.function(helper)));
        exported.extend(functions.iter().map(|helper| self.exported_name(helper)));
        let tables = self.policy.endpoints.iter().map(|endpoint| &endpoint.resource.table).unique();
        for table in tables.filter(|table| self.layout.path(&Module::Routes((*table).clone())) == path) {
            blocks.extend(self.routes(table));
        }
        if path == self.layout.path(&Module::Auth) {
            blocks.push(self.template("gates").to_owned());
            if self.layout.framework == Framework::FastApi && self.layout.modern {
                blocks.push("CurrentUser = Annotated[dict, Depends(current_user)]\n".to_owned());
            }
            exported.extend(["requireRole", "requireUser"].map(str::to_owned));
        }
        if !code.python && !exported.is_empty() {
            blocks.push(format!("module.exports = {{ {} }};\n", exported.join(", ")));
        }
        let gap = if code.python { "\n\n" } else { "\n" };
        let body = blocks.join(gap);
        match self.imports(path, &body, homes) {
            imports if imports.is_empty() => body,
            imports => format!("{imports}{gap}{body}"),
        }
    }

    fn exported_name(&self, helper: &Helper) -> String {
        helper.entry.as_ref().map_or_else(|| self.code().name(&helper.name), |(table, _)| table.clone())
    }

    /// The import lines for the names that `body` uses.
    fn imports(&self, path: &str, body: &str, homes: &[(String, &Helper)]) -> String {
        let code = self.code();
        let words: HashSet<&str> =
            body.split(|letter: char| !letter.is_ascii_alphanumeric() && letter != '_').collect();
        let (support, auth) = (self.layout.support(), self.layout.path(&Module::Auth));
        let offered = (SUPPORT_NAMES.iter().map(|name| (&support, code.name(name))))
            .chain(GATE_NAMES.iter().map(|name| (&auth, code.name(name))))
            .chain(homes.iter().map(|(home, helper)| (home, self.exported_name(helper))));
        let used = offered.filter(|(home, name)| *home != path && words.contains(name.as_str()));
        let mut names_by_module: BTreeMap<(bool, String), Vec<String>> = BTreeMap::new();
        let mut add = |module: String, name: String| {
            names_by_module.entry((module.starts_with("app"), module)).or_default().push(name)
        };
        used.unique().for_each(|(home, name)| {
            add(if code.python { module_name(home) } else { relative(path, home) }, name)
        });
        if code.python {
            let library = PYTHON_LIBRARY_NAMES.iter().filter(|(_, name)| words.contains(name));
            library.for_each(|(module, name)| add((*module).to_owned(), (*name).to_owned()));
        }
        let mut groups = Vec::new();
        for (_, modules) in &names_by_module.into_iter().chunk_by(|((own, _), _)| *own) {
            let line = |((_, module), names): ((bool, String), Vec<String>)| match names
                .iter()
                .sorted()
                .join(", ")
            {
                names if code.python => format!("from {module} import {names}\n"),
                names => format!("const {{ {names} }} = require('{module}');\n"),
            };
            groups.push(modules.map(line).collect::<String>());
        }
        let whole = [("express", "express".to_owned()), ("store", relative(path, &self.layout.store()))];
        let whole = whole.iter().filter(|(name, _)| !code.python && words.contains(name));
        whole.map(|(name, module)| format!("const {name} = require('{module}');\n")).collect::<String>()
            + &groups.join("\n")
    }
}
