//! The few places where the SQL of the two databases differs.
//!
//! A statement reaches its database exactly as it is written. Both take the parameters `$1`, `$2`
//! and so on. Where they have no syntax in common, the statement asks its [`Dialect`] for that
//! fragment, or matches on it.

/// The database that a statement is written for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Dialect {
    Sqlite,
    Postgres,
}

impl Dialect {
    /// A table for a `FROM` clause, which SQLite must read through `index`. PostgreSQL takes no
    /// such hint, and chooses an index itself.
    pub(crate) fn indexed(self, table: &str, index: &str) -> String {
        match self {
            Self::Sqlite => format!("{table} INDEXED BY {index}"),
            Self::Postgres => table.to_owned(),
        }
    }

    /// A table for a `FROM` clause, which SQLite must read in the order of its primary key.
    pub(crate) fn not_indexed(self, table: &str) -> String {
        match self {
            Self::Sqlite => format!("{table} NOT INDEXED"),
            Self::Postgres => table.to_owned(),
        }
    }

    /// A table for a `FROM` clause, with the items of a list `parameter` in the column `value`.
    /// SQLite gets a list as JSON, and PostgreSQL gets it as an array.
    pub(crate) fn list(self, parameter: &str) -> String {
        match self {
            Self::Sqlite => format!("json_each({parameter})"),
            Self::Postgres => format!("unnest({parameter}) AS value"),
        }
    }

    /// The name of the function `f(text, part)` that gives the position of `part` in `text`. It
    /// counts from 1, and gives 0 if there is no match.
    pub(crate) fn position_function(self) -> &'static str {
        match self {
            Self::Sqlite => "instr",
            Self::Postgres => "strpos",
        }
    }
}
