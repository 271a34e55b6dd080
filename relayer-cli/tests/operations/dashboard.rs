//! Whom the dashboard answers, over plain HTTP requests.

use relayer_runtime::dashboard::Dashboard;

use crate::support::*;

const TOKEN: &str = "a-token-of-some-length";
const OURS: (&str, &str) = ("sec-fetch-site", "same-origin");

struct Answer {
    status: u16,
    headers: ureq::http::HeaderMap,
    text: String,
}

impl Answer {
    fn header(&self, name: &str) -> &str {
        self.headers[name].to_str().unwrap()
    }
}

/// A POST if there is a form, and else a GET.
fn ask(base: &str, page: &str, headers: &[(&str, &str)], form: Option<&str>) -> Answer {
    let request = ureq::http::Request::builder().uri(format!("{base}{page}"));
    let request = headers.iter().fold(request, |request, (name, value)| request.header(*name, *value));
    let response = match form {
        None => http().run(request.body(()).unwrap()),
        Some(form) => {
            let request = request.method("POST").header("content-type", "application/x-www-form-urlencoded");
            http().run(request.body(form).unwrap())
        }
    };
    let (head, mut body) = response.unwrap().into_parts();
    Answer { status: head.status.as_u16(), headers: head.headers, text: body.read_to_string().unwrap() }
}

#[tokio::test]
async fn it_binds_to_loopback_and_any_other_address_needs_a_long_token() {
    let world = World::new().await;
    assert_shows(&world.run(&["dashboard", "--help"]).ok(), "[default: 127.0.0.1:");
    for (address, allowed) in [("127.0.0.1:0", true), ("[::1]:0", true), ("0.0.0.0:0", false), ("[::]:0", false)] {
        assert_eq!(Dashboard::on_loopback(world.admin.clone(), address.parse().unwrap()).is_ok(), allowed);
    }
    world.run(&["dashboard", "--listen", "0.0.0.0:0"]).fails(2, "needs a token");
    world.run(&["dashboard", "--listen", "0", "--token", ""]).fails(2, "at least 16");
}

#[tokio::test]
async fn requests_from_other_sites_and_under_other_names_are_refused() {
    let world = World::new().await;
    world.add_dead_letters(1, "billing", "declined", "0").await;
    let served = world.dashboard(&["--no-login"]);
    let url = &served.url;
    for host in ["other.test", "localhost.other.test:80", "127.0.0.1.other.test"] {
        assert_eq!(ask(url, "letters", &[("host", host), OURS], None).status, 403);
    }
    let strangers = [
        ("sec-fetch-site", "cross-site"),
        ("sec-fetch-site", "same-site"),
        ("origin", "http://other.test"),
        ("origin", "null"),
    ];
    for stranger in strangers {
        assert_eq!(ask(url, "letters", &[stranger], None).status, 403);
        assert_eq!(ask(url, "discard", &[stranger, ("sec-fetch-dest", "document")], Some("id=1")).status, 403);
    }
    assert_eq!(ask(url, "discard", &[], Some("id=1")).status, 403);

    let linked =
        ask(url, "discard?id=1", &[strangers[0], ("sec-fetch-dest", "document"), ("host", "LocalHost:1")], None);
    assert_eq!(linked.status, 200);
    assert_shows(linked.header("content-security-policy"), "frame-ancestors 'none'");
    assert_eq!(world.count("relayer.dead_letters").await, 1);
    assert_eq!(ask(url, "discard", &[("origin", url.trim_end_matches('/'))], Some("id=1")).status, 303);
    assert_eq!(world.count("relayer.dead_letters").await, 0);
}

#[tokio::test]
async fn a_form_that_is_unconfirmed_misspelt_or_read_only_changes_nothing() {
    let world = World::new().await;
    world.add_dead_letters(2, "billing", "declined", "0").await;
    let served = world.dashboard(&["--no-login"]);
    let confirmed = "as_of=9000000000000000";
    for form in ["", "id=", "consumer=billing", &format!("{confirmed}&consumr=x"), &format!("{confirmed}&age=old")] {
        assert!((400..500).contains(&ask(&served.url, "discard", &[OURS], Some(form)).status), "{form}");
    }
    let read_only = world.dashboard(&["--no-login", "--read-only"]);
    assert_eq!(ask(&read_only.url, "replay", &[OURS], Some("id=1")).status, 403);
    assert!(!ask(&read_only.url, "letter?id=1", &[], None).text.contains("Replay"));
    assert_eq!(world.count("relayer.dead_letters").await, 2);
}

