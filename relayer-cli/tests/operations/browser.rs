//! The dashboard in a real browser.

use axum::response::Html;
use axum::routing::get;
use relayer_runtime::dashboard::Dashboard;

use crate::support::*;
use crate::webdriver::{Browser, ENTER};

#[tokio::test(flavor = "multi_thread")]
async fn a_failed_message_is_noticed_found_and_replayed_by_keyboard_and_handled_once() {
    let world = World::new().await;
    world.start();
    let served = world.dashboard(&[]);
    let browser = Browser::start().await;
    browser.open(&served.url);
    browser.until_shows("main", "billing").await;
    // The sign-in page came with the status 401.
    browser.complaints();
    assert_eq!(browser.eval("location.hash"), "");
    browser.tab_to("a.name");

    world.fail(7, "the card was declined").await;
    let id = world.place(7).await;
    world.place(8).await;
    browser.until_shows("#dead", "1").await;
    browser.until_shows("#processed", "1").await;
    assert_eq!(browser.eval("document.activeElement.innerText"), "billing", "an update must keep the focus");
    assert_eq!(browser.eval("document.querySelector('path.processed').getBBox().height > 0"), true);

    browser.press(&format!("/{id}{ENTER}"));
    browser.until_shows("h1", "Find a message").await;
    browser.tab_to("a.cause");
    browser.press(ENTER);
    browser.until_shows("#body", "\"n\": 7").await;
    browser.until_shows(".history", "Attempt 2").await;
    world.execute("delete from faults").await;
    browser.tab_to("button.primary");
    browser.press(ENTER);
    browser.until_shows("main", "Replayed 1 dead letter.").await;
    browser.until_shows("main", "No dead letters").await;

    world.until("relayer.messages", 0).await;
    assert_eq!(world.effects().await, [8, 7]);
    browser.open(&served.url.replace('#', &format!("find?id={id}#")));
    browser.until_shows("table", "Processed").await;
    assert_eq!(browser.complaints(), json!([]));

    browser.open(&served.url);
    drop(served);
    browser.until_shows("#live", "Not updating").await;
}

#[tokio::test(flavor = "multi_thread")]
async fn under_a_prefix_someone_signs_in_pages_through_a_cause_and_discards_what_was_confirmed() {
    let world = World::new().await;
    world.add_dead_letters(70, "billing", "order {n} has no address", "0").await;
    world.add_dead_letters(2, "billing", "the card was declined", "0").await;
    let dashboard = Dashboard::with_token(world.admin.clone(), "a-token-of-some-length").unwrap();
    let port = serve(axum::Router::new().nest_service("/staff/ops", dashboard.into_router())).await;
    let browser = Browser::start().await;

    // Under such a name, a browser sends no `Sec-Fetch-Site`.
    browser.open(&format!("http://ops.test:{port}/staff/ops/dead-letters?consumer=billing"));
    browser.tab_to("input");
    browser.press(&format!("a-token-of-some-length{ENTER}"));
    browser.until_shows("main", "72 letters").await;
    browser.click("a.cause");
    browser.until_shows("main", "70 letters of one cause").await;
    browser.click("a[rel=next]");
    browser.until_shows("tbody tr", "order 20 has").await;
    browser.click("a[href^=discard]");
    browser.until_shows("h1", "Discard 70 dead letters?").await;
    world.add_dead_letters(1, "billing", "order {n} has no address", "0").await;
    browser.click("#confirm");
    browser.until_shows("main", "Discarded 70 dead letters.").await;
    assert_eq!(world.count("relayer.dead_letters").await, 3);

    let background = || browser.eval("getComputedStyle(document.body).backgroundColor");
    let first = background();
    browser.click("#theme");
    browser.open(&format!("http://ops.test:{port}/staff/ops"));
    browser.until_shows("h1", "Overview").await;
    assert_ne!(background(), first);
}

#[tokio::test(flavor = "multi_thread")]
async fn stored_text_stays_text_and_another_site_can_neither_read_nor_act() {
    let world = World::new().await;
    world.add_dead_letters(1, "billing", HOSTILE, "0").await;
    world
        .execute(
            "update relayer.dead_letters set key = cause, message_type = cause, blocks_key = true, message_id = 'x',
                body = convert_to(cause, 'utf8'), headers = json_build_object(cause, cause),
                history = jsonb_build_array(jsonb_build_object('attempt', 1, 'at', cause, 'error', cause))",
        )
        .await;
    let served = world.dashboard(&["--no-login"]);
    let url = &served.url;
    let browser = Browser::start().await;
    for page in [
        "overview",
        "consumers",
        "consumer?name=billing",
        "dead-letters",
        "letters",
        "letter?id=1",
        "discard",
        "find?id=x",
    ] {
        browser.open(&format!("{url}{page}"));
        browser.until_shows("main", r#"<img src=x onerror="document.title='run'"></pre>\u{1b}[2J\u{9b}\u{202e}"#).await;
        assert_eq!(browser.eval("document.querySelectorAll('main img').length"), 0, "{page}");
        assert_eq!(browser.eval("document.documentElement.outerHTML.includes('hunter2')"), false, "{page}");
    }
    assert_eq!(browser.complaints(), json!([]));

    let page =
        format!(r#"<form method="post" action="{url}discard"><input name="id" value="1"><button>Go</button></form>"#);
    let port = serve(axum::Router::new().route("/", get(async || Html(page)))).await;
    for site in ["127.0.0.1", "other.test"] {
        browser.open(&format!("http://{site}:{port}/"));
        assert_eq!(browser.eval(&format!("fetch('{url}letter?id=1').then(() => 'read', () => 'refused')")), "refused");
        browser.click("button");
        browser.until_shows("body", "only from its own pages").await;
    }
    browser.open(&format!("{}letter?id=1", url.replace("127.0.0.1", "other.test")));
    browser.until_shows("body", "does not answer under this host name").await;
    assert_eq!(world.count("relayer.dead_letters").await, 1);
}
