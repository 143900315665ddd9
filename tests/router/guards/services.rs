//! What stands behind the generated routes. Each reply names the document that it is, such as `document-/r1/private`.

use std::net::SocketAddr;
use std::path::PathBuf;

use percent_encoding::percent_decode_str;

use super::table::MOST_ROUTES;
use crate::support::*;

pub struct Services {
    pub content: Upstream,
    pub sick: Upstream,
    /// It lets a request into route `n` if the header `X-Sessions` has that digit.
    pub auth: Upstream,
    dead: (socket2::Socket, SocketAddr),
    files: Folder,
}

impl Services {
    pub fn start() -> Self {
        let content = Upstream::answering(|request, out| {
            let marker = request.header("x-marker").unwrap();
            out.reply(200, "", format!("{marker} document-{}", read_leniently(request.target())));
        });
        let auth = Upstream::scripted(|seen, peer| {
            while let Some(request) = seen.next(peer) {
                let route = request.target().rsplit('/').next().unwrap();
                let status = match request.header("x-auth-service").unwrap() {
                    "HangsUp" => return,
                    "Fails" => 503,
                    _ if request.header("x-sessions").unwrap().contains(route) => 200,
                    "Forbids" => 403,
                    _ => 401,
                };
                peer.reply(status, "", "");
            }
        });
        let sick = Upstream::answering(|_, out| _ = out.reply(503, "", "sick"));
        let services = Self { content, sick, auth, dead: closed_port(), files: Folder::new() };
        (0..MOST_ROUTES).for_each(|route| services.write_files(route));
        services
    }

    /// Every route's folder has every document, as a standby's would.
    fn write_files(&self, route: usize) {
        for folder in (0..MOST_ROUTES).map(|owner| format!("r{owner}")) {
            std::fs::create_dir_all(self.root(route).join(&folder)).unwrap();
            for path in ["page", "private"].map(|name| format!("{folder}/{name}")) {
                std::fs::write(self.root(route).join(&path), format!("route-{route} document-/{path}")).unwrap();
            }
        }
    }

    pub fn root(&self, route: usize) -> PathBuf {
        self.files.0.path().join(route.to_string())
    }

    pub fn dead_url(&self) -> String {
        format!("http://{}", self.dead.1)
    }
}

/// The path as the most obliging of servers reads it: decoded, in any case, and without `;parameters`.
fn read_leniently(target: &str) -> String {
    let decoded = percent_decode_str(target.split('?').next().unwrap()).decode_utf8_lossy().to_lowercase();
    let mut segments = Vec::new();
    for segment in decoded.split('/').map(|segment| segment.split(';').next().unwrap()) {
        match segment {
            "" | "." => {}
            ".." => _ = segments.pop(),
            name => segments.push(name),
        }
    }
    format!("/{}", segments.join("/"))
}
