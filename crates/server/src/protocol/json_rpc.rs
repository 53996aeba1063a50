//! JSON-RPC 2.0 requests, responses and errors.

use appsec_gym_core::JsonObject;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::action_recovery::{RawObject, recover_tool_call};
use crate::api_error::{ApiError, ErrorCode, Result};
use crate::json_parsing::parse_json_object;
use crate::metrics::ServerMetrics;

const EXPECTED_SHAPE: &str = r#"a request is {"jsonrpc": "2.0", "id": ..., "method": ..., "params": {...}}"#;
const JSON_RPC_VERSION: &str = "2.0";

const PARSE_ERROR: i32 = -32700;
const INVALID_REQUEST: i32 = -32600;
const METHOD_NOT_FOUND: i32 = -32601;
const INVALID_PARAMS: i32 = -32602;
const INTERNAL_ERROR: i32 = -32603;
const SERVER_BUSY: i32 = -32000;

/// A JSON-RPC request. An error response to it also has status 200.
#[derive(Deserialize, JsonSchema)]
#[serde(expecting = "an object")]
pub(crate) struct RpcRequest {
    pub id: Option<Value>,
    pub method: String,
    pub params: Option<JsonObject>,
    /// The action of a `tools/call` whose `params` could not be parsed.
    #[serde(skip)]
    pub recovered_action: Option<Value>,
}

impl RpcRequest {
    pub fn from_slice(text: &[u8]) -> Result<Self> {
        parse_json_object(text, EXPECTED_SHAPE).or_else(|error| Self::recover_request(text).ok_or(error))
    }

    /// Returns `None` unless `text` is a well-formed `tools/call`.
    fn recover_request(text: &[u8]) -> Option<Self> {
        let request = RawObject::from_slice(text)?;
        let method = request.parse_member::<String>("method").filter(|method| method == "tools/call")?;
        let params: RawObject<'_> = request.parse_member("params")?;
        Some(Self {
            id: request.select_member("id")?.remove("id"),
            method,
            params: Some(params.select_member("session_id")?),
            recovered_action: Some(recover_tool_call(&params)?),
        })
    }

    /// OpenEnv's dialect lets any request omit its id, so only the method identifies a notification.
    pub fn is_notification(&self) -> bool {
        self.method.starts_with("notifications/")
    }

    pub fn get_string_param(&self, name: &str) -> Option<&str> {
        self.params.as_ref()?.get(name)?.as_str()
    }

    /// Returns the response to this request. An error `result` is counted in `metrics`.
    pub fn into_response<T>(self, metrics: &ServerMetrics, result: Result<T>) -> RpcResponse<T> {
        let outcome = match result {
            Ok(result) => RpcOutcome::Result(result),
            Err(error) => RpcOutcome::Error(RpcError::new(metrics, error, INVALID_PARAMS)),
        };
        RpcResponse { jsonrpc: JSON_RPC_VERSION, id: self.id, outcome }
    }
}

/// A JSON-RPC response, with either `result` or `error`.
#[derive(Serialize, JsonSchema)]
pub(crate) struct RpcResponse<T> {
    jsonrpc: &'static str,
    id: Option<Value>,
    #[serde(flatten)]
    outcome: RpcOutcome<T>,
}

impl<T> RpcResponse<T> {
    /// Returns the response to a request that could not be read or parsed, and counts `error` in `metrics`.
    pub fn from_invalid_request(metrics: &ServerMetrics, error: ApiError) -> Self {
        let outcome = RpcOutcome::Error(RpcError::new(metrics, error, INVALID_REQUEST));
        Self { jsonrpc: JSON_RPC_VERSION, id: None, outcome }
    }
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum RpcOutcome<T> {
    Result(T),
    Error(RpcError),
}

#[derive(Serialize, JsonSchema)]
struct RpcError {
    code: i32,
    message: String,
    data: RpcErrorData,
}

#[derive(Serialize, JsonSchema)]
struct RpcErrorData {
    code: ErrorCode,
}

impl RpcError {
    /// `default_rpc_code` applies if the error's code has no JSON-RPC equivalent.
    fn new(metrics: &ServerMetrics, ApiError { message, code, .. }: ApiError, default_rpc_code: i32) -> Self {
        metrics.count_error(code);
        let rpc_code = match code {
            ErrorCode::InvalidJson => PARSE_ERROR,
            ErrorCode::UnknownType => METHOD_NOT_FOUND,
            ErrorCode::CapacityReached | ErrorCode::Overloaded => SERVER_BUSY,
            ErrorCode::EnvironmentError => INTERNAL_ERROR,
            _ => default_rpc_code,
        };
        Self { code: rpc_code, message, data: RpcErrorData { code } }
    }
}
