//! A route's handler with its documentation. The response schema comes from the handler's return type.

use std::sync::Arc;

use axum::Json;
use axum::handler::Handler;
use axum::http::{HeaderName, Method};
use axum::routing::{MethodFilter, MethodRouter, on};
use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde_json::Value;

use crate::api_error::Result;
use crate::mount::MountPoint;

pub(crate) type SchemaFunction = fn(&mut SchemaGenerator) -> Schema;

/// A handler's return type, with the media type and the schema of its success response.
pub(crate) trait DocumentedResponse {
    const MEDIA_TYPE: &'static str = "application/json";
    type Body: JsonSchema;
}

impl<T: JsonSchema> DocumentedResponse for Json<T> {
    type Body = T;
}

impl<R: DocumentedResponse> DocumentedResponse for Result<R> {
    const MEDIA_TYPE: &'static str = R::MEDIA_TYPE;
    type Body = R::Body;
}

impl<T: JsonSchema> DocumentedResponse for ([(HeaderName, String); 1], Json<T>) {
    type Body = T;
}

/// An async function of `Arguments` that returns a [`DocumentedResponse`].
pub(crate) trait DocumentedHandler<Arguments> {
    type Response: DocumentedResponse;
}

macro_rules! impl_documented_handler {
    ($($argument:ident),*) => {
        impl<Function, Output, $($argument),*> DocumentedHandler<($($argument,)*)> for Function
        where
            Function: FnOnce($($argument),*) -> Output,
            Output: Future<Output: DocumentedResponse>,
        {
            type Response = Output::Output;
        }
    };
}

impl_documented_handler!();
impl_documented_handler!(A);
impl_documented_handler!(A, B);
impl_documented_handler!(A, B, C);
impl_documented_handler!(A, B, C, D);

/// The schema of a request body.
pub(crate) enum RequestSchema {
    Typed(SchemaFunction),
    /// The reset options, which depend on the registry, together with the properties of this schema.
    WithResetOptions(SchemaFunction),
    AnyOf(Vec<RequestSchema>),
}

impl RequestSchema {
    pub fn from_type<T: JsonSchema>() -> Self {
        Self::Typed(T::json_schema)
    }

    pub fn with_reset_options<T: JsonSchema>() -> Self {
        Self::WithResetOptions(T::json_schema)
    }
}

/// A query or header parameter. Path parameters are derived from the path.
pub(crate) enum RouteParameter {
    QueryString(&'static str),
    /// A query parameter with the schema of the reset option of this name.
    ResetOption(&'static str),
    RequiredHeader(&'static str),
}

/// The documentation of one route.
pub(crate) struct RouteSpec {
    pub method: Method,
    pub path: &'static str,
    pub summary: &'static str,
    pub parameters: Vec<RouteParameter>,
    pub request_schema: Option<RequestSchema>,
    pub request_example: Option<Value>,
    pub response_schema: SchemaFunction,
    pub response_media_type: &'static str,
    /// Whether the route takes the `session_id` that `/reset` returns.
    pub is_linked_from_reset: bool,
}

pub(crate) struct ApiRoute {
    pub spec: RouteSpec,
    pub router: MethodRouter<Arc<MountPoint>>,
}

impl ApiRoute {
    pub fn new<H, Extractors: 'static, Arguments>(
        method: Method,
        path: &'static str,
        handler: H,
        summary: &'static str,
    ) -> Self
    where
        H: Handler<Extractors, Arc<MountPoint>> + DocumentedHandler<Arguments>,
    {
        let filter = match method {
            Method::POST => MethodFilter::POST,
            Method::DELETE => MethodFilter::DELETE,
            _ => MethodFilter::GET,
        };
        let spec = RouteSpec {
            method,
            path,
            summary,
            parameters: Vec::new(),
            request_schema: None,
            request_example: None,
            response_schema: SchemaGenerator::subschema_for::<<H::Response as DocumentedResponse>::Body>,
            response_media_type: H::Response::MEDIA_TYPE,
            is_linked_from_reset: false,
        };
        Self { spec, router: on(filter, handler) }
    }

    pub fn with_request(mut self, schema: RequestSchema) -> Self {
        self.spec.request_schema = Some(schema);
        self
    }

    pub fn with_body<T: JsonSchema>(self) -> Self {
        self.with_request(RequestSchema::from_type::<T>())
    }

    pub fn with_example(mut self, body: Value) -> Self {
        self.spec.request_example = Some(body);
        self
    }

    pub fn with_parameter(mut self, parameter: RouteParameter) -> Self {
        self.spec.parameters.push(parameter);
        self
    }

    pub fn with_reset_link(mut self) -> Self {
        self.spec.is_linked_from_reset = true;
        self
    }
}
