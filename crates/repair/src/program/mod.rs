//! An app as small trees that belong to no language. Bugs and patches are changes to these trees.

mod access;
mod compile;
mod expr;
pub(crate) mod interpret;
mod style;

pub(crate) use access::secret_check;
pub(crate) use compile::compile;
pub(crate) use expr::*;
pub(crate) use style::{Checks, Style, TenantCheck};

use crate::policy::Roles;

/// The variables that hold the caller and the request's body in a handler.
pub(crate) const USER: &str = "user";
pub(crate) const PAYLOAD: &str = "payload";
/// The helper that turns request headers into a user.
pub(crate) const IDENTIFY: &str = "identify";

#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Program {
    /// One for each of the policy's endpoints, in their order.
    pub handlers: Vec<Handler>,
    pub helpers: Vec<Helper>,
}

impl Program {
    pub fn helper(&self, name: &str) -> Option<&Helper> {
        self.helpers.iter().find(|helper| helper.name == name)
    }

    pub fn body_of(&mut self, endpoint: usize) -> Option<&mut Vec<Stmt>> {
        Some(&mut self.handlers.get_mut(endpoint)?.body)
    }

    pub fn helper_body(&mut self, name: &str) -> Option<&mut Vec<Stmt>> {
        Some(&mut self.helpers.iter_mut().find(|helper| helper.name == name)?.body)
    }
}

/// What the framework checks before a handler runs: a dependency, a decorator or middleware.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Gate {
    Open,
    SignedIn,
    Roles(Roles),
}

#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Handler {
    pub gate: Gate,
    pub body: Vec<Stmt>,
}

/// A part of the app. The layout decides which parts share a file.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Module {
    Auth,
    /// The named table's checks.
    Access(String),
    Serializers(String),
    Routes(String),
    /// The web client.
    Client,
}

#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Helper {
    pub name: String,
    pub module: Module,
    pub parameters: Vec<String>,
    pub body: Vec<Stmt>,
    /// The policy table and key under which it is written, if it is no function of its own.
    pub entry: Option<(String, &'static str)>,
}

/// Why a request is refused.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Guard {
    /// The row is missing, or another tenant's.
    Lookup,
    Access,
    Parent,
    Ceiling,
    Input,
    Active,
    ActAs,
}

#[derive(Debug, Clone, PartialEq)]
pub(crate) enum Stmt {
    Let(String, Expr),
    /// Sets a field of a variable.
    Set(String, String, Expr),
    /// A handler answers with the status, and a helper returns nothing.
    Refuse {
        guard: Guard,
        when: Expr,
        status: u16,
    },
    If(Expr, Vec<Stmt>),
    For(String, Expr, Vec<Stmt>),
    Do(Expr),
    Return(Expr),
}

impl Stmt {
    /// Visits every expression in it, parents first.
    pub fn visit(&mut self, visitor: &mut impl FnMut(&mut Expr)) {
        match self {
            Self::Let(_, expr) | Self::Set(_, _, expr) | Self::Do(expr) | Self::Return(expr) => {
                expr.visit(visitor)
            }
            Self::Refuse { when, .. } => when.visit(visitor),
            Self::If(expr, body) | Self::For(_, expr, body) => {
                expr.visit(visitor);
                body.iter_mut().for_each(|stmt| stmt.visit(visitor));
            }
        }
    }
}

/// The condition of the first such guard in `body`, at any depth.
pub(crate) fn guard_in(body: &mut [Stmt], wanted: Guard) -> Option<&mut Expr> {
    body.iter_mut().find_map(|stmt| match stmt {
        Stmt::Refuse { guard, when, .. } if *guard == wanted => Some(when),
        Stmt::If(_, inner) | Stmt::For(_, _, inner) => guard_in(inner, wanted),
        _ => None,
    })
}
