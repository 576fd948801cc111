//! Configs as people write them, and what is built from them.

use std::sync::Arc;
use std::time::Duration;

use lanegate_config::{Config, Environment, FILE};
use lanegate_core::{Account, Platform, Plugin, plugin_fn};
use lanegate_discord::connector::DiscordConnector;
use lanegate_pipeline::{Busy, Notice};
use lanegate_slack::connector::SlackConnector;
use lanegate_telegram::connector::TelegramConnector;
use strum::VariantArray;

use crate::Extensions;
use crate::assemble::{Assembly, assemble_from};

/// Assembles a home folder that has these files, each given as `(name, bytes)`. The folder's path
/// is removed from an error.
fn build(
    mut extensions: Extensions,
    files: &[(&str, &[u8])],
    variables: &[(&str, &str)],
) -> Result<Assembly, String> {
    let home = tempfile::tempdir().unwrap();
    for (name, bytes) in files {
        std::fs::write(home.path().join(name), bytes).unwrap();
    }
    let mut environment = Environment::default();
    for (name, value) in variables {
        environment.set(name, value);
    }
    extensions.connectors.add(TelegramConnector);
    extensions.connectors.add(DiscordConnector);
    extensions.connectors.add(SlackConnector);
    extensions.connectors.note_not_built("pigeon");

    let without_home = |error: String| error.replace(&format!("{}/", home.path().display()), "");
    let config = Config::load(home.path(), environment, extensions.connectors.platforms())
        .map_err(|error| without_home(error.to_string()))?;
    assemble_from(extensions, &config).map_err(|error| without_home(error.to_string()))
}

/// The same for a program that adds nothing of its own.
fn build_plain(files: &[(&str, &[u8])], variables: &[(&str, &str)]) -> Result<Assembly, String> {
    build(Extensions::default(), files, variables)
}

fn having(plugins: Vec<Arc<dyn Plugin>>) -> Extensions {
    Extensions {
        plugins,
        ..Extensions::default()
    }
}

fn read(config: &str) -> Result<Assembly, String> {
    build_plain(
        &[(FILE, config.as_bytes())],
        &[("MY_TOKEN", "1:canary-canary")],
    )
}

fn with_plugins(config: &str) -> Result<Assembly, String> {
    let guard = |name| {
        plugin_fn(name, |hooks| {
            hooks.post_gateway_admission(|_, _| async { Ok(lanegate_core::Admission::Pass) });
            Ok(())
        })
    };
    build(
        having(vec![Arc::new(guard("quota")), Arc::new(guard("intake"))]),
        &[(FILE, config.as_bytes())],
        &[],
    )
}

fn utf16(text: &str) -> Vec<u8> {
    format!("\u{feff}{text}")
        .encode_utf16()
        .flat_map(u16::to_le_bytes)
        .collect()
}

