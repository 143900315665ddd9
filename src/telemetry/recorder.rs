//! One worker's way from requests to log lines, counts and spans.

use std::cell::{Cell, RefCell};
use std::net::IpAddr;
use std::rc::Rc;
use std::time::Instant;

use http::{HeaderValue, header};

use super::attempt::Attempt;
use super::calendar::Calendar;
use super::counters::NO_ROUTE;
use super::custom_line::CustomLine;
use super::record::{FIELDS, Field, Record, RouteLabel, X_REQUEST_ID};
use super::tally::Tally;
use super::traces::Tracer;
use super::{line, output, span};
use crate::config::{AccessFormat, Config};
use crate::failure::{Cause, Side};
use crate::route::{Request, X_FORWARDED_FOR};

/// Lines are handed to the writer when there are this many bytes, and at every tick.
const BATCH: usize = 60 << 10;

pub struct Recorder {
    pub format: Cell<AccessFormat>,
    /// Takes the place of `main`.
    custom_line: RefCell<Option<CustomLine>>,
    /// Only with the admin port on.
    tally: Option<Rc<Tally>>,
    tracer: Option<Tracer>,
    lines: RefCell<Vec<u8>>,
    calendar: RefCell<Calendar>,
}

impl Recorder {
    pub fn new(tally: Option<Rc<Tally>>, tracer: Option<Tracer>) -> Self {
        Self {
            format: Cell::default(),
            custom_line: RefCell::default(),
            tally,
            tracer,
            lines: RefCell::default(),
            calendar: Calendar::new().into(),
        }
    }

    pub fn configure(&self, log: &crate::config::Log) {
        self.format.set(log.access);
        self.custom_line.replace(CustomLine::new(log).filter(|_| log.access == AccessFormat::Main));
    }

    /// The label for a route, or for requests without one.
    pub fn label(&self, route: Option<&crate::config::Route>) -> Rc<RouteLabel> {
        let name = route.map_or(NO_ROUTE, |route| &route.name);
        let tally = self.tally.as_ref().map(|tally| tally.route(route));
        Rc::new(RouteLabel { name: name.into(), is_logged: route.is_none_or(|route| route.access_log.0), tally })
    }

    /// Whether every line has an id, so that upstreams should get it too.
    #[inline]
    pub fn logs_ids(&self) -> bool {
        matches!(self.format.get(), AccessFormat::Json | AccessFormat::Pretty)
            || self.custom_line.borrow().as_ref().is_some_and(|line| line.has_id)
    }

    #[inline]
    pub fn begin(&self, request: Request<'_>, config: &Config) -> Record {
        let Request { head, peer } = request;
        let is_on = self.format.get() != AccessFormat::Off;
        let is_full = self.logs_ids() || self.custom_line.borrow().is_some();
        let forwarded_client =
            Some(request.client(config)).filter(|client| *client != peer.ip).map(|client| client.to_string());
        let (mut fields, mut id): ([&[u8]; FIELDS], &[u8]) = Default::default();
        fields[Field::Client as usize] = forwarded_client.as_ref().map_or(peer.text.as_bytes(), String::as_bytes);
        fields[Field::Target as usize] = request.target().as_bytes();
        // One pass is cheaper than a lookup for each.
        for (name, value) in head.headers.iter().take_while(|_| is_on) {
            let field = match *name {
                header::REFERER => &mut fields[Field::Referer as usize],
                header::USER_AGENT => &mut fields[Field::UserAgent as usize],
                header::HOST if is_full => &mut fields[Field::Host as usize],
                _ if name == X_FORWARDED_FOR => &mut fields[Field::ForwardedFor as usize],
                _ if is_full && name == X_REQUEST_ID => &mut id,
                _ => continue,
            };
            if field.is_empty() {
                *field = value.as_bytes();
            }
        }
        let mut texts = Vec::with_capacity(fields.iter().map(|field| field.len()).sum());
        let ends = fields.map(|field| {
            texts.extend_from_slice(field);
            texts.len()
        });

        let is_id = (1..=128).contains(&id.len()) && id.iter().all(u8::is_ascii_graphic);
        Record {
            method: head.method.clone(),
            version: head.version,
            texts,
            ends,
            id: is_id.then(|| HeaderValue::from_bytes(id).ok()).flatten(),
            started: (is_full || self.tally.is_some()).then(Instant::now),
            response_time: None,
            route: None,
            span: self.tracer.as_ref().map(|tracer| tracer.start(request)),
            status: 0,
            failure: None,
            attempt: Attempt::default(),
            upload: None,
            bytes_out: 0,
        }
    }

    #[inline]
    pub fn finish(&self, record: &mut Record) {
        if record.status == 0 {
            let cause = record.failure.as_ref().map_or(Cause::ClientGone, |failure| failure.cause);
            record.responded(cause.status().as_u16());
        }
        if record.failure.is_some() || self.logs_ids() {
            record.id();
        }
        if let Some(tally) = record.tally() {
            tally.on_finished(record);
        }
        self.log(record);
        if let Some(span) = record.span.take() {
            span::end(*span, record);
        }
    }

    #[inline]
    fn log(&self, record: &Record) {
        let (lines, calendar) = (&mut *self.lines.borrow_mut(), &mut *self.calendar.borrow_mut());
        let is_logged = record.route.as_ref().is_none_or(|route| route.is_logged);
        let format = if is_logged { self.format.get() } else { AccessFormat::Off };
        let cause = record.failure.as_ref().map(|failure| failure.cause);
        let wants_json = match format {
            AccessFormat::Json => true,
            // `main` has no room for a cause. A wrong path and a closed tab need none.
            AccessFormat::Main => {
                match &*self.custom_line.borrow() {
                    Some(custom) => custom.write(lines, record, calendar, Instant::now()),
                    None => line::write_main(lines, record, calendar),
                }
                cause.is_some_and(|cause| !matches!(cause, Cause::NoRoute | Cause::ClientGone))
            }
            AccessFormat::Pretty => line::write_pretty(lines, record, calendar, Instant::now()).is_err(),
            AccessFormat::Off => cause.is_some_and(|cause| cause.side() != Side::Client),
        };
        if wants_json {
            line::write_json_line(lines, record, calendar, Instant::now());
        }
        if lines.len() >= BATCH {
            output::write(std::mem::replace(lines, Vec::with_capacity(BATCH + 4096)));
        }
    }

    /// For a connection that is closed before it has brought a request.
    pub fn refuse_connection(&self, peer: IpAddr, cause: Cause) {
        tracing::warn!(%peer, cause = cause.code(), "refused a connection: {cause}");
        if let Some(tally) = &self.label(None).tally {
            tally.on_connection_refused(cause);
        }
    }

    /// Hands over the lines so far, and lets the clock of `main` catch up.
    pub fn tick(&self) {
        self.calendar.borrow_mut().update(Instant::now());
        let mut lines = self.lines.borrow_mut();
        if !lines.is_empty() {
            output::write(lines.clone());
            lines.clear();
        }
    }

    /// The lines that have not been handed over yet, for benchmarks of the formats.
    pub fn take_lines(&self, read: impl FnOnce(&[u8])) {
        let mut lines = self.lines.borrow_mut();
        read(&lines);
        lines.clear();
    }
}
