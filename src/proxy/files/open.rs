//! Opening a file. A small one is read whole, and kept for the requests that follow closely.
//!
//! Finding a file has already shown its stamp, so each request checks the copy at no further cost.

use std::cell::RefCell;
use std::ffi::OsString;
use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::ops::Range;
use std::rc::Rc;

use bytes::Bytes;
use foldhash::HashMap;

use super::body::FileBody;
use super::conditions::Validators;
use super::find;
use crate::budget::{Descriptor, share};
use crate::platform::FileStamp;
use crate::upstream::ReplyBody;

/// With these two, a worker keeps 2 MiB at most.
const SMALL: u64 = 64 << 10;
const MOST_KEPT: usize = 32;

pub struct Opened {
    pub validators: Rc<Validators>,
    pub length: u64,
    contents: Contents,
}

enum Contents {
    InMemory(Bytes),
    OnDisk(File, Descriptor),
}

struct Kept {
    stamp: FileStamp,
    validators: Rc<Validators>,
    bytes: Bytes,
}

/// One worker's copies. Each sweep drops them, which bounds their age where stamps are cached, as on NFS.
#[derive(Default)]
pub struct RecentFiles(RefCell<HashMap<OsString, Kept>>);

impl RecentFiles {
    pub fn sweep(&self) {
        self.0.take();
    }

    pub(super) fn open(&self, found: &find::File, descriptor: Descriptor) -> io::Result<Opened> {
        let (recent, path) = (&mut *self.0.borrow_mut(), found.real.as_os_str());
        if let Some(kept) = recent.get(path).filter(|kept| Some(kept.stamp) == found.stamp) {
            return Ok(Opened::in_memory(kept.validators.clone(), kept.bytes.clone()));
        }
        let mut file = File::open(path)?;
        let metadata = file.metadata()?;
        let (validators, length) = (Rc::new(Validators::of(&metadata)), metadata.len());
        let has_room = length <= SMALL && recent.len() < MOST_KEPT && !share::is_tight();
        let Some(stamp) = FileStamp::of(&metadata).filter(|stamp| has_room && stamp.is_settled()) else {
            return Ok(Opened { validators, length, contents: Contents::OnDisk(file, descriptor) });
        };
        let mut bytes = vec![0; length as usize];
        file.read_exact(&mut bytes)?;
        let bytes = Bytes::from(bytes);
        recent.insert(path.into(), Kept { stamp, validators: validators.clone(), bytes: bytes.clone() });
        Ok(Opened::in_memory(validators, bytes))
    }
}

impl Opened {
    fn in_memory(validators: Rc<Validators>, bytes: Bytes) -> Self {
        Self { validators, length: bytes.len() as u64, contents: Contents::InMemory(bytes) }
    }

    /// `range` must lie within the file.
    pub fn into_body(self, range: Range<u64>) -> io::Result<ReplyBody> {
        match self.contents {
            Contents::InMemory(bytes) => {
                Ok(ReplyBody::Whole(bytes.slice(range.start as usize..range.end as usize).into()))
            }
            Contents::OnDisk(mut file, _descriptor) => {
                if range.start > 0 {
                    file.seek(SeekFrom::Start(range.start))?;
                }
                Ok(ReplyBody::Stream(Box::new(FileBody { file, remaining: range.end - range.start, _descriptor })))
            }
        }
    }
}