#[test]
fn an_error_names_its_line_and_key_and_how_to_fix_it() {
    let cases = [
        (
            "[telegram]\n\nalow_users = [1]",
            "config.toml:3: `telegram.alow_users`: unknown key. Did you mean `allow_users`?",
        ),
        (
            "[Telegram]",
            "config.toml:1: `Telegram`: unknown key. Did you mean `telegram`?",
        ),
        (
            "agent = { modle = 'x' }",
            "config.toml:1: `agent.modle`: unknown key. Did you mean `model`?",
        ),
        (
            "[sessions]\nbusy = 'colect'",
            "config.toml:2: `sessions.busy`: `colect` is not a choice. Did you mean `collect`?",
        ),
        (
            "[sessions]\nidle_expiry = 30",
            "config.toml:2: `sessions.idle_expiry`: expected a time with its unit",
        ),
        (
            "[telegram]\ntoken = '${MY_TOKN}'",
            "config.toml:2: `telegram.token`: ${MY_TOKN} is not set",
        ),
        (
            "[telegram]\nallow_users = []",
            "config.toml:1: `telegram.token`: a bot needs its token",
        ),
        (
            "[telegram]\ntoken = 't'\n[telegram.accounts.b]\ntoken = 't'",
            "config.toml:4: `telegram.accounts.b.token`: another account",
        ),
        ("[agent]\nmodel = “x”", "config.toml:2: `model`: "),
        (
            "[agent]\nbase_url = 'localhost:8080'",
            "config.toml:2: `agent.base_url`: expected a URL",
        ),
        (
            "[agent]\nprovider = 'anthropic'",
            "config.toml:1: `agent.api_key`: anthropic needs a key. Set ANTHROPIC_API_KEY",
        ),
        (
            "\n[[routes]]\nplatform = 'console'\nprofile = 'suport'\n[profiles.support]",
            "config.toml:4: `routes.1.profile`: no profile `suport`",
        ),
        (
            "[notices.text]\nqueue_ful = 'x'",
            "config.toml:2: `notices.text.queue_ful`: ",
        ),
        (
            "[notices.text]\nstatus_busy = '{cuont}'",
            "config.toml:2: `notices.text.status_busy`: {cuont} is not a placeholder",
        ),
        (
            "[plugins]\nenabled = ['ghost']",
            "config.toml:2: `plugins.enabled`: there is no plugin `ghost`",
        ),
        (
            "[[hooks.webhook]]\nurl = 'http://127.0.0.1:1'\nevents = ['on_session_end']",
            "config.toml:1: `hooks.webhook.1.secret`: a webhook needs a secret",
        ),
        (
            "[[hooks.webhook]]\nurl = 'http://127.0.0.1:1'\nsecret = 's'\n\
             events = ['on_sesion_end']",
            "config.toml:4: `hooks.webhook.1.events`: unknown hook `on_sesion_end`. \
             Did you mean `on_session_end`?",
        ),
    ];
    for (config, expected) in cases {
        let error = read(config).err().expect(config);
        assert!(error.starts_with(expected), "{error}");
    }
}

#[test]
fn an_error_never_shows_a_secret() {
    for config in [
        "telegram = '${MY_TOKEN}'",
        "[sessions]\nbusy = '${MY_TOKEN}'",
        "[telegram]\ntoken = 1:canary-canary",
    ] {
        let error = read(config).err().expect(config);
        assert!(!error.contains("canary"), "{error}");
    }
}

#[test]
fn files_read_the_same_however_they_were_saved() {
    let config = "\
        [telegram]\n\
        token = '${T}'\n\
        allow_users = [7, ' 8 ', '${IDS}']\n\
        [sessions]\n\
        busy = ' Collect'\n\
        idle_expiry = '30M'\n";
    let env = "# bot\nexport T = \"1:abc\" # note\nIDS=9, 10 \n";
    let forms: [fn(&str) -> Vec<u8>; 4] = [
        |text| text.into(),
        |text| format!("\u{feff}{}", text.replace('\n', " \r\n")).into(),
        |text| text.replace('\n', "\r").into(),
        utf16,
    ];
    for save in forms {
        let settings = build_plain(&[(FILE, &save(config)), (".env", &save(env))], &[])
            .unwrap()
            .settings;
        let policy = settings.policy(&Platform::TELEGRAM.into());
        for id in ["7", "8", "9", "10"] {
            assert!(policy.allow_users.contains(id), "{id}");
        }
        assert_eq!(settings.default_profile.busy, Busy::Collect);
        assert_eq!(
            settings.default_profile.idle_expiry,
            Some(Duration::from_secs(1800))
        );
    }
    let error = build_plain(&[(FILE, b"#\n# caf\xe9")], &[]).err().unwrap();
    assert_eq!(
        error,
        "config.toml: line 2 is not UTF-8. Save the file as UTF-8"
    );
}

