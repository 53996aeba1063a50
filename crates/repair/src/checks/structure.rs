//! What is left of an app once its names, literals and order are taken away.

use itertools::Itertools;

use crate::print::Files;

const KEYWORDS: [&str; 21] = [
    "and", "async", "const", "def", "else", "except", "export", "for", "from", "function", "if", "import",
    "in", "is", "lambda", "not", "of", "or", "raise", "return", "try",
];

fn masked(declaration: &str) -> String {
    let is_word = |letter: char| letter.is_ascii_alphanumeric() || letter == '_';
    let mut shape = String::new();
    for code in declaration.split(['"', '\'']).step_by(2) {
        for piece in code.split_inclusive(|letter| !is_word(letter)) {
            let word = piece.trim_end_matches(|letter| !is_word(letter));
            shape += if word.is_empty() || KEYWORDS.contains(&word) { word } else { "_" };
            // Wrapping a line adds these, and whether it wraps depends on the length of its names.
            shape +=
                piece.strip_prefix(word).unwrap_or_default().trim().trim_matches(['(', ')', ',', '{', '}']);
        }
        shape.push('_');
    }
    shape
}

pub(crate) fn fingerprint(files: &Files) -> String {
    // Imports are sorted by name, so their order would bring the names back.
    let is_import = |line: &&str| line.starts_with("from ") || line.contains("require('");
    let file = |text: &String| {
        let code = text.lines().filter(|line| !is_import(line)).join("\n");
        code.split("\n\n").map(masked).sorted().join("\n")
    };
    blake3::hash(files.values().map(file).sorted().join("\n\n").as_bytes()).to_hex().to_string()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_literals_and_order_do_not_count_but_logic_does() {
        let print = |text: &str| fingerprint(&Files::from([(text.len().to_string(), text.to_owned())]));
        let original = print("def a(x):\n    return x[\"id\"] == 1 or x\n\nb = 2");
        assert_eq!(original, print("other = 7\n\ndef read(row):\n    return row[\"owner\"] == 25 or row"));
        assert_eq!(
            original,
            print("def a(x):\n    return (\n        x[\"id\"] == 1\n        or x\n    )\n\nb = 2")
        );
        assert_ne!(original, print("def a(x):\n    return x[\"id\"] == 1 and x\n\nb = 2"));
    }
}
