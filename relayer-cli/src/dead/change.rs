use anyhow::{Context, Result};
use relayer_runtime::admin::display::{count, counted};
use relayer_runtime::admin::{Admin, DeadLetterFilter, Progress};
use serde_json::json;

use super::choice::Choice;
use super::read::{NONE_MATCH, cause_table};
use crate::exit::Exit;
use crate::output::{Output, confirm, name, note, progress};

const SHOWN_CAUSES: u32 = 10;

#[derive(Clone, Copy, PartialEq)]
pub enum Action {
    Replay,
    Discard,
}

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    choice: Choice,
    /// Every dead letter
    #[arg(long, conflicts_with = "choice")]
    all: bool,
    /// Say what would change, and change nothing
    #[arg(long)]
    dry_run: bool,
    /// Discard without asking first
    #[arg(long, short)]
    yes: bool,
}

pub async fn run(action: Action, args: Args, admin: &Admin, out: Output) -> Result<()> {
    let (verb, past) = if action == Action::Replay { ("replay", "Replayed") } else { ("discard", "Discarded") };
    let filter = args.choice.filter(admin).await?;
    if !args.all && filter == DeadLetterFilter::all() {
        return Err(
            Exit::BadInput.because(format!("say what to {verb}: give ids, a filter such as --consumer, or --all"))
        );
    }
    let matches = admin.count_dead_letters(&filter).await?;
    // What fails while someone reads the question is not part of the answer.
    let filter = filter.as_of(matches.as_of);
    let named = args.choice.named();
    if matches.letters == 0 && named > 0 {
        return Err(Exit::NotFound.because("no such dead letter: it may have been replayed or discarded"));
    } else if matches.letters < named {
        note(format!("The {} ids match only {}.", count(named), counted(matches.letters, "dead letter")));
    }

    let letters = counted(matches.letters, "dead letter");
    if args.dry_run {
        let causes = admin.causes(&filter, 0, SHOWN_CAUSES).await?;
        return out.show(&json!({ "dry_run": true, "matched": matches.letters, "causes": causes }), || {
            if causes.is_empty() {
                NONE_MATCH.into()
            } else {
                format!("{}\nWould {verb} {letters}.", cause_table(&causes))
            }
        });
    }
    if action == Action::Discard && !args.yes && matches.letters > 0 {
        if !out.json {
            note(cause_table(&admin.causes(&filter, 0, SHOWN_CAUSES).await?));
        }
        confirm(&format!("Discard {letters} for good?"))?;
    }

    if action == Action::Replay {
        let (causes, known) = (admin.causes(&filter, 0, u32::from(u16::MAX)).await?, admin.consumers().await?);
        if let Some(orphan) = causes.iter().find(|cause| known.iter().all(|known| known.name != cause.consumer)) {
            note(format!(
                "`{}` was removed. Its messages will wait until an app runs it again.",
                name(&orphan.consumer)
            ));
        }
    }

    let bar = progress("{spinner} [{bar:30}] {human_pos} of {human_len} dead letters, {eta} left")?;
    let report = |Progress { done, total, .. }| {
        bar.set_length(total);
        bar.set_position(done);
    };
    let changed = match action {
        Action::Replay => admin.replay_with_progress(&filter, report).await,
        Action::Discard => admin.discard_with_progress(&filter, report).await,
    };
    let changed = changed.with_context(|| format!("stopped after {} of {letters}", count(bar.position())))?;
    drop(bar);
    out.show(&json!({ "matched": matches.letters, past.to_lowercase(): changed }), || {
        let done = format!("{past} {}.", counted(changed, "dead letter"));
        match matches.letters.saturating_sub(changed) {
            0 if changed == 0 => NONE_MATCH.into(),
            0 => done,
            others => format!("{done} Someone else took the other {}.", count(others)),
        }
    })
}
