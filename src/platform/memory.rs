//! The memory that the process may use, and does use. Both are known on Linux only.

#[cfg(not(target_os = "linux"))]
pub use self::elsewhere::{MemoryLimit, MemoryMeter};
#[cfg(target_os = "linux")]
pub use self::linux::{MemoryLimit, MemoryMeter};

#[cfg(target_os = "linux")]
mod linux {
    use std::fs::File;
    use std::net::SocketAddr;
    use std::os::unix::fs::FileExt;
    use std::path::Path;

    use procfs::{Current, ProcessCGroup};

    use super::super::sock_diag::SockDiag;

    /// The files that hold the limits of the process's cgroup and those above it. They stay open, so that a look is cheap
    /// and cannot fail for want of a descriptor.
    pub struct MemoryLimit {
        cgroups: Vec<File>,
        machine: Option<u64>,
    }

    impl MemoryLimit {
        pub fn open() -> Self {
            let groups = procfs::process::Process::myself().and_then(|process| process.cgroups());
            let machine = procfs::Meminfo::current().ok().map(|machine| machine.mem_total);
            Self::under("/sys/fs/cgroup", &groups.map(|groups| groups.0).unwrap_or_default(), machine)
        }

        fn under(root: &str, groups: &[ProcessCGroup], machine: Option<u64>) -> Self {
            let files = groups.iter().flat_map(|group| {
                let is_version_1 = group.controllers.iter().any(|name| name == "memory");
                let (mount, file) =
                    if is_version_1 { ("/memory", "memory.limit_in_bytes") } else { ("", "memory.max") };
                let paths =
                    Path::new(&group.pathname).ancestors().filter(move |_| is_version_1 || group.hierarchy == 0);
                paths.filter_map(move |path| File::open(format!("{root}{mount}{}/{file}", path.display())).ok())
            });
            Self { cgroups: files.collect(), machine }
        }

        /// The least of those limits as they are now, and the machine's memory.
        pub fn read(&self) -> Option<u64> {
            self.cgroups.iter().filter_map(|file| number(file, |text| Some(text.trim()))).chain(self.machine).min()
        }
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
        Some(number(file, find)? * procfs::page_size())
    }

    fn number(file: &File, find: impl Fn(&str) -> Option<&str>) -> Option<u64> {
        let mut text = [0; 512];
        let length = file.read_at(&mut text, 0).ok()?;
        find(str::from_utf8(&text[..length]).ok()?)?.parse().ok()
    }

    #[test]
    fn a_limit_is_followed_in_both_versions_of_cgroups() {
        let versions = [
            (4, vec!["memory".into()], "/memory", "memory.limit_in_bytes", "9223372036854771712"),
            (0, vec![], "", "memory.max", "max"),
        ];
        for (hierarchy, controllers, mount, file, unlimited) in versions {
            let folder = tempfile::tempdir().unwrap();
            let root = folder.path().to_str().unwrap();
            std::fs::create_dir_all(format!("{root}{mount}/pod/router")).unwrap();
            let set =
                |group, limit| std::fs::write(format!("{root}{mount}/{group}/{file}"), format!("{limit}\n")).unwrap();
            set("pod", unlimited);
            set("pod/router", "2000");
            let group = ProcessCGroup { hierarchy, controllers, pathname: "/pod/router".into() };
            let limit = MemoryLimit::under(root, &[group], Some(9000));
            assert_eq!(limit.read(), Some(2000));
            for (group, value, expected) in
                [("pod/router", "500", 500), ("pod/router", unlimited, 9000), ("pod", "700", 700)]
            {
                set(group, value);
                assert_eq!(limit.read(), Some(expected), "{file}");
            }
        }
    }
}

#[cfg(not(target_os = "linux"))]
mod elsewhere {
    use std::net::SocketAddr;

    pub struct MemoryLimit {}

    impl MemoryLimit {
        pub fn open() -> Self {
            Self {}
        }

        pub fn read(&self) -> Option<u64> {
            None
        }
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
