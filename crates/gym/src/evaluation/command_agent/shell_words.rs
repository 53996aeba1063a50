//! Finds the paths that a shell command line may name. It executes nothing, and accepts invalid syntax.

use std::collections::{BTreeSet, HashMap};
use std::iter::Peekable;
use std::path::{Path, PathBuf};
use std::str::Chars;

use itertools::Itertools;

/// Bounds the recursion into quoted command lines, as in `sh -c '...'`.
const MAX_DEPTH: usize = 4;
const OPERATORS: &str = ";&|()<>`";

/// Returns absolute paths, which may not exist, and the programs that `PATH` resolves. It omits the targets of output
/// redirections, and paths relative to the app's directory.
pub fn list_named_paths(command_line: &str, mut variables: HashMap<String, String>) -> BTreeSet<PathBuf> {
    variables.insert("PWD".to_owned(), ".".to_owned());
    let mut scanner = PathScanner { variables, working_directory: None, paths: BTreeSet::new() };
    scanner.scan_line(command_line, true, 0);
    scanner.paths
}

struct PathScanner {
    variables: HashMap<String, String>,
    /// The operand of the latest `cd`, if it is absolute.
    working_directory: Option<PathBuf>,
    paths: BTreeSet<PathBuf>,
}

impl PathScanner {
    /// Without `is_code`, `line` may be prose, whose words are not looked up in `PATH`.
    fn scan_line(&mut self, line: &str, is_code: bool, depth: usize) {
        let (mut characters, mut previous_word, mut is_output) =
            (line.chars().peekable(), String::new(), false);
        while let Some(&next) = characters.peek() {
            if next.is_whitespace() || OPERATORS.contains(next) {
                is_output |= next == '>';
                characters.next();
                continue;
            }
            let word = self.read_word(&mut characters);
            if !std::mem::take(&mut is_output) {
                self.scan_word(&word, &previous_word, is_code, depth);
            }
            previous_word = word;
        }
    }

    fn scan_word(&mut self, word: &str, previous_word: &str, is_code: bool, depth: usize) {
        self.add_path(word, is_code);
        if let Some((name, value)) = word.split_once('=') {
            self.add_path(value, false);
            self.variables.insert(name.to_owned(), value.to_owned());
        }
        if previous_word == "cd" {
            self.working_directory = self.resolve_path(word);
        }
        if depth < MAX_DEPTH
            && word.contains(|letter: char| letter.is_whitespace() || OPERATORS.contains(letter))
        {
            // An unquoted variable may hold a whole command line.
            let is_variable = self.variables.values().contains(&word.to_owned());
            let is_script = previous_word.starts_with('-') && previous_word.ends_with('c');
            self.scan_line(word, is_script || is_variable, depth + 1);
        }
    }

    fn add_path(&mut self, word: &str, may_be_program: bool) {
        self.paths.extend(self.resolve_path(word));
        if may_be_program && !word.contains('/') {
            let directories = self.variables.get("PATH").into_iter().flat_map(std::env::split_paths);
            let mut candidates = directories.map(|directory| directory.join(word));
            self.paths.extend(candidates.find(|path| path.is_absolute() && path.is_file()));
        }
    }

    fn resolve_path(&self, word: &str) -> Option<PathBuf> {
        let path = self.working_directory.as_deref().unwrap_or(Path::new("")).join(word);
        path.is_absolute().then(|| path.components().collect())
    }

    /// Consumes one word, removes its quotes, and expands `~`, `$NAME` and `${NAME}`.
    fn read_word(&self, characters: &mut Peekable<Chars<'_>>) -> String {
        let get_variable = |name: &str| self.variables.get(name).map_or("", String::as_str);
        let (mut word, mut quote) = (String::new(), None);
        let is_separator = |letter: char| letter.is_whitespace() || OPERATORS.contains(letter);
        while let Some(letter) = characters.next_if(|&letter| quote.is_some() || !is_separator(letter)) {
            match (letter, quote) {
                _ if Some(letter) == quote => quote = None,
                (_, Some('\'')) => word.push(letter),
                ('\'' | '"', None) => quote = Some(letter),
                ('\\', _) => word.extend(characters.next().filter(|&escaped| escaped != '\n')),
                ('~', None) if word.is_empty() || word.ends_with('=') => word += get_variable("HOME"),
                ('$', _) => {
                    let has_braces = characters.next_if_eq(&'{').is_some();
                    let name: String = characters
                        .peeking_take_while(|&next| next.is_ascii_alphanumeric() || next == '_')
                        .collect();
                    let modifier: String = if has_braces {
                        characters.take_while(|&next| next != '}').collect()
                    } else {
                        String::new()
                    };
                    word += match get_variable(&name) {
                        "" => modifier.trim_start_matches([':', '-', '=']),
                        value => value,
                    };
                }
                _ => word.push(letter),
            }
        }
        word
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn paths_are_found_through_quotes_variables_and_nested_commands() {
        let cases: [(&str, &[&str]); 9] = [
            ("python '/a b/agent.py' --config=/c.yaml", &["/a b/agent.py", "/c.yaml"]),
            ("~/a.sh;\"$HOME/b.sh\"&&${HOME}/c.sh", &["/home/a.sh", "/home/b.sh", "/home/c.sh"]),
            ("D=/d; $D/a.sh ${UNSET:-/b.sh}", &["/d/a.sh", "/b.sh"]),
            ("cd /d && ./a.sh", &["/d/a.sh"]),
            (r#"agent "$(cat /prompt.md)" </input"#, &["/prompt.md", "/input"]),
            ("bash -c 'exec /a.sh | /b.sh'", &["/a.sh", "/b.sh"]),
            ("timeout 5 sh", &["/bin/sh"]),
            ("agent 2>&1 /a.sh", &["/a.sh"]),
            ("/a.sh 'unterminated ${", &["/a.sh"]),
        ];
        let variables = [("HOME", "/home"), ("PATH", "/absent:/bin")];
        let list_paths =
            |line| list_named_paths(line, variables.map(|(name, value)| (name.into(), value.into())).into());
        for (line, expected_paths) in cases {
            let paths = list_paths(line);
            assert!(expected_paths.iter().all(|path| paths.contains(Path::new(path))), "{line}: {paths:?}");
        }
        assert_eq!(list_paths("agent 'use sh here' >> /log 2>/errors $PWD/src/a.py"), BTreeSet::new());
    }
}
