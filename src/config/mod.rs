//! The typed model, and the sources that fill it. Nothing outside this folder knows which source was used.
//!
//! Imports go one way: `load` uses `source`, `source` uses `model`, and any of them may use `file` and `error`.

mod body_files;
mod error;
mod file;
mod load;
mod model;
mod source;

pub use error::{ConfigError, Place, did_you_mean, nearest};
pub use file::Files;
pub use load::{CHART_MOUNT, Inputs, Options, Source};
pub use model::*;
pub use source::nginx;
pub use source::pod::{Pod, PodValue, PodVariable};
pub use source::yaml::parse_one as parse_yaml;

/// Reads and validates the text of a native file.
pub fn from_native(name: &str, text: &str) -> Result<Config, ConfigError> {
    let mut config = source::native::parse(name, text)?;
    load::finish(&mut config, &mut Files::default())?;
    Ok(config)
}

/// Writes a configuration as a native file.
pub fn to_native(config: &Config) -> Result<String, ConfigError> {
    let mut config = config.clone();
    // A role that the name gives goes without saying.
    config.routes.iter_mut().filter(|it| it.role == Role::named(&it.name)).for_each(|route| route.role = Role::Other);
    serde_saphyr::to_string(&config).map_err(|error| Place::default().error(error))
}

/// The JSON Schema of the native file. The binary prints a stored copy, which is far smaller than this code.
pub fn json_schema() -> String {
    let generator = schemars::generate::SchemaSettings::draft07().into_generator();
    format!("{:#}\n", generator.into_root_schema_for::<Config>().as_value())
}
