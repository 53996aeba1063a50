#![cfg(test)]

mod common;
mod dates;
mod feeds;
mod inventories;
mod matching;
mod products;
mod properties;
mod public_data;
mod reports;
mod versions;
