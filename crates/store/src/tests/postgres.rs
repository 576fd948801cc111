//! Connecting to PostgreSQL, and what happens to a transaction when its connection breaks.

use std::os::unix::fs::PermissionsExt;

use lanegate_test_support::{Cable, PASSWORD};

use super::*;

fn refusal(url: &str) -> String {
    let message = connect(url).err().expect("it is refused").to_string();
    assert!(!message.contains("CANARY"), "{message}");
    message
}

#[test]
fn a_url_that_could_show_its_password_is_refused_without_it() {
    for url in [
        "mysql://u:CANARY@h/d",
        "u:CANARY@h/d",
        "postgres://u:CAN@ARY@h/d",
        "postgres://u:CANARY/x@h/d",
        "postgres://u:CANARY?x@h/d",
        "postgres://u:CANARY@h:port/d",
        "postgres://u:CANARY@h/d?sslmod=require",
        "postgres://u@h/d?password=x&CANARY=y",
        "postgres://u:CANARY",
    ] {
        let message = Address::parse(url)
            .err()
            .unwrap_or_else(|| panic!("{url} was taken"));
        assert!(!message.contains("ARY"), "{message}");
    }
    let address = Address::parse("PostgreSQL://u:a%40b@h/d?sslmode=verify-full").unwrap();
    assert_eq!(address.secrets(), ["a@b", "a%40b"]);
    assert_eq!(address.to_string(), "PostgreSQL at h:5432");
}

#[test]
fn a_wrong_password_database_port_or_format_is_named() {
    let Some(server) = Postgres::start() else {
        return;
    };
    server.require_password();
    let url = server.url();
    assert!(refusal(&url.replace(PASSWORD, "CANARY")).contains("password authentication failed"));
    assert!(refusal(&url.replace(&format!(":{PASSWORD}"), "")).contains("Put the password"));
    assert!(refusal(&format!("{url}_other")).contains("createdb"));

    drop(connect(&url).unwrap());
    server.sql("UPDATE format SET version = 99");
    assert!(refusal(&url).contains("has format 99"));
    server.sql("DROP TABLE format");
    assert!(refusal(&url).contains("another program's"));
    server.crash();
    assert!(refusal(&url).contains(&format!("127.0.0.1:{}", server.port())));
}

#[test]
fn nodes_that_start_together_migrate_once() {
    let Some(server) = Postgres::start() else {
        return;
    };
    std::thread::scope(|scope| {
        let opens: Vec<_> = (0..6)
            .map(|_| scope.spawn(|| connect(&server.url()).map(drop)))
            .collect();
        for open in opens {
            open.join().unwrap().unwrap();
        }
    });
    assert_eq!(
        server.sql("SELECT version FROM format"),
        FORMAT_VERSION.to_string()
    );
}

#[test]
fn both_schemas_have_the_same_columns() {
    let Some(server) = Postgres::start() else {
        return;
    };
    let (_store, home) = fresh();
    let _shared = connect(&server.url()).unwrap();
    let theirs = server.sql(
        "SELECT table_name || '.' || column_name FROM information_schema.columns
         WHERE table_schema = 'lanegate'",
    );
    // Each database builds its own index of words.
    let sql = "SELECT t.name || '.' || c.name FROM sqlite_schema t, pragma_table_info(t.name) c
               WHERE t.type = 'table' AND t.name NOT LIKE 'sqlite%'
                 AND t.name NOT LIKE 'transcript_words%'";
    let db: &db::Connection = &sqlite::read_only(home.path()).unwrap();
    let mut missing: Vec<String> = db.all(sql, (), |row| row.get(0)).unwrap();
    assert!(missing.len() > 100);
    missing.retain(|column| !theirs.lines().any(|line| line == column));
    assert_eq!(missing, [""; 0], "`store migrate` would leave these behind");
}

#[tokio::test]
async fn tls_is_used_when_offered_and_verified_when_asked() {
    let Some(server) = Postgres::start() else {
        return;
    };
    let url = server.url();
    assert!(refusal(&format!("{url}?sslmode=require")).contains("sslmode"));
    for name in ["server", "other"] {
        let request = format!(
            "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN={name} \
             -keyout data/{name}.key -out data/{name}.crt \
             -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE"
        );
        let output = server
            .command("openssl")
            .args(request.split_whitespace())
            .output()
            .unwrap();
        assert!(output.status.success());
    }
    std::fs::set_permissions(
        server.path("data/server.key"),
        PermissionsExt::from_mode(0o600),
    )
    .unwrap();
    server.restart("-c ssl=on");

    let trusting = |name| {
        format!(
            "{url}?sslmode=verify-full&sslrootcert={}",
            server.path(name).display()
        )
    };
    for url in [url.clone(), trusting("data/server.crt")] {
        let store = connect(&url).unwrap();
        let is_encrypted = store.db.read(|db| {
            db.value(
                "SELECT ssl FROM pg_stat_ssl WHERE pid = pg_backend_pid()",
                (),
            )
        });
        assert_eq!(is_encrypted.await.unwrap(), Some(true));
    }
    assert!(refusal(&trusting("data/other.crt")).contains("certificate"));
    assert!(refusal(&trusting("absent.crt")).contains("absent.crt"));
}

#[tokio::test]
async fn a_commit_whose_answer_is_lost_counts_once() {
    let Some(server) = Postgres::start() else {
        return;
    };
    let cable = Cable::to(&server);
    let store = connect(&cable.url()).unwrap();
    accept(&store, &[("1", "1", "a")]).await;
    cable.lose_a_commits_answer();
    assert!(commit(&store, reply(1, "1", "once")).await);
    assert!(!cable.is_waiting_for_a_commit());
    cable.lose_a_commits_answer();
    assert_eq!(
        store
            .increment_state("p".into(), "n".into(), 1, None, None)
            .await
            .unwrap(),
        Some(1)
    );
    assert_eq!(store.undelivered(10).await.unwrap().len(), 1);

    cable.cut();
    assert!(matches!(
        store.accept(intake(&[("1", "2", "b")])).await,
        Err(StoreError::Unavailable(_))
    ));
    cable.reconnect();
    assert_eq!(accept(&store, &[("1", "2", "b")]).await, 1);
}

#[tokio::test]
async fn a_home_is_copied_once_and_its_numbers_go_on() {
    let Some(server) = Postgres::start() else {
        return;
    };
    let (local, home) = fresh();
    accept(&local, &[("1", "1", "copied")]).await;
    let shared = connect(&server.url()).unwrap();
    let copy = async || shared.copy_from(home.path(), Arc::new(|_, _| {})).await;
    assert!(copy().await.unwrap().contains(&("inbox".to_owned(), 1)));
    assert!(matches!(copy().await, Err(StoreError::Refused(_))));

    accept(&shared, &[("1", "2", "new")]).await;
    assert_eq!(texts(&pending(&shared).await), ["copied", "new"]);
}
