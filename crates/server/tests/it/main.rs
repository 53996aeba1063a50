//! Integration tests that call the server over loopback sockets.

#![allow(clippy::unwrap_used, clippy::indexing_slicing, clippy::panic, reason = "a test fails by panicking")]

mod access;
mod blocking;
mod episode_url;
mod harness;
mod http;
mod limits;
mod mcp;
mod recording;
mod schemas;
mod sessions;
mod solutions;
mod unparsable_actions;
mod web;
mod websocket;
