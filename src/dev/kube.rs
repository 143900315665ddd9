//! `kubectl port-forward`, one process for each Service that a request has needed.

use std::collections::HashMap;
use std::net::SocketAddr;
use std::process::Stdio;
use std::sync::Mutex;

use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::process::Command;
use tokio::sync::watch;

use crate::failure::{Cause, Failure};
use crate::sync::lock;

/// Requests choose the names of event sources, and each name costs a process.
const MAX_FORWARDS: usize = 32;

/// `None` while kubectl is starting.
type Progress = Option<Result<SocketAddr, Failure>>;

pub struct PortForwards {
    namespace: Option<String>,
    context: Option<String>,
    running: Mutex<HashMap<(String, u16), watch::Receiver<Progress>>>,
}

impl PortForwards {
    pub fn new(namespace: Option<String>, context: Option<String>) -> Self {
        Self { namespace, context, running: Mutex::default() }
    }

    /// The local end of the forward to a Service. One that is not running, or no longer, is started.
    pub async fn address(&self, host: &str, port: u16) -> Result<SocketAddr, Failure> {
        let mut progress = {
            let mut running = lock(&self.running);
            running.retain(|_, progress| progress.has_changed().is_ok());
            let key = (host.to_owned(), port);
            if running.len() >= MAX_FORWARDS && !running.contains_key(&key) {
                return Err(Cause::Overloaded.with("too many port-forwards are running"));
            }
            running.entry(key).or_insert_with(|| self.start(host, port)).clone()
        };
        let outcome = progress.wait_for(Option::is_some).await.ok().and_then(|progress| progress.clone());
        outcome.unwrap_or_else(|| Err(Cause::Unreachable.with("kubectl port-forward ended")))
    }

    fn start(&self, host: &str, port: u16) -> watch::Receiver<Progress> {
        let mut labels = host.split('.');
        let service = format!("service/{}", labels.next().unwrap_or_default());
        let namespace = labels.next().or(self.namespace.as_deref());
        let mut command = Command::new("kubectl");
        // With `=`, no value can be taken for a flag.
        command.args(self.context.iter().map(|context| format!("--context={context}")));
        command.args(namespace.map(|namespace| format!("--namespace={namespace}")));
        command.args(["port-forward", "--address=127.0.0.1", &service, &format!(":{port}")]);
        // The task is dropped when the router exits, and that ends the process.
        command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped()).kill_on_drop(true);

        let (report, progress) = watch::channel(None);
        tokio::spawn(async move {
            let complaint =
                supervise(command, &report).await.unwrap_or_else(|error| format!("cannot run kubectl: {error}"));
            if report.borrow().is_some() {
                tracing::warn!(service, complaint, "a port-forward dropped; the next request starts it again");
            }
            let cause = if complaint.contains("(NotFound)") { Cause::NameNotFound } else { Cause::Unreachable };
            report.send_replace(Some(Err(cause.with(format!("kubectl port-forward {service}: {complaint}")))));
        });
        progress
    }
}

/// Reports the local address once kubectl prints it. Returns kubectl's last complaint when the forward is over.
async fn supervise(mut command: Command, report: &watch::Sender<Progress>) -> std::io::Result<String> {
    let mut child = command.spawn()?;
    let (out, errors) = child.stdout.take().zip(child.stderr.take()).ok_or(std::io::ErrorKind::BrokenPipe)?;
    let (mut out, mut errors) = (BufReader::new(out).lines(), BufReader::new(errors).lines());
    let mut complaint = String::from("it exited");
    loop {
        tokio::select! {
            Ok(Some(line)) = out.next_line() => {
                let address = line.strip_prefix("Forwarding from ").and_then(|rest| rest.split(' ').next()?.parse().ok());
                if let Some(address) = address.filter(|_| report.borrow().is_none()) {
                    report.send_replace(Some(Ok(address)));
                }
            }
            Ok(Some(line)) = errors.next_line() => {
                // Older kubectl keeps listening after its pod has gone.
                let is_over = line.contains("an error occurred forwarding") || line.contains("lost connection to pod");
                complaint = line;
                if is_over {
                    break;
                }
            }
            else => break,
        }
    }
    child.kill().await?;
    Ok(complaint)
}
