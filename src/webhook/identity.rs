//! How senders name their webhooks, and how the router names their sources.

use crate::config::UpstreamUrl;
use crate::message::{Fields, Name, name};

/// An id or a name beyond this length is cut.
const LONGEST: usize = 128;

/// The first of each list that a webhook has counts. Gitea sends GitHub's headers too, with the same values.
const DELIVERY: [Name<'static>; 6] = [
    Name::new("X-GitHub-Delivery"),
    Name::new("X-Gitea-Delivery"),
    Name::new("X-Gitlab-Event-UUID"),
    Name::new("X-Request-UUID"),
    Name::new("Ce-Id"),
    Name::new("Webhook-Id"),
];
const BITBUCKET_EVENT: Name<'static> = Name::new("X-Event-Key");
const EVENT: [Name<'static>; 5] = [
    Name::new("X-GitHub-Event"),
    Name::new("X-Gitea-Event"),
    Name::new("X-Gitlab-Event"),
    Name::new("Ce-Type"),
    BITBUCKET_EVENT,
];

/// The sender's id for this delivery, and its name for the event. Each is empty if the sender gives none.
pub fn identify(fields: &Fields) -> (&[u8], &[u8]) {
    let given = |name: &Name<'_>| {
        fields.get(*name).filter(|value| !value.is_empty()).map(|value| &value[..value.len().min(LONGEST)])
    };
    // Bitbucket Data Center uses a header that any proxy may set too, so it counts only from there.
    let from_bitbucket = || given(&BITBUCKET_EVENT).and(given(&name::X_REQUEST_ID));
    let delivery = DELIVERY.iter().find_map(given).or_else(from_bitbucket);
    (delivery.unwrap_or_default(), EVENT.iter().find_map(given).unwrap_or_default())
}

/// The upstream's host and port. `named_host` counts only if the route takes the host from the path.
pub fn source_name(url: &UpstreamUrl, named_host: Option<&str>) -> String {
    let host = url.host.as_literal().or(named_host).unwrap_or_default();
    String::with_capacity(host.len() + ":65535".len()) + host + ":" + itoa::Buffer::new().format(url.port)
}
