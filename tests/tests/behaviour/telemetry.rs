//! Metrics, spans, logs and health.

use opentelemetry::trace::TracerProvider;
use opentelemetry_sdk::trace::{InMemorySpanExporter, SdkTracerProvider};
use tracing::Instrument;
use tracing_subscriber::layer::SubscriberExt;

use crate::support::*;

#[consumer(name = "mailing", context = Db, retry(attempts = 2, delay = "1ms"))]
async fn mail(invoice: Issued, delivery: &Delivery, probe: State<Probe>) -> Result<()> {
    probe.note(format!("{} {}", delivery.correlation_id().unwrap(), delivery.causation_id().unwrap_or("none")));
    ensure!(invoice.0 >= 0);
    Ok(())
}

#[tokio::test]
async fn duplicates_retries_and_dead_letters_are_counted_with_bounded_attributes() {
    let (world, metrics) = (World::new().await, Metrics::new());
    let app = start(world.app().consumer::<bill>().consumer::<mail>().meter_provider(&metrics.provider)).await;
    let id = Uuid::now_v7();
    for _ in 0..3 {
        send_with(&app, Placed(1), SendOptions::new().id(id)).await;
    }
    send_with(&app, Issued(-1), SendOptions::new().delay(millis(1))).await;
    world.drained().await;

    assert_eq!(metrics.points("relayer.inbox.duplicates"), [("relayer.consumer=billing".to_owned(), 2.0)]);
    assert_eq!(metrics.points("relayer.retries"), [("relayer.consumer=mailing".to_owned(), 1.0)]);
    assert_eq!(metrics.points("relayer.dead_letters"), [("relayer.consumer=mailing".to_owned(), 1.0)]);
    let totals = ["messaging.client.consumed.messages", "messaging.process.duration", "relayer.dispatch.lag"];
    assert_eq!(totals.map(|name| metrics.total(name)), [5.0, 6.0, 1.0]);
    assert_eq!(metrics.total("messaging.client.sent.messages"), 5.0);
    let durations = format!("{:?}", metrics.points("messaging.process.duration"));
    assert_says(&durations, &["error.type=error", "messaging.system=postgres"]);
    assert!(!durations.contains(&id.to_string()));
}

#[tokio::test]
async fn health_and_the_gauges_show_the_backlog_and_its_age() {
    let (world, metrics) = (World::new().await, Metrics::new());
    let app = world.app().meter_provider(&metrics.provider).build().await.unwrap();
    send(&app, (0..3).map(Placed)).await;
    send_with(&app, Placed(3), SendOptions::new().delay(Duration::from_secs(3600))).await;
    world.execute("update relayer.messages set created_at = now() - interval '1 hour' where body = '0'").await;
    let app = run(app);
    eventually("the gauge is sampled", async || metrics.total("relayer.backlog") == 3.0).await;
    assert!(metrics.total("relayer.backlog.age") >= 3600.0);
    let health = app.health().await;
    assert!(
        health.live && health.ready && health.backlog == 3 && health.oldest.unwrap().as_secs() >= 3600,
        "{health:?}"
    );
}

#[tokio::test]
async fn the_gauges_stop_while_the_backlog_cannot_be_counted() {
    let (world, metrics) = (World::new().await, Metrics::new());
    let tuning = brisk().network_timeout(Duration::from_secs(2));
    let app = world.app().tuning(tuning).meter_provider(&metrics.provider).build().await.unwrap();
    let is_reported = async || {
        app.health().await;
        !metrics.points("relayer.backlog").is_empty()
    };
    eventually("the gauge is sampled", &is_reported).await;
    let mut holder = world.pool.begin().await.unwrap();
    sqlx::query("lock table relayer.messages").execute(&mut *holder).await.unwrap();
    eventually("the gauge stops", async || !is_reported().await).await;
    holder.rollback().await.unwrap();
    eventually("the gauge is back", &is_reported).await;
}

#[tokio::test]
async fn correlation_and_causation_pass_on_by_themselves() {
    let world = World::new().await;
    let app = start(world.app().consumer::<bill>().consumer::<mail>()).await;
    let first = send(&app, [Placed(1)]).await[0];
    world.probe.until(&format!("{first} {first}")).await;
    let second = send_with(&app, Placed(2), SendOptions::new().correlation_id("checkout-7")).await;
    world.probe.until(&format!("checkout-7 {second}")).await;
}

/// The subscriber is global, so these run in a process of their own.
#[tokio::test]
async fn one_trace_leads_from_the_sender_through_the_outbox_and_no_body_is_logged() {
    let Some(world) = World::of_parent() else {
        let world = World::new().await;
        assert!(world.rerun_in_child().wait().await.unwrap().success());
        return assert_eq!(world.count("relayer.dead_letters where cause like '%hunter2%'").await, 2);
    };
    let exporter = InMemorySpanExporter::default();
    let provider = SdkTracerProvider::builder().with_simple_exporter(exporter.clone()).build();
    let log = tempfile::NamedTempFile::new().unwrap();
    let subscriber = tracing_subscriber::registry()
        .with(tracing_opentelemetry::layer().with_tracer(provider.tracer("test")))
        .with(tracing_subscriber::fmt::layer().with_ansi(false).with_writer(log.reopen().unwrap()));
    tracing::subscriber::set_global_default(subscriber).unwrap();

    let foreign =
        Pipeline::builder("foreign").handler(async |_: Step| Ok::<_, String>(())).boundary(Boundary::of::<Db>());
    let foreign =
        foreign.identity(|delivery| serde_json::from_slice::<u64>(delivery.body()).map(|n| Uuid::from_u64_pair(0, n)));
    let app = start(world.app().consumer::<bill>().consumer::<mail>().pipeline(foreign)).await;
    world.enqueue("foreign", Envelope::new("accounts.step", "\"hunter2\"")).await;
    let options = SendOptions::new().delay(millis(1)).header("authorization", "hunter2");
    send_with(&app, Placed(1), options).instrument(tracing::info_span!("request")).await;
    world.enqueue("billing", Envelope::new("orders.placed", "\"hunter2\"").with_id(Uuid::now_v7())).await;
    world.drained().await;
    app.stop().await;

    let spans = exporter.get_finished_spans().unwrap();
    let span = |name: &str| spans.iter().find(|span| span.name == name).unwrap_or_else(|| panic!("no span {name}"));
    let chain = [
        "request",
        "create orders.placed",
        "process orders.placed",
        "create invoices.issued",
        "process invoices.issued",
    ];
    for pair in chain.windows(2).chain([&["create orders.placed", "send orders.placed"][..]]) {
        assert_eq!(span(pair[1]).parent_span_id, span(pair[0]).span_context.span_id(), "{pair:?}");
        assert_eq!(span(pair[1]).span_context.trace_id(), span("request").span_context.trace_id());
    }
    let log = std::fs::read_to_string(log.path()).unwrap();
    assert_says(
        &log,
        &["cannot be decoded", "`identity` function failed", "declared but not registered", "dead_letters::picky"],
    );
    assert!(!log.contains("hunter2") && !log.contains("telemetry::mail"));
}
