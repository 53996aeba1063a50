//! Which file holds which part of an app. It depends on the resources alone, never on a bug.

use appsec_gym_core::Rng;
use appsec_gym_sandbox::Framework;

use crate::chance::Chance;
use crate::policy::{Policy, USERS};
use crate::program::Module;

pub(crate) const CLIENT_PATH: &str = "static/buttons.js";

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Shape {
    /// One file of routes for the only resource.
    Tiny,
    /// `invoices.py` beside `access.py`.
    Flat,
    /// `routes/invoices.py`, with one `access.py`.
    RoutesFolder,
    /// `routes/invoices.py` and `access/invoices.py`.
    ByLayer,
    /// `invoices/routes.py` and `invoices/access.py`.
    ByFeature,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Layout {
    pub framework: Framework,
    shape: Shape,
    auth: &'static str,
    access: &'static str,
    serializers: &'static str,
    routes: &'static str,
    /// A second way to write handlers: `async def`, `Annotated`, or named Express handlers.
    pub modern: bool,
}

impl Layout {
    pub fn draw(rng: &mut Rng, framework: Framework, difficulty: u8) -> Self {
        let usual = if framework == Framework::Django { "views" } else { "routes" };
        Self {
            framework,
            shape: match difficulty {
                0 => Shape::Tiny,
                1 => rng.pick(&[Shape::Flat, Shape::RoutesFolder]),
                _ => rng.pick(&[Shape::ByLayer, Shape::ByFeature]),
            },
            auth: rng.pick(&["auth", "security", "identity"]),
            access: rng.pick(&["access", "permissions", "policies"]),
            serializers: rng.pick(&["serializers", "presenters"]),
            routes: rng.pick(&[usual, usual, "api", "handlers"]),
            modern: difficulty > 0 && rng.one_in(2),
        }
    }

    /// The folder of the app's own code, and its files' ending.
    pub fn language(self) -> (&'static str, &'static str) {
        if self.framework == Framework::Express { ("src", ".js") } else { ("app", ".py") }
    }

    fn file(self, stem: &str) -> String {
        let (folder, extension) = self.language();
        format!("{folder}/{stem}{extension}")
    }

    pub fn path(self, module: &Module) -> String {
        let (layer, table) = match module {
            Module::Auth => return self.file(self.auth),
            Module::Client => return CLIENT_PATH.to_owned(),
            Module::Access(table) => (self.access, table),
            Module::Serializers(table) => (self.serializers, table),
            Module::Routes(table) => (self.routes, table),
        };
        let table = if table == USERS { "account" } else { table };
        self.file(&match (self.shape, matches!(module, Module::Routes(_))) {
            (Shape::Tiny, true) if table != "account" => "api".to_owned(),
            (Shape::Tiny | Shape::Flat, true) => table.to_owned(),
            (Shape::RoutesFolder, true) | (Shape::ByLayer, _) => format!("{layer}/{table}"),
            (Shape::ByFeature, _) => format!("{table}/{layer}"),
            (_, false) => layer.to_owned(),
        })
    }

    /// The smallest apps never wrap a condition, so that one edit of one line can fix it.
    pub fn width(self) -> usize {
        if self.shape == Shape::Tiny { 200 } else { 100 }
    }

    /// The file that mounts the routes.
    pub fn entry(self) -> String {
        match self.framework {
            Framework::FastApi => self.file("main"),
            Framework::Express => self.file("app"),
            Framework::Django => "config/urls.py".to_owned(),
        }
    }

    pub fn store(self) -> String {
        self.file("store")
    }

    pub fn support(self) -> String {
        self.file("support")
    }

    pub fn tests(self) -> &'static str {
        if self.framework == Framework::Express { "tests/visible.test.js" } else { "tests/test_visible.py" }
    }

    /// The files that an agent may change, sorted. This is quick, and prints nothing.
    pub fn editable(self, policy: &Policy) -> Vec<String> {
        let parts = policy.resources.iter().flat_map(|resource| {
            [Module::Access, Module::Serializers, Module::Routes].map(|module| module(resource.table.clone()))
        });
        let modules = parts.chain([Module::Auth, Module::Client, Module::Routes(USERS.to_owned())]);
        let settings = (self.framework == Framework::Django).then(|| "config/settings.py".to_owned());
        let mut paths: Vec<String> = modules
            .map(|module| self.path(&module))
            .chain([self.entry(), self.support()])
            .chain(settings)
            .collect();
        paths.sort();
        paths.dedup();
        paths
    }
}
