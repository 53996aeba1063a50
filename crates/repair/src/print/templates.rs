//! The parts of a project that are the same in every scenario. `__NAME__` marks what the printer fills in.

use std::collections::BTreeMap;

use appsec_gym_sandbox::{Framework, list_pinned_packages};
use serde_json::json;

pub(super) fn template(framework: Framework, name: &str) -> &'static str {
    use Framework::{Django, Express, FastApi};
    match (framework, name) {
        (FastApi, "entry") => include_str!("templates/fastapi/entry.txt"),
        (FastApi, "gates") => include_str!("templates/fastapi/gates.txt"),
        (FastApi, "support") => include_str!("templates/support.py.txt"),
        (FastApi, "tests") => include_str!("templates/fastapi/tests.txt"),
        (Django, "entry") => include_str!("templates/django/entry.txt"),
        (Django, "gates") => include_str!("templates/django/gates.txt"),
        (Django, "settings") => include_str!("templates/django/settings.txt"),
        (Django, "support") => concat!(
            "import json\n\nfrom django.core.exceptions import BadRequest\nfrom django.http import JsonResponse\n\n",
            include_str!("templates/support.py.txt"),
            include_str!("templates/django/support.txt"),
        ),
        (Django, "tests") => include_str!("templates/django/tests.txt"),
        (FastApi | Django, _) => include_str!("templates/store.py.txt"),
        (Express, "entry") => include_str!("templates/express/entry.txt"),
        (Express, "gates") => include_str!("templates/express/gates.txt"),
        (Express, "support") => include_str!("templates/express/support.txt"),
        (Express, "tests") => include_str!("templates/express/tests.txt"),
        (Express, _) => include_str!("templates/express/store.txt"),
    }
}

pub(super) fn scaffolding(framework: Framework) -> BTreeMap<String, String> {
    let pinned = list_pinned_packages(framework);
    let requirements = |tools: &str| {
        let lines: String = pinned.iter().map(|(name, version)| format!("{name}=={version}\n")).collect();
        ("requirements.txt", lines + tools)
    };
    let pytest_root = ("conftest.py", "# Puts the project on the import path for pytest.\n".to_owned());
    let files = match framework {
        Framework::FastApi => vec![requirements("httpx\npytest\nuvicorn\n"), pytest_root],
        Framework::Django => {
            vec![
                requirements("pytest\n"),
                pytest_root,
                ("manage.py", include_str!("templates/django/manage.txt").to_owned()),
            ]
        }
        Framework::Express => {
            let express = pinned.iter().find(|(name, _)| *name == "express").map(|(_, version)| version);
            let scripts = json!({ "start": "node server.js", "test": "node --test tests/visible.test.js" });
            let package =
                json!({ "private": true, "scripts": scripts, "dependencies": { "express": express } });
            vec![
                ("package.json", format!("{package:#}\n")),
                ("server.js", include_str!("templates/express/server.txt").to_owned()),
            ]
        }
    };
    files.into_iter().map(|(path, text)| (path.to_owned(), text)).collect()
}
