//! Reading the files that `respond.bodyFile` names.

use std::collections::HashMap;

use super::file::Files;
use super::model::{Config, Step};

/// The files are read through `files`, so that a change to one reloads the configuration. One that cannot be
/// read counts among the mistakes that validation reports.
pub fn read(config: &mut Config, files: &mut Files) {
    let (mut bodies, mut errors) = (HashMap::new(), Vec::new());
    let of_routes = config.routes.iter().flat_map(|route| {
        let of_steps = Step::flatten(&route.steps).into_iter().flat_map(|step| &step.respond);
        route.replies().chain(of_steps).map(|reply| (reply, &route.place))
    });
    let others =
        config.steps_before_routing().flat_map(|step| &step.respond).map(|reply| (reply, &config.origins.whole));
    for (reply, place) in of_routes.chain(others) {
        if let Some(path) = reply.body_file.as_ref().filter(|path| !bodies.contains_key(*path)) {
            let contents = files.read(path).map_err(|error| errors.push(place.error(format!("`bodyFile`: {error}"))));
            bodies.insert(path.clone(), contents.unwrap_or_default().into());
        }
    }
    config.body_files = bodies;
    config.origins.mistakes.errors.extend(errors);
}