#[test]
fn the_usual_variables_are_enough_without_a_file() {
    let variables = [
        ("TELEGRAM_BOT_TOKEN", "1:a"),
        ("TELEGRAM_ALLOWED_USERS", "7,8"),
        ("ANTHROPIC_API_KEY", "key"),
    ];
    let assembly = build_plain(
        &[(".env", b"LANEGATE_MODEL=mine\nTELEGRAM_ALLOWED_USERS=9")],
        &variables,
    )
    .unwrap();
    let users = &assembly
        .settings
        .policy(&Platform::TELEGRAM.into())
        .allow_users;
    assert!(
        users.contains("8") && !users.contains("9"),
        "the process's variables win"
    );
    assert_eq!(assembly.adapters.len(), 1);
    assert_eq!(assembly.settings.default_profile.agent.name(), "mine");

    let error = build_plain(&[], &[variables[0], ("TELEGRAM_ALLOW_ALL_USERS", "maybe")])
        .err()
        .unwrap();
    assert_eq!(error, "TELEGRAM_ALLOW_ALL_USERS: expected true or false");

    let with_file = build_plain(&[(FILE, b"")], &variables).unwrap();
    assert!(with_file.adapters.is_empty());
}

#[test]
fn mixed_up_tokens_and_keys_of_another_platform_are_named() {
    let cases = [
        (
            "[slack]\nbot_token = 'xapp-1'\napp_token = 'xoxb-1'",
            "this is the app token",
        ),
        ("[slack]\nbot_token = 'xoxb-1'", "connections:write"),
        (
            "[slack]\ntoken = 'xoxb-1'",
            "Slack has bot_token and app_token",
        ),
        ("[discord]\ntoken = '$DISCORD_BOT_TOKEN'", "needs braces"),
        ("[discord]\ntoken = '1:abc'", "Is this Telegram's?"),
        (
            "[discord]\ntoken = 'Bot abc'",
            "leave out the leading `Bot `",
        ),
        (
            "[discord]\ntoken = 'abc'\napi_url = 'https://discord.com/api/v10'",
            "leave out /api/v10",
        ),
        (
            "[telegram]\ntoken = 't'\nauto_thread = true",
            "belongs to [discord]",
        ),
        (
            "[telegram]\nbot_token = 't'",
            "belongs to [slack]. Here it is called token",
        ),
        (
            "[adapters.own]\ntoken = 't'",
            "belongs to [telegram] or [discord]",
        ),
        ("[pigeon]", "built without lanegate's `pigeon` feature"),
    ];
    for (config, expected) in cases {
        let error = build_plain(&[(FILE, config.as_bytes())], &[])
            .err()
            .expect(config);
        assert!(error.contains(expected), "{error}");
    }
}

#[test]
fn settings_that_would_do_nothing_are_warned_of() {
    let config = b"
        routes = [{platform = 'telegram', chat_id = '@team', profile = 'default'}]
        [telegram]
        token = 't'
        admins = [-100]";
    let warnings = build_plain(&[(FILE, config)], &[("TELEGRAM_ALLOWED_USERS", "7")])
        .unwrap()
        .warnings
        .join("\n");
    for expected in [
        "TELEGRAM_ALLOWED_USERS is ignored",
        "`-100` matches nothing. It is a group's id",
        "`routes.1.chat_id`: `@team` matches nothing",
    ] {
        assert!(warnings.contains(expected), "{warnings}");
    }
}

#[test]
fn a_variables_text_stays_text() {
    let config = b"[agent]\nbase_url = 'http://127.0.0.1:1'\nmodel = '${M} $${M}'";
    let assembly = build_plain(&[(FILE, config), (".env", b"M=a'$b${c}#")], &[]).unwrap();
    assert_eq!(
        assembly.settings.default_profile.agent.name(),
        "a'$b${c}# ${M}"
    );
}

