//! Choosing among the several upstreams of a route.

use std::cell::Cell;
use std::rc::Rc;
use std::sync::Arc;

use super::origin::Origin;
use super::settings::Settings;

pub struct Members(Vec<Member>);

struct Member {
    origin: Rc<Origin>,
    /// How far it is behind its share. The one that is furthest behind goes next, which spreads each share evenly.
    credit: Cell<i64>,
}

impl Members {
    pub(super) fn new(members: &[Arc<Settings>]) -> Self {
        let member = |settings: &Arc<Settings>| Member { origin: Origin::fixed(settings), credit: Cell::new(0) };
        Self(members.iter().filter(|settings| settings.weight > 0).map(member).collect())
    }

    pub(super) fn origins(&self) -> impl Iterator<Item = &Rc<Origin>> {
        self.0.iter().map(|member| &member.origin)
    }

    /// One that works, else a backup that does, else any. None of them is among `tried`.
    pub(super) fn choose(&self, tried: &[Rc<Origin>]) -> Option<Rc<Origin>> {
        let among = |fits: &dyn Fn(&Origin) -> bool| {
            self.in_turn(|origin| !tried.iter().any(|other| Rc::ptr_eq(other, origin)) && fits(origin))
        };
        among(&|origin| !origin.settings.is_backup && origin.is_available())
            .or_else(|| among(&Origin::is_available))
            .or_else(|| among(&|origin| !origin.settings.is_backup))
            .or_else(|| among(&|_| true))
    }

    fn in_turn(&self, fits: impl Fn(&Rc<Origin>) -> bool) -> Option<Rc<Origin>> {
        let mut total = 0;
        let candidates = self.0.iter().filter(|member| fits(&member.origin)).inspect(|member| {
            let weight = i64::from(member.origin.settings.weight);
            member.credit.update(|credit| credit + weight);
            total += weight;
        });
        let chosen = candidates.min_by_key(|member| -member.credit.get())?;
        chosen.credit.update(|credit| credit - total);
        Some(chosen.origin.clone())
    }

    /// The member that has the address which a client is pinned to. A backup keeps its clients only while it is needed.
    pub(super) async fn pinned(&self, token: &str) -> Option<Rc<Origin>> {
        let needs_backups = !self.origins().any(|origin| !origin.settings.is_backup && origin.is_available());
        for origin in
            self.origins().filter(|origin| origin.is_available() && (needs_backups || !origin.settings.is_backup))
        {
            if (origin.is_resolved() || origin.resolve().await.is_ok()) && origin.pinned(token).is_some() {
                return Some(origin.clone());
            }
        }
        None
    }
}
