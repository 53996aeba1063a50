//! A route table from which both the router and the OpenAPI document are built.

mod document;
mod route;

pub(crate) use document::build_document;
pub(crate) use route::{ApiRoute, DocumentedResponse, RequestSchema, RouteParameter, RouteSpec};
