//! Prints expressions and statements as Python or JavaScript.

use appsec_gym_sandbox::Framework;
use itertools::Itertools;
use serde_json::Value;

use crate::program::{Expr, Helper, PAYLOAD, Program, Stmt, StoreOp, Test, USER, Unary};

/// The handler being printed, which decides how to answer.
#[derive(Clone, Copy)]
pub(super) struct Answering {
    pub framework: Framework,
    pub creates: bool,
    /// The reply is large, so FastAPI should not walk it before encoding it.
    pub raw: bool,
}

#[derive(Clone, Copy)]
pub(super) struct Code<'a> {
    pub program: &'a Program,
    pub python: bool,
    pub answering: Option<Answering>,
    /// Where lines are wrapped.
    pub width: usize,
}

pub(super) fn camel_case(name: &str) -> String {
    let mut words = name.split('_');
    let first = words.next().unwrap_or_default().to_owned();
    words.fold(first, |mut text, word| {
        let mut letters = word.chars();
        text.extend(letters.next().map(|letter| letter.to_ascii_uppercase()).into_iter().chain(letters));
        text
    })
}

impl Code<'_> {
    fn either<T>(self, python: T, javascript: T) -> T {
        if self.python { python } else { javascript }
    }

    pub fn name(self, name: &str) -> String {
        if self.python { name.to_owned() } else { camel_case(name) }
    }

    pub fn quoted(self, text: &str) -> String {
        if self.python { format!("\"{text}\"") } else { format!("'{text}'") }
    }

    pub fn literal(self, value: &Value) -> String {
        match value {
            Value::Null => self.either("None", "null").to_owned(),
            Value::Bool(true) => self.either("True", "true").to_owned(),
            Value::Bool(false) => self.either("False", "false").to_owned(),
            Value::Number(number) => number.to_string(),
            Value::String(text) => self.quoted(text),
            Value::Array(items) => format!("[{}]", items.iter().map(|item| self.literal(item)).format(", ")),
            Value::Object(entries) => {
                self.braces(entries.iter().map(|(key, value)| self.pair(key, &self.literal(value))))
            }
        }
    }

    fn pair(self, key: &str, value: &str) -> String {
        match self.python {
            true => format!("\"{key}\": {value}"),
            false if key == value => key.to_owned(),
            false => format!("{key}: {value}"),
        }
    }

    fn braces(self, mut entries: impl Iterator<Item = String>) -> String {
        let entries = entries.join(", ");
        if self.python || entries.is_empty() { format!("{{{entries}}}") } else { format!("{{ {entries} }}") }
    }

    fn entries(self, entries: &[(Option<String>, Expr)]) -> Vec<String> {
        let entry = |(key, value): &(Option<String>, Expr)| match key {
            Some(key) => self.pair(key, &self.flat(value)),
            None => format!("{}{}", self.either("**", "..."), self.flat(value)),
        };
        entries.iter().map(entry).collect()
    }

    /// The function and arguments of an expression that is printed as a call.
    fn call(self, expr: &Expr) -> Option<(String, Vec<String>)> {
        let each = |items: &[Expr]| items.iter().map(|item| self.flat(item)).collect_vec();
        Some(match expr {
            Expr::Pick(row, names) => (
                "pick".to_owned(),
                [self.flat(row)].into_iter().chain(names.iter().map(|name| self.quoted(name))).collect(),
            ),
            Expr::Test(Test::Outranks, left, right) => {
                ("outranks".to_owned(), vec![self.flat(left), self.flat(right)])
            }
            Expr::Call(name, arguments) => {
                match self.program.helper(name).and_then(|helper| helper.entry.as_ref()) {
                    Some((table, key)) if self.python => (format!("{table}[\"{key}\"]"), each(arguments)),
                    Some((table, key)) => (format!("{table}.{key}"), each(arguments)),
                    None => (self.name(name), each(arguments)),
                }
            }
            Expr::Store(op, arguments) => {
                let arguments = match (op, arguments.as_slice()) {
                    (StoreOp::First | StoreOp::Rows, [table, Expr::Object(filters)])
                        if self.python || filters.is_empty() =>
                    {
                        let keyword = |(key, value): &(Option<String>, Expr)| {
                            Some(format!("{}={}", key.as_ref()?, self.flat(value)))
                        };
                        [self.flat(table)].into_iter().chain(filters.iter().filter_map(keyword)).collect()
                    }
                    _ => each(arguments),
                };
                (format!("store.{}", <&str>::from(op)), arguments)
            }
            _ => return None,
        })
    }

    fn operator(self, joined: &Expr) -> &'static str {
        if matches!(joined, Expr::All(_)) { self.either("and", "&&") } else { self.either("or", "||") }
    }

    fn term(self, expr: &Expr) -> String {
        if matches!(expr, Expr::All(_) | Expr::Any(_)) {
            format!("({})", self.flat(expr))
        } else {
            self.flat(expr)
        }
    }

    fn test(self, test: Test, left: &Expr, right: &Expr, positive: bool) -> String {
        let (left, listed, right) = (self.flat(left), right, self.flat(right));
        let not = if positive { "" } else { self.either("not ", "!") };
        match (test, listed) {
            (Test::Equal, _) if positive => format!("{left} {} {right}", self.either("==", "===")),
            (Test::Equal, _) => format!("{left} {} {right}", self.either("!=", "!==")),
            (Test::Among, Expr::List(items)) if self.python && items.len() > 1 => {
                format!("{left} {not}in ({})", items.iter().map(|item| self.flat(item)).format(", "))
            }
            (Test::Among, _) => {
                self.either(format!("{left} {not}in {right}"), format!("{not}{right}.includes({left})"))
            }
            _ => self.either(format!("{right} {not}in {left}"), format!("{not}{left}.includes({right})")),
        }
    }

    fn negation(self, inner: &Expr) -> String {
        match inner {
            Expr::Test(test, left, right) if *test != Test::Outranks => self.test(*test, left, right, false),
            Expr::Unary(Unary::IsNull, value) => self.flat(value) + self.either(" is not None", ""),
            Expr::Unary(Unary::IsEmpty, value) => self.flat(value) + self.either("", ".length > 0"),
            _ => format!("{}{}", self.either("not ", "!"), self.term(inner)),
        }
    }

    fn variable(self, name: &str) -> String {
        match (self.answering.map(|answering| answering.framework), name) {
            (Some(Framework::Express), USER) => "req.user".to_owned(),
            (Some(Framework::Express), PAYLOAD) => "req.body".to_owned(),
            (Some(Framework::Django), USER) => "request.user".to_owned(),
            _ => self.name(name),
        }
    }

    /// The expression on one line.
    pub fn flat(self, expr: &Expr) -> String {
        if let Some((function, arguments)) = self.call(expr) {
            return format!("{function}({})", arguments.join(", "));
        }
        match expr {
            Expr::Literal(value) => self.literal(value),
            Expr::Var(name) => self.variable(name),
            Expr::Field(row, name) if self.python => format!("{}[\"{name}\"]", self.flat(row)),
            Expr::Entry(row, name, Value::Null) if self.python => {
                format!("{}.get(\"{name}\")", self.flat(row))
            }
            Expr::Field(row, name) | Expr::Entry(row, name, Value::Null) => {
                format!("{}.{name}", self.flat(row))
            }
            Expr::Entry(row, name, default) => {
                let (row, default) = (self.flat(row), self.literal(default));
                self.either(format!("{row}.get(\"{name}\", {default})"), format!("{row}.{name} ?? {default}"))
            }
            Expr::Header(name) => {
                self.either(format!("headers.get(\"{name}\")"), format!("headers['{name}']"))
            }
            Expr::BearerToken => format!("{}(headers)", self.name("bearer_token")),
            Expr::List(items) => format!("[{}]", items.iter().map(|item| self.flat(item)).format(", ")),
            Expr::Object(entries) => self.braces(self.entries(entries).into_iter()),
            Expr::Unary(operator, inner) => {
                let value = self.flat(inner);
                match operator {
                    Unary::Not => self.negation(inner),
                    Unary::IsNull => self.either(format!("{value} is None"), format!("!{value}")),
                    Unary::IsEmpty => self.either(format!("not {value}"), format!("{value}.length === 0")),
                    Unary::Length => self.either(format!("len({value})"), format!("{value}.length")),
                    Unary::FirstOnly => value + self.either("[:1]", ".slice(0, 1)"),
                }
            }
            Expr::Test(test, left, right) => self.test(*test, left, right, true),
            Expr::All(terms) | Expr::Any(terms) => {
                terms.iter().map(|term| self.term(term)).join(&format!(" {} ", self.operator(expr)))
            }
            Expr::Filter(item, items, step) | Expr::Map(item, items, step) => {
                let (item, items, step) = (self.name(item), self.flat(items), self.flat(step));
                match (self.python, matches!(expr, Expr::Map(..))) {
                    (true, true) => format!("[{step} for {item} in {items}]"),
                    (true, false) => format!("[{item} for {item} in {items} if {step}]"),
                    (false, true) => format!("{items}.map(({item}) => {step})"),
                    (false, false) => format!("{items}.filter(({item}) => {step})"),
                }
            }
            Expr::Pick(..) | Expr::Call(..) | Expr::Store(..) => String::new(),
        }
    }

    fn indent(self, depth: usize) -> String {
        self.either("    ", "  ").repeat(depth)
    }

    /// The expression, over several lines if it would not fit beside `taken` columns of other text.
    fn wrapped(self, expr: &Expr, depth: usize, taken: usize) -> String {
        let flat = self.flat(expr);
        let (outer, inner) = (self.indent(depth), self.indent(depth + 1));
        if outer.len() + taken + flat.len() <= self.width {
            return flat;
        }
        let block = |open: &str, lines: Vec<String>, close: &str| {
            format!("{open}\n{inner}{}\n{outer}{close}", lines.join(&format!("\n{inner}")))
        };
        let listed = |items: Vec<String>| items.into_iter().map(|item| item + ",").collect();
        match expr {
            Expr::All(terms) | Expr::Any(terms) => {
                let (operator, last) = (self.operator(expr), terms.len() - 1);
                let line = |(index, term): (usize, &Expr)| {
                    let text = Some(self.wrapped(term, depth + 1, 6)).filter(|text| text.contains('\n'));
                    let text = text.unwrap_or_else(|| self.term(term));
                    match self.python {
                        true if index > 0 => format!("{operator} {text}"),
                        false if index < last => format!("{text} {operator}"),
                        _ => text,
                    }
                };
                block("(", terms.iter().enumerate().map(line).collect(), ")")
            }
            Expr::Unary(Unary::Not, joined) if matches!(**joined, Expr::All(_) | Expr::Any(_)) => {
                format!("{}{}", self.either("not ", "!"), self.wrapped(joined, depth, self.width))
            }
            Expr::Object(entries) => block("{", listed(self.entries(entries)), "}"),
            Expr::Filter(item, items, keep) if self.python => {
                let keep = format!("if {}", self.wrapped(keep, depth + 1, 3));
                block("[", vec![item.clone(), format!("for {item} in {}", self.flat(items)), keep], "]")
            }
            Expr::Map(item, items, step) if self.python => {
                block("[", vec![self.flat(step), format!("for {item} in {}", self.flat(items))], "]")
            }
            Expr::Filter(item, items, keep) => {
                format!(
                    "{}.filter(({}) => {})",
                    self.flat(items),
                    self.name(item),
                    self.wrapped(keep, depth, self.width)
                )
            }
            _ => match self.call(expr) {
                Some((function, arguments)) => {
                    block(&format!("{function}("), listed(vec![arguments.join(", ")]), ")")
                }
                None => flat,
            },
        }
    }

    fn answer(self, value: &Expr, depth: usize) -> String {
        let body = self.wrapped(value, depth, 24);
        let Some(Answering { framework, creates, raw }) = self.answering else {
            return format!("return {body}");
        };
        let is_list = matches!(value, Expr::Map(..) | Expr::Store(StoreOp::Rows, _));
        match framework {
            Framework::FastApi if raw => format!("return JSONResponse({body})"),
            Framework::FastApi => format!("return {body}"),
            Framework::Express if creates => format!("return res.status(201).json({body})"),
            Framework::Express => format!("return res.json({body})"),
            Framework::Django if creates => format!("return JsonResponse({body}, status=201)"),
            Framework::Django if is_list => format!("return JsonResponse({body}, safe=False)"),
            Framework::Django => format!("return JsonResponse({body})"),
        }
    }

    fn refusal(self, status: u16) -> String {
        match self.answering.map(|answering| answering.framework) {
            None => format!("return {}", self.literal(&Value::Null)),
            Some(Framework::FastApi) => format!("raise HTTPException({status})"),
            Some(Framework::Django) => format!("return error({status})"),
            Some(Framework::Express) => format!("return res.sendStatus({status})"),
        }
    }

    fn branch(self, condition: &Expr, depth: usize) -> String {
        let text = self.wrapped(condition, depth, 6);
        match self.python {
            true => format!("if {text}"),
            false if text.starts_with("(\n") => format!("if {text}"),
            false => format!("if ({text})"),
        }
    }

    /// A heading and its indented body, as whole lines.
    pub fn block(self, heading: &str, body: &str, depth: usize) -> String {
        let indent = self.indent(depth);
        self.either(
            format!("{indent}{heading}:\n{body}"),
            format!("{indent}{heading} {{\n{body}{indent}}}\n"),
        )
    }

    pub fn line(self, text: &str, depth: usize) -> String {
        format!("{}{text}{}\n", self.indent(depth), self.either("", ";"))
    }

    pub fn statements(self, body: &[Stmt], depth: usize) -> String {
        body.iter().map(|stmt| self.statement(stmt, depth)).collect()
    }

    fn statement(self, stmt: &Stmt, depth: usize) -> String {
        match stmt {
            Stmt::Let(name, value) => {
                let start = format!("{}{} = ", self.either("", "const "), self.name(name));
                self.line(&format!("{start}{}", self.wrapped(value, depth, start.len() + 1)), depth)
            }
            Stmt::Set(name, key, value) => self.line(
                &format!("{} = {}", self.flat(&Expr::Var(name.clone()).field(key)), self.flat(value)),
                depth,
            ),
            Stmt::Refuse { when, status, .. } => {
                let (heading, refusal) = (self.branch(when, depth), self.refusal(*status));
                if !self.python && heading.len() + refusal.len() < self.width - 10 && !heading.contains('\n')
                {
                    self.line(&format!("{heading} {refusal}"), depth)
                } else {
                    self.block(&heading, &self.line(&refusal, depth + 1), depth)
                }
            }
            Stmt::If(condition, body) => {
                self.block(&self.branch(condition, depth), &self.statements(body, depth + 1), depth)
            }
            Stmt::For(item, items, body) => {
                let (item, items) = (self.name(item), self.flat(items));
                let heading =
                    self.either(format!("for {item} in {items}"), format!("for (const {item} of {items})"));
                self.block(&heading, &self.statements(body, depth + 1), depth)
            }
            Stmt::Do(action) => self.line(&self.wrapped(action, depth, 1), depth),
            Stmt::Return(value) => self.line(&self.answer(value, depth), depth),
        }
    }

    fn parameters(self, helper: &Helper) -> String {
        helper.parameters.iter().map(|name| self.name(name)).join(", ")
    }

    pub fn function(self, helper: &Helper) -> String {
        let heading = format!(
            "{} {}({})",
            self.either("def", "function"),
            self.name(&helper.name),
            self.parameters(helper)
        );
        self.block(&heading, &self.statements(&helper.body, 1), 0)
    }

    /// A policy table of helpers that each return one condition.
    pub fn table(self, name: &str, helpers: &[&Helper]) -> String {
        let entry = |helper: &&Helper| {
            let ((_, key), [Stmt::Return(condition)]) = (helper.entry.as_ref()?, helper.body.as_slice())
            else {
                return None;
            };
            let parameters = self.parameters(helper);
            let start =
                self.pair(key, &self.either(format!("lambda {parameters}: "), format!("({parameters}) => ")));
            Some(format!("{}{start}{},\n", self.indent(1), self.wrapped(condition, 1, start.len() + 1)))
        };
        let entries: String = helpers.iter().filter_map(entry).collect();
        self.line(&format!("{}{name} = {{\n{entries}}}", self.either("", "const ")), 0)
    }
}
