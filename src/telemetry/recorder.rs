//! One worker's way from requests to log lines, counts and spans.

use std::cell::{Cell, RefCell};
use std::net::IpAddr;
use std::rc::Rc;
use std::time::Instant;

use super::attempt::Attempt;
use super::calendar::Calendar;
use super::counters::NO_ROUTE;
use super::custom_line::CustomLine;
use super::debug_log::{self, DebugLog, debug_line};
use super::record::{FIELDS, Field, Record};
use super::route_label::RouteLabel;
use super::stopwatch::Stopwatch;
use super::tally::Tally;
use super::traces::Tracer;
use super::{line, messages, output, span};
use crate::config::{AccessFormat, Config, Log};
use crate::failure::{Cause, Failure};
use crate::message::{Fields, name};
use crate::net::alarm::Moment;
use crate::route::{Request, Table};

/// Lines are handed to the writer when there are this many bytes, and at every tick.
const BATCH: usize = 60 << 10;

/// The line that each request gets.
enum LineFormat {
    Json,
    Main,
    /// `log.line`, in the place of `main`.
    Custom(CustomLine),
    Pretty,
    Off,
}

impl LineFormat {
    fn new(log: &Log) -> Self {
        match log.access {
            AccessFormat::Json => Self::Json,
            AccessFormat::Main => CustomLine::new(log).map_or(Self::Main, Self::Custom),
            AccessFormat::Pretty => Self::Pretty,
            AccessFormat::Off => Self::Off,
        }
    }

    #[inline]
    fn has_id_in_every_line(&self) -> bool {
        matches!(self, Self::Json | Self::Custom(CustomLine { has_id: true, .. }))
    }

    #[inline]
    fn is_timed(&self) -> bool {
        !matches!(self, Self::Main | Self::Off)
    }
}

pub struct Recorder {
    format: RefCell<LineFormat>,
    takes_clients_id: Cell<bool>,
    /// Only with the admin port on.
    tally: Option<Rc<Tally>>,
    tracer: Option<Tracer>,
    lines: RefCell<Vec<u8>>,
    calendar: RefCell<Calendar>,
}

impl Recorder {
    pub fn new(tally: Option<Rc<Tally>>, tracer: Option<Tracer>) -> Self {
        Self {
            format: LineFormat::Json.into(),
            takes_clients_id: true.into(),
            tally,
            tracer,
            lines: RefCell::default(),
            calendar: Calendar::new().into(),
        }
    }

    pub fn configure(&self, table: &Table) {
        self.format.replace(LineFormat::new(&table.config.log));
        // nginx's `$request_id` is never the client's choice, and a file that uses it may rely on that.
        self.takes_clients_id.set(self.logs_ids() || !table.needs_request_id);
    }

    /// The label for a route, or for requests without one.
    pub fn label(&self, route: Option<&crate::config::Route>) -> Rc<RouteLabel> {
        let name = route.map_or(NO_ROUTE, |route| &route.name);
        let tally = self.tally.as_ref().map(|tally| tally.route(route));
        let is_logged = route.is_none_or(|route| route.access_log.0);
        let path_template = route.filter(|_| self.tracer.is_some()).and_then(span::path_template);
        Rc::new(RouteLabel { name: name.into(), is_logged, path_template, tally })
    }

    /// Whether every request has an id from its start, which its upstream gets too.
    #[inline]
    fn logs_ids(&self) -> bool {
        let format = &*self.format.borrow();
        format.has_id_in_every_line() || matches!(format, LineFormat::Pretty)
    }

    /// Gives a reply its request's id, if the log will have a line with that id. `main` has no room for one, so there only
    /// the notable requests, which get a second line, have it. Says whether the reply has it.
    #[inline]
    pub fn identify_reply(&self, record: &mut Record, fields: &mut Fields) -> bool {
        let is_in_line = self.format.borrow().has_id_in_every_line() && record.is_logged();
        let is_findable = is_in_line || record.is_notable() || record.attempt.debug_log.is_some();
        if is_findable {
            record.show_id(fields);
        }
        is_findable
    }

