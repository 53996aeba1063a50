//! Finds few situations that tell a rule from every rule that it might be mistaken for.

use itertools::Itertools;

use crate::policy::{Rule, Situation, Standing};

pub(super) struct Rules<'a> {
    pub own: &'a Rule,
    /// Rules near at hand in the code, which a patch might use by mistake.
    pub rivals: [&'a Rule; 2],
    /// The rule for a field of the reply, which shows only where `own` allows.
    pub secret: Option<&'a Rule>,
}

/// A greedy set cover. Each mask has a bit for every situation that exposes one mistake.
pub(super) fn cover(Rules { own, rivals, secret }: Rules<'_>, situations: &[Situation]) -> Vec<Situation> {
    let mistakes = |rule: &Rule| {
        let truth = rule.truth_table(situations);
        rule.neighbours()
            .iter()
            .chain(rivals)
            .map(|other| other.truth_table(situations) ^ truth)
            .collect_vec()
    };
    let allowed = own.truth_table(situations);
    let signed_out = situations.iter().positions(|situation| situation.standing == Standing::SignedOut);
    let signed_out = signed_out.fold(0, |mask, bit| mask | 1 << bit);
    let in_replies = secret.into_iter().flat_map(mistakes).map(|mask| mask & allowed);
    let masks = mistakes(own).into_iter().chain(in_replies).chain([allowed, signed_out]);

    let mut untold = masks.filter(|mask| *mask != 0).unique().collect_vec();
    let mut chosen = Vec::new();
    while !untold.is_empty() {
        let told =
            |(bit, _): &(usize, &Situation)| untold.iter().filter(|mask| *mask >> bit & 1 == 1).count();
        let Some((bit, situation)) = situations.iter().enumerate().max_by_key(told) else { break };
        untold.retain(|mask| mask >> bit & 1 == 0);
        chosen.push(*situation);
    }
    chosen
}
