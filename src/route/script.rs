//! Running steps.

use bytes::Bytes;
use http::StatusCode;

use super::capture::{Capture, groups};
use super::context::Context;
use super::path::Decoding;
use super::reply::{Reply, redirect};
use super::reply_header::ReplyHeader;
use super::request::Request;
use super::rewrite::{rewritten_link, rewritten_target};
use super::scope::Scope;
use super::trail::Trail;
use super::value::{Spelling, Value};
use crate::config::{self, Condition, Config, Pattern, Rewrite, Template, Then};
use crate::failure::Cause;
use crate::message;

pub struct Step {
    condition: Option<Condition>,
    work: Work,
    reply_headers: Vec<ReplyHeader>,
    then: Then,
}

enum Work {
    Set(Vec<(String, Template)>),
    Rewrite(Rewrite),
    Redirect(Rewrite, StatusCode),
    Respond(Reply),
    Route(usize),
    Steps(Vec<Step>),
}

/// How a list of steps has ended.
pub enum End {
    /// The last step has run.
    RanOut,
    Reroute,
    Stay,
    Answer(Box<message::Reply<Bytes>>),
    /// The route with this index takes over.
    Route(usize),
}

impl Step {
    pub fn compile(specs: &[config::Step], context: &Context<'_>) -> Vec<Self> {
        let compile = |spec: &config::Step| Self {
            condition: spec.condition.clone(),
            work: match spec {
                config::Step { rewrite: Some(rule), redirect: Some(status), .. } => {
                    Work::Redirect(rule.clone(), status.0)
                }
                config::Step { rewrite: Some(rule), .. } => Work::Rewrite(rule.clone()),
                config::Step { respond: Some(reply), .. } => Work::Respond(Reply::new(reply, context.config)),
                config::Step { route: Some(name), .. } => Work::Route(context.position(name)),
                _ if spec.set.is_empty() => Work::Steps(Self::compile(&spec.steps, context)),
                _ => Work::Set(spec.set.clone().into_iter().collect()),
            },
            reply_headers: ReplyHeader::added(&spec.response_headers),
            then: spec.then,
        };
        specs.iter().map(compile).collect()
    }
}

pub struct Script<'t, 'r> {
    pub config: &'t Config,
    pub request: Request<'r>,
    pub trail: &'r mut Trail<'t>,
}

impl<'t> Script<'t, '_> {
    #[inline]
    pub fn run(&mut self, steps: &'t [Step]) -> Result<End, Cause> {
        for step in steps {
            match self.take(step)? {
                End::RanOut => {}
                end => return Ok(end),
            }
        }
        Ok(End::RanOut)
    }

    fn take(&mut self, step: &'t Step) -> Result<End, Cause> {
        if !self.holds(step.condition.as_ref())? || !self.matches(&step.work)? {
            return Ok(End::RanOut);
        }
        if !step.reply_headers.is_empty() {
            self.trail.reply_headers = Some(&step.reply_headers);
        }
        Ok(match (self.work(&step.work)?, step.then) {
            (End::RanOut, Then::Reroute) => End::Reroute,
            (End::RanOut, Then::Stay) => End::Stay,
            (end, _) => end,
        })
    }

    fn work(&mut self, work: &'t Work) -> Result<End, Cause> {
        match work {
            Work::Set(values) => {
                for (name, template) in values {
                    self.read(|scope| scope.assign(name, template))??;
                }
            }
            Work::Rewrite(rule) => {
                self.trail.target = Some(self.read(|scope| rewritten_target(scope, &rule.to))??);
                self.trail.has_left_prefix = true;
            }
            Work::Redirect(rule, status) => {
                return redirect(*status, self.read(|scope| rewritten_link(scope, &rule.to))?).map(End::Answer);
            }
            Work::Respond(reply) => return self.read(|scope| End::Answer(reply.render(scope).into())),
            Work::Route(index) => return Ok(End::Route(*index)),
            Work::Steps(steps) => return self.run(steps),
        }
        Ok(End::RanOut)
    }

    fn holds(&mut self, condition: Option<&'t Condition>) -> Result<bool, Cause> {
        let Some(Condition { value, equals, matches, not }) = condition else { return Ok(true) };
        let value = self.read(|scope| scope.value(value))?;
        let tested = value.spelt(Spelling::Tested);
        let holds = match (equals, matches) {
            (Some(other), _) => tested == self.read(|scope| scope.value(other))?.spelt(Spelling::Tested),
            (_, Some(regex)) => self.capture_from(regex, &value),
            _ => !matches!(&*tested, b"" | b"0"),
        };
        Ok(holds != *not)
    }

    /// Whether a regex matches a value. If it does and has groups, they become the request's captures.
    fn capture_from(&mut self, regex: &'t Pattern, value: &Value<'t>) -> bool {
        let (tested, decoding) = (value.spelt(Spelling::Tested), Decoding::of(self.config));
        let Some(groups) = groups(regex, &tested) else { return false };
        if regex.0.captures_len() > 1 {
            self.trail.keep_groups(groups.map(|(key, range)| Capture { key, value: value.part(range, decoding) }));
        }
        true
    }

    /// Whether the regex of a rewrite matches. Other work has none.
    fn matches(&mut self, work: &'t Work) -> Result<bool, Cause> {
        let (Work::Rewrite(rule) | Work::Redirect(rule, _)) = work else { return Ok(true) };
        self.read(|scope| scope.capture(&rule.regex))
    }

    fn read<T>(&mut self, read: impl FnOnce(&mut Scope<'t, '_>) -> T) -> Result<T, Cause> {
        self.trail.scope(self.config, self.request, |scope| Ok(read(scope)))
    }
}
