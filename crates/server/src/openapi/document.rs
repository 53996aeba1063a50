//! Builds the OpenAPI document of one mount point.

use appsec_gym_core::JsonObject;
use appsec_gym_registry::Schemas;
use axum::http::Method;
use indexmap::IndexMap;
use schemars::SchemaGenerator;
use schemars::generate::SchemaSettings;
use serde_json::{Value, json};

use super::route::{RequestSchema, RouteParameter, RouteSpec};
use crate::api_error::{ErrorResponse, Result};
use crate::mount::MountPoint;

/// OpenEnv's validator reads the document's version as the version of its protocol.
const PROTOCOL_VERSION: &str = "1.0.0";
const WEBSOCKET_NOTE: &str =
    "Episodes can also run over the WebSocket at `ws`, which OpenAPI cannot describe.";
const JSON_MEDIA_TYPE: &str = "application/json";

pub(crate) fn build_document(mount: &MountPoint, routes: &[RouteSpec]) -> Result<Value> {
    let gym = &mount.state.gym;
    let settings = SchemaSettings::draft2020_12().with(|settings| {
        settings.definitions_path = "/components/schemas".into();
    });
    let mut builder = OperationBuilder {
        routes,
        schemas: mount.get_schemas()?,
        environment_names: gym.environments().iter().map(|environment| environment.name()).collect(),
        request_generator: settings
            .clone()
            .with(|settings| settings.inline_subschemas = true)
            .into_generator(),
        response_generator: settings.for_serialize().into_generator(),
    };
    let mut paths = IndexMap::<_, JsonObject>::new();
    for route in routes {
        paths
            .entry(route.path)
            .or_default()
            .insert(format_method(route), builder.build_operation(route).into());
    }
    let mut components = builder.response_generator.take_definitions(true);
    components.insert("Action".to_owned(), builder.schemas.action.clone());
    // A prefix only sets the default task, so its observations may come from any environment.
    components.insert("Observation".to_owned(), gym.generate_schemas(gym.environments())?.observation);
    let prefix = mount.environment.as_ref().map_or("", |environment| environment.name());
    Ok(json!({
        "openapi": "3.1.0",
        "info": {
            "title": mount.name(),
            "version": PROTOCOL_VERSION,
            "description": format!("{}\n\n{WEBSOCKET_NOTE}", mount.description()),
        },
        "servers": [{ "url": format!("/{prefix}") }],
        "security": [{}, { "operator": [] }],
        "paths": paths,
        "components": {
            "securitySchemes": { "operator": { "type": "http", "scheme": "bearer" } },
            "schemas": components,
        },
    }))
}

struct OperationBuilder<'a> {
    routes: &'a [RouteSpec],
    schemas: &'a Schemas,
    environment_names: Vec<&'static str>,
    /// Inlines its schemas, because a type's schema differs between requests and responses.
    request_generator: SchemaGenerator,
    response_generator: SchemaGenerator,
}

impl OperationBuilder<'_> {
    fn build_operation(&mut self, route: &RouteSpec) -> JsonObject {
        let mut operation = JsonObject::new();
        operation.insert("summary".to_owned(), route.summary.into());
        operation.insert("parameters".to_owned(), self.build_parameters(route).into());
        operation.insert("responses".to_owned(), self.build_responses(route));
        if let Some(schema) = &route.request_schema {
            let mut content =
                JsonObject::from_iter([("schema".to_owned(), self.build_request_schema(schema))]);
            content.extend(route.request_example.clone().map(|example| ("example".to_owned(), example)));
            operation.insert("requestBody".to_owned(), json!({ "content": { JSON_MEDIA_TYPE: content } }));
        }
        operation
    }

    fn build_parameters(&self, route: &RouteSpec) -> Vec<Value> {
        let path_parameter = route.path.contains("{env}").then(|| {
            let schema = json!({ "type": "string", "examples": self.environment_names });
            json!({ "name": "env", "in": "path", "required": true, "schema": schema })
        });
        let other_parameters = route.parameters.iter().map(|parameter| match parameter {
            RouteParameter::QueryString(name) => {
                json!({ "name": name, "in": "query", "schema": { "type": "string" } })
            }
            RouteParameter::ResetOption(name) => {
                let schema = self.schemas.reset.pointer(&format!("/properties/{name}"));
                json!({ "name": name, "in": "query", "schema": schema })
            }
            RouteParameter::RequiredHeader(name) => {
                json!({ "name": name, "in": "header", "required": true, "schema": { "type": "string" } })
            }
        });
        path_parameter.into_iter().chain(other_parameters).collect()
    }

    fn build_request_schema(&mut self, schema: &RequestSchema) -> Value {
        match schema {
            RequestSchema::Typed(generate_schema) => generate_schema(&mut self.request_generator).into(),
            RequestSchema::WithResetOptions(generate_schema) => {
                let extra_properties = generate_schema(&mut self.request_generator).remove("properties");
                let mut schema = self.schemas.reset.clone();
                if let Some(Value::Object(properties)) = schema.get_mut("properties")
                    && let Some(Value::Object(extra_properties)) = extra_properties
                {
                    properties.extend(extra_properties);
                }
                schema
            }
            RequestSchema::AnyOf(alternatives) => {
                let alternatives: Vec<_> =
                    alternatives.iter().map(|schema| self.build_request_schema(schema)).collect();
                json!({ "anyOf": alternatives })
            }
        }
    }

    fn build_responses(&mut self, route: &RouteSpec) -> Value {
        let schema = (route.response_schema)(&mut self.response_generator);
        let mut success = JsonObject::new();
        success.insert("description".to_owned(), route.summary.into());
        success.insert("content".to_owned(), json!({ route.response_media_type: { "schema": schema } }));
        if route.path == "/reset" {
            let linked_routes = self.routes.iter().filter(|route| route.is_linked_from_reset);
            success.insert("links".to_owned(), linked_routes.map(build_session_link).collect());
        }
        let error_schema = self.response_generator.subschema_for::<ErrorResponse>();
        let error_content = json!({ JSON_MEDIA_TYPE: { "schema": error_schema } });
        json!({
            "200": success,
            "4XX": { "description": "The request is invalid", "content": error_content },
            "5XX": { "description": "Nothing was scored; the request can be retried", "content": error_content },
        })
    }
}

/// Returns the name and the value of the link that passes a reset's `session_id` to `route`.
fn build_session_link(route: &RouteSpec) -> (&'static str, Value) {
    let name = route.path.trim_start_matches('/');
    let location = if route.method == Method::GET { "parameters" } else { "requestBody" };
    let link = json!({
        "operationRef": format!("#/paths/~1{name}/{}", format_method(route)),
        location: { "session_id": "$response.body#/session_id" },
    });
    (name, link)
}

fn format_method(route: &RouteSpec) -> String {
    route.method.as_str().to_ascii_lowercase()
}
