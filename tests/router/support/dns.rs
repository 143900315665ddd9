use std::collections::HashMap;
use std::net::{IpAddr, SocketAddr, UdpSocket};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use hickory_resolver::proto::op::{Message, OpCode, ResponseCode};
use hickory_resolver::proto::rr::{RData, Record, RecordType};

#[derive(Clone, Copy, Default, PartialEq)]
pub enum Mode {
    #[default]
    Answering,
    Silent,
    Failing,
    Refusing,
}

#[derive(Default)]
struct Zone {
    records: HashMap<String, Vec<IpAddr>>,
    mode: Mode,
    /// Modes for one kind of question, written `A name.`.
    exceptions: HashMap<String, Mode>,
    delay: Duration,
    questions: Vec<String>,
}

/// A DNS server whose answers live for one second.
pub struct Dns {
    pub address: SocketAddr,
    zone: Arc<Mutex<Zone>>,
}

impl Dns {
    pub fn start() -> Self {
        Self::at("127.0.0.1:0")
    }

    pub fn at(address: &str) -> Self {
        let socket = UdpSocket::bind(address).unwrap();
        let dns = Self { address: socket.local_addr().unwrap(), zone: Arc::default() };
        let zone = dns.zone.clone();
        std::thread::spawn(move || {
            let mut packet = [0; 1500];
            while let Ok((length, from)) = socket.recv_from(&mut packet) {
                let delay = zone.lock().unwrap().delay;
                std::thread::sleep(delay);
                if let Some(answer) = zone.lock().unwrap().answer(&Message::from_vec(&packet[..length]).unwrap()) {
                    let _ = socket.send_to(&answer.to_vec().unwrap(), from);
                }
            }
        });
        dns
    }

    /// No addresses remove the name.
    pub fn set(&self, name: &str, addresses: &[&str]) -> &Self {
        self.zone
            .lock()
            .unwrap()
            .records
            .insert(format!("{name}."), addresses.iter().map(|ip| ip.parse().unwrap()).collect());
        self
    }

    pub fn set_mode(&self, mode: Mode) {
        self.zone.lock().unwrap().mode = mode;
    }

    /// Treats one question, written `A name.`, differently from the rest.
    pub fn set_mode_for(&self, question: &str, mode: Mode) {
        self.zone.lock().unwrap().exceptions.insert(question.into(), mode);
    }

    pub fn set_delay(&self, delay: Duration) {
        self.zone.lock().unwrap().delay = delay;
    }

    /// Each as `A name.`.
    pub fn questions(&self) -> Vec<String> {
        self.zone.lock().unwrap().questions.clone()
    }
}

impl Zone {
    fn answer(&mut self, request: &Message) -> Option<Message> {
        let query = request.queries[0].clone();
        let name = query.name().to_ascii().to_lowercase();
        let question = format!("{} {name}", query.query_type());
        let mode = self.exceptions.get(&question).copied().unwrap_or(self.mode);
        self.questions.push(question);
        let addresses = self.records.get(&name).cloned().unwrap_or_default();
        let mut response = Message::response(request.metadata.id, OpCode::Query);
        response.metadata.response_code = match mode {
            Mode::Silent => return None,
            Mode::Failing => ResponseCode::ServFail,
            Mode::Refusing => ResponseCode::Refused,
            Mode::Answering if addresses.is_empty() => ResponseCode::NXDomain,
            Mode::Answering => ResponseCode::NoError,
        };
        let wanted = |ip: &IpAddr| mode == Mode::Answering && ip.is_ipv4() == (query.query_type() == RecordType::A);
        response.add_answers(
            addresses.into_iter().filter(wanted).map(|ip| Record::from_rdata(query.name().clone(), 1, RData::from(ip))),
        );
        response.add_query(query);
        Some(response)
    }
}
