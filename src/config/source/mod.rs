//! The sources that fill the model, and the readers that they share.

pub mod argocd;
mod budget;
pub mod manifest;
mod mistakes;
pub mod names;
pub mod native;
pub mod nginx;
mod node;
pub mod operator;
pub mod overrides;
pub mod pod;
mod spaces;
mod spelling;
mod unknown_key;
pub mod values;
pub mod yaml;
