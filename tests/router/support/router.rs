use std::collections::BTreeMap;
use std::io::{BufRead, BufReader, Write};
use std::net::SocketAddr;
use std::process::{Child, Command, Stdio};
use std::sync::{Arc, Mutex};

use serde_json::Value;

use super::dns::Dns;
use super::eventually;
use super::http::{Connection, Message};

const BINARY: &str = env!("CARGO_BIN_EXE_internal-router");

/// A temporary folder.
pub struct Folder(pub tempfile::TempDir);

impl Folder {
    pub fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    /// Replaces a file in one step, and gives its path.
    pub fn file(&self, name: &str, contents: impl AsRef<[u8]>) -> String {
        let (draft, path) = (self.0.path().join("draft"), self.0.path().join(name));
        std::fs::write(&draft, contents).unwrap();
        std::fs::rename(draft, &path).unwrap();
        path.to_str().unwrap().into()
    }

    /// Stands in for a pod's mounts. It makes each certificate, key and page that `text` names below `/etc` or `/srv`,
    /// and gives the text with those paths moved into this folder.
    pub fn mount(&self, text: &str) -> String {
        let own = rcgen::generate_simple_self_signed(["localhost".into()]).unwrap();
        let paths = regex::Regex::new(r"/(etc|srv)/[\w./-]+").unwrap();
        let moved = paths.replace_all(text, |found: &regex::Captures<'_>| {
            let path = self.0.path().join(&found[0][1..]);
            std::fs::create_dir_all(path.parent().unwrap()).unwrap();
            match path.extension().and_then(|extension| extension.to_str()) {
                Some("crt" | "pem") => std::fs::write(&path, own.cert.pem()),
                Some("key") => std::fs::write(&path, own.signing_key.serialize_pem()),
                Some(_) => std::fs::write(&path, path.file_name().unwrap().as_encoded_bytes()),
                None => std::fs::create_dir_all(&path),
            }
            .unwrap();
            path.to_str().unwrap().to_owned()
        });
        moved.into_owned()
    }
}

/// Runs a command that ends by itself. Gives its output if it succeeds, and its error output if it exits with 1.
pub fn run(arguments: &[&str]) -> Result<String, String> {
    run_with(arguments, &[], "").map(|(out, _)| out)
}

/// The same, with variables and standard input. Success gives both outputs.
pub fn run_with(arguments: &[&str], variables: &[(&str, &str)], input: &str) -> Result<(String, String), String> {
    let mut command = Command::new(BINARY);
    command.args(arguments).env_clear().envs(variables.iter().copied());
    let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    let _ = child.stdin.take().unwrap().write_all(input.as_bytes());
    let output = child.wait_with_output().unwrap();
    let [out, errors] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    match output.status.code() {
        Some(0) => Ok((out, errors)),
        Some(1) => Err(errors + &out),
        other => panic!("exit {other:?}: {errors}"),
    }
}

/// The upstream URL that `explain` gives, or else its answer.
#[track_caller]
pub fn explain(arguments: &[&str], path: &str) -> String {
    let out = run(&[&["explain"], arguments, &[path]].concat()).unwrap();
    out.lines().find_map(|line| line.strip_prefix("upstream:").or(line.strip_prefix("answer:"))).unwrap().trim().into()
}

pub struct Router {
    pub address: SocketAddr,
    pub folder: Folder,
    /// The server that the router takes for the one in resolv.conf.
    pub dns: Dns,
    child: Child,
    lines: Arc<Mutex<Vec<String>>>,
}

impl Router {
    pub fn native(yaml: &str) -> Self {
        Self::serve("--config", yaml, &[])
    }

    /// Serves `text` as the file `source`, with one worker and on any port, unless `arguments` say otherwise.
    pub fn serve(option: &str, text: &str, arguments: &[&str]) -> Self {
        let (folder, dns) = (Folder::new(), Dns::start());
        let resolv_conf =
            folder.file("resolv.conf", "search runtime.svc.cluster.local svc.cluster.local\noptions ndots:5\n");
        let hosts = folder.file("hosts", "127.0.0.1 from-hosts-file\n");
        let overrides =
            format!("dns: {{servers: ['{}'], resolvConf: '{resolv_conf}', hostsFile: '{hosts}'}}", dns.address);
        let mut command = Command::new(BINARY);
        command.args(["serve", option, &folder.file("source", text)]).args(arguments).env_clear();
        command.envs([("ROUTER_WORKERS", "1"), ("ROUTER_OVERRIDES", &overrides)]);
        if !text.contains("listen:") {
            command.env("ROUTER_LISTEN", "127.0.0.1:0");
        }
        let mut router = Self::spawn(command, folder, dns);
        router.address = router.listening("listen")[0];
        router
    }

    pub fn dev(arguments: &[&str]) -> Self {
        Self::dev_with(&[&["--listen", "localhost:0"], arguments].concat(), &[])
    }

