//! Expressions, and builders that keep them as simple as a person would write them.

use serde_json::Value;

use super::USER;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Test {
    Equal,
    /// The left is an item of the right.
    Among,
    /// The left text holds the right.
    Contains,
    /// The left role ranks above the right.
    Outranks,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Unary {
    Not,
    IsNull,
    IsEmpty,
    Length,
    /// A list cut down to its first item.
    FirstOnly,
}

/// A function of the app's store module.
#[derive(Debug, Clone, Copy, PartialEq, Eq, strum::IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub(crate) enum StoreOp {
    /// `(table, id)`
    Get,
    /// `(table, filters)`
    First,
    Rows,
    /// `(table, values)`: inserts, or replaces the row whose id the values hold.
    Save,
    /// `(table, id, changes)`
    Update,
    /// `(table, id)`
    Remove,
    /// `(key)`: every write empties the cache.
    Cached,
    /// `(key, value)`
    Remember,
}

#[derive(Debug, Clone, PartialEq)]
pub(crate) enum Expr {
    Literal(Value),
    Var(String),
    Field(Box<Expr>, String),
    /// A field that may be absent, and its default.
    Entry(Box<Expr>, String, Value),
    Header(&'static str),
    BearerToken,
    List(Vec<Expr>),
    /// An entry with no key is spread into the object.
    Object(Vec<(Option<String>, Expr)>),
    Pick(Box<Expr>, Vec<String>),
    Unary(Unary, Box<Expr>),
    Test(Test, Box<Expr>, Box<Expr>),
    All(Vec<Expr>),
    Any(Vec<Expr>),
    /// The items of a list for which a condition on the named variable holds.
    Filter(String, Box<Expr>, Box<Expr>),
    Map(String, Box<Expr>, Box<Expr>),
    Call(String, Vec<Expr>),
    Store(StoreOp, Vec<Expr>),
}

pub(crate) const TRUE: Expr = Expr::Literal(Value::Bool(true));

pub(crate) fn literal(value: impl Into<Value>) -> Expr {
    Expr::Literal(value.into())
}

pub(crate) fn var(name: &str) -> Expr {
    Expr::Var(name.to_owned())
}

pub(crate) fn user(column: &str) -> Expr {
    var(USER).field(column)
}

pub(crate) fn object<'a>(entries: impl IntoIterator<Item = (&'a str, Expr)>) -> Expr {
    Expr::Object(entries.into_iter().map(|(key, value)| (Some(key.to_owned()), value)).collect())
}

pub(crate) fn store(op: StoreOp, table: &str, arguments: impl IntoIterator<Item = Expr>) -> Expr {
    Expr::Store(op, [literal(table)].into_iter().chain(arguments).collect())
}

pub(crate) fn all(terms: impl IntoIterator<Item = Expr>) -> Expr {
    joined(terms, true)
}

pub(crate) fn any(terms: impl IntoIterator<Item = Expr>) -> Expr {
    joined(terms, false)
}

/// `neutral` is the constant that leaves the result as it is: true for "and", false for "or".
fn joined(terms: impl IntoIterator<Item = Expr>, neutral: bool) -> Expr {
    let mut kept = Vec::new();
    for term in terms {
        match term {
            Expr::Literal(Value::Bool(constant)) if constant == neutral => {}
            Expr::Literal(Value::Bool(_)) => return term,
            Expr::All(inner) if neutral => kept.extend(inner),
            Expr::Any(inner) if !neutral => kept.extend(inner),
            other => kept.push(other),
        }
    }
    match kept.len() {
        0 | 1 => kept.pop().unwrap_or(literal(neutral)),
        _ if neutral => Expr::All(kept),
        _ => Expr::Any(kept),
    }
}

impl Expr {
    pub fn field(self, name: &str) -> Self {
        Self::Field(Box::new(self), name.to_owned())
    }

    pub fn entry(self, name: &str, default: Value) -> Self {
        Self::Entry(Box::new(self), name.to_owned(), default)
    }

    pub fn pick(self, names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self::Pick(Box::new(self), names.into_iter().map(Into::into).collect())
    }

    pub fn unary(self, operator: Unary) -> Self {
        Self::Unary(operator, Box::new(self))
    }

    pub fn is_null(&self) -> Self {
        self.clone().unary(Unary::IsNull)
    }

    pub fn test(self, test: Test, right: Self) -> Self {
        Self::Test(test, Box::new(self), Box::new(right))
    }

    pub fn equals(self, right: Self) -> Self {
        self.test(Test::Equal, right)
    }

    pub fn negated(self) -> Self {
        match self {
            Self::Literal(Value::Bool(constant)) => literal(!constant),
            Self::Unary(Unary::Not, inner) => *inner,
            other => other.unary(Unary::Not),
        }
    }

    /// The negation, pushed down to the single conditions.
    pub fn opposite(self) -> Self {
        match self {
            Self::All(terms) => any(terms.into_iter().map(Self::opposite)),
            Self::Any(terms) => all(terms.into_iter().map(Self::opposite)),
            other => other.negated(),
        }
    }

    pub fn filter(self, item: &str, keep: Self) -> Self {
        if keep == TRUE { self } else { Self::Filter(item.to_owned(), Box::new(self), Box::new(keep)) }
    }

    pub fn map(self, item: &str, result: Self) -> Self {
        Self::Map(item.to_owned(), Box::new(self), Box::new(result))
    }

    /// Visits it and all that it holds, parents first.
    pub fn visit(&mut self, visitor: &mut impl FnMut(&mut Self)) {
        visitor(self);
        match self {
            Self::Literal(_) | Self::Var(_) | Self::Header(_) | Self::BearerToken => {}
            Self::Field(inner, _) | Self::Entry(inner, ..) | Self::Pick(inner, _) | Self::Unary(_, inner) => {
                inner.visit(visitor);
            }
            Self::Test(_, left, right) | Self::Filter(_, left, right) | Self::Map(_, left, right) => {
                left.visit(visitor);
                right.visit(visitor);
            }
            Self::List(items)
            | Self::All(items)
            | Self::Any(items)
            | Self::Call(_, items)
            | Self::Store(_, items) => {
                items.iter_mut().for_each(|item| item.visit(visitor));
            }
            Self::Object(entries) => entries.iter_mut().for_each(|(_, value)| value.visit(visitor)),
        }
    }
}
