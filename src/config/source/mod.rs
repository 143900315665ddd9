//! The sources that fill the model, and the readers that they share.

pub mod argocd;
pub mod manifest;
mod names;
pub mod native;
pub mod nginx;
pub mod operator;
mod outline;
pub mod overrides;
pub mod values;
mod yaml;
