//! Methods that no program can call, which exist for their error message. Without them, the
//! compiler would suggest importing a trait of sqlx that ends the transaction.

use std::future::{Ready, ready};

use crate::boundary::Tx;
use crate::error::Error;

/// No type has this trait.
#[diagnostic::on_unimplemented(
    message = "a handler cannot end its transaction",
    label = "only the boundary commits and rolls back",
    note = "return `Ok(())` to commit, and an error to roll back",
    note = "to undo only a part, make a savepoint with `tx.begin()`"
)]
pub trait EndsItself {}

#[doc(hidden)]
impl<C> Tx<C> {
    pub fn commit(&self) -> Ready<Result<(), Error>>
    where
        Self: EndsItself,
    {
        refused()
    }

    pub fn rollback(&self) -> Ready<Result<(), Error>>
    where
        Self: EndsItself,
    {
        refused()
    }
}

fn refused() -> Ready<Result<(), Error>> {
    ready(Err(Error::Refused("a handler cannot end its transaction".to_owned())))
}
