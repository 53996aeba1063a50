//! From a seed to a scenario's plan: the written policy, the policy that the code follows, and the bugs between.

use appsec_gym_core::{EnvironmentError, Error, Rng, ScenarioConfig, Split};
use appsec_gym_sandbox::Framework;
use itertools::Itertools;
use rand::seq::{IndexedRandom, IteratorRandom, SliceRandom};
use rand::{RngExt, SeedableRng};

use crate::chance::Chance;
use crate::families::{FAMILIES, Family, IMPERSONAL, Site, make_public};
use crate::options::{FAMILY, FRAMEWORK, HeldOutFamilyError};
use crate::policy::domains::{DOMAINS, Domain};
use crate::policy::draw::{self, Wishes};
use crate::policy::{Endpoint, Kind, Policy, TOP_ROLE};
use crate::print::{Files, Layout, Printer};
use crate::program::{Program, Style, compile};

/// A drawn policy may have no place for the planned bugs. Nearly all find one within ten draws.
const MAX_DRAWS: usize = 500;
/// Routes with a short handler and no rule but that of access.
const SHORT_KINDS: [Kind; 6] =
    [Kind::FetchExport, Kind::Read, Kind::Download, Kind::History, Kind::Delete, Kind::Action];

#[derive(Debug, Clone)]
pub(crate) struct Bug {
    pub family: &'static Family,
    /// The routes that it lies in. A bug in [`Kind::Me`] lies in authentication, and shows on every route.
    pub endpoints: Vec<usize>,
    /// Drives the family's change to the program, if the bug is of that sort.
    miswiring: Option<Rng>,
}

#[derive(Debug, Clone)]
pub(crate) struct Blueprint {
    pub difficulty: u8,
    pub family: &'static Family,
    /// What the agent reads and the oracle judges by.
    pub written: Policy,
    /// What the app is compiled from.
    pub built: Policy,
    /// The policy before any bug or exception. Visible tests come from it, so they hint at neither.
    pub base: Policy,
    pub bugs: Vec<Bug>,
    pub style: Style,
    pub layout: Layout,
    /// Shared with the twin, if there is one.
    pub pair: Option<u64>,
    pub visible_seed: u64,
    pub hidden_seed: u64,
}

/// What is settled before any policy is drawn.
struct Plan {
    difficulty: u8,
    split: Split,
    domain: &'static Domain,
    /// The first is the scenario's own family.
    families: Vec<&'static Family>,
    /// Which twin this is.
    twin: Option<bool>,
}

fn families_of(split: Split) -> impl Iterator<Item = &'static Family> {
    FAMILIES.iter().filter(move |family| split == Split::Test || !family.held_out)
}

fn choose_family(setup: &ScenarioConfig, rng: &mut Rng) -> Result<&'static Family, Error> {
    let options = &setup.options;
    if let Some(name) = options.environment_options.get(FAMILY.name) {
        let known = FAMILIES.iter().find(|family| family.name == name);
        return match known
            .ok_or_else(|| Error::unknown_value("family", name, FAMILIES.iter().map(|family| family.name)))?
        {
            family if family.held_out && options.split != Split::Test => {
                Err(Error::rejected(HeldOutFamilyError(name.to_owned())))
            }
            family => Ok(family),
        };
    }
    let held_out = options.split == Split::Test && rng.one_in(2);
    let candidates = FAMILIES.iter().filter(|family| family.held_out == held_out).collect_vec();
    let weight = |family: &&Family| if options.difficulty == 0 { family.easy_weight } else { 1 };
    Ok(*candidates.choose_weighted(rng, weight).map_err(EnvironmentError::new)?)
}

