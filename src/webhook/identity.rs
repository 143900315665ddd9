//! How senders name their webhooks.

use http::HeaderMap;

/// An id or a name beyond this length is cut.
const LONGEST: usize = 128;

/// The sender's id for this delivery, and its name for the event. Each is empty if the sender gives none.
pub fn identify(headers: &HeaderMap) -> (&[u8], &[u8]) {
    let [mut delivery, mut generic_delivery, mut event, mut bitbucket_event, mut request_id]: [&[u8]; 5] =
        Default::default();
    // One pass is cheaper than a lookup for each name.
    for (name, value) in headers {
        let found = match name.as_str() {
            // Gitea sends GitHub's headers too, with the same values.
            "x-github-delivery" | "x-gitea-delivery" | "x-gitlab-event-uuid" | "x-request-uuid" => &mut delivery,
            "ce-id" | "webhook-id" => &mut generic_delivery,
            "x-github-event" | "x-gitea-event" | "x-gitlab-event" | "ce-type" => &mut event,
            "x-event-key" => &mut bitbucket_event,
            "x-request-id" => &mut request_id,
            _ => continue,
        };
        *found = value.as_bytes();
    }
    // Bitbucket Data Center uses a header that any proxy may set too, so it counts only from there.
    let bitbucket_delivery = if bitbucket_event.is_empty() { &[] } else { request_id };
    (first_given([delivery, generic_delivery, bitbucket_delivery]), first_given([event, bitbucket_event]))
}

fn first_given<const N: usize>(values: [&[u8]; N]) -> &[u8] {
    values.into_iter().find(|value| !value.is_empty()).map_or(&[], |value| &value[..value.len().min(LONGEST)])
}
