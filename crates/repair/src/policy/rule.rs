//! Who may act on a row, and the finite set of situations that such a rule can tell apart.

/// A role's rank in its domain, from 0 to [`TOP_ROLE`].
pub(crate) type Role = u8;
pub(crate) const TOP_ROLE: Role = 3;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Roles(u8);

impl Roles {
    pub const ALL: Self = Self(0b1111);

    pub fn only(role: Role) -> Self {
        Self(1 << role)
    }

    pub fn at_least(role: Role) -> Self {
        Self(Self::ALL.0 >> role << role)
    }

    /// A number below 16 that no other set has.
    pub fn number(self) -> usize {
        self.0.into()
    }

    pub fn has(self, role: Role) -> bool {
        self.0 & (1 << role) != 0
    }

    pub fn toggled(self, role: Role) -> Self {
        Self(self.0 ^ (1 << role))
    }

    pub fn iter(self) -> impl Iterator<Item = Role> + Clone {
        (0..=TOP_ROLE).filter(move |role| self.has(*role))
    }

    pub fn missing(self) -> impl Iterator<Item = Role> {
        (0..=TOP_ROLE).filter(move |role| !self.has(*role))
    }
}

/// Whose callers a rule covers.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Scope {
    Tenant,
    AnyTenant,
    Public,
}

/// What must link the caller to the row.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Tie {
    None,
    Owner,
    Shared,
    /// The row's share list is empty.
    Unshared,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Status {
    Draft,
    Published,
    Locked,
}

impl Status {
    pub const ALL: [Self; 3] = [Self::Draft, Self::Published, Self::Locked];

    pub fn name(self) -> &'static str {
        match self {
            Self::Draft => "draft",
            Self::Published => "published",
            Self::Locked => "locked",
        }
    }
}

/// Conditions that must hold together.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Clause {
    pub roles: Roles,
    pub tie: Tie,
    pub status: Option<Status>,
}

impl Clause {
    pub const ANYONE: Self = Self { roles: Roles::ALL, tie: Tie::None, status: None };

    pub fn roles(roles: Roles) -> Self {
        Self { roles, ..Self::ANYONE }
    }

    pub fn tie(tie: Tie) -> Self {
        Self { tie, ..Self::ANYONE }
    }

    pub fn status(status: Status) -> Self {
        Self { status: Some(status), ..Self::ANYONE }
    }

    fn holds(self, facts: Facts) -> bool {
        let tied = match self.tie {
            Tie::None => true,
            Tie::Owner => facts.owner,
            Tie::Shared => facts.shared,
            Tie::Unshared => facts.unshared,
        };
        tied && facts.role.map_or(self.roles == Roles::ALL, |role| self.roles.has(role))
            && self.status.is_none_or(|status| facts.status == Some(status))
    }
}

/// All that a rule may ask about one caller and one row.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Facts {
    /// `None` for a caller who is signed out.
    pub role: Option<Role>,
    pub same_tenant: bool,
    pub owner: bool,
    pub shared: bool,
    pub unshared: bool,
    pub status: Option<Status>,
}

/// Allows a caller in scope who meets any grant and does not meet the exception.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Rule {
    pub scope: Scope,
    pub grants: Vec<Clause>,
    pub except: Option<Clause>,
}

impl Rule {
    pub fn granting(grants: impl Into<Vec<Clause>>) -> Self {
        Self { scope: Scope::Tenant, grants: grants.into(), except: None }
    }

    pub fn members() -> Self {
        Self::granting([Clause::ANYONE])
    }

    pub fn public() -> Self {
        Self { scope: Scope::Public, ..Self::members() }
    }

    pub fn permits(&self, facts: Facts) -> bool {
        let in_scope = match self.scope {
            Scope::Tenant => facts.role.is_some() && facts.same_tenant,
            Scope::AnyTenant => facts.role.is_some(),
            Scope::Public => true,
        };
        in_scope
            && self.grants.iter().any(|grant| grant.holds(facts))
            && !self.except.is_some_and(|except| except.holds(facts))
    }

