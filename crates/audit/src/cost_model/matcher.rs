//! A backtracking matcher, like those of PCRE, Python and JavaScript, that counts its steps.

use std::collections::HashSet;

use appsec_gym_core::EnvironmentError;
use regex_syntax::ParserBuilder;
use regex_syntax::hir::{Class, Hir, HirKind, Look, Repetition};

use super::cache::MeasurementCache;

/// The step count at which a match is aborted. It models a worker timeout.
pub const MAX_MATCH_STEPS: u32 = 500_000;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct MatchOutcome {
    pub is_match: bool,
    pub step_count: u32,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum RegexEngine {
    Backtracking,
    /// Executes each fork at most once per input position, so every pattern runs in linear time.
    Linear,
}

/// The value that a request supplies for a validated field.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum FieldInput<'a> {
    #[default]
    Sample,
    /// The given number of valid characters, followed by one invalid character.
    NearMiss(u32),
    Literal(&'a str),
}

/// A text field, with one safe and three unsafe validation patterns.
#[derive(Debug, PartialEq, Eq)]
pub struct ValidatedField {
    pub name: &'static str,
    pub sample: &'static str,
    repeated_byte: u8,
    /// Also has nested quantifiers, but a mandatory separator makes the match unambiguous.
    pub safe: &'static str,
    pub nested: &'static str,
    pub overlapping: &'static str,
    pub polynomial: &'static str,
}

pub const EMAIL_FIELD: ValidatedField = ValidatedField {
    name: "email",
    sample: "ann@example.com",
    repeated_byte: b'a',
    safe: r"^(\w+\.)*\w+@[a-z.]+$",
    nested: r"^(\w+\.?)+@[a-z.]+$",
    overlapping: r"^(\w|[a-z]\.?)+@[a-z.]+$",
    polynomial: r"^\w+\.?\w*\.?\w*@[a-z.]+$",
};

pub static VALIDATED_FIELDS: [ValidatedField; 5] = [
    EMAIL_FIELD,
    ValidatedField {
        name: "slug",
        sample: "blue-sky",
        repeated_byte: b'a',
        safe: r"^([a-z]+-)*[a-z]+$",
        nested: r"^([a-z]+-?)+$",
        overlapping: r"^(\w|[a-z]-?)+$",
        polynomial: r"^[a-z]+-?[a-z]*-?[a-z]*$",
    },
    ValidatedField {
        name: "phone",
        sample: "555-0100",
        repeated_byte: b'1',
        safe: r"^\d+(-\d+)*$",
        nested: r"^\d(-?\d+)*$",
        overlapping: r"^(\d|\d\d|-)+$",
        polynomial: r"^\d+-?\d*-?\d*$",
    },
    ValidatedField {
        name: "tags",
        sample: "red,new",
        repeated_byte: b'a',
        safe: r"^(\w+,)*\w+,?$",
        nested: r"^(\w+,?)*$",
        overlapping: r"^([a-z]|\w,?)*$",
        polynomial: r"^\w+,?\w*,?\w*$",
    },
    ValidatedField {
        name: "title",
        sample: "First draft",
        repeated_byte: b'a',
        safe: r"^\w+(\s+\w+)*$",
        nested: r"^(\w+\s*)+$",
        overlapping: r"^(\w|\s?[a-z])+$",
        polynomial: r"^\w+\s?\w*\s?\w*$",
    },
];

impl ValidatedField {
    /// Matches `input` against `pattern`, which is one of this field's patterns.
    pub fn match_input(
        &self,
        pattern: &'static str,
        engine: RegexEngine,
        input: FieldInput<'_>,
    ) -> Result<MatchOutcome, EnvironmentError> {
        static MATCH_CACHE: MeasurementCache<(&str, RegexEngine, Option<u32>), MatchOutcome> =
            MeasurementCache::new();
        match input {
            FieldInput::Sample => MATCH_CACHE.get_or_measure((pattern, engine, None), || {
                execute_pattern(pattern, engine, self.sample.as_bytes())
            }),
            FieldInput::NearMiss(length) => {
                MATCH_CACHE.get_or_measure((pattern, engine, Some(length)), || {
                    let mut text = vec![self.repeated_byte; length as usize];
                    text.push(b'!');
                    execute_pattern(pattern, engine, &text)
                })
            }
            FieldInput::Literal(text) => execute_pattern(pattern, engine, text.as_bytes()),
        }
    }
}

#[derive(Debug, thiserror::Error)]
#[error("the matcher does not support the regex syntax `{expression}`")]
struct UnsupportedSyntaxError {
    expression: String,
}

#[derive(Clone, Copy)]
enum MatcherInstruction {
    /// Consumes one character that is in this ASCII bit set.
    CharacterClass(u128),
    /// Continues with the next instruction, and backtracks to this address on failure.
    Fork(usize),
    Jump(usize),
    AssertEnd,
}

fn execute_pattern(
    pattern: &str,
    engine: RegexEngine,
    text: &[u8],
) -> Result<MatchOutcome, EnvironmentError> {
    let expression = ParserBuilder::new()
        .unicode(false)
        .utf8(false)
        .build()
        .parse(pattern)
        .map_err(EnvironmentError::new)?;
    let mut program = Vec::new();
    compile_expression(&expression, &mut program)?;

    let (mut backtrack_stack, mut visited_forks) = (Vec::new(), HashSet::new());
    let (mut address, mut position) = (0, 0);
    for step_count in 0..MAX_MATCH_STEPS {
        let matches_class =
            |set: u128| text.get(position).is_some_and(|&byte| byte < 128 && set >> byte & 1 == 1);
        (address, position) = match program.get(address) {
            None => return Ok(MatchOutcome { is_match: true, step_count }),
            Some(&MatcherInstruction::CharacterClass(set)) if matches_class(set) => {
                (address + 1, position + 1)
            }
            Some(MatcherInstruction::AssertEnd) if position == text.len() => (address + 1, position),
            Some(&MatcherInstruction::Jump(target)) => (target, position),
            Some(&MatcherInstruction::Fork(target))
                if engine == RegexEngine::Backtracking || visited_forks.insert((address, position)) =>
            {
                backtrack_stack.push((target, position));
                (address + 1, position)
            }
            Some(_) => match backtrack_stack.pop() {
                Some(alternative) => alternative,
                None => return Ok(MatchOutcome { is_match: false, step_count }),
            },
        };
    }
    Ok(MatchOutcome { is_match: false, step_count: MAX_MATCH_STEPS })
}

fn compile_expression(
    expression: &Hir,
    program: &mut Vec<MatcherInstruction>,
) -> Result<(), EnvironmentError> {
    let build_class = |bytes: &mut dyn Iterator<Item = u8>| {
        MatcherInstruction::CharacterClass(bytes.filter(u8::is_ascii).fold(0, |set, byte| set | 1 << byte))
    };
    match expression.kind() {
        // Matching is always anchored at position 0, so `^` needs no instruction.
        HirKind::Empty | HirKind::Look(Look::Start) => {}
        HirKind::Look(Look::End) => program.push(MatcherInstruction::AssertEnd),
        HirKind::Literal(literal) => {
            program.extend(literal.0.iter().map(|&byte| build_class(&mut std::iter::once(byte))));
        }
        HirKind::Class(Class::Bytes(class)) => {
            program.push(build_class(&mut class.iter().flat_map(|range| range.start()..=range.end())));
        }
        HirKind::Capture(capture) => compile_expression(&capture.sub, program)?,
        HirKind::Concat(parts) => parts.iter().try_for_each(|part| compile_expression(part, program))?,
        HirKind::Alternation(branches) => compile_branches(branches, program)?,
        HirKind::Repetition(Repetition { min, max: max @ (None | Some(1)), greedy: true, sub }) => {
            (0..*min).try_for_each(|_| compile_expression(sub, program))?;
            let fork = reserve_instruction(program);
            compile_expression(sub, program)?;
            program.extend(max.is_none().then_some(MatcherInstruction::Jump(fork)));
            patch_target(program, fork, MatcherInstruction::Fork);
        }
        _ => {
            return Err(EnvironmentError::new(UnsupportedSyntaxError { expression: expression.to_string() }));
        }
    }
    Ok(())
}

fn compile_branches(branches: &[Hir], program: &mut Vec<MatcherInstruction>) -> Result<(), EnvironmentError> {
    match branches {
        [] => {}
        [last] => compile_expression(last, program)?,
        [first, rest @ ..] => {
            let fork = reserve_instruction(program);
            compile_expression(first, program)?;
            let jump = reserve_instruction(program);
            patch_target(program, fork, MatcherInstruction::Fork);
            compile_branches(rest, program)?;
            patch_target(program, jump, MatcherInstruction::Jump);
        }
    }
    Ok(())
}

/// Appends a placeholder for a fork or jump whose target is not yet known, and returns its address.
fn reserve_instruction(program: &mut Vec<MatcherInstruction>) -> usize {
    program.push(MatcherInstruction::AssertEnd);
    program.len() - 1
}

/// Replaces the placeholder at `address` with an `instruction` that targets the current end of `program`.
fn patch_target(
    program: &mut [MatcherInstruction],
    address: usize,
    instruction: fn(usize) -> MatcherInstruction,
) {
    let target = program.len();
    if let Some(slot) = program.get_mut(address) {
        *slot = instruction(target);
    }
}