    /// `dev` on the listeners that the arguments lead to.
    pub fn dev_with(arguments: &[&str], variables: &[(&str, &str)]) -> Self {
        let mut command = Command::new(BINARY);
        command
            .arg("dev")
            .args(arguments)
            .env_clear()
            .env("ROUTER_ADMIN", "127.0.0.1:0")
            .envs(variables.iter().copied());
        let mut router = Self::spawn(command, Folder::new(), Dns::start());
        router.address = router.announced("Router ")[0];
        router
    }

    /// The addresses in a line of `dev`'s banner.
    pub fn announced(&self, label: &str) -> Vec<SocketAddr> {
        let line = self.line(label).replace("localhost", "127.0.0.1");
        line.split("://").skip(1).map(|rest| rest.split([' ', '/']).next().unwrap().parse().unwrap()).collect()
    }

    fn spawn(mut command: Command, folder: Folder, dns: Dns) -> Self {
        let mut child = command.stdout(Stdio::piped()).spawn().unwrap();
        let (lines, out) = (Arc::new(Mutex::new(Vec::new())), BufReader::new(child.stdout.take().unwrap()));
        let collected = lines.clone();
        std::thread::spawn(move || {
            out.lines().map_while(Result::ok).for_each(|line| collected.lock().unwrap().push(line))
        });
        Self { address: ([0; 4], 0).into(), folder, dns, child, lines }
    }

    /// The addresses under `listen` or `admin` in the first log line.
    pub fn listening(&self, key: &str) -> Vec<SocketAddr> {
        // The line is JSON, or has `key="value"` in the readable format.
        let line = self.line("listening").replace("\":\"", "=\"");
        let (_, rest) = line.split_once(&format!("{key}=\"")).unwrap();
        rest.split('"').next().unwrap().split(' ').map(|address| address.parse().unwrap()).collect()
    }

    pub fn lines(&self) -> Vec<String> {
        self.lines.lock().unwrap().clone()
    }

    /// Waits for the first line that holds `text`.
    #[track_caller]
    pub fn line(&self, text: &str) -> String {
        eventually(text, || self.lines().into_iter().find(|line| line.contains(text)))
    }

    #[track_caller]
    pub fn json(&self, text: &str) -> Value {
        serde_json::from_str(&self.line(text)).unwrap()
    }

    pub fn connect(&self) -> Connection {
        Connection::over(Connection::tcp(self.address))
    }

    #[track_caller]
    pub fn get(&self, target: &str) -> Message {
        self.ask("GET", target, "", b"")
    }

    #[track_caller]
    pub fn ask(&self, method: &str, target: &str, headers: &str, body: &[u8]) -> Message {
        self.connect().ask(method, target, headers, body).receive().unwrap()
    }

    pub fn admin(&self, target: &str) -> Message {
        Connection::over(Connection::tcp(self.listening("admin")[0])).get(target)
    }

    /// Every series, as it is written but for the router's prefix.
    pub fn metrics(&self) -> BTreeMap<String, f64> {
        let text = self.admin("/metrics").text();
        let pairs = text.lines().filter_map(|line| line.strip_prefix("internal_router_")?.rsplit_once(' '));
        pairs.map(|(series, value)| (series.into(), value.parse().unwrap())).collect()
    }

    pub fn metric(&self, series: &str) -> Option<f64> {
        self.metrics().remove(series)
    }

    /// The most memory that the process has held.
    #[cfg(target_os = "linux")]
    pub fn peak_mib(&self) -> u64 {
        let status = std::fs::read_to_string(format!("/proc/{}/status", self.child.id())).unwrap();
        number_after(&status, "VmHWM:") >> 10
    }

    /// How often the process's threads have gone to sleep, which is how often they have woken.
    #[cfg(target_os = "linux")]
    pub fn wakeups(&self) -> u64 {
        let threads = std::fs::read_dir(format!("/proc/{}/task", self.child.id())).unwrap();
        let statuses = threads.filter_map(|thread| std::fs::read_to_string(thread.ok()?.path().join("status")).ok());
        statuses.map(|status| number_after(&status, "\nvoluntary_ctxt_switches:")).sum()
    }

    /// How many times the process has read from a file or a pipe.
    #[cfg(target_os = "linux")]
    pub fn reads(&self) -> u64 {
        number_after(&std::fs::read_to_string(format!("/proc/{}/io", self.child.id())).unwrap(), "syscr:")
    }

    pub fn signal(&self, name: &str) {
        assert!(
            Command::new("sh").args(["-c", &format!("kill -s {name} {}", self.child.id())]).status().unwrap().success()
        );
    }

    pub fn exit_code(&mut self) -> Option<i32> {
        eventually("the router to exit", || self.child.try_wait().unwrap()).code()
    }
}

#[cfg(target_os = "linux")]
fn number_after(text: &str, label: &str) -> u64 {
    text.split_once(label).unwrap().1.split_whitespace().next().unwrap().parse().unwrap()
}

impl Drop for Router {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
        if std::thread::panicking() {
            self.lines().iter().rev().take(15).rev().for_each(|line| eprintln!("router: {line:.600}"));
        }
    }
}
