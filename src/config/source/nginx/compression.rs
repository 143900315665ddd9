//! `gzip`, `gzip_types` and `gzip_min_length`.

use super::draft::Draft;
use super::syntax::Directive;
use super::value;
use crate::config::error::ConfigError;
use crate::config::model::{Compression, Config, Size};

pub fn nginx_default() -> Compression {
    Compression { enabled: false, types: vec!["text/html".into()], min_size: Size(20), ..Compression::default() }
}

fn of<'d>(draft: &'d mut Draft<'_, '_>) -> &'d mut Compression {
    draft.route.compression.get_or_insert_with(|| nginx_default().into())
}

pub fn switch(draft: &mut Draft<'_, '_>, directive: &Directive) -> Result<(), ConfigError> {
    of(draft).enabled = directive.flag()?;
    Ok(())
}

pub fn types(draft: &mut Draft<'_, '_>, directive: &Directive) -> Result<(), ConfigError> {
    of(draft).types.extend(directive.args.iter().map(|name| name.to_ascii_lowercase()));
    Ok(())
}

pub fn min_length(draft: &mut Draft<'_, '_>, directive: &Directive) -> Result<(), ConfigError> {
    of(draft).min_size = value::size(directive)?;
    Ok(())
}

/// Moves what the routes share to the top level, where options and overrides can change it for all. Without routes,
/// the first server's own settings hold for those that options add.
pub fn hoist(config: &mut Config, servers_own: Option<Compression>) {
    let first = config.routes.first().and_then(|route| route.compression.as_deref().cloned());
    config.compression = first.or(servers_own).unwrap_or_else(nginx_default);
    for route in &mut config.routes {
        route.compression.take_if(|own| **own == config.compression);
    }
}
