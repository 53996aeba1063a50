//! Sessions and their episodes. A session holds one episode at a time, and any protocol can use it.

mod active_episode;
mod entry;
mod handle;
mod store;

pub(crate) use active_episode::{ActiveEpisode, EpisodeCommand};
pub(crate) use handle::SessionHandle;
pub(crate) use store::SessionStore;
