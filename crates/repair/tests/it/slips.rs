//! Patches that come close to the fix, and leave a hole that only one kind of probe finds.

use serde_json::json;

use crate::{Game, setup, solver_calls};

/// Applies the reference patch to an Express app, rewrites the file that it changed, and expects no success
/// on the first three seeds where that changes anything.
fn assert_caught(family: &str, rewrite: impl Fn(&str) -> String) {
    let mut tried = 0;
    for seed in 0..40 {
        let setup = setup(json!({ "seed": seed, "split": "test", "framework": "express", "family": family }));
        let mut game = Game::new(&setup);
        let file = solver_calls(&setup, "patch_file")
            .iter()
            .map(|patch| game.step(patch)["file"].clone())
            .last()
            .unwrap();
        let fixed = file["content"].as_str().unwrap();
        let content = rewrite(fixed);
        if content != fixed {
            game.call("patch_file", json!({ "path": file["path"], "content": content }));
            assert_eq!(
                (&game.submit()["success"], game.measure("valid_completion")),
                (&json!(false), 1.0),
                "seed {seed}"
            );
            tried += 1;
        }
        if tried == 3 {
            break;
        }
    }
    assert_eq!(tried, 3, "the rewrite changed too few apps");
}

#[test]
fn tenants_compared_by_size() {
    for operator in ["<", ">"] {
        assert_caught("cross_tenant", |code| {
            let by_size = code.replace("_id !== req.user.", &format!("_id {operator} req.user."));
            by_size.replace(&format!("{operator} req.user.id"), "!== req.user.id")
        });
    }
}

#[test]
fn a_ceiling_that_spares_the_caller() {
    assert_caught("grant_escalation", |code| {
        code.replace("if (outranks(", "if (memberId !== req.user.id && outranks(")
    });
}

#[test]
fn a_bulk_route_that_checks_both_ends() {
    assert_caught("bulk_unchecked", |code| code.replacen(" of ids)", " of [ids[0], ids.at(-1)])", 1));
}

#[test]
fn a_search_that_confirms_a_whole_secret() {
    assert_caught("search_leak", |code| {
        let (before, after) = code.split_once("const matches = ").unwrap();
        let row = after.split_once("((").unwrap().1.split_once(')').unwrap().0;
        let lenient = after.replacen("=> ", &format!("=> Object.values({row}).includes(q) || "), 1);
        format!("{before}const matches = {lenient}")
    });
}

#[test]
fn a_refusal_with_rows_in_a_header() {
    assert_caught("export_ownership", |code| {
        code.replace(
            "res.sendStatus(",
            "res.set('x-job', typeof job === 'object' ? JSON.stringify(job) : '').sendStatus(",
        )
    });
}

#[test]
fn a_crash_on_an_absent_row() {
    assert_caught("export_ownership", |code| code.replace("if (!job", "if (!job.id"));
}
