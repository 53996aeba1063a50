//! Prints handlers, and the code that mounts them, in each framework's idiom.

use appsec_gym_sandbox::Framework;
use itertools::Itertools;

use super::code::{Answering, Code, camel_case};
use super::{Printer, module_name, relative};
use crate::policy::{Endpoint, Kind};
use crate::program::{Expr, Gate, Handler, Module, PAYLOAD};

type Route<'a> = (&'a Endpoint, &'a Handler);

fn reads_body(handler: &Handler) -> bool {
    let mut found = false;
    for mut stmt in handler.body.clone() {
        stmt.visit(&mut |expr| found |= matches!(expr, Expr::Var(name) if name == PAYLOAD));
    }
    found
}

/// A path with each `{name}` rewritten.
fn with_parameters(path: &str, parameter: impl Fn(&str) -> String) -> String {
    let segment = |segment: &str| match segment.strip_prefix('{') {
        Some(name) => parameter(name.trim_end_matches('}')),
        None => segment.to_owned(),
    };
    path.split('/').map(segment).join("/")
}

impl Printer<'_> {
    /// One resource's routes, as top-level blocks.
    pub(super) fn routes(&self, table: &str) -> Vec<String> {
        let all = self.policy.endpoints.iter().zip(&self.program.handlers);
        // Fixed paths come first, or `/{id}` would match them.
        let routes = all.filter(|(endpoint, _)| endpoint.resource.table == table);
        let routes = routes.sorted_by_key(|(endpoint, _)| endpoint.tail.starts_with("/{")).collect_vec();
        let Some((first, _)) = routes.first() else { return Vec::new() };
        let handlers = routes.iter().map(|(endpoint, handler)| self.handler(endpoint, handler));
        match self.layout.framework {
            Framework::FastApi => {
                let base = format!("{}{}", self.policy.prefix, first.resource.base_path());
                let prefix = if base.is_empty() { base } else { format!("prefix=\"{base}\"") };
                [format!("router = APIRouter({prefix})\n")].into_iter().chain(handlers).collect()
            }
            Framework::Express => {
                let mounted =
                    |route: &Route<'_>| format!("{}{});\n", self.mount(*route), camel_case(&route.0.name()));
                let mounts = self.layout.modern.then(|| routes.iter().map(mounted).collect());
                let start = ["const router = express.Router();\n".to_owned()];
                start
                    .into_iter()
                    .chain(handlers)
                    .chain(mounts)
                    .chain(["module.exports = router;\n".to_owned()])
                    .collect()
            }
            Framework::Django => handlers.chain([self.url_patterns(&routes)]).collect(),
        }
    }

    pub fn handler(&self, endpoint: &Endpoint, handler: &Handler) -> String {
        let (framework, kind) = (self.layout.framework, endpoint.kind);
        let creates = matches!(kind, Kind::Create | Kind::StartExport);
        let code = Code {
            answering: Some(Answering { framework, creates, raw: kind == Kind::Backup }),
            ..self.code()
        };
        let body = code.statements(&handler.body, 1);
        let (name, searches) = (code.name(&endpoint.name()), kind == Kind::Search);
        let prologue =
            |lines: Vec<String>| lines.iter().map(|line| code.line(line, 1)).collect::<String>() + &body;
        match framework {
            Framework::FastApi => {
                let mut parameters = endpoint.parameters().map(|name| format!("{name}: int")).collect_vec();
                parameters.extend(reads_body(handler).then(|| "payload: dict".to_owned()));
                parameters.extend(self.gate(handler.gate).map(|gate| match handler.gate {
                    Gate::SignedIn if self.layout.modern => "user: CurrentUser".to_owned(),
                    _ => format!("user=Depends({gate})"),
                }));
                parameters.extend(searches.then(|| "q: str = \"\"".to_owned()));
                let status = if creates { ", status_code=201" } else { "" };
                let define = if self.layout.modern { "async def" } else { "def" };
                let function = code.block(&format!("{define} {name}({})", parameters.join(", ")), &body, 0);
                format!(
                    "@router.{}(\"{}\"{status})\n{function}",
                    endpoint.method.to_lowercase(),
                    endpoint.tail
                )
            }
            Framework::Django => {
                let query = searches.then(|| "q = request.GET.get(\"q\", \"\")".to_owned());
                let payload = reads_body(handler).then(|| "payload = read_json(request)".to_owned());
                let parameters = ["request"].into_iter().chain(endpoint.parameters()).join(", ");
                let decorator = self.gate(handler.gate).map(|gate| format!("@{gate}\n")).unwrap_or_default();
                decorator
                    + &code.block(
                        &format!("def {name}({parameters})"),
                        &prologue(query.into_iter().chain(payload).collect()),
                        0,
                    )
            }
            Framework::Express => {
                let ids = endpoint
                    .parameters()
                    .map(camel_case)
                    .map(|id| format!("const {id} = Number(req.params.{id})"));
                let body = prologue(
                    ids.chain(searches.then(|| "const q = String(req.query.q ?? '')".to_owned())).collect(),
                );
                if self.layout.modern {
                    code.block(&format!("function {name}(req, res)"), &body, 0)
                } else {
                    format!("{}function {name}(req, res) {{\n{body}}});\n", self.mount((endpoint, handler)))
                }
            }
        }
    }

    /// The dependency, decorator or middleware for a gate.
    fn gate(&self, gate: Gate) -> Option<String> {
        let code = self.code();
        match (gate, self.layout.framework) {
            (Gate::Open, _) => None,
            (Gate::SignedIn, Framework::FastApi) => Some("current_user".to_owned()),
            (Gate::SignedIn, Framework::Django) => Some("login_required".to_owned()),
            (Gate::SignedIn, Framework::Express) => Some("requireUser".to_owned()),
            (Gate::Roles(roles), _) => {
                let names = roles.iter().map(|role| code.quoted(self.policy.role_name(role))).join(", ");
                Some(format!("{}({names})", code.name("require_role")))
            }
        }
    }

    /// An Express registration, up to its handler.
    fn mount(&self, (endpoint, handler): Route<'_>) -> String {
        let path = with_parameters(&endpoint.tail, |name| format!(":{}", camel_case(name)));
        let gate = self.gate(handler.gate).map(|gate| gate + ", ").unwrap_or_default();
        format!(
            "router.{}('{}', {gate}",
            endpoint.method.to_lowercase(),
            if path.is_empty() { "/" } else { &path }
        )
    }

    fn url_patterns(&self, routes: &[Route<'_>]) -> String {
        let pattern = |first: &Endpoint| {
            let sharing = routes.iter().filter(|(endpoint, _)| endpoint.tail == first.tail);
            let views = sharing
                .map(|(endpoint, _)| format!("{}={}", endpoint.method.to_lowercase(), endpoint.name()))
                .join(", ");
            let path = with_parameters(&self.policy.path(first), |name| format!("<int:{name}>"));
            format!("    path(\"{}\", methods({views})),\n", path.trim_start_matches('/'))
        };
        let distinct = routes.iter().map(|(endpoint, _)| *endpoint).unique_by(|endpoint| &endpoint.tail);
        format!("urlpatterns = [\n{}]\n", distinct.map(pattern).collect::<String>())
    }

    /// The file that mounts every resource's routes.
    pub(super) fn entry(&self) -> String {
        let resources = self
            .policy
            .endpoints
            .iter()
            .map(|endpoint| &endpoint.resource)
            .unique_by(|resource| &resource.table);
        let (mut imports, mut mounts) = (String::new(), String::new());
        for resource in resources {
            let path = self.layout.path(&Module::Routes(resource.table.clone()));
            let (module, router) = (module_name(&path), format!("{}_router", resource.noun.name));
            match self.layout.framework {
                Framework::FastApi => {
                    imports += &format!("from {module} import router as {router}\n");
                    mounts += &format!("app.include_router({router})\n");
                }
                Framework::Express => {
                    let (router, base) =
                        (camel_case(&router), format!("{}{}", self.policy.prefix, resource.base_path()));
                    imports +=
                        &format!("const {router} = require('{}');\n", relative(&self.layout.entry(), &path));
                    mounts +=
                        &format!("app.use('{}', {router});\n", if base.is_empty() { "/" } else { &base });
                }
                Framework::Django => mounts += &format!("    path(\"\", include(\"{module}\")),\n"),
            }
        }
        self.template("entry").replace("__IMPORTS__\n", &imports).replace("__MOUNTS__\n", &mounts)
    }
}
