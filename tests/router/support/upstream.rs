use std::net::{SocketAddr, TcpListener, TcpStream};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use socket2::{Domain, Socket, Type};

use super::http::{Connection, Message};

/// A server that records its requests.
pub struct Upstream {
    pub address: SocketAddr,
    seen: Arc<Seen>,
}

#[derive(Default)]
pub struct Seen {
    requests: Mutex<Vec<Message>>,
    opened: AtomicUsize,
    closed: AtomicUsize,
}

impl Seen {
    /// Reads and records the next request. Like Go's server, it answers `OPTIONS *` by itself.
    pub fn next(&self, connection: &mut Connection) -> Option<Message> {
        let mut request = connection.receive().ok()?;
        while request.line == "OPTIONS * HTTP/1.1" {
            request = connection.reply(200, "", "").receive().ok()?;
        }
        self.requests.lock().unwrap().push(request.clone());
        Some(request)
    }
}

/// A bound socket that refuses connections until someone calls `listen` on it.
pub fn closed_port() -> (Socket, SocketAddr) {
    let socket = Socket::new(Domain::IPV4, Type::STREAM, None).unwrap();
    socket.bind(&SocketAddr::from(([127, 0, 0, 1], 0)).into()).unwrap();
    let address = socket.local_addr().unwrap().as_socket().unwrap();
    (socket, address)
}

/// The kernel ignores new connections to a port whose queue is full. This gives those that fill it.
pub fn fall_silent(socket: &Socket, address: SocketAddr) -> Vec<TcpStream> {
    socket.listen(0).unwrap();
    std::iter::from_fn(|| TcpStream::connect_timeout(&address, Duration::from_millis(200)).ok()).collect()
}

impl Upstream {
    /// Answers 200 to everything.
    pub fn ok() -> Self {
        Self::ok_at("127.0.0.1:0")
    }

    pub fn ok_at(address: &str) -> Self {
        Self::ok_on(TcpListener::bind(address).unwrap())
    }

    pub fn ok_on(listener: TcpListener) -> Self {
        Self::on(listener, Connection::over, Self::each(|_, out| _ = out.reply(200, "", "upstream")))
    }

    /// Calls `answer` for each request.
    pub fn answering(answer: impl Fn(&Message, &mut Connection) + Send + Sync + 'static) -> Self {
        Self::scripted(Self::each(answer))
    }

    /// Calls `script` for each connection, and closes it when that returns.
    pub fn scripted(script: impl Fn(&Seen, &mut Connection) + Send + Sync + 'static) -> Self {
        Self::on(TcpListener::bind("127.0.0.1:0").unwrap(), Connection::over, script)
    }

    pub fn each(answer: impl Fn(&Message, &mut Connection)) -> impl Fn(&Seen, &mut Connection) {
        move |seen, connection| {
            while let Some(request) = seen.next(connection) {
                answer(&request, connection);
            }
        }
    }

    pub fn on(
        listener: TcpListener,
        wrap: impl Fn(TcpStream) -> Connection + Send + 'static,
        script: impl Fn(&Seen, &mut Connection) + Send + Sync + 'static,
    ) -> Self {
        let upstream = Self { address: listener.local_addr().unwrap(), seen: Arc::default() };
        let (seen, script) = (upstream.seen.clone(), Arc::new(script));
        std::thread::spawn(move || {
            for tcp in listener.incoming().flatten() {
                let (seen, script, mut connection) = (seen.clone(), script.clone(), wrap(Connection::patient(tcp)));
                seen.opened.fetch_add(1, Ordering::SeqCst);
                std::thread::spawn(move || {
                    script(&seen, &mut connection);
                    drop(connection);
                    seen.closed.fetch_add(1, Ordering::SeqCst);
                });
            }
        });
        upstream
    }

    pub fn url(&self) -> String {
        format!("http://{}", self.address)
    }

    pub fn requests(&self) -> Vec<Message> {
        self.seen.requests.lock().unwrap().clone()
    }

    #[track_caller]
    pub fn last(&self) -> Message {
        self.seen.requests.lock().unwrap().last().expect("no request has arrived").clone()
    }

    pub fn opened(&self) -> usize {
        self.seen.opened.load(Ordering::SeqCst)
    }

    pub fn closed(&self) -> usize {
        self.seen.closed.load(Ordering::SeqCst)
    }
}
