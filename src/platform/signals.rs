//! The signals that stop the router, or make it reload.

#[cfg(unix)]
pub use self::unix_signals::Signals;
#[cfg(windows)]
pub use self::windows_signals::Signals;

/// What the process was asked to do.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Signal {
    Drain,
    Stop,
    Reload,
}

#[cfg(unix)]
mod unix_signals {
    use tokio::signal::unix::{self, SignalKind};

    use super::Signal;

    pub struct Signals([unix::Signal; 4]);

    impl Signals {
        pub fn install() -> std::io::Result<Self> {
            let kinds = [SignalKind::terminate(), SignalKind::quit(), SignalKind::interrupt(), SignalKind::hangup()];
            let [terminate, quit, interrupt, hangup] = kinds.map(unix::signal);
            Ok(Self([terminate?, quit?, interrupt?, hangup?]))
        }

        pub async fn next(&mut self) -> Signal {
            let [terminate, quit, interrupt, hangup] = &mut self.0;
            tokio::select! {
                _ = terminate.recv() => Signal::Drain,
                _ = quit.recv() => Signal::Drain,
                _ = interrupt.recv() => Signal::Stop,
                _ = hangup.recv() => Signal::Reload,
            }
        }
    }
}

#[cfg(windows)]
mod windows_signals {
    use tokio::signal::windows;

    use super::Signal;

    pub struct Signals(windows::CtrlC, windows::CtrlClose);

    impl Signals {
        pub fn install() -> std::io::Result<Self> {
            Ok(Self(windows::ctrl_c()?, windows::ctrl_close()?))
        }

        pub async fn next(&mut self) -> Signal {
            tokio::select! {
                _ = self.0.recv() => Signal::Stop,
                _ = self.1.recv() => Signal::Stop,
            }
        }
    }
}
