//! SQLite's file: its permissions, damage, other formats and a full disk.

use std::fs;

use super::*;

/// A closed database with a few pages of data, and its path.
fn used_home() -> (TempDir, std::path::PathBuf) {
    let (store, home) = fresh();
    let runtime = tokio::runtime::Builder::new_current_thread()
        .build()
        .unwrap();
    runtime
        .block_on(store.accept(intake(&[("1", "1", &"x".repeat(50_000))])))
        .unwrap();
    drop(store);
    let path = home.path().join("lanegate.db");
    (home, path)
}

/// Spoils a database, checks that it is refused and not changed, and gives the error.
fn refusal_after(spoil: impl FnOnce(&std::path::Path)) -> StoreError {
    let (home, path) = used_home();
    spoil(&path);
    let before = fs::read(&path).unwrap();
    let error = Store::open(home.path()).err().expect("it is refused");
    assert!(Store::verify(home.path()).is_err());
    assert!(fs::read(&path).unwrap() == before, "the file was changed");
    error
}

fn run_sql(path: &std::path::Path, sql: &str) {
    rusqlite::Connection::open(path)
        .unwrap()
        .execute_batch(sql)
        .unwrap();
}

#[test]
fn a_newer_format_is_refused_and_left_untouched() {
    let error = refusal_after(|path| run_sql(path, "PRAGMA user_version = 99"));
    assert!(
        matches!(error, StoreError::Newer { found: 99, .. }),
        "{error}"
    );
}

#[test]
fn a_damaged_or_foreign_file_is_refused_and_left_untouched() {
    let edits: [fn(&mut Vec<u8>); 3] = [
        |bytes| bytes[..16].fill(b'?'),
        |bytes| bytes[4096..16384].fill(0xAB),
        |bytes| bytes.truncate(bytes.len() / 2),
    ];
    for edit in edits {
        let error = refusal_after(|path| {
            let mut bytes = fs::read(path).unwrap();
            edit(&mut bytes);
            fs::write(path, bytes).unwrap();
        });
        assert!(matches!(error, StoreError::Damaged { .. }), "{error}");
    }
    let error = refusal_after(|path| run_sql(path, "PRAGMA application_id = 7"));
    assert!(error.to_string().contains("another program"), "{error}");
}

#[cfg(unix)]
#[test]
fn a_new_home_is_private() {
    use std::os::unix::fs::PermissionsExt;
    let parent = TempDir::new().unwrap();
    let home = parent.path().join("home");
    let _store = Store::open(&home).unwrap();
    let mode = |name| fs::metadata(home.join(name)).unwrap().permissions().mode() & 0o777;
    assert_eq!(
        (mode(""), mode("lanegate.db"), mode("lanegate.db-wal")),
        (0o700, 0o600, 0o600)
    );
}

#[test]
fn first_runs_that_start_together_all_open() {
    let home = TempDir::new().unwrap();
    std::thread::scope(|scope| {
        let opens: Vec<_> = (0..6)
            .map(|_| scope.spawn(|| Store::open(home.path()).map(drop)))
            .collect();
        for open in opens {
            open.join().unwrap().unwrap();
        }
    });
}

#[tokio::test]
async fn a_full_disk_keeps_nothing_of_a_batch_and_the_store_recovers() {
    let (store, _home) = fresh();
    let limit = |pages: i64| {
        store
            .db
            .write(move |db| db.value::<i64>(&format!("PRAGMA max_page_count = {pages}"), ()))
    };
    limit(1).await.unwrap();
    let big = "x".repeat(200_000);
    let batch = intake(&[("1", "1", "small"), ("1", "2", &big)]);
    assert!(matches!(
        store.accept(batch.clone()).await,
        Err(StoreError::Unavailable(_))
    ));
    assert!(pending(&store).await.is_empty());

    limit(1_000_000).await.unwrap();
    assert_eq!(store.accept(batch).await.unwrap(), 2);
}
