//! The memory that the process may use, and does use. Only Linux says.

#[cfg(not(target_os = "linux"))]
pub use self::elsewhere::{MemoryMeter, memory_limit};
#[cfg(target_os = "linux")]
pub use self::linux::{MemoryMeter, memory_limit};

#[cfg(target_os = "linux")]
mod linux {
    use std::fs::{self, File};
    use std::net::SocketAddr;
    use std::os::unix::fs::FileExt;
    use std::path::Path;

    use procfs::Current;

    use super::super::sock_diag::SockDiag;

    /// The least of the machine's memory and the limits of the process's cgroup and those above it.
    pub fn memory_limit() -> Option<u64> {
        let groups = procfs::process::Process::myself().and_then(|process| process.cgroups()).map(|groups| groups.0);
        let limits = groups.iter().flatten().flat_map(|group| {
            let is_version_1 = group.controllers.iter().any(|name| name == "memory");
            let (mount, file) = if is_version_1 { ("/memory", "memory.limit_in_bytes") } else { ("", "memory.max") };
            let paths = Path::new(&group.pathname).ancestors().filter(move |_| is_version_1 || group.hierarchy == 0);
            paths.filter_map(move |path| {
                fs::read_to_string(format!("/sys/fs/cgroup{mount}{}/{file}", path.display())).ok()?.trim().parse().ok()
            })
        });
        limits.chain(procfs::Meminfo::current().ok().map(|machine| machine.mem_total)).min()
    }

    /// Its files stay open, since it is needed most when descriptors have run out.
    pub struct MemoryMeter {
        statm: File,
        sockstat: Option<File>,
        kernel: Option<SockDiag>,
    }

    impl MemoryMeter {
        pub fn open() -> Option<Self> {
            let (statm, sockstat) = (File::open("/proc/self/statm").ok()?, File::open("/proc/net/sockstat").ok());
            Some(Self { statm, sockstat, kernel: SockDiag::open() })
        }

        /// The process's resident memory, and the buffers of all TCP sockets on the machine.
        pub fn read(&self) -> Option<(u64, u64)> {
            let resident = pages(&self.statm, |text| text.split(' ').nth(1))?;
            let sockets = self.sockstat.as_ref().and_then(|file| {
                pages(file, |text| text.lines().find(|line| line.starts_with("TCP:"))?.rsplit(' ').next())
            });
            Some((resident, sockets.unwrap_or(0)))
        }

        /// The buffers of the sockets that `is_ours` picks by local port and peer.
        pub fn socket_buffers(&mut self, is_ours: impl Fn(u16, SocketAddr) -> bool) -> Option<u64> {
            self.kernel.as_mut()?.socket_buffers(is_ours)
        }
    }

    fn pages(file: &File, find: impl Fn(&str) -> Option<&str>) -> Option<u64> {
        let mut text = [0; 512];
        let length = file.read_at(&mut text, 0).ok()?;
        Some(find(str::from_utf8(&text[..length]).ok()?)?.parse::<u64>().ok()? * procfs::page_size())
    }
}

#[cfg(not(target_os = "linux"))]
mod elsewhere {
    use std::net::SocketAddr;

    pub fn memory_limit() -> Option<u64> {
        None
    }

    pub enum MemoryMeter {}

    impl MemoryMeter {
        pub fn open() -> Option<Self> {
            None
        }

        pub fn read(&self) -> Option<(u64, u64)> {
            match *self {}
        }

        pub fn socket_buffers(&mut self, _: impl Fn(u16, SocketAddr) -> bool) -> Option<u64> {
            match *self {}
        }
    }
}
