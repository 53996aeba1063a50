use std::fs;
use std::path::Path;

use appsec_gym_core::{Exporter, ScenarioConfig};
use appsec_gym_repair::RepairEnvironment;
use serde_json::{Value, json};

use crate::{FRAMEWORKS, Game, setup};

fn export_scenario(framework: &str) -> (ScenarioConfig, tempfile::TempDir) {
    let (setup, directory) = (
        setup(json!({ "seed": 11, "framework": framework, "family": "unfiltered_list" })),
        tempfile::tempdir().unwrap(),
    );
    RepairEnvironment.export(&setup, directory.path(), true).unwrap();
    (setup, directory)
}

fn grade_directory(setup: &ScenarioConfig, directory: &Path) -> Value {
    let mut game = Game::new(setup);
    RepairEnvironment.import(setup, directory).unwrap().iter().map(|action| game.step(action)).last().unwrap()
}

#[test]
fn exported_app_fails_and_exported_solution_passes() {
    for framework in FRAMEWORKS {
        let (setup, directory) = export_scenario(framework);
        assert_eq!(grade_directory(&setup, directory.path())["score"], 0.0);
        assert_eq!(grade_directory(&setup, &directory.path().join("solution"))["score"], 0.95);
    }
}

#[test]
fn import_ignores_edited_tests_and_encoding_changes() {
    let (setup, directory) = export_scenario("django");
    let app = directory.path().join("app");
    let support = fs::read_to_string(app.join("app/support.py")).unwrap();
    fs::write(app.join("app/support.py"), format!("\u{feff}{}", support.replace('\n', "\r\n"))).unwrap();
    fs::write(app.join("tests/test_visible.py"), "def test_nothing(): pass\n").unwrap();
    assert_eq!(RepairEnvironment.import(&setup, &app).unwrap().len(), 1);
    fs::write(app.join("app/extra.py"), "").unwrap();
    assert_eq!(RepairEnvironment.import(&setup, &app).unwrap()[0]["arguments"]["path"], "app/extra.py");
}

#[test]
fn import_rejects_wrong_seed_and_wrong_directory() {
    let (setup, directory) = export_scenario("express");
    assert!(
        RepairEnvironment
            .import(&setup.with_seed(40), directory.path())
            .unwrap_err()
            .to_string()
            .contains("is not this scenario")
    );

    assert!(
        RepairEnvironment
            .import(&setup, &directory.path().join("absent"))
            .unwrap_err()
            .to_string()
            .contains("contains no exported app")
    );
}
