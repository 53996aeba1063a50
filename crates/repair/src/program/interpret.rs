//! Runs a program without printing it.
//!
//! This tells which checks the unpatched app fails, which saves starting that app for every grading, and it
//! finds requests that show a bug. It never supplies an expected answer, and `check` compares it with the real
//! frameworks.

use std::collections::HashMap;
use std::sync::Arc;

use serde_json::Value;

use super::{Expr, Gate, IDENTIFY, PAYLOAD, Program, Stmt, StoreOp, Test, USER, Unary};
use crate::call::Call;
use crate::data::{Data, Row, picked};
use crate::policy::Policy;

/// A value that shares stored rows rather than copying them.
#[derive(Debug, Clone)]
enum Val {
    Plain(Value),
    Row(Arc<Row>),
    List(Arc<[Val]>),
}

const NULL: Val = Val::Plain(Value::Null);

impl Val {
    fn json(self) -> Value {
        match self {
            Self::Plain(value) => value,
            Self::Row(row) => Arc::unwrap_or_clone(row).into(),
            Self::List(items) => items.iter().cloned().map(Self::json).collect(),
        }
    }

    fn row(self) -> Option<Arc<Row>> {
        match self {
            Self::Row(row) => Some(row),
            _ => None,
        }
    }

    fn items(self) -> Option<Arc<[Self]>> {
        match self {
            Self::List(items) => Some(items),
            Self::Plain(Value::Array(items)) => Some(items.into_iter().map(Self::Plain).collect()),
            _ => None,
        }
    }
}

fn plain(value: impl Into<Value>) -> Val {
    Val::Plain(value.into())
}

enum Exit {
    Return(Val),
    Refuse(u16),
}

/// A running app. Its methods give `None` where the real one would raise an error.
#[derive(Clone)]
pub(crate) struct Machine<'a> {
    policy: &'a Policy,
    program: &'a Program,
    data: Data,
    cache: HashMap<String, Val>,
    headers: Vec<(String, String)>,
    token: String,
    variables: Vec<(&'a str, Val)>,
}

impl<'a> Machine<'a> {
    pub fn new(policy: &'a Policy, program: &'a Program, data: &Data) -> Self {
        let (cache, headers, token, variables) = Default::default();
        Self { policy, program, data: data.clone(), cache, headers, token, variables }
    }

    pub fn data(&self) -> &Data {
        &self.data
    }

    /// The status and body of the reply.
    pub fn send(&mut self, call: &Call) -> (u16, Value) {
        match self.serve(call) {
            Some(Exit::Return(body)) => (200, body.json()),
            Some(Exit::Refuse(status)) => (status, Value::Null),
            None => (500, Value::Null),
        }
    }

    fn serve(&mut self, call: &Call) -> Option<Exit> {
        let (endpoint, handler) =
            (self.policy.endpoints.get(call.endpoint)?, self.program.handlers.get(call.endpoint)?);
        self.headers.clone_from(&call.headers);
        self.token = call.token(&self.data).unwrap_or_default().to_owned();
        self.variables.clear();
        if handler.gate != Gate::Open {
            let Some(user) = self.call(IDENTIFY, Vec::new())?.row() else { return Some(Exit::Refuse(401)) };
            let role = self.policy.role_named(user.get("role")?.as_str()?)?;
            if matches!(handler.gate, Gate::Roles(roles) if !roles.has(role)) {
                return Some(Exit::Refuse(403));
            }
            self.variables.push((USER, Val::Row(user)));
        }
        self.variables.extend(endpoint.parameters().zip(call.ids.iter().map(|id| plain(*id))));
        self.variables
            .extend([("q", plain(call.query.as_str())), (PAYLOAD, Val::Row(Arc::new(call.body.clone())))]);
        self.run(&handler.body)?
    }

    fn call(&mut self, name: &str, arguments: Vec<Val>) -> Option<Val> {
        let helper = self.program.helper(name)?;
        let depth = self.variables.len();
        self.variables.extend(helper.parameters.iter().map(String::as_str).zip(arguments));
        let exit = self.run(&helper.body)?;
        self.variables.truncate(depth);
        Some(if let Some(Exit::Return(value)) = exit { value } else { NULL })
    }

    fn run(&mut self, body: &'a [Stmt]) -> Option<Option<Exit>> {
        for stmt in body {
            let mut exit = None;
            match stmt {
                Stmt::Let(name, value) => {
                    let value = self.eval(value)?;
                    self.variables.push((name, value));
                }
                Stmt::Set(name, key, value) => {
                    let mut row = self.variable(name)?.row()?;
                    Arc::make_mut(&mut row).insert(key.clone(), self.eval(value)?.json());
                    self.variables.push((name, Val::Row(row)));
                }
                Stmt::Refuse { when, status, .. } => {
                    exit = self.holds(when)?.then_some(Exit::Refuse(*status))
                }
                Stmt::If(condition, inner) if self.holds(condition)? => exit = self.run(inner)?,
                Stmt::If(..) => {}
                Stmt::For(name, items, inner) => {
                    for item in self.eval(items)?.items()?.iter() {
                        self.variables.push((name, item.clone()));
                        if let Some(exit) = self.run(inner)? {
                            return Some(Some(exit));
                        }
                    }
                }
                Stmt::Do(action) => drop(self.eval(action)?),
                Stmt::Return(value) => exit = Some(Exit::Return(self.eval(value)?)),
            }
            if exit.is_some() {
                return Some(exit);
            }
        }
        Some(None)
    }

    fn variable(&self, name: &str) -> Option<Val> {
        self.variables.iter().rev().find(|(known, _)| *known == name).map(|(_, value)| value.clone())
    }

