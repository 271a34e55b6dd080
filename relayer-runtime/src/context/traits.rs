//! What the compiler knows about a context.

use sqlx::PgPool;

/// Names one database. Use [`#[derive(DbContext)]`](macro@crate::DbContext).
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a context",
    label = "not a context",
    note = "a context only names a database: every attempt gets a transaction of its own, so it is never a pool, shared or locked",
    note = "write `#[derive(DbContext)] struct OrdersDb;`, name that type here, and register its pool with `.context::<OrdersDb>(pool)`"
)]
pub trait DbContext: Send + Sync + 'static {
    /// Whether the context has an outbox.
    const OUTBOX: bool;
}

/// A context with `#[context(outbox)]`.
#[diagnostic::on_unimplemented(
    message = "`{Self}` has no outbox, so nothing can be sent through it",
    label = "needs an outbox",
    note = "add `#[context(outbox)]` to `{Self}`"
)]
pub trait HasOutbox: DbContext {}

/// A context without `#[context(outbox)]`.
#[diagnostic::on_unimplemented(
    message = "`{Self}` has an outbox, so its inbox lives in the context's own schema and prefix",
    label = "set in two places",
    note = "write plain `inbox`, and set them with `.context_with::<{Self}>(pool, ContextOptions::new().schema(…))`"
)]
pub trait InboxOnly: DbContext {}

/// A `PgPool`, or a reference to one.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a PostgreSQL pool",
    label = "expected a `PgPool`",
    note = "Relayer relies on PostgreSQL's transactions and locks: pass a `sqlx::PgPool`"
)]
pub trait PostgresPool {
    /// The pool.
    fn into_pool(self) -> PgPool;
}

#[diagnostic::do_not_recommend]
impl PostgresPool for PgPool {
    fn into_pool(self) -> PgPool {
        self
    }
}

#[diagnostic::do_not_recommend]
impl PostgresPool for &PgPool {
    fn into_pool(self) -> PgPool {
        self.clone()
    }
}
