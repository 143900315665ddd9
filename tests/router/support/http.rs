//! HTTP/1 by hand, so that tests see and control every byte.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::time::Duration;

#[derive(Clone, Debug, Default)]
pub struct Message {
    /// The request line or the status line.
    pub line: String,
    /// With names in lower case. Trailers come last.
    pub headers: Vec<(String, String)>,
    pub body: Vec<u8>,
}

impl Message {
    /// A request's target, or a response's status.
    pub fn target(&self) -> &str {
        self.line.split(' ').nth(1).unwrap()
    }

    pub fn status(&self) -> u16 {
        self.target().parse().unwrap()
    }

    pub fn all(&self, name: &str) -> Vec<&str> {
        self.headers.iter().filter(|(known, _)| known == name).map(|(_, value)| value.as_str()).collect()
    }

    #[track_caller]
    pub fn header(&self, name: &str) -> Option<&str> {
        assert!(self.all(name).len() <= 1, "{name} is repeated in {self:?}");
        self.all(name).pop()
    }

    pub fn text(&self) -> String {
        String::from_utf8_lossy(&self.body).into_owned()
    }
}

pub trait Socket: Read + Write + Send {}
impl<T: Read + Write + Send> Socket for T {}

pub struct Connection(pub BufReader<Box<dyn Socket>>);

impl Connection {
    pub fn tcp(address: SocketAddr) -> TcpStream {
        Self::patient(TcpStream::connect(address).unwrap())
    }

    pub fn patient(tcp: TcpStream) -> TcpStream {
        tcp.set_read_timeout(Some(Duration::from_secs(20))).unwrap();
        tcp.set_nodelay(true).unwrap();
        tcp
    }

    pub fn over(socket: impl Socket + 'static) -> Self {
        Self(BufReader::new(Box::new(socket)))
    }

    /// A peer that has gone shows in the next read.
    pub fn send(&mut self, bytes: impl AsRef<[u8]>) -> &mut Self {
        let _ = self.0.get_mut().write_all(bytes.as_ref());
        self
    }

    pub fn send_chunk(&mut self, bytes: impl AsRef<[u8]>) -> &mut Self {
        self.send([format!("{:x}\r\n", bytes.as_ref().len()).as_bytes(), bytes.as_ref(), b"\r\n"].concat())
    }

    /// `headers` are lines that each end in CRLF.
    pub fn reply(&mut self, status: u16, headers: &str, body: impl AsRef<[u8]>) -> &mut Self {
        let head = format!("HTTP/1.1 {status} Status\r\nContent-Length: {}\r\n{headers}\r\n", body.as_ref().len());
        self.send([head.as_bytes(), body.as_ref()].concat())
    }

    pub fn ask(&mut self, method: &str, target: &str, headers: &str, body: &[u8]) -> &mut Self {
        let host = if headers.contains("Host: ") { "" } else { "Host: public.example\r\n" };
        let length = if body.is_empty() { String::new() } else { format!("Content-Length: {}\r\n", body.len()) };
        self.send([format!("{method} {target} HTTP/1.1\r\n{host}{length}{headers}\r\n").as_bytes(), body].concat())
    }

    pub fn get(&mut self, target: &str) -> Message {
        self.ask("GET", target, "", b"").receive().unwrap()
    }

    pub fn line(&mut self) -> io::Result<String> {
        let mut line = Vec::new();
        self.0.read_until(b'\n', &mut line)?;
        let text = line.strip_suffix(b"\r\n").ok_or(io::ErrorKind::UnexpectedEof)?;
        Ok(String::from_utf8_lossy(text).into_owned())
    }

    pub fn fields(&mut self, message: &mut Message) -> io::Result<()> {
        while let Some((name, value)) = self.line()?.split_once(':') {
            message.headers.push((name.to_lowercase(), value.trim().into()));
        }
        Ok(())
    }

    pub fn head(&mut self) -> io::Result<Message> {
        let mut message = Message { line: self.line()?, ..Message::default() };
        self.fields(&mut message)?;
        Ok(message)
    }

    /// The next chunk, which is empty at the end of the body.
    pub fn chunk(&mut self) -> io::Result<Vec<u8>> {
        let mut chunk = vec![0; usize::from_str_radix(&self.line()?, 16).unwrap()];
        self.0.read_exact(&mut chunk)?;
        if !chunk.is_empty() {
            self.line()?;
        }
        Ok(chunk)
    }

    pub fn body(&mut self, mut message: Message) -> io::Result<Message> {
        if message.header("transfer-encoding").is_some() {
            while let chunk @ [_, ..] = &self.chunk()?[..] {
                message.body.extend(chunk);
            }
            self.fields(&mut message)?;
        } else if let Some(length) = message.header("content-length") {
            message.body = vec![0; length.parse().unwrap()];
            self.0.read_exact(&mut message.body)?;
        } else if message.line.starts_with("HTTP/1.0 200") {
            self.0.read_to_end(&mut message.body)?;
        }
        Ok(message)
    }

    pub fn receive(&mut self) -> io::Result<Message> {
        let head = self.head()?;
        self.body(head)
    }

    /// Whether the peer closes without sending more.
    pub fn closes(&mut self) -> bool {
        self.0.read(&mut [0]).map_or_else(|error| error.kind() == io::ErrorKind::ConnectionReset, |count| count == 0)
    }
}
