//! The recipes in docs/, run as they are written.

use crate::support::*;

/// The built-in routes with Workflows at `upstream`, under the recipe that follows a heading. `folder` stands for the
/// folders that the recipe names.
fn following(heading: &str, upstream: &str, folder: &Folder) -> Router {
    let (_, section) = include_str!("../../docs/headers-and-files.md").split_once(&format!("## {heading}\n")).unwrap();
    let recipe = section.split("```").nth(1).unwrap().trim_start_matches("yaml");
    let here = folder.0.path().to_str().unwrap();
    let recipe = recipe.replace("/etc/pages", here).replace("/srv/portal", here);
    let printed = run(&["config", "--listen", "127.0.0.1:0", "--overrides", &recipe]).unwrap();
    Router::native(&printed.replace("http://argo-server:2746", upstream))
}

#[test]
fn security_headers() {
    let upstream = Upstream::answering(|_, out| _ = out.reply(200, "Server: inner\r\n", ""));
    let router = following("Security headers", &upstream.url(), &Folder::new());
    let reply = router.get("/workflows/");
    assert_eq!((reply.header("x-frame-options"), reply.header("server")), (Some("SAMEORIGIN"), None));
    assert_eq!(router.get("/none").header("x-frame-options"), Some("DENY"));
}

#[test]
fn a_page_for_when_an_upstream_is_down() {
    let (folder, (_socket, closed)) = (Folder::new(), closed_port());
    folder.file("maintenance.html", "back soon");
    let sick = Upstream::answering(|_, out| _ = out.reply(503, "", "sick"));
    for upstream in [sick.url(), format!("http://{closed}")] {
        let reply = following("A page for when an upstream is down", &upstream, &folder).get("/workflows/");
        assert_eq!(
            (reply.status(), reply.text().as_str(), reply.header("retry-after")),
            (503, "back soon", Some("120"))
        );
    }
}

#[test]
fn planned_maintenance() {
    let (folder, upstream) = (Folder::new(), Upstream::ok());
    folder.file("maintenance.html", "back soon");
    let router = following("Planned maintenance", &upstream.url(), &folder);
    assert_eq!(router.get("/workflows/").text(), "back soon");
    assert_eq!(router.ask("GET", "/workflows/x", "Cookie: maintainer=1\r\n", b"").text(), "upstream");
    assert_eq!(upstream.last().target(), "/x");
}

#[test]
fn serving_files() {
    let folder = Folder::new();
    folder.file("index.html", "page");
    folder.file("app.js", "script");
    let router = following("Serving files", &Upstream::ok().url(), &folder);
    assert_eq!(["/portal/app.js", "/portal/users/7"].map(|path| router.get(path).text()), ["script", "page"]);
}

#[test]
fn the_overrides_for_limits_and_replicas_apply_to_both_kinds_of_file() {
    let pages = [include_str!("../../docs/limits.md"), include_str!("../../docs/balancing.md")];
    let blocks = pages.iter().flat_map(|page| page.split("```").filter_map(|block| block.strip_prefix("yaml")));
    let recipes: Vec<&str> = blocks.filter(|block| block.contains("routes:")).collect();
    assert_eq!(recipes.len(), 5);
    for recipe in recipes {
        for source in ["--config=config/router.yaml", "--nginx=tests/fixtures/nginx/runtime.conf"] {
            let printed =
                run(&["config", source, "--argocd=http://argo-cd-server/argocd", "--overrides", recipe]).unwrap();
            for key in ["rateLimit", "concurrency", "proxyProtocol", "healthCheck", "upstreams"] {
                assert_eq!(printed.contains(key), recipe.contains(key), "{source} {recipe}");
            }
        }
    }
}
