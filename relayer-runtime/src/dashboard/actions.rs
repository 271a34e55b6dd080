//! Replaying and discarding. A GET only asks, and a POST acts.

use std::sync::Arc;
use std::time::SystemTime;

use askama::Template;
use axum::Form;
use axum::extract::{Query, State};
use axum::http::StatusCode;
use axum::response::{IntoResponse, Redirect};

use super::Site;
use super::choice::Choice;
use super::view::{Count, Figure, Frame, Problem, Rendered, Text, html};
use crate::admin::Cause;
use crate::text::describe;

const SHOWN_CAUSES: u32 = 5;

#[derive(Template)]
#[template(path = "confirm.html")]
struct Confirm {
    frame: Frame,
    replay: bool,
    choice: Choice,
    letters: u64,
    as_of: u128,
    causes: Vec<Cause>,
    other_letters: u64,
}

pub(super) async fn confirm<const REPLAY: bool>(
    State(site): State<Arc<Site>>,
    Query(choice): Query<Choice>,
) -> Rendered {
    site.check_writable()?;
    let matches = site.admin.count_dead_letters(&choice.filter()).await?;
    let causes = site.admin.causes(&choice.filter().as_of(matches.as_of), 0, SHOWN_CAUSES).await?;
    Ok(html(&Confirm {
        frame: site.frame("dead-letters").await?,
        replay: REPLAY,
        choice,
        letters: matches.letters,
        as_of: matches.as_of.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default().as_micros(),
        other_letters: matches.letters.saturating_sub(causes.iter().map(|cause| cause.letters).sum()),
        causes,
    }))
}

pub(super) async fn apply<const REPLAY: bool>(State(site): State<Arc<Site>>, Form(choice): Form<Choice>) -> Rendered {
    site.check_writable()?;
    if choice.id.is_none() && choice.as_of.is_none() {
        return Err(Problem::new(
            StatusCode::BAD_REQUEST,
            "Nothing was changed",
            "Confirm the change on its own page.",
        ));
    }
    let filter = choice.filter();
    // The task finishes even if the tab is closed or a proxy gives up.
    let change = tokio::spawn(async move {
        let changed = if REPLAY { site.admin.replay(&filter).await } else { site.admin.discard(&filter).await };
        site.monitor.note_change();
        changed
    });
    let stopped = |reason| Problem::new(StatusCode::SERVICE_UNAVAILABLE, "Stopped before the end", reason);
    let changed =
        change.await.map_err(|error| stopped(describe(&error)))?.map_err(|error| stopped(describe(&error)))?;
    let done = if REPLAY { "replayed" } else { "discarded" };
    tracing::info!(letters = changed, "dead letters were {done} from the dashboard");
    Ok(Redirect::to(&format!("dead-letters?{done}={changed}")).into_response())
}

impl Site {
    fn check_writable(&self) -> Result<(), Problem> {
        if self.read_only {
            return Err(Problem::new(StatusCode::FORBIDDEN, "Nothing was changed", "This dashboard is read-only."));
        }
        Ok(())
    }
}
