//! Turns two versions of a file into the `old` and `new` texts that a person would send.

use itertools::Itertools;

/// The shortest run of whole words that must be replaced, and that occurs only once.
fn replacement(before: &str, after: &str) -> (String, String) {
    let [old, new] = [before, after].map(|text| text.split_inclusive([' ', '\n']).collect_vec());
    let mut head = old.iter().zip(&new).take_while(|(left, right)| left == right).count();
    let tails = old.iter().skip(head).rev().zip(new.iter().skip(head).rev());
    let mut tail = tails.take_while(|(left, right)| left == right).count();
    loop {
        let [old, new] = [&old, &new].map(|words| words.iter().take(words.len() - tail).skip(head).join(""));
        if (head, tail) == (0, 0) || (!old.trim().is_empty() && before.find(&old) == before.rfind(&old)) {
            let shares_end = old.chars().last().filter(|last| last.is_whitespace() && new.ends_with(*last));
            let trimmed =
                |text: &str| shares_end.and_then(|last| text.strip_suffix(last)).unwrap_or(text).to_owned();
            let is_unique = before.find(&trimmed(&old)) == before.rfind(&trimmed(&old));
            return if is_unique { (trimmed(&old), trimmed(&new)) } else { (old, new) };
        }
        if tail > 0 && (head == 0 || (head + tail) % 2 == 0 || old.trim().is_empty()) {
            tail -= 1
        } else {
            head -= 1
        }
    }
}

/// Edits that turn `before` into `after`: one for each changed paragraph if they pair up, else one for all.
pub(crate) fn replacements(before: &str, after: &str) -> Vec<(String, String)> {
    let [mut current, wanted] = [before, after].map(|text| text.split("\n\n").collect_vec());
    let mut versions = vec![before.to_owned()];
    if current.len() == wanted.len() {
        for (index, paragraph) in wanted.iter().enumerate() {
            current.splice(index..=index, [*paragraph]);
            versions.push(current.join("\n\n"));
        }
    }
    versions.push(after.to_owned());
    versions.iter().dedup().tuple_windows().map(|(before, after)| replacement(before, after)).collect()
}

/// The whole old and new condition, if that of one `if` is all that differs.
pub(crate) fn changed_condition(before: &str, after: &str) -> Option<(String, String)> {
    let condition = |line: &str| {
        let rest = line.trim().strip_prefix("if ")?;
        let javascript = || Some(rest.strip_prefix('(')?.rsplit_once(") return ")?.0);
        rest.strip_suffix(':').or_else(javascript).map(str::to_owned)
    };
    let (old, new) = before.lines().zip(after.lines()).find(|(old, new)| old != new)?;
    let (old, new) = (condition(old)?, condition(new)?);
    (before.matches(&old).count() == 1 && before.replace(&old, &new) == after).then_some((old, new))
}
