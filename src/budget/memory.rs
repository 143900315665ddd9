//! Measuring memory, and saying how near the limit it is.

use std::cell::Cell;
use std::collections::HashSet;
use std::net::SocketAddr;
use std::sync::atomic::{AtomicU8, AtomicU64, Ordering::Relaxed};
use std::sync::{LazyLock, Mutex, MutexGuard};
use std::time::{Duration, Instant};

use super::descriptors;
use crate::clock::{self, Moment, TICK};
use crate::platform::{MemoryLimit, MemoryMeter};
use crate::sync::lock;

/// What the kernel keeps for a socket besides its buffers.
const SOCKET_OVERHEAD: u64 = 4 << 10;
/// Listing our sockets takes a while when there are many, and may use this part of the time at most.
const LISTING_DUTY: u32 = 10;
const LEAST_LISTING_PAUSE: Duration = Duration::from_millis(10);
/// How much a new socket may yet come to hold.
const NEW_SOCKET_RESERVE: u64 = 96 << 10;
/// How often open sockets are counted. One that was open at the last two counts is no longer new.
const SETTLING_TIME: Duration = Duration::from_millis(400);
const FLOOD_ONSET: Duration = Duration::from_millis(300);
/// How much a socket is taken to be able to grow while the router does not read from it.
const UNSEEN_GROWTH: u64 = 1 << 20;
/// How old a measurement may get while connections are open. Segments that come out of order fill a socket and wake nobody.
pub const LONGEST_REVIEW_PAUSE: Duration = Duration::from_secs(5);
const MAX_UPSTREAMS: usize = 1 << 16;

static LIMIT: AtomicU64 = AtomicU64::new(u64::MAX);
static USED: AtomicU64 = AtomicU64::new(0);
static EXCESS: AtomicU64 = AtomicU64::new(0);
static MAX_OPEN_SOCKETS: AtomicU64 = AtomicU64::new(u64::MAX);
static PRESSURE: AtomicU8 = AtomicU8::new(0);
static TRACKER: LazyLock<Mutex<Tracker>> = LazyLock::new(Mutex::default);

thread_local! {
    /// All that this worker has been charged, and at what sum it measures again.
    static CHARGED: Cell<u64> = const { Cell::new(0) };
    static REVIEW_AT: Cell<u64> = const { Cell::new(0) };
}

/// Each step adds to those before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Pressure {
    Calm,
    /// Buffers and windows are small.
    Tight,
    /// Nothing new is compressed.
    Short,
    /// Stalled and idle connections are closed.
    Full,
    /// New requests are refused, but for probes and small webhooks.
    Exhausted,
    /// No stalled request is spared for its age.
    Critical,
}

impl Pressure {
    const ALL: [Self; 6] = [Self::Calm, Self::Tight, Self::Short, Self::Full, Self::Exhausted, Self::Critical];

    /// Where it begins, in percent of the memory that the router does not need at rest.
    fn threshold(self) -> u64 {
        [0, 20, 35, 65, 75, 88][self as usize]
    }

    pub fn name(self) -> &'static str {
        ["calm", "tight", "short", "full", "exhausted", "critical"][self as usize]
    }
}

#[inline]
pub fn pressure() -> Pressure {
    Pressure::ALL[usize::from(PRESSURE.load(Relaxed))]
}

pub fn limit() -> u64 {
    LIMIT.load(Relaxed)
}

/// The memory in use at the last measurement. While there is plenty, this may include the buffers of other programs'
/// sockets.
pub fn used() -> u64 {
    USED.load(Relaxed)
}

/// How much must go for the pressure to fall below `Full`.
pub fn excess() -> u64 {
    EXCESS.load(Relaxed)
}

/// Whether one more socket would fit, even if all the new ones filled up. A burst opens its connections before any of them
/// holds a byte.
pub fn affords_socket() -> bool {
    (descriptors::open() as u64) < MAX_OPEN_SOCKETS.load(Relaxed)
}

/// The last time that memory was plentiful, moved back a little, since a flood is under way for a while before it shows.
pub fn calm_at() -> Moment {
    tracker().calm_at - FLOOD_ONSET
}

/// Notes that memory may have grown by this much. Once the worker's credit is used up, memory is measured again.
#[inline]
pub fn charge(bytes: usize) {
    CHARGED.set(charged() + bytes as u64);
    if charged() > REVIEW_AT.get() {
        review();
    }
}

/// The sum of this worker's charges.
#[inline]
pub fn charged() -> u64 {
    CHARGED.get()
}

/// Notes an upstream's address, so that the buffers of the sockets that lead there count as the router's.
pub fn note_upstream(address: SocketAddr) {
    let upstreams = &mut tracker().upstreams;
    if upstreams.len() == MAX_UPSTREAMS {
        upstreams.clear();
    }
    upstreams.insert(address);
}

pub(super) fn configure(limit: Option<u64>, ports: Vec<u16>) {
    let mut tracker = tracker();
    (tracker.ports, tracker.at_rest, tracker.reviewed_at) = (ports, None, None);
    tracker.meter = tracker.meter.take().or_else(MemoryMeter::open);
    tracker.container = limit.is_none().then(MemoryLimit::open);
    LIMIT.store(limit.or_else(|| tracker.container.as_ref()?.read()).unwrap_or(u64::MAX), Relaxed);
}

