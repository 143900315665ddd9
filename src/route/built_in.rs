//! The routes that the router adds to those of the configuration.

use http::{Method, StatusCode, header};

use crate::config::{self, Config, MethodName, MethodRule, Reply, Template};

/// The built-in answer to a probe, unless the configuration has a route for that very path that every request can reach.
pub fn probe(name: &str, config: &Config) -> Option<config::Route> {
    let path = format!("/{name}");
    let is_everywhere = |route: &config::Route| route.hosts.is_empty() && route.site.is_none() && !route.internal;
    let is_own = |route: &config::Route| is_everywhere(route) && route.path_text() == Some(&path);
    let taken = |name: &str| config.routes.iter().any(|route| route.name == name);
    (!config.routes.iter().any(is_own)).then(|| config::Route {
        name: if taken(name) { format!("{name} (built in)") } else { name.into() },
        exact: path.parse().ok(),
        respond: Some(Reply { body: Some(Template::literal("ok")), ..Reply::default() }.into()),
        ..config::Route::default()
    })
}

/// The fallback that `corsOnError` stands for.
pub fn cors_route(owner: &config::Route) -> Option<config::Route> {
    let cors = owner.cors_on_error.as_ref()?;
    let headers = [
        // The comma makes it a list even when there is one origin.
        (header::ACCESS_CONTROL_ALLOW_ORIGIN, cors.origins.join(",") + ","),
        (header::ACCESS_CONTROL_ALLOW_METHODS, cors.methods.clone()),
        (header::ACCESS_CONTROL_ALLOW_HEADERS, cors.headers.clone()),
        (header::ACCESS_CONTROL_ALLOW_CREDENTIALS, if cors.credentials { "true" } else { "" }.into()),
    ];
    let header = |(name, value): (http::HeaderName, String)| config::ResponseHeader {
        name: name.into(),
        value: Template::literal(&value),
        always: true,
        replace: false,
    };
    let preflight = MethodRule { respond: Some(Reply::with_status(StatusCode::NO_CONTENT)), ..MethodRule::default() };
    Some(config::Route {
        name: format!("{} (CORS)", owner.name),
        internal: true,
        respond: Some(Reply::with_status(StatusCode::BAD_GATEWAY).into()),
        by_method: [(MethodName(Method::OPTIONS), preflight)].into(),
        response_headers: headers.map(header).into(),
        ..config::Route::default()
    })
}

/// The route to the service that `forwardAuth.url` names.
pub fn auth_route(owner: &config::Route) -> Option<config::Route> {
    let auth = owner.forward_auth.as_ref()?;
    let url = auth.url.as_ref()?;
    // The service judges by these, so none of them may be the client's.
    let headers = [
        ("X-Forwarded-Method", "{method}"),
        ("X-Forwarded-Host", "{header.host}"),
        ("X-Forwarded-Uri", "{path.normal}{queryMark}{query}"),
        ("X-Original-Method", ""),
        ("X-Original-Uri", ""),
        ("X-Original-Url", ""),
    ];
    Some(config::Route {
        name: format!("{} (forwardAuth)", owner.name),
        internal: true,
        upstream: Some(url.origin.clone()),
        target: Some(Template::literal(url.target.as_str())),
        set_headers: headers.iter().filter_map(|(name, value)| name.parse().ok().zip(value.parse().ok())).collect(),
        tls: auth.tls.clone(),
        place: owner.place.clone(),
        ..config::Route::default()
    })
}
