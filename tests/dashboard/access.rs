//! The guards of REST hold for pages and forms too.

use serde_json::json;

use super::{header, post, post_with};
use crate::cluster::harness::{Cluster, endless_job};

#[test]
fn another_sites_page_can_send_no_form() {
    let cluster = Cluster::start(&[]).with_workers(1, 1);
    let job = cluster.start_job(&[], &endless_job());
    let folder = tempfile::tempdir().unwrap();
    let fields = [("script", "SELECT 1"), ("folder", folder.path().to_str().unwrap()), ("then", "stop"), ("token", "")];
    for path in ["submit", "login", &format!("jobs/{job}/cancel"), &format!("jobs/{job}/savepoint")] {
        for origin in ["Origin: http://site.example", "Origin: http://localhost:3000", "Origin: null"] {
            assert_eq!(post_with(&cluster, &format!("/ui/{path}"), origin, &fields).status, 403);
        }
    }
    assert_eq!(cluster.request(&format!("GET /ui/jobs/{job}/cancel"), "").status, 404);
    assert_eq!(cluster.request_with("GET /", &["Host: site.example"], "").status, 403);
    assert_eq!(cluster.get("/jobs"), json!({"jobs": [{"id": job, "status": "RUNNING"}]}));

    let overview = cluster.request("GET /", "");
    let policy = header(&overview, "content-security-policy");
    assert!(
        policy.contains("default-src 'none'")
            && policy.contains("frame-ancestors 'none'")
            && !policy.contains("unsafe")
    );
}

#[test]
fn a_browser_gives_the_token_in_a_form_and_then_has_a_cookie() {
    let cluster = Cluster::start(&["-Dsecurity.token=sesame"]);
    let get = |path: &str, header: &str| cluster.request_with(&format!("GET {path}"), &["Host: localhost", header], "");
    for path in ["/", "/ui/submit", "/ui/workers/any", "/ui/login/../submit"] {
        let refusal = get(path, "Accept: text/html");
        assert!(refusal.status == 401 && refusal.body.contains(r#"type="password""#), "{refusal:?}");
    }
    assert_eq!(get("/ui/dashboard.css", "Accept: text/css").status, 200);
    assert_eq!(post(&cluster, "/ui/submit", &[("script", "SELECT 1")]).status, 401);
    let wrong = post(&cluster, "/ui/login", &[("token", "sesam")]);
    assert!(wrong.status == 401 && !wrong.head.contains("set-cookie") && !wrong.body.contains("sesam"), "{wrong:?}");

    let enter = |next| post(&cluster, "/ui/login", &[("token", "sesame"), ("next", next)]);
    for elsewhere in ["//site.example", "http://site.example/ui/", "/ui/\r\nx: y"] {
        assert_eq!(header(&enter(elsewhere), "location"), "/");
    }
    let welcome = enter("/ui/submit");
    assert_eq!(header(&welcome, "location"), "/ui/submit");
    let (cookie, attributes) = header(&welcome, "set-cookie").split_once(';').unwrap();
    assert!(attributes.contains("HttpOnly") && attributes.contains("SameSite=Strict") && !cookie.contains("sesame"));
    assert_eq!(get("/", &format!("Cookie: other=1; {cookie}")).status, 200);
    assert_eq!(get("/", &format!("Cookie: {}", cookie.split_inclusive('=').next().unwrap())).status, 401);
    let foreign = format!("Cookie: {cookie}\r\nOrigin: http://localhost:3000");
    assert_eq!(post_with(&cluster, "/ui/submit", &foreign, &[("script", "SELECT 1")]).status, 403);
    assert_eq!(cluster.get("/jobs"), json!({"jobs": []}));
}
