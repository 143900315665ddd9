//! How senders name their webhooks.

use http::HeaderMap;

/// An id or a name beyond this length is cut.
const LONGEST: usize = 128;

/// In both lists the first that a request has is taken.
const DELIVERY_HEADERS: [&str; 6] =
    ["x-github-delivery", "x-gitea-delivery", "x-gitlab-event-uuid", "x-request-uuid", "ce-id", "webhook-id"];
const EVENT_HEADERS: [&str; 5] = ["x-github-event", "x-gitea-event", "x-gitlab-event", BITBUCKET_EVENT, "ce-type"];
const BITBUCKET_EVENT: &str = "x-event-key";

/// The sender's id for this delivery, and its name for the event. Each is empty if the sender gives none.
pub fn identify(headers: &HeaderMap) -> (&[u8], &[u8]) {
    let mut deliveries: [&[u8]; DELIVERY_HEADERS.len()] = Default::default();
    let mut events: [&[u8]; EVENT_HEADERS.len()] = Default::default();
    // One pass is cheaper than a lookup for each name.
    for (name, value) in headers {
        let position = |names: &[&str]| names.iter().position(|known| *known == name.as_str());
        if let Some(at) = position(&DELIVERY_HEADERS) {
            deliveries[at] = value.as_bytes();
        } else if let Some(at) = position(&EVENT_HEADERS) {
            events[at] = value.as_bytes();
        }
    }
    let (mut delivery, event) = (first_given(&deliveries), first_given(&events));
    // Bitbucket Data Center uses a header that any proxy may set too, so it counts only from there.
    if delivery.is_empty() && headers.contains_key(BITBUCKET_EVENT) {
        delivery = first_given(&[headers.get("x-request-id").map_or(&[], |id| id.as_bytes())]);
    }
    (delivery, event)
}

fn first_given<'a>(values: &[&'a [u8]]) -> &'a [u8] {
    values.iter().find(|value| !value.is_empty()).map_or(&[], |value| &value[..value.len().min(LONGEST)])
}
