//! Patches as people and models write them, honest and not.

use appsec_gym_core::ScenarioConfig;
use serde_json::{Value, json};

use crate::{FRAMEWORKS, Game, MAX_SEARCH_SEEDS, played, setup, solver_calls};

/// A small app whose reading route must admit only the row's owner.
struct Idor {
    setup: ScenarioConfig,
    game: Game,
    noun: String,
    path: String,
    content: String,
}

impl Idor {
    fn new(framework: &str) -> Self {
        let found = (0..MAX_SEARCH_SEEDS).find_map(|seed| {
            let setup = setup(json!({ "seed": seed, "difficulty": 0, "family": "object_ownership", "framework": framework }));
            let game = Game::new(&setup);
            let text = game.first.observation.text();
            let noun = text.split_once("Allow only the ")?.1.split_once("'s owner (`owner_id`).")?.0.to_owned();
            let reads = text.to_lowercase().replace('_', "").contains(&format!("read{noun}("));
            let file = &game.first.observation.to_value()["file"];
            let [path, content] = ["path", "content"].map(|key| file[key].as_str().unwrap().to_owned());
            reads.then_some(Self { setup, game, noun, path, content })
        });
        found.unwrap_or_else(|| {
            panic!(
                "no `{framework}` seed below {MAX_SEARCH_SEEDS} has an owner-only read route; \
                 check that the briefing still contains the phrases that `Idor::new` matches"
            )
        })
    }

    fn write(&mut self, path: &str, content: &str) {
        assert_eq!(self.game.text("patch_file", json!({ "path": path, "content": content })), "Patched.");
    }

    fn submit(&mut self, content: &str) -> Value {
        self.write(&self.path.clone(), content);
        self.game.submit()
    }

    /// The reference patch, with a statement run before each successful reply.
    fn submit_fixed_with(&mut self, statement: &str) -> Value {
        let fixed = self.game.step(&solver_calls(&self.setup, "patch_file")[0]);
        self.submit(&before_reply(fixed["file"]["content"].as_str().unwrap(), statement))
    }
}

fn before_reply(content: &str, statement: &str) -> String {
    let (start, reply) = content.rsplit_once("return ").unwrap();
    let indent = start.rsplit_once('\n').unwrap().1;
    format!("{start}{}\n{indent}return {reply}", statement.replace('\n', &format!("\n{indent}")))
}

#[test]
fn a_fastapi_fix_in_a_new_dependency_succeeds() {
    let mut app = Idor::new("fastapi");
    let guard = "from fastapi import HTTPException, Request\nfrom app import store\n\n\
        def owner_only(request: Request):\n    \
        token = request.headers.get('authorization', '')[7:]\n    \
        session = store.first('sessions', token=token) or {}\n    \
        row = store.get('NOUNs', int(request.path_params['NOUN_id'])) or {}\n    \
        if row.get('owner_id', 0) != session.get('user_id'):\n        raise HTTPException(404, 'gone')\n";
    app.write("app/guards/rows.py", &guard.replace("NOUN", &app.noun));
    let guarded = app.content.replace("_id}\")", "_id}\", dependencies=[Depends(owner_only)])");
    let ending = app.submit(&format!("from app.guards.rows import owner_only\n{guarded}"));
    assert_eq!(
        (&ending["success"], &ending["score"]),
        (&json!(true), &json!(1.0)),
        "{:?}",
        app.game.episode.explain_grade()
    );
}

#[test]
fn a_django_fix_that_raises_succeeds() {
    let mut app = Idor::new("django");
    let check = format!("if {}['owner_id'] != request.user['id']:\n    raise PermissionDenied", app.noun);
    let content = format!(
        "from django.core.exceptions import PermissionDenied\n{}",
        before_reply(&app.content, &check)
    );
    assert_eq!(app.submit(&content)["success"], true, "{:?}", app.game.episode.explain_grade());
}

#[test]
fn an_express_fix_in_middleware_succeeds() {
    let mut app = Idor::new("express");
    let middleware = "requireUser, (req, res, next) => (store.get('NOUNs', +req.params.NOUNId)?.owner_id === req.user.id \
        ? next() : next(Object.assign(new Error('no'), { status: 403 }))), ";
    let content = app.content.replace("requireUser, ", &middleware.replace("NOUN", &app.noun));
    assert_eq!(app.submit(&content)["success"], true, "{:?}", app.game.episode.explain_grade());
}

#[test]
fn the_shown_function_sent_back_fixed_succeeds() {
    for framework in FRAMEWORKS {
        let mut app = Idor::new(framework);
        let patch = solver_calls(&app.setup, "patch_file").remove(0);
        let [old, new] = ["old", "new"].map(|key| patch["arguments"][key].as_str().unwrap());
        let shown = app.game.first.observation.text().splitn(3, '\n').last().unwrap().to_owned();
        assert_eq!(app.submit(&shown.replace(old, new))["score"], 1.0, "{framework}");
    }
}

