//! The pages of dead letters: by cause, as a list, and one by one.

use std::collections::BTreeSet;
use std::sync::Arc;

use askama::Template;
use axum::extract::{Query, State};
use axum::http::StatusCode;

use super::Site;
use super::choice::Choice;
use super::view::{Count, Figure, Frame, Problem, Rendered, Text, html};
use crate::admin::{Cause, DeadLetter, DeadLetterDetail, Page, display};

const PAGE: u32 = 50;
const MOST_HEADERS: usize = 200;

/// The heading, filter and actions above both lists.
struct Listing {
    page: &'static str,
    choice: Choice,
    matches: u64,
    consumers: BTreeSet<String>,
    /// The link to the next page.
    more: Option<String>,
}

#[derive(Template)]
#[template(path = "causes.html")]
struct Causes {
    frame: Frame,
    listing: Listing,
    causes: Vec<Cause>,
}

#[derive(Template)]
#[template(path = "letters.html")]
struct Letters {
    frame: Frame,
    listing: Listing,
    letters: Vec<DeadLetter>,
}

#[derive(Template)]
#[template(path = "letter.html")]
struct Letter<'a> {
    frame: Frame,
    detail: &'a DeadLetterDetail,
    letter: &'a DeadLetter,
    body: display::Body,
    headers: Vec<(&'a str, &'a str)>,
    hidden_headers: u64,
}

impl Listing {
    async fn new(site: &Site, page: &'static str, choice: Choice, next: Option<String>) -> Result<Self, Problem> {
        let matches = site.admin.count_dead_letters(&choice.filter()).await?.letters;
        let recorded = site.admin.consumers().await?.into_iter().map(|consumer| consumer.name);
        let consumers = recorded.chain([choice.consumer.clone()]).filter(|name| !name.is_empty()).collect();
        let more = next.map(|next| format!("{page}?{next}&{}", choice.query()));
        Ok(Self { page, choice, matches, consumers, more })
    }
}

pub(super) async fn causes(State(site): State<Arc<Site>>, Query(choice): Query<Choice>) -> Rendered {
    let mut causes = site.admin.causes(&choice.filter(), choice.skip, PAGE + 1).await?;
    let next = has_more(&mut causes).then(|| format!("skip={}", choice.skip.saturating_add(PAGE)));
    let listing = Listing::new(&site, "dead-letters", choice, next).await?;
    Ok(html(&Causes { frame: site.frame("dead-letters").await?, listing, causes }))
}

pub(super) async fn list(State(site): State<Arc<Site>>, Query(choice): Query<Choice>) -> Rendered {
    let page = Page::first(PAGE + 1).before(choice.before.unwrap_or(i64::MAX));
    let mut letters = site.admin.dead_letters(&choice.filter(), page).await?;
    let next = has_more(&mut letters).then(|| letters.last().map(|last| format!("before={}", last.id))).flatten();
    let listing = Listing::new(&site, "letters", choice, next).await?;
    Ok(html(&Letters { frame: site.frame("dead-letters").await?, listing, letters }))
}

/// Drops the item that was read past the page, and says whether there was one.
fn has_more<T>(items: &mut Vec<T>) -> bool {
    items.len() > PAGE as usize && items.pop().is_some()
}

pub(super) async fn show(State(site): State<Arc<Site>>, Query(choice): Query<Choice>) -> Rendered {
    let Some(detail) = site.admin.dead_letter(choice.id.unwrap_or_default()).await? else {
        let reason = "It may have been replayed or discarded. Search for its message id to see where it went.";
        return Err(Problem::new(StatusCode::NOT_FOUND, "No such dead letter", reason));
    };
    let headers = || detail.envelope.headers.iter();
    Ok(html(&Letter {
        frame: site.frame("dead-letters").await?,
        detail: &detail,
        letter: &detail.letter,
        body: display::body(&detail.envelope.body),
        headers: headers().take(MOST_HEADERS).collect(),
        hidden_headers: headers().skip(MOST_HEADERS).count() as u64,
    }))
}
