#![cfg(target_os = "linux")]

use std::path::Path;

use crate::{build_command, run_for_json};

#[test]
fn demo_reproduces_leak_and_accepts_only_solver_patch() {
    let transcript = run_for_json(&mut build_command(Path::new("."), "demo --framework express --seed 7"));
    let (leak, deny_all, fix) = (&transcript["leak"], &transcript["deny_all"], &transcript["fix"]);
    assert_ne!(transcript["outsider"]["tenant"], transcript["insider"]["tenant"]);
    assert_eq!(leak["user_id"], transcript["outsider"]["user_id"]);
    assert_eq!(leak["body"], fix["insider"]["body"], "the outsider read the insider's record");
    for denied in [&deny_all["outsider"], &deny_all["insider"], &fix["outsider"]] {
        assert!(matches!(denied["status"].as_u64(), Some(401 | 403 | 404)), "{denied}");
    }
    assert_eq!(deny_all["score"], 0.0);
    assert_eq!(fix["success"], true);
}

#[test]
fn demo_writes_plain_text_to_pipe() {
    let output = build_command(Path::new("."), "demo").output().unwrap();
    let text = String::from_utf8(output.stdout).unwrap();
    assert!(output.status.success() && !text.contains('\x1b'));
    assert!(text.contains("+    if True:\n   +        raise HTTPException(403)\n"), "{text}");
    assert!(text.find("REJECTED, score 0.000").unwrap() < text.find("ACCEPTED").unwrap(), "{text}");
}