    fn holds(&mut self, condition: &'a Expr) -> Option<bool> {
        self.eval(condition)?.json().as_bool()
    }

    fn each(&mut self, items: &'a [Expr]) -> Option<Vec<Val>> {
        items.iter().map(|item| self.eval(item)).collect()
    }

    fn eval(&mut self, expr: &'a Expr) -> Option<Val> {
        Some(match expr {
            Expr::Literal(value) => Val::Plain(value.clone()),
            Expr::Var(name) => self.variable(name)?,
            Expr::Field(row, name) => Val::Plain(self.eval(row)?.row()?.get(name)?.clone()),
            Expr::Entry(row, name, default) => {
                Val::Plain(self.eval(row)?.row()?.get(name).unwrap_or(default).clone())
            }
            Expr::Header(name) => {
                plain(self.headers.iter().find(|(key, _)| key == name).map(|(_, value)| value.as_str()))
            }
            Expr::BearerToken => plain(self.token.as_str()),
            Expr::List(items) => Val::List(self.each(items)?.into()),
            Expr::Object(entries) => {
                let mut row = Row::new();
                for (key, value) in entries {
                    match (key, self.eval(value)?) {
                        (Some(key), value) => drop(row.insert(key.clone(), value.json())),
                        (None, spread) => row.extend(Arc::unwrap_or_clone(spread.row()?)),
                    }
                }
                Val::Row(Arc::new(row))
            }
            Expr::Pick(row, names) => Val::Row(Arc::new(picked(self.eval(row)?.row()?.as_ref(), names))),
            Expr::Unary(operator, inner) => match (operator, self.eval(inner)?) {
                (Unary::Not, value) => plain(!value.json().as_bool()?),
                (Unary::IsNull, value) => plain(matches!(value, Val::Plain(Value::Null))),
                (Unary::IsEmpty, value) => plain(value.items()?.is_empty()),
                (Unary::Length, value) => plain(value.items()?.len()),
                (Unary::FirstOnly, value) => Val::List(value.items()?.iter().take(1).cloned().collect()),
            },
            Expr::Test(test, left, right) => {
                let (left, right) = (self.eval(left)?.json(), self.eval(right)?.json());
                let rank = |role: &Value| self.policy.role_named(role.as_str()?);
                plain(match test {
                    Test::Equal => left == right,
                    Test::Among => right.as_array()?.contains(&left),
                    Test::Contains => left.as_str()?.contains(right.as_str()?),
                    Test::Outranks => rank(&left)? > rank(&right)?,
                })
            }
            Expr::All(terms) | Expr::Any(terms) => {
                let decisive = matches!(expr, Expr::Any(_));
                for term in terms {
                    if self.holds(term)? == decisive {
                        return Some(plain(decisive));
                    }
                }
                plain(!decisive)
            }
            Expr::Filter(name, items, step) | Expr::Map(name, items, step) => {
                let mut results = Vec::new();
                for item in self.eval(items)?.items()?.iter() {
                    self.variables.push((name, item.clone()));
                    match expr {
                        Expr::Map(..) => results.push(self.eval(step)?),
                        _ => results.extend(self.holds(step)?.then(|| item.clone())),
                    }
                    self.variables.pop();
                }
                Val::List(results.into())
            }
            Expr::Call(name, arguments) => {
                self.each(arguments).and_then(|arguments| self.call(name, arguments))?
            }
            Expr::Store(op, arguments) => {
                self.each(arguments).and_then(|arguments| self.store(*op, arguments))?
            }
        })
    }

    fn store(&mut self, op: StoreOp, arguments: Vec<Val>) -> Option<Val> {
        let mut arguments = arguments.into_iter();
        let (first, second, third) = (arguments.next()?.json(), arguments.next(), arguments.next());
        let found = |row: Option<&Arc<Row>>| row.cloned().map_or(NULL, Val::Row);
        let table = first.as_str().unwrap_or_default();
        if matches!(op, StoreOp::Save | StoreOp::Update | StoreOp::Remove) {
            self.cache.clear();
        }
        let stored = match op {
            StoreOp::Cached => return Some(self.cache.get(&first.to_string()).cloned().unwrap_or(NULL)),
            StoreOp::Remember => {
                return second.inspect(|value| drop(self.cache.insert(first.to_string(), value.clone())));
            }
            StoreOp::Get => {
                return Some(found(second?.json().as_i64().and_then(|id| self.data.get(table, id))));
            }
            StoreOp::First | StoreOp::Rows => {
                let filters = second?.row()?;
                let mut rows = self
                    .data
                    .rows(table)
                    .filter(|row| filters.iter().all(|(key, value)| row.get(key) == Some(value)));
                return Some(if op == StoreOp::First {
                    found(rows.next())
                } else {
                    Val::List(rows.cloned().map(Val::Row).collect())
                });
            }
            StoreOp::Remove => {
                self.data.remove(table, second?.json().as_i64()?);
                return Some(NULL);
            }
            StoreOp::Save => {
                let resource = self.policy.resources.iter().find(|resource| resource.table == table);
                let mut row = resource.map(|resource| resource.defaults()).unwrap_or_default();
                row.extend(Arc::unwrap_or_clone(second?.row()?));
                row.entry("id").or_insert_with(|| self.data.next_id(table).into());
                row
            }
            StoreOp::Update => {
                let id = second?.json().as_i64()?;
                let mut row = Row::clone(self.data.get(table, id)?);
                row.extend(Arc::unwrap_or_clone(third?.row()?));
                row.insert("id".to_owned(), id.into());
                row
            }
        };
        self.data.put(table, stored.clone());
        Some(Val::Row(Arc::new(stored)))
    }
}
