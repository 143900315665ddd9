//! What `dev` adds to an admin port on loopback.

use http::{Request, StatusCode, header};
use hyper::body::Incoming;

use super::inspector::Inspector;
use super::routes::is_loopback_host;
use crate::admin::{Extension, Reply, TEXT, reply};
use crate::route::split_port;

pub struct LocalAdmin {
    pub inspector: Option<Inspector>,
}

impl Extension for LocalAdmin {
    fn answer(&self, request: &Request<Incoming>) -> Option<Reply> {
        // After DNS rebinding, another site's page is of the same origin, but its `Host` is still that site's name.
        let host = request.headers().get(header::HOST).and_then(|host| host.to_str().ok());
        let Some(host) = host.filter(|host| is_loopback_host(split_port(host).0)) else {
            let refusal = "this port answers only as localhost or a loopback address\n";
            return Some(reply(StatusCode::FORBIDDEN, TEXT, refusal));
        };
        self.inspector.as_ref()?.answer(request, host)
    }

    fn has_inspector(&self) -> bool {
        self.inspector.is_some()
    }
}