/// Takes over the container's limit if that has been resized, and says whether it has.
pub fn follow_limit() -> bool {
    let mut tracker = tracker();
    let Some(resized) = tracker.container.as_ref().and_then(MemoryLimit::read).filter(|now| *now != limit()) else {
        return false;
    };
    LIMIT.store(resized, Relaxed);
    tracker.review();
    true
}

#[derive(Default)]
struct Tracker {
    meter: Option<MemoryMeter>,
    /// `None` if the configuration sets the limit.
    container: Option<MemoryLimit>,
    reviewed_at: Option<Instant>,
    /// How much a worker may be charged between two measurements.
    credit: u64,
    /// How far the last measurement was from `Full`.
    headroom: u64,
    ports: Vec<u16>,
    upstreams: HashSet<SocketAddr>,
    /// The least resident memory since the configuration was loaded.
    at_rest: Option<u64>,
    listing: Option<Listing>,
    calm_at: Moment,
    /// The last two counts of open sockets, the older first.
    socket_counts: [u64; 2],
    next_count_at: Option<Instant>,
}

/// The buffers of our sockets, and of all on the machine, when ours were last listed.
#[derive(Clone, Copy)]
struct Listing {
    own: u64,
    all: u64,
    next_at: Instant,
}

fn tracker() -> MutexGuard<'static, Tracker> {
    lock(&TRACKER)
}

/// Measures now.
#[cold]
pub fn review() {
    tracker().review();
}

/// Each worker's tick calls this. Peers fill the kernel's buffers with no charge, so it measures when that could
/// matter.
pub fn review_if_due() {
    let mut tracker = tracker();
    let age = tracker.reviewed_at.map_or(Duration::MAX, |at| at.elapsed());
    let is_safe = pressure() == Pressure::Calm && descriptors::open() as u64 * UNSEEN_GROWTH < tracker.headroom;
    // Another worker may have measured just now. That is not enough where the figure decides how many connections go.
    if pressure() >= Pressure::Full || age >= if is_safe { LONGEST_REVIEW_PAUSE } else { TICK / 2 } {
        return tracker.review();
    }
    if is_safe {
        tracker.settled_sockets();
    }
    // This worker's credit may date from a time with more room, or with a higher limit.
    REVIEW_AT.set(REVIEW_AT.get().min(charged().saturating_add(tracker.credit)));
}

impl Tracker {
    fn review(&mut self) {
        let limit = limit();
        self.reviewed_at = Some(Instant::now());
        let Some((resident, all_sockets)) = self.meter.as_ref().and_then(MemoryMeter::read) else {
            return self.grant(limit / 64);
        };
        let at_rest = self.at_rest.unwrap_or(u64::MAX).min(limit / 2).min(resident);
        self.at_rest = Some(at_rest);
        let start_of = |pressure: Pressure| at_rest + (limit - at_rest) / 100 * pressure.threshold();
        let own = resident + descriptors::open() as u64 * SOCKET_OVERHEAD;
        // The figure for the whole machine is cheap, and mostly shows that there is no need to look closer.
        let is_plenty = own + all_sockets < start_of(Pressure::Tight);
        let used = own + if is_plenty { all_sockets } else { self.own_sockets(all_sockets) };

        let pressure = Pressure::ALL.into_iter().rfind(|it| start_of(*it) <= used).unwrap_or(Pressure::Calm);
        // Calm lasts until a measurement finds otherwise, however long the workers have slept before that.
        if PRESSURE.swap(pressure as u8, Relaxed) == Pressure::Calm as u8 {
            // This may run on a thread that is no worker, where nothing else sets the clock.
            clock::refresh();
            self.calm_at = Moment::now();
        }
        let room = start_of(Pressure::Exhausted).saturating_sub(used);
        MAX_OPEN_SOCKETS.store(self.settled_sockets() + room / NEW_SOCKET_RESERVE, Relaxed);
        USED.store(used, Relaxed);
        EXCESS.store(used.saturating_sub(start_of(Pressure::Full)), Relaxed);
        self.headroom = start_of(Pressure::Full).saturating_sub(used);
        self.grant((self.headroom / 16).max(limit / 256));
    }

    fn grant(&mut self, credit: u64) {
        self.credit = credit;
        REVIEW_AT.set(charged().saturating_add(credit));
    }

    /// How many of the open sockets have had time to fill.
    fn settled_sockets(&mut self) -> u64 {
        let (now, open) = (Instant::now(), descriptors::open() as u64);
        let [older, newer] = self.socket_counts;
        if self.next_count_at.is_none_or(|due| due <= now) {
            self.socket_counts = [newer, open];
            self.next_count_at = Some(now + SETTLING_TIME);
        }
        older.min(newer).min(open)
    }

    /// The buffers of our own sockets. Listing them is slow, so between two listings all growth counts as ours.
    fn own_sockets(&mut self, all: u64) -> u64 {
        let started = Instant::now();
        if let Some(last) = self.listing.filter(|last| started < last.next_at) {
            return (last.own + all.saturating_sub(last.all)).min(all);
        }
        let is_ours = |local_port, peer| self.ports.contains(&local_port) || self.upstreams.contains(&peer);
        let own = self.meter.as_mut().and_then(|meter| meter.socket_buffers(is_ours)).unwrap_or(0);
        let pause = (started.elapsed() * LISTING_DUTY).clamp(LEAST_LISTING_PAUSE, TICK);
        self.listing = Some(Listing { own, all, next_at: Instant::now() + pause });
        own
    }
}