impl Blueprint {
    pub fn draw(setup: &ScenarioConfig) -> Result<Self, Error> {
        let options = &setup.options;
        let difficulty = options.difficulty;
        let mut shared = setup.create_pair_rng("family");
        let drawn = shared.pick(&Framework::ALL);
        let framework = match options.environment_options.get(FRAMEWORK.name) {
            None => drawn,
            Some(name) => (Framework::ALL.into_iter().find(|framework| framework.name() == name))
                .ok_or_else(|| {
                    Error::unknown_value("framework", name, Framework::ALL.map(Framework::name))
                })?,
        };
        let family = choose_family(setup, &mut shared)?;

        let purpose = format!("{} {}", family.name, framework.name());
        let mut rng = setup.create_pair_rng(&purpose);
        let can_pair = family.loosen.is_some() && !family.kinds.iter().any(|kind| kind.is_account());
        let paired = can_pair && difficulty > 0 && rng.one_in(if difficulty == 1 { 8 } else { 2 });
        if !paired {
            rng = setup.create_rng(&purpose);
        }
        let domains = DOMAINS.iter().filter(|domain| domain.held_out == (options.split == Split::Test));
        let domain =
            domains.choose(&mut rng).ok_or_else(|| EnvironmentError::new("the split has no domain"))?;
        let more = match difficulty {
            0 | 1 => 0,
            2 => rng.pick(&[0, 1]),
            _ => rng.pick(&[1, 2, 2]),
        };
        let others = families_of(options.split)
            .filter(|other| other.name != family.name && !other.beside_public_route);
        // Two bugs in authentication would be one route's, and could not be told apart.
        let others = others.filter(|other| other.kinds != family.kinds || !family.kinds.contains(&Kind::Me));
        let mut others = others.sample(&mut rng, more);
        // One further bug is of a sort that lies in a rule which several routes share.
        if let Some(first) = others.first_mut() {
            let shared =
                families_of(options.split).filter(|other| other.spreads && other.name != family.name);
            *first = shared.choose(&mut rng).unwrap_or(first);
        }
        let others = others.into_iter().unique_by(|other| other.kinds.first().map(|kind| *kind as u8));
        let families = [family].into_iter().chain(others).collect();
        let plan = Plan {
            difficulty,
            split: options.split,
            domain,
            families,
            twin: paired.then_some(options.seed % 2 == 1),
        };

        let draft = (0..MAX_DRAWS).find_map(|_| plan.attempt(&mut rng));
        let Draft { written, built, base, bugs, .. } = draft.ok_or_else(|| {
            EnvironmentError::new(format!("no endpoint can hold a bug of the family `{}`", family.name))
        })?;
        Ok(Self {
            difficulty,
            family,
            written,
            built,
            base,
            bugs,
            style: Style::draw(&mut rng, difficulty),
            layout: Layout::draw(&mut rng, framework, difficulty),
            pair: paired.then(|| rng.random()),
            visible_seed: rng.random(),
            hidden_seed: setup.create_rng("hidden fixtures").random(),
        })
    }

    /// The scenario with the same code and another policy. `setup` is the one that this was drawn from.
    pub fn twin(&self, setup: &ScenarioConfig) -> Result<Option<Self>, Error> {
        self.pair.map(|_| Self::draw(&setup.with_seed(setup.options.seed ^ 1))).transpose()
    }

    /// The app as the agent finds it.
    pub fn buggy_program(&self) -> Program {
        self.program_of(&self.built, self.style, &self.bugs)
    }

    /// The app with the reference patch.
    pub fn correct_program(&self) -> Program {
        compile(&self.written, self.style)
    }

    /// Compiles `policy`, and plants those of `bugs` that are changes to the program.
    pub fn program_of(&self, policy: &Policy, style: Style, bugs: &[Bug]) -> Program {
        let mut program = compile(policy, style);
        for bug in bugs {
            let place = bug.endpoints.first().and_then(|index| Some((*index, policy.endpoints.get(*index)?)));
            if let (Some(miswire), Some(mut rng), Some((index, endpoint))) =
                (bug.family.miswire, bug.miswiring.clone(), place)
            {
                let top_role = policy.role_name(TOP_ROLE);
                miswire(&mut Site { program: &mut program, index, endpoint, top_role }, &mut rng);
            }
        }
        program
    }

    pub fn printer<'a>(&'a self, program: &'a Program) -> Printer<'a> {
        Printer { policy: &self.written, program, layout: self.layout }
    }

    pub fn sources(&self, program: &Program) -> Files {
        self.printer(program).sources()
    }

    /// Whether the bug lies in authentication.
    pub fn is_everywhere(&self, bug: &Bug) -> bool {
        bug.family.kinds == [Kind::Me]
    }
}

struct Draft {
    base: Policy,
    written: Policy,
    built: Policy,
    bugs: Vec<Bug>,
    /// Routes that already differ from the base.
    taken: Vec<usize>,
}

type Change = Vec<(usize, Endpoint)>;

fn apply(policy: &mut Policy, change: &Change) {
    for (index, changed) in change {
        if let Some(endpoint) = policy.endpoints.get_mut(*index) {
            endpoint.clone_from(changed);
        }
    }
}

impl Plan {
    fn wishes(&self, rng: &mut Rng) -> Wishes {
        let mut wishes = Wishes::default();
        for (position, family) in self.families.iter().enumerate() {
            wishes.act_as |= family.needs_act_as;
            wishes.plain_rules |= self.difficulty == 0 && family.easy_weight > 0;
            let kinds = family.kinds.iter().filter(|kind| !wishes.plain_rules || SHORT_KINDS.contains(kind));
            let (kinds, resource) = (kinds.copied().collect_vec(), rng.random_range(0..60));
            let places = if position == 0 && self.twin.is_some() { 2 } else { 1 };
            wishes
                .routes
                .extend((0..places).filter_map(|offset| Some((resource + offset, *kinds.choose(rng)?))));
            if family.beside_public_route && self.difficulty > 0 {
                wishes.routes.extend(IMPERSONAL.choose(rng).map(|kind| (rng.random_range(0..60), *kind)));
            }
        }
        wishes
    }