#[test]
fn accounts_and_profiles_inherit_but_no_key_crosses_providers() {
    let shared = "[agent]\napi_key = 'k'\nmodel = 'm'\n[sessions]\nbusy = 'collect'\n";
    let accounts = "
        [telegram]
        token = 'a'
        admins = [1]
        allow_all = true
        [telegram.accounts.b]
        token = 'b'
        allow_all = false
    ";
    let settings = read(&format!(
        "{shared}{accounts}[profiles.p.agent]\nmodel = 'other'"
    ))
    .unwrap()
    .settings;
    let account = settings.policy(&Account::new(Platform::TELEGRAM, "b"));
    assert!(account.admins.contains("1") && !account.allow_all);
    assert_eq!(settings.profile("p").agent.name(), "other");
    assert_eq!(settings.profile("p").busy, Busy::Collect);

    let error = read(&format!("{shared}[profiles.p.agent]\nprovider = 'gemini'"))
        .err()
        .unwrap();
    assert!(
        error.contains("`profiles.p.agent.api_key`: gemini needs a key"),
        "{error}"
    );
}

#[tokio::test]
async fn plugins_run_where_they_are_enabled() {
    let enabled = async |assembly: &Assembly| {
        assembly
            .hooks
            .reports()
            .await
            .iter()
            .map(|report| format!("{}/{}", report.profile, report.name))
            .collect::<Vec<_>>()
    };
    let everywhere = with_plugins("[profiles.p]").unwrap();
    assert_eq!(
        enabled(&everywhere).await,
        ["default/quota", "default/intake", "p/quota", "p/intake"]
    );
    assert!(everywhere.warnings.is_empty());

    let listed = with_plugins("[plugins]\nenabled = ['intake']\n[profiles.p]").unwrap();
    assert_eq!(enabled(&listed).await, ["default/intake"]);
    assert!(
        listed.warnings[0].contains("`quota` is part of this program, but no profile enables it")
    );
}

#[test]
fn two_plugins_with_one_name_are_an_error() {
    let audit = || plugin_fn("audit", |_| Ok(()));
    let extensions = having(vec![Arc::new(audit()), Arc::new(audit())]);
    let error = build(extensions, &[], &[]).err().unwrap();
    assert!(error.contains("two plugins are named `audit`"), "{error}");
}

#[test]
fn the_example_configs_load_with_and_without_their_commented_keys() {
    let examples = [
        include_str!("../../../config/config.example.toml"),
        include_str!("../../../config/three-platforms.toml"),
    ];
    let variables = [
        ("TELEGRAM_BOT_TOKEN", "1:a"),
        ("SUPPORT_BOT_TOKEN", "2:b"),
        ("OPENAI_API_KEY", "k"),
        ("DATABASE_URL", "postgres://lanegate@127.0.0.1/lanegate"),
        ("WEBHOOK_SECRET", "s"),
        ("LANEGATE_HTTP_TOKEN", "0123456789abcdef"),
        ("ALERTS_PROD_SECRET", "0123456789abcdef"),
        ("DISCORD_BOT_TOKEN", "d"),
        ("SLACK_BOT_TOKEN", "xoxb-1"),
        ("SLACK_APP_TOKEN", "xapp-1"),
    ];
    for example in examples {
        for config in [example.to_owned(), uncommented(example)] {
            let extensions = having(vec![Arc::new(plugin_fn("daily_quota", |_| Ok(())))]);
            let workspace = tempfile::tempdir().unwrap();
            let config = config.replace("/srv/work", workspace.path().to_str().unwrap());
            build(extensions, &[(FILE, config.as_bytes())], &variables).unwrap();
        }
    }
}

/// In the examples, `#key` is a key that is switched off, and `# text` is a real comment.
fn uncommented(example: &str) -> String {
    let mut text = String::new();
    for line in example.lines() {
        text += match line.strip_prefix('#') {
            Some(key) if !key.starts_with(' ') => key,
            _ => line,
        };
        text.push('\n');
    }
    text
}

#[test]
fn the_manual_lists_every_notice() {
    let manual = include_str!("../../../docs/notices.md");
    for &notice in Notice::VARIANTS {
        let row = format!(
            "| `{}` | {} |",
            <&str>::from(notice),
            notice.default_text().replace('\n', "<br>")
        );
        assert!(manual.contains(&row), "missing: {row}");
    }
}