    #[inline]
    pub fn begin(&self, request: Request<'_>, config: &Config) -> Record {
        let (head, client) = (request.head, request.client_text(config));
        let mut fields: [&[u8]; FIELDS] = Default::default();
        fields[Field::Client as usize] = client.as_bytes();
        fields[Field::Target as usize] = request.target().as_bytes();
        let value = |name| head.fields.get(name).unwrap_or_default();
        fields[Field::Referer as usize] = value(name::REFERER);
        fields[Field::UserAgent as usize] = value(name::USER_AGENT);
        fields[Field::Host as usize] = value(name::HOST);
        fields[Field::ForwardedFor as usize] = value(name::X_FORWARDED_FOR);
        if self.takes_clients_id.get() {
            fields[Field::RequestId as usize] = value(name::X_REQUEST_ID);
        }
        let mut texts = Vec::with_capacity(fields.iter().map(|field| field.len()).sum());
        let ends = fields.map(|field| {
            texts.extend_from_slice(field);
            texts.len()
        });

        let mut record = Record {
            method: head.method.clone(),
            version: head.version,
            texts,
            ends,
            id: None,
            shares_id: self.logs_ids(),
            upstreams_id: None,
            arrived: Moment::now(),
            started: (self.format.borrow().is_timed() || self.tally.is_some()).then(Instant::now),
            response_time: None,
            route: None,
            span: self.tracer.as_ref().map(|tracer| tracer.start(request)),
            status: 0,
            failure: None,
            attempt: Attempt::default(),
            fallback: None,
            webhook: None,
            upload: None,
            bytes_out: 0,
            queue_wait: Stopwatch::default(),
            download_wait: Stopwatch::default(),
        };
        if messages::is_debug() {
            record.attempt.debug_log = Some(DebugLog::begin(record.id()));
        }
        record
    }

    #[inline]
    pub fn finish(&self, record: &mut Record) {
        if record.status == 0 {
            record.responded(record.final_status());
        }
        if record.failure.is_some() || record.is_notable() || record.span.is_some() || record.shares_id {
            record.id();
        }
        debug_line!(
            record.attempt,
            "ended",
            status = record.status,
            bytes_in = record.bytes_in(),
            bytes_out = record.bytes_out,
            error = record.failure.as_ref().map(|failure| debug_log::text(failure.to_string())),
        );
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
        calendar.catch_up();
        let format = self.format.borrow();
        // `main` and its stand-ins have no room for a cause, nor for the waits.
        let wants_json = match if record.is_logged() { &*format } else { &LineFormat::Off } {
            LineFormat::Json => true,
            LineFormat::Main => {
                line::write_main(lines, record, calendar);
                record.is_notable()
            }
            LineFormat::Custom(custom) => {
                custom.write(lines, record, calendar, Instant::now());
                record.is_notable()
            }
            LineFormat::Pretty => line::write_pretty(lines, record, calendar, Instant::now()).is_err(),
            LineFormat::Off => record.needs_attention(),
        };
        if wants_json {
            line::write_json_line(lines, record, calendar, Instant::now());
        } else if let Some(note) = record.webhook.as_ref().filter(|note| !note.identity.is_empty())
            && record.is_logged()
            && matches!(*format, LineFormat::Main | LineFormat::Custom(_))
        {
            line::write_webhook_line(lines, record, note, calendar, Instant::now());
        }
        if lines.len() >= BATCH {
            output::write(std::mem::replace(lines, Vec::with_capacity(BATCH + 4096)));
        }
    }

    /// For a connection that is closed before it has brought a request.
    pub fn refuse_connection(&self, peer: IpAddr, failure: &Failure) {
        let cause = failure.cause;
        // Any scanner fails a handshake, while a wrong PROXY header is most likely a balancer that is set up wrongly.
        if cause == Cause::BadHandshake {
            tracing::info!(%peer, cause = cause.code(), error = &*failure.detail, "a client's TLS handshake failed");
        } else {
            tracing::warn!(%peer, cause = cause.code(), "refused a connection: {failure}");
        }
        if let Some(tally) = &self.label(None).tally {
            tally.on_connection_refused(cause);
        }
    }

    /// Hands over the lines so far.
    pub fn tick(&self) {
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
