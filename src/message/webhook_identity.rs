//! How senders name their webhooks.

use serde::{Serialize, Serializer};

use super::fields::Fields;
use super::name::{self, Name};

/// An id or a name beyond this length is cut.
const MAX_LENGTH: usize = 128;

/// Of each list, the first header that a webhook has is used. Gitea sends GitHub's headers too, with the same values.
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
const GITHUB_HOOK: Name<'static> = Name::new("X-GitHub-Hook-ID");
const GITHUB_REPOSITORY: Name<'static> = Name::new("X-GitHub-Hook-Installation-Target-ID");
const SLACK_SIGNATURE: Name<'static> = Name::new("X-Slack-Signature");

/// The sender's id for a delivery, its name for the event, and GitHub's ids of the hook and of its repository.
#[derive(Clone, Default)]
pub struct Identity {
    /// The four lie end to end, so that a webhook pays for one allocation.
    texts: Vec<u8>,
    lengths: [usize; 4],
}

impl Identity {
    pub fn of(fields: &Fields) -> Self {
        let given = |name: &Name<'_>| {
            fields.get(*name).filter(|value| !value.is_empty()).map(|value| &value[..value.len().min(MAX_LENGTH)])
        };
        // Bitbucket Data Center uses a header that any proxy may set too, so it counts only from there.
        let from_bitbucket = || given(&BITBUCKET_EVENT).and(given(&name::X_REQUEST_ID));
        let (delivery, hook) = (DELIVERY.iter().find_map(given).or_else(from_bitbucket), given(&GITHUB_HOOK));
        let repository = hook.and_then(|_| given(&GITHUB_REPOSITORY));
        Self::from_parts([delivery, EVENT.iter().find_map(given), hook, repository].map(Option::unwrap_or_default))
    }

    /// Puts back the id and the event that a stored webhook came with, since its route may have changed those headers.
    pub fn with_names(&self, delivery: Option<&str>, event: Option<&str>) -> Self {
        let [delivery, event] = [delivery, event].map(|name| name.unwrap_or_default().as_bytes());
        Self::from_parts([delivery, event, self.part(2), self.part(3)])
    }

    fn from_parts(parts: [&[u8]; 4]) -> Self {
        Self { texts: parts.concat(), lengths: parts.map(<[u8]>::len) }
    }

    #[inline]
    fn part(&self, index: usize) -> &[u8] {
        &self.texts[self.lengths[..index].iter().sum()..][..self.lengths[index]]
    }

    fn text(&self, index: usize) -> Option<String> {
        Some(self.part(index)).filter(|part| !part.is_empty()).map(|part| String::from_utf8_lossy(part).into_owned())
    }

    pub fn delivery(&self) -> Option<String> {
        self.text(0)
    }

    pub fn event(&self) -> Option<String> {
        self.text(1)
    }

    pub fn hook_id(&self) -> Option<String> {
        self.text(2)
    }

    pub fn repository_id(&self) -> Option<String> {
        self.text(3)
    }

    pub fn is_empty(&self) -> bool {
        self.texts.is_empty()
    }

    /// Each part with its key in the log. One that the sender has not given is empty.
    #[inline]
    pub fn log_fields(&self) -> [(&'static str, &[u8]); 4] {
        std::array::from_fn(|index| (["delivery_id", "event", "hook_id", "repository_id"][index], self.part(index)))
    }
}

impl Serialize for Identity {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let keys = ["delivery", "event", "hookId", "repositoryId"];
        serializer.collect_map(keys.into_iter().enumerate().map(|(index, key)| (key, self.text(index))))
    }
}

/// Slack sends a webhook again by itself unless it has a 2xx within 3 s. It needs the source's own reply to verify a URL,
/// and its signature expires after five minutes. So its webhooks are never stored, and end when Slack leaves.
pub fn is_retried_by_sender(fields: &Fields) -> bool {
    fields.contains(SLACK_SIGNATURE)
}
