//! Keeping a repeated message from flooding the log.

/// For a condition that may hold for a long time, or come and go quickly.
macro_rules! at_most_each_minute {
    ($log:expr) => {{
        static LAST: std::sync::Mutex<Option<std::time::Instant>> = std::sync::Mutex::new(None);
        if let Ok(mut last) = LAST.lock()
            && last.is_none_or(|at| at.elapsed().as_secs() >= 60)
        {
            *last = Some(std::time::Instant::now());
            $log;
        }
    }};
}
pub(crate) use at_most_each_minute;