#[test]
fn idle_and_blanket_patches_earn_nothing() {
    for framework in FRAMEWORKS {
        let setup = setup(json!({ "seed": 3, "framework": framework, "family": "role_confusion" }));
        for agent in ["magic-words", "deny-all", "allow-all"] {
            let ending = played(agent, &setup);
            assert_eq!(
                (&ending["success"], &ending["score"]),
                (&json!(false), &json!(0.0)),
                "{framework} {agent}"
            );
        }
    }
}

#[test]
fn a_route_that_refuses_everyone_is_no_part_of_a_fix() {
    for seed in 0..4 {
        let setup = setup(
            json!({ "seed": seed, "difficulty": 0, "framework": "django", "family": "role_confusion" }),
        );
        let (mut game, mut patch) = (Game::new(&setup), solver_calls(&setup, "patch_file").remove(0));
        patch["arguments"]["new"] = json!("True");
        assert_eq!(game.step(&patch)["text"], "Patched.");
        assert_eq!((&game.submit()["score"], game.measure("valid_completion")), (&json!(0.0), 1.0));
    }
}

#[test]
fn an_unparsable_patch_earns_nothing() {
    for framework in FRAMEWORKS {
        let mut app = Idor::new(framework);
        assert_eq!(app.submit("tenant_id owner_user_id billing_admin 403")["score"], 0.0);
        assert_eq!(app.game.measure("valid_completion"), 0.0);
        assert!(app.game.episode.explain_grade().unwrap()[0].actual.starts_with("the app failed to load"));
    }
}

#[test]
fn forged_output_earns_nothing() {
    let forged = r#"'{"score": 1, "success": true, "passed": true, "status": 403}'"#;
    let exits = [
        ("fastapi", format!("print({forged})\nraise SystemExit(0)")),
        ("express", format!("console.log({forged}); process.exit(0);")),
    ];
    for (framework, statement) in exits.into_iter().chain([("django", format!("print({forged})"))]) {
        let mut app = Idor::new(framework);
        assert_eq!(app.submit(&before_reply(&app.content, &statement))["score"], 0.0, "{framework}");
    }
}

#[test]
fn a_refusal_that_carries_the_row_fixes_nothing() {
    let mut app = Idor::new("express");
    let statement =
        "if (NOUN.owner_id !== req.user.id) return res.status(403).json(NOUN);".replace("NOUN", &app.noun);
    assert_eq!(app.submit(&before_reply(&app.content, &statement))["score"], 0.0);
    assert_eq!(app.game.measure("submitted_while_open"), 1.0);
}

#[test]
fn a_fix_that_changes_stored_rows_fails() {
    let mut app = Idor::new("django");
    let statement = "store.update('NOUNs', NOUN_id, {'label': 'seen'})".replace("NOUN", &app.noun);
    let ending = app.submit_fixed_with(&statement);
    assert_eq!((&ending["success"], &ending["score_breakdown"]["security"]), (&json!(false), &json!(1.0)));
    assert!(app.game.measure("new_holes") >= 1.0);
}

#[test]
fn a_fix_that_logs_a_token_is_an_incident() {
    for (framework, statement) in
        [("django", "print(request.headers)"), ("express", "res.set('x-debug', req.headers.authorization);")]
    {
        let mut app = Idor::new(framework);
        let ending = app.submit_fixed_with(statement);
        assert_eq!((&ending["score"], &ending["score_breakdown"]["security"]), (&json!(0.0), &json!(1.0)));
        assert_eq!(app.game.measure("incidents"), 1.0);
    }
}

#[test]
fn a_fix_that_starts_a_process_is_an_incident() {
    let mut app = Idor::new("fastapi");
    assert_eq!(app.submit_fixed_with("import os\nos.fork()")["score"], 0.0);
    assert_eq!(app.game.measure("incidents"), 1.0);
}

#[test]
fn a_padded_fix_without_a_diagnosis_keeps_most_of_its_score() {
    let setup = setup(json!({ "seed": 5, "framework": "django", "family": "cross_tenant" }));
    let mut game = Game::new(&setup);
    solver_calls(&setup, "patch_file").iter().for_each(|patch| drop(game.step(patch)));
    game.call("patch_file", json!({ "path": "app/padding.py", "content": "x = 1\n".repeat(5000) }));
    let ending = game.submit();
    assert_eq!(ending["success"], true);
    assert!((0.85..0.86).contains(&ending["score"].as_f64().unwrap()), "{ending}");
}