#[tokio::test]
async fn by_default_only_someone_with_the_printed_link_gets_in() {
    let world = World::new().await;
    let (served, other) = (world.dashboard(&[]), world.dashboard(&[]));
    let (url, token) = served.url.split_once("#sign-in=").unwrap();
    assert_eq!(ask(url, "letters", &[], None).status, 401);
    assert_eq!(ask(url, "letters", &[("authorization", &format!("Bearer {token}"))], None).status, 200);
    assert!(!other.url.contains(token));
}

#[tokio::test]
async fn only_the_token_or_a_live_session_gets_in() {
    let world = World::new().await;
    world.add_dead_letters(1, "billing", "declined", "0").await;
    let served = world.dashboard(&["--token", TOKEN]);
    let url = &served.url;
    for page in [
        "overview",
        "consumers",
        "consumer?name=billing",
        "outbox",
        "find?id=1",
        "dead-letters",
        "letters",
        "letter?id=1",
        "replay",
        "discard",
    ] {
        assert_eq!(ask(url, page, &[], None).status, 401, "{page}");
        assert_eq!(ask(url, page, &[("authorization", &format!("Bearer {}", &TOKEN[1..]))], None).status, 401);
        assert_eq!(
            ask(url, page, &[("authorization", &format!("bearer {TOKEN}")), ("host", "ops.test")], None).status,
            200
        );
    }
    assert_eq!(ask(url, "discard", &[OURS], Some("id=1")).status, 401);
    assert_eq!(ask(url, "sign-in", &[OURS], Some("token=")).status, 401);

    let signed_in = ask(url, "sign-in", &[OURS], Some(&format!("token={TOKEN}&next=//other.test")));
    assert_eq!(signed_in.header("location"), "overview");
    let (cookie, attributes) = signed_in.header("set-cookie").split_once(';').unwrap();
    assert!(attributes.contains("HttpOnly") && !cookie.contains(TOKEN));
    assert_eq!(ask(url, "letters", &[("cookie", &format!("a=b; {cookie}"))], None).status, 200);
    assert_eq!(ask(url, "letters", &[("cookie", &cookie[..cookie.len() - 1])], None).status, 401);
    ask(url, "sign-out", &[OURS, ("cookie", cookie)], Some(""));
    assert_eq!(ask(url, "letters", &[("cookie", cookie)], None).status, 401);
}

#[tokio::test(flavor = "multi_thread")]
async fn an_app_mounts_it_under_its_own_path_and_names() {
    let world = World::new().await;
    let dashboard = || Dashboard::behind_login(world.admin.clone(), ["Admin.test:8443"]).into_router();
    let router = axum::Router::new().nest_service("/staff/ops", dashboard()).nest("/plain", dashboard());
    let url = format!("http://127.0.0.1:{}/", serve(router).await);
    for (page, next) in [("staff/ops", "./ops/overview"), ("staff/ops/", "overview"), ("plain", "./plain/overview")] {
        assert_eq!(ask(&url, page, &[], None).header("location"), next);
    }
    assert_eq!(ask(&url, "plain/outbox", &[("host", "admin.test")], None).status, 200);
    assert_eq!(ask(&url, "plain/outbox", &[("host", "other.test")], None).status, 403);
}

#[tokio::test]
async fn odd_requests_and_a_failing_database_get_an_answer() {
    let world = World::new().await;
    world.add_dead_letters(1, "billing", "declined", "0").await;
    let served = world.dashboard(&["--no-login"]);
    for (page, status, text) in [
        ("letter?id=9", 404, "No such dead letter"),
        ("consumer?name=%3Cb%3E%00", 404, "&#60;b&#62;"),
        ("letters?error=%00%22%3E", 200, "Nothing matches"),
        ("dead-letters?skip=4294967295&as_of=18446744073709551615", 200, "First page"),
        ("find?id=%00", 200, "No trace"),
    ] {
        let answer = ask(&served.url, page, &[], None);
        assert_eq!(answer.status, status, "{page}");
        assert_shows(&answer.text, text);
    }
    world.execute("alter table relayer.dead_letters rename to elsewhere").await;
    assert_eq!(ask(&served.url, "letters", &[], None).status, 503);
    world.execute("alter table relayer.elsewhere rename to dead_letters").await;
    assert_eq!(ask(&served.url, "letters", &[], None).status, 200);
}
