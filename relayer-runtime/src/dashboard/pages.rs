//! The pages that show where messages wait.

use std::sync::Arc;

use askama::Template;
use axum::extract::{Query, State};
use axum::http::StatusCode;
use serde::Deserialize;

use super::Site;
use super::chart::Chart;
use super::view::{Count, Figure, Frame, Problem, Rendered, Text, html};
use crate::admin::{
    BlockedKey, Cause, ConsumerRecord, ConsumerStatus, DeadLetterFilter, OutboxStatus, Stage, Status, Whereabouts,
};

const SHOWN_ROWS: u32 = 20;

#[derive(Template)]
#[template(path = "overview.html")]
struct Overview<'a> {
    frame: Frame,
    status: &'a Status,
    waiting: u64,
    retrying: u64,
    blocked_keys: u64,
    oldest: Option<std::time::Duration>,
    last_minute: u64,
    throughput: Chart,
    backlog: Chart,
    causes: &'a [Cause],
}

#[derive(Template)]
#[template(path = "consumers.html")]
struct Consumers<'a> {
    frame: Frame,
    status: &'a Status,
    blocked: Vec<BlockedKey>,
    blocked_keys: u64,
}

#[derive(Template)]
#[template(path = "consumer.html")]
struct Consumer<'a> {
    frame: Frame,
    consumer: &'a ConsumerStatus,
    record: Option<ConsumerRecord>,
    blocked: Vec<BlockedKey>,
    blocked_keys: u64,
    causes: Vec<Cause>,
}

#[derive(Template)]
#[template(path = "outbox.html")]
struct Outbox<'a> {
    frame: Frame,
    outbox: &'a OutboxStatus,
}

#[derive(Template)]
#[template(path = "find.html")]
struct Find<'a> {
    frame: Frame,
    id: &'a str,
    found: Whereabouts,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Wanted {
    name: String,
    id: String,
}

pub(super) async fn overview(State(site): State<Arc<Site>>) -> Rendered {
    let status = site.monitor.status().await?;
    let seconds = site.monitor.throughput().await?;
    let counts = || status.consumers.iter().map(|consumer| &consumer.counts).chain([&status.outbox.counts]);
    Ok(html(&Overview {
        frame: site.frame("overview").await?,
        status: &status,
        waiting: counts().map(|counts| counts.waiting()).sum(),
        retrying: counts().map(|counts| counts.retrying).sum(),
        blocked_keys: status.total(|consumer| consumer.blocked_keys),
        oldest: counts().filter_map(|counts| counts.oldest).max(),
        last_minute: seconds.iter().rev().take(60).map(|second| second.processed).sum(),
        throughput: Chart::throughput(&seconds),
        backlog: Chart::backlog(&site.monitor.backlog()),
        causes: &site.monitor.top_causes().await?,
    }))
}

pub(super) async fn consumers(State(site): State<Arc<Site>>) -> Rendered {
    let status = site.monitor.status().await?;
    Ok(html(&Consumers {
        frame: site.frame("consumers").await?,
        status: &status,
        blocked: site.admin.blocked_keys(None, SHOWN_ROWS).await?,
        blocked_keys: status.total(|consumer| consumer.blocked_keys),
    }))
}

pub(super) async fn consumer(State(site): State<Arc<Site>>, Query(Wanted { name, .. }): Query<Wanted>) -> Rendered {
    let status = site.monitor.status().await?;
    let Some(consumer) = status.consumers.iter().find(|consumer| consumer.name == name) else {
        let reason = format!("No app has started with `{name}` in this context, or it was removed.");
        return Err(Problem::new(StatusCode::NOT_FOUND, "No such consumer", reason));
    };
    Ok(html(&Consumer {
        frame: site.frame("consumers").await?,
        consumer,
        record: site.admin.consumers().await?.into_iter().find(|record| record.name == name),
        blocked: site.admin.blocked_keys(Some(&name), SHOWN_ROWS).await?,
        blocked_keys: consumer.blocked_keys,
        causes: site.admin.causes(&DeadLetterFilter::all().consumer(&name), 0, SHOWN_ROWS).await?,
    }))
}

pub(super) async fn outbox(State(site): State<Arc<Site>>) -> Rendered {
    let status = site.monitor.status().await?;
    Ok(html(&Outbox { frame: site.frame("outbox").await?, outbox: &status.outbox }))
}

pub(super) async fn find(State(site): State<Arc<Site>>, Query(Wanted { id, .. }): Query<Wanted>) -> Rendered {
    let id = id.trim();
    let found = if id.is_empty() { Whereabouts::default() } else { site.admin.find(id).await? };
    Ok(html(&Find { frame: site.frame("find").await?, id, found }))
}

fn tone(stage: &Stage) -> &'static str {
    match stage {
        Stage::Blocked => "bad",
        Stage::Retrying | Stage::Unroutable => "warn",
        _ => "info",
    }
}
