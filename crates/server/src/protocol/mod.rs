//! The message protocols, independent of their transport.

pub(crate) mod json_rpc;
pub(crate) mod mcp;
pub(crate) mod openenv;