    /// Drops each grant that a plain grant to its roles makes idle, as an author would.
    pub fn simplify(&mut self) {
        let grants = self.grants.clone();
        let covers = |wide: &Clause, narrow: &Clause| {
            wide != narrow
                && *wide == Clause::roles(wide.roles)
                && narrow.roles.iter().all(|role| wide.roles.has(role))
        };
        self.grants.retain(|grant| !grants.iter().any(|other| covers(other, grant)));
        self.grants.dedup();
    }

    /// The roles that it allows, if it asks about nothing else.
    pub fn only_roles(&self) -> Option<Roles> {
        match (self.grants.as_slice(), self.except) {
            ([Clause { roles, tie: Tie::None, status: None }], None) => Some(*roles),
            _ => None,
        }
    }

    /// Owners and share lists never cross tenants, so such a rule holds without a tenant check.
    pub fn implies_tenant(&self) -> bool {
        self.grants.iter().all(|grant| matches!(grant.tie, Tie::Owner | Tie::Shared))
    }

    /// One bit for each of `situations` that the rule allows.
    pub fn truth_table(&self, situations: &[Situation]) -> u128 {
        situations
            .iter()
            .rev()
            .fold(0, |table, situation| table << 1 | u128::from(self.permits(situation.facts())))
    }

    /// The rules that one slip of the hand would give.
    pub fn neighbours(&self) -> Vec<Self> {
        let mut found = vec![Self::members(), Self { except: None, ..self.clone() }];
        for scope in [Scope::Tenant, Scope::AnyTenant, Scope::Public] {
            found.push(Self { scope, ..self.clone() });
        }
        for (index, grant) in self.grants.iter().enumerate() {
            for replacement in grant.neighbours().map(Some).chain([None]) {
                let mut rule = self.clone();
                rule.grants.splice(index..=index, replacement);
                found.push(rule);
            }
        }
        let role_clauses = Roles::ALL.iter().map(|role| Clause::roles(Roles::only(role)));
        let ties = [Tie::Owner, Tie::Shared, Tie::Unshared].map(Clause::tie);
        for clause in role_clauses.chain(ties).chain(Status::ALL.map(Clause::status)) {
            found.push(Self { grants: [self.grants.as_slice(), &[clause]].concat(), ..self.clone() });
            found.push(Self { except: Some(clause), ..self.clone() });
        }
        found.extend(
            self.except
                .iter()
                .flat_map(Clause::neighbours)
                .map(|except| Self { except: Some(except), ..self.clone() }),
        );
        found
    }
}

impl Clause {
    fn neighbours(&self) -> impl Iterator<Item = Self> + use<> {
        let clause = *self;
        let roles = Roles::ALL.iter().map(move |role| Self { roles: clause.roles.toggled(role), ..clause });
        let ties = [Tie::None, Tie::Owner, Tie::Shared].map(|tie| Self { tie, ..clause });
        roles.chain(ties).chain([Self { status: None, ..clause }])
    }
}

/// How a caller stands to a row.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Standing {
    /// In its tenant, and neither its owner nor on its share list.
    Colleague,
    Owner,
    Shared,
    /// A colleague, where the share list is empty.
    Unshared,
    Outsider,
    SignedOut,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Situation {
    pub role: Role,
    pub standing: Standing,
    pub status: Status,
}

impl Situation {
    /// Every combination: at most 72, so that a truth table fits in a `u128`.
    pub fn all(standings: &[Standing], statuses: &[Status]) -> Vec<Self> {
        itertools::iproduct!(standings, statuses, Roles::ALL.iter())
            .filter(|(standing, _, role)| **standing != Standing::SignedOut || *role == 0)
            .map(|(&standing, &status, role)| Self { role, standing, status })
            .collect()
    }

    pub fn facts(self) -> Facts {
        Facts {
            role: (self.standing != Standing::SignedOut).then_some(self.role),
            same_tenant: !matches!(self.standing, Standing::Outsider | Standing::SignedOut),
            owner: self.standing == Standing::Owner,
            shared: self.standing == Standing::Shared,
            unshared: self.standing == Standing::Unshared,
            status: Some(self.status),
        }
    }
}
