//! What `dev` adds to an admin port on loopback.

use bytes::Bytes;
use http::{Request, Response, StatusCode, header};
use http_body_util::Full;
use hyper::body::Incoming;

use super::inspector::Inspector;
use super::routes::is_loopback_host;
use crate::admin::{Extension, TEXT, reply};
use crate::route::split_port;

pub struct LocalAdmin {
    pub inspector: Option<Inspector>,
}

impl Extension for LocalAdmin {
    fn answer(&self, request: &Request<Incoming>) -> Option<Response<Full<Bytes>>> {
        // After DNS rebinding, another site's page is of the same origin, but its `Host` is still that site's name.
        let host = request.headers().get(header::HOST).and_then(|host| host.to_str().ok());
        let Some(host) = host.filter(|host| is_loopback_host(split_port(host).0)) else {
            return Some(reply(
                StatusCode::FORBIDDEN,
                TEXT,
                "this port answers only as localhost or a loopback address\n",
            ));
        };
        self.inspector.as_ref()?.answer(request, host)
    }

    fn has_inspector(&self) -> bool {
        self.inspector.is_some()
    }
}
