//! A state, and the words that explain it.

use std::fmt;

use serde::{Deserialize, Serialize};

/// From the least to the most alarming.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Health {
    /// Nothing has been asked of it lately.
    #[default]
    Idle,
    Healthy,
    /// It was hung or failing not long ago, and answers again.
    Recovered,
    Slow,
    /// Some requests or addresses fail, and others do not.
    Degraded,
    /// It takes requests, and answers none.
    Hung,
    Failing,
}

impl Health {
    pub const ALL: [Self; 7] =
        [Self::Idle, Self::Healthy, Self::Recovered, Self::Slow, Self::Degraded, Self::Hung, Self::Failing];

    pub fn name(self) -> &'static str {
        ["idle", "healthy", "recovered", "slow", "degraded", "hung", "failing"][self as usize]
    }

    pub fn is_down(self) -> bool {
        matches!(self, Self::Hung | Self::Failing)
    }

    pub fn needs_attention(self) -> bool {
        self >= Self::Slow
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Verdict {
    pub state: Health,
    /// What is wrong or, where all is well, what last was.
    pub reason: Option<Box<Reason>>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Reason {
    /// The code that the log has, where there is one.
    pub cause: String,
    pub title: String,
    pub message: String,
    pub advice: String,
    /// How long ago it was last seen.
    pub age_ms: u64,
}

impl Verdict {
    /// The most alarming of some verdicts and, among equals, the one with the latest reason.
    pub fn worst<'a>(verdicts: impl IntoIterator<Item = &'a Self>) -> Self {
        let rank = |it: &&Self| (it.state, it.reason.as_ref().map(|reason| std::cmp::Reverse(reason.age_ms)));
        verdicts.into_iter().max_by_key(rank).cloned().unwrap_or_default()
    }

    /// For addresses or upstreams that stand in for each other: while one of them works, the whole is only degraded.
    pub fn of_alternatives<'a>(verdicts: impl IntoIterator<Item = &'a Self> + Clone) -> Self {
        let mut worst = Self::worst(verdicts.clone());
        if worst.state.is_down() && verdicts.into_iter().any(|it| it.state != Health::Idle && !it.state.is_down()) {
            worst.state = Health::Degraded;
        }
        worst
    }

    /// Says whose verdict this is, in front of its message.
    pub fn about(mut self, subject: &str) -> Self {
        if let Some(reason) = &mut self.reason {
            reason.message = format!("{subject}: {}", reason.message);
        }
        self
    }
}

impl fmt::Display for Verdict {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(self.state.name())?;
        let Some(Reason { title, message, age_ms, .. }) = self.reason.as_deref() else { return Ok(()) };
        let lead = if self.state.needs_attention() { ":" } else { "; last trouble:" };
        write!(out, "{lead} {title}, {} s ago ({message})", age_ms / 1000)
    }
}