    fn attempt(&self, rng: &mut Rng) -> Option<Draft> {
        let wishes = self.wishes(rng);
        let base = draw::policy(rng, self.domain, self.difficulty, &wishes);
        let mut draft =
            Draft { written: base.clone(), built: base.clone(), base, bugs: Vec::new(), taken: Vec::new() };
        for (position, &family) in self.families.iter().enumerate() {
            let twin = self.twin.filter(|_| position == 0);
            if family.beside_public_route && self.difficulty > 0 {
                let public =
                    draft.find(draft.free(IMPERSONAL, |_| true).collect(), make_public, false, rng)?;
                draft.intend(&public);
                if twin.is_none() && rng.one_in(8) {
                    break;
                }
            }
            self.plant(&mut draft, family, twin, rng)?;
        }
        // Deliberate exceptions come from the same families as bugs, so only the written policy tells them apart.
        let exceptions = [0, 1, 4, 7].get(usize::from(self.difficulty)).copied().unwrap_or_default();
        let mut families = families_of(self.split).filter(|family| !family.beside_public_route).collect_vec();
        families.shuffle(rng);
        let mut made = 0;
        for family in families {
            if made < exceptions
                && let Some(change) = self.loosening(&mut draft, family, rng)
            {
                draft.intend(&change);
                made += 1;
            }
        }
        Some(draft)
    }

    fn loosening(&self, draft: &mut Draft, family: &Family, rng: &mut Rng) -> Option<Change> {
        let spread = family.spreads && (self.difficulty > 2 || (self.difficulty == 2 && rng.one_in(2)));
        let loosen = family.loosen?;
        draft.find(draft.free(family.kinds, family.fits).collect(), loosen, spread, rng)
    }

    fn plant(
        &self,
        draft: &mut Draft,
        family: &'static Family,
        twin: Option<bool>,
        rng: &mut Rng,
    ) -> Option<()> {
        if family.miswire.is_some() && (family.loosen.is_none() || (twin.is_none() && rng.one_in(2))) {
            let index = draft.free(family.kinds, family.fits).choose(rng)?;
            draft.taken.push(index);
            draft.bugs.push(Bug { family, endpoints: vec![index], miswiring: Some(Rng::from_rng(rng)) });
            return Some(());
        }
        let mut bug = self.loosening(draft, family, rng)?;
        if let Some(second) = twin {
            let mut intended = self.loosening(draft, family, rng)?;
            if second {
                std::mem::swap(&mut bug, &mut intended);
            }
            draft.intend(&intended);
        }
        apply(&mut draft.built, &bug);
        draft.bugs.push(Bug {
            family,
            endpoints: bug.iter().map(|(index, _)| *index).collect(),
            miswiring: None,
        });
        Some(())
    }
}

impl Draft {
    fn free<'a>(
        &'a self,
        kinds: &'a [Kind],
        fits: fn(&Endpoint) -> bool,
    ) -> impl Iterator<Item = usize> + 'a {
        let fitting = self
            .base
            .endpoints
            .iter()
            .positions(move |endpoint| kinds.contains(&endpoint.kind) && fits(endpoint));
        fitting.filter(|index| !self.taken.contains(index))
    }

    fn intend(&mut self, change: &Change) {
        apply(&mut self.written, change);
        apply(&mut self.built, change);
    }

    /// Reserves a route that `loosen` makes a real difference to; with `spread`, its siblings too.
    fn find(
        &mut self,
        mut candidates: Vec<usize>,
        loosen: fn(&mut Endpoint, &mut Rng) -> Option<()>,
        spread: bool,
        rng: &mut Rng,
    ) -> Option<Change> {
        candidates.shuffle(rng);
        let (index, strict, loose) = candidates.into_iter().find_map(|index| {
            let strict = self.base.endpoints.get(index)?;
            let mut loose = strict.clone();
            loosen(&mut loose, rng)?;
            loose.rule.simplify();
            loose.admits_more_than(strict).then_some((index, strict, loose))
        })?;
        let is_sibling = |(other_index, other): &(usize, &Endpoint)| {
            let alike = other.rule == strict.rule && other.kind.leader() == strict.kind.leader();
            // A route that follows a reference stays within one tenant, whatever its siblings do.
            let free = *other_index != index && !self.taken.contains(other_index) && other.target.is_none();
            spread && alike && free && other.resource.table == strict.resource.table
        };
        let siblings = self.base.endpoints.iter().enumerate().filter(is_sibling);
        let siblings =
            siblings.map(|(index, other)| (index, Endpoint { rule: loose.rule.clone(), ..other.clone() }));
        let change = [(index, loose.clone())].into_iter().chain(siblings).collect_vec();
        self.taken.extend(change.iter().map(|(index, _)| *index));
        Some(change)
    }
}
