use proptest::prelude::*;

use super::*;

const SOURCE_TEXT: &str = "def read(id):\n    row = find(id)\n\n    return row\n\ndef drop(id):\n    row = find(id)\n    remove(row)\n";

fn insert_check(function: &str) -> String {
    let start = format!("def {function}(id):\n    row = find(id)\n");
    SOURCE_TEXT.replace(&start, &format!("{start}    check(row)\n"))
}

#[test]
fn nonstandard_diff_formats_apply() {
    let body = "     row = find(id)\n+    check(row)\n \n     return row\n";
    for diff in [
        format!("diff --git a/x b/x\nindex 1..2\n--- a/x\n+++ b/x\n@@ -2,3 +2,4 @@\n{body}"),
        format!("@@ -70,1 +3,99 @@\n{body}\n\n"),
        format!("@@\n{body}\\ No newline at end of file"),
        format!("@@ ... @@\n{body}").replace('\n', "\r\n"),
        format!("Changes:\n- a check\n```diff\n{body}```\n- done"),
        format!("Changes:\n- a check\n--- x\n+++ x\n{body}```"),
        format!("+++ b/x\n{body}"),
        format!("*** Begin Patch\n*** Update File: x\n@@\n{body}*** End Patch"),
        body.replace("\n \n", "\n\n"),
        body.replace("find(id)", "find(id)  "),
        "def read(id):\n    row = find(id)\n+    check(row)".into(),
        "@@ -2,0 +3 @@\n+    check(row)".into(),
    ] {
        assert_eq!(apply_diff(SOURCE_TEXT, &diff), Ok(insert_check("read")), "{diff}");
    }
}

#[test]
fn ambiguous_hunk_requires_line_number_or_section() {
    let apply_with_header =
        |header: &str| apply_diff(SOURCE_TEXT, &format!("{header}\n     row = find(id)\n+    check(row)"));
    assert_eq!(apply_with_header("@@ -7 +7,2 @@"), Ok(insert_check("drop")));
    assert_eq!(apply_with_header("@@ def drop(id):"), Ok(insert_check("drop")));
    assert_eq!(apply_with_header("@@ -40 +40 @@ def read(id):"), Ok(insert_check("read")));
    for header in ["@@", "@@ -5 +5 @@"] {
        assert_eq!(apply_with_header(header), Err(EditError::AmbiguousHunk { hunk: 1, first: 2, second: 7 }));
    }
}

#[test]
fn hunks_apply_out_of_order_with_shared_context() {
    let diff = "@@\n \n-def drop(id):\n+def delete(id):\n@@\n-    return row\n+    return [row]\n \n";
    assert_eq!(
        apply_diff(SOURCE_TEXT, diff),
        Ok(SOURCE_TEXT.replace("drop", "delete").replace("return row", "return [row]"))
    );
}

#[test]
fn invalid_diffs_return_specific_errors() {
    let change = "@@\n-    return row\n+    pass\n";
    for (diff, expected_error) in [
        ("def read(id):".into(), EditError::NoChange),
        (format!("{change}@@\n-gone"), EditError::MissingLine { hunk: 2, line: "gone".into() }),
        ("-    remove(row)\n-def read(id):".into(), EditError::ContextMismatch { hunk: 1 }),
        ("+import os".into(), EditError::MissingPosition { hunk: 1 }),
        ("@@ -99,0 +1 @@\n+import os".into(), EditError::MissingPosition { hunk: 1 }),
        (change.repeat(2), EditError::OverlappingHunks { hunk: 2 }),
        (change.repeat(101), EditError::TooManyHunks),
        (format!("--- a/x\n+++ b/x\n{change}--- a/y\n+++ b/y\n{change}"), EditError::MultipleFiles),
        ("--- /dev/null\n+++ b/x\n@@ -0,0 +1 @@\n+new".into(), EditError::AlreadyExists),
    ] {
        assert_eq!(apply_diff(SOURCE_TEXT, &diff), Err(expected_error), "{diff}");
    }
}

#[test]
fn edits_preserve_line_endings() {
    assert_eq!(apply_diff("a \r\nb", " a\n-b\n+c\n").unwrap(), "a \r\nc");
    assert_eq!(apply_diff("", "--- /dev/null\n+++ b/x\n+a").unwrap(), "a\n");
    assert_eq!(replace_unique("a\r\nb\r\n", "a\nb", "c\nd").unwrap(), "c\r\nd\r\n");
}

#[test]
fn replacement_requires_exactly_one_match() {
    assert_eq!(replace_unique(SOURCE_TEXT, "remove", "erase"), Ok(SOURCE_TEXT.replace("remove", "erase")));
    assert_eq!(
        replace_unique(SOURCE_TEXT, "find", "get"),
        Err(EditError::AmbiguousSearchText { first: 2, second: 7 })
    );
    assert_eq!(replace_unique("aaa", "aa", "b"), Err(EditError::AmbiguousSearchText { first: 1, second: 1 }));
    assert_eq!(replace_unique(SOURCE_TEXT, "absent", ""), Err(EditError::SearchTextNotFound));
    assert_eq!(replace_unique(SOURCE_TEXT, "", "x"), Err(EditError::EmptySearchText));
}

/// Comparing the hunk at every line would take billions of steps.
#[test]
fn long_near_match_in_repetitive_file_is_rejected() {
    let diff = format!("{}-b", " a\n".repeat(50_000));
    let expected_error = EditError::MissingLine { hunk: 1, line: "b".into() };
    assert_eq!(apply_diff(&"a\n".repeat(100_000), &diff), Err(expected_error));
}

proptest! {
    #[test]
    fn arbitrary_input_never_panics(
        text in "([aé ]{0,2}\r?\n?){0,8}",
        diff in "((@@|@@ -[0-9]{1,20}|```|--- |\\+\\+\\+ |[-+ ])?[aé ]{0,2}\r?\n){0,8}",
    ) {
        let _ = (apply_diff(&text, &diff), replace_unique(&text, &diff, &text));
    }

    #[test]
    fn diff_of_distinct_lines_applies_with_any_header_line(prefixes in "[-+ ]{0,20}-[-+ ]{0,20}", header_line: usize) {
        let list_lines = || prefixes.chars().enumerate().map(|(index, prefix)| (prefix, format!("line {index}\n")));
        let join_lines_without = |excluded_prefix| list_lines().filter(|(prefix, _)| *prefix != excluded_prefix).map(|(_, line)| line).collect();
        let (old, new): (String, String) = (join_lines_without('+'), join_lines_without('-'));
        let body: String = list_lines().map(|(prefix, line)| format!("{prefix}{line}")).collect();
        let edited = apply_diff(&format!("first\n{old}"), &format!("@@ -{header_line},1 +1,1 @@\n{body}"));
        prop_assert_eq!(edited, Ok(format!("first\n{new}")));
    }
}
