use std::time::Duration;

use jiff::Timestamp;
use jiff::tz::TimeZone;
use lanegate_core::{ChatType, Platform, RunKind, SessionSource, StoredSource};
use lanegate_util::Millis;

use super::*;

const BERLIN: &str = "Europe/Berlin";

fn berlin() -> TimeZone {
    TimeZone::get(BERLIN).unwrap()
}

fn at(time: &str) -> Millis {
    Millis(time.parse::<Timestamp>().unwrap().as_millisecond())
}

fn schedule(rule: Rule) -> Schedule {
    Schedule {
        rule,
        timezone: Some(BERLIN.to_owned()),
        source: StoredSource(SessionSource::new(Platform::TELEGRAM, ChatType::Dm, "1")),
        kind: RunKind::Text,
        text: "tick".to_owned(),
        skips_missed: false,
    }
}

/// The runs of a cron line, if each is fired a moment after it falls due.
fn runs(line: &str, from: &str, count: usize) -> Vec<String> {
    let schedule = schedule(Rule::cron(line).unwrap());
    let mut due_at = schedule.first_run(at(from)).unwrap();
    let mut runs = Vec::new();
    for _ in 0..count {
        let advance = schedule.advance(due_at, due_at + Duration::from_millis(30), Millis(0));
        assert_eq!((advance.run, advance.missed), (Some(due_at), 0));
        let time = calendar::zoned(due_at, &berlin());
        runs.push(time.strftime("%d %H:%M%:z").to_string());
        due_at = advance.next_at.unwrap();
    }
    runs
}

#[test]
fn a_time_that_daylight_saving_skips_runs_once() {
    assert_eq!(
        runs("30 2 * * *", "2027-03-27T12:00Z", 2),
        ["28 03:00+02:00", "29 02:30+02:00"]
    );
    assert_eq!(
        runs("0 */2 * * *", "2027-03-27T22:30Z", 3),
        ["28 00:00+01:00", "28 03:00+02:00", "28 04:00+02:00"]
    );
}

#[test]
fn a_time_that_daylight_saving_repeats_runs_once_but_an_hourly_line_goes_on() {
    assert_eq!(
        runs("30 2,14 * * *", "2027-10-30T20:00Z", 2),
        ["31 02:30+02:00", "31 14:30+01:00"]
    );
    assert_eq!(
        runs("30 * * * *", "2027-10-31T00:00Z", 3),
        ["31 02:30+02:00", "31 02:30+01:00", "31 03:30+01:00"]
    );
}

#[test]
fn missed_runs_are_counted_and_made_up_for_once_or_skipped() {
    let mut daily = schedule(Rule::cron("0 9 * * MON-FRI").unwrap());
    let thursday = at("2027-01-07T08:00Z");
    let monday_noon = at("2027-01-11T11:00Z");
    let mut expected = Advance {
        run: Some(thursday),
        due: 3,
        missed: 3,
        next_at: Some(at("2027-01-12T08:00Z")),
    };
    assert_eq!(daily.advance(thursday, monday_noon, monday_noon), expected);
    daily.skips_missed = true;
    expected.run = None;
    assert_eq!(daily.advance(thursday, monday_noon, monday_noon), expected);

    // A short restart at the wrong moment loses nothing.
    let just_after = at("2027-01-11T08:00:20Z");
    let advance = daily.advance(thursday, just_after, just_after);
    assert_eq!(advance.run, Some(at("2027-01-11T08:00Z")));
    assert_eq!(advance.missed, 2);
}

#[test]
fn an_interval_keeps_its_beat_however_late_it_fires() {
    let mut ticks = schedule(Rule::Every(Duration::from_secs(10)));
    ticks.skips_missed = true;
    let busy = ticks.advance(Millis(10_000), Millis(33_000), Millis(0));
    let expected = Advance {
        run: Some(Millis(30_000)),
        due: 3,
        missed: 2,
        next_at: Some(Millis(40_000)),
    };
    assert_eq!(busy, expected);
    let restarted = ticks.advance(Millis(10_000), Millis(33_000), Millis(33_000));
    assert_eq!((restarted.run, restarted.missed), (None, 3));
}

#[test]
fn a_model_may_write_a_delay_an_interval_a_cron_line_or_a_time() {
    let now = at("2027-01-07T08:00Z");
    let once = |time| Rule::Once(at(time));
    let hours = |count: u64| Rule::Every(Duration::from_hours(count));
    let cases = [
        ("90s", once("2027-01-07T08:01:30Z")),
        (" In 2 Hours ", once("2027-01-07T10:00Z")),
        ("30M", once("2027-01-07T08:30Z")),
        ("every 2h", hours(2)),
        ("Every hour", hours(1)),
        ("0  9 * * mon", Rule::Cron("0 9 * * MON".to_owned())),
        ("@daily", Rule::Cron("@DAILY".to_owned())),
        ("2027-01-08T09:00", once("2027-01-08T08:00Z")),
        ("2027-01-08 09:00:00", once("2027-01-08T08:00Z")),
        ("2027-01-08T09:00:00-05:00", once("2027-01-08T14:00Z")),
        ("2027-01-08T09:00Z", once("2027-01-08T09:00Z")),
        ("8:30", once("2027-01-08T07:30Z")),
    ];
    for (text, rule) in cases {
        assert_eq!(Rule::parse(text, now, &berlin()), Ok(rule), "{text}");
    }
}

#[test]
fn a_bad_rule_is_named() {
    let cases = [
        (
            "2027-01-07T08:59",
            "in the past. It is now Thu 2027-01-07 09:00",
        ),
        ("0s", "in the past"),
        ("11 years", "over 10 years"),
        ("every 0s", "at least 1s"),
        ("every monday", "is not a schedule"),
        ("2027-02-01", "is not a schedule"),
        ("0 0 9 * * *", "five fields"),
        ("61 * * * *", "not valid"),
        ("0 9 30 2 *", "no date matches"),
    ];
    for (text, words) in cases {
        let error = Rule::parse(text, at("2027-01-07T08:00Z"), &berlin()).unwrap_err();
        assert!(error.to_string().contains(words), "{text}: {error}");
    }
}

#[test]
fn the_shortest_gap_of_a_cron_line_may_lie_between_any_two_runs() {
    let gap = |line| {
        Rule::cron(line)
            .unwrap()
            .shortest_gap(at("2027-01-07T08:00Z"))
    };
    assert_eq!(gap("0,59 0,23 * * *"), Some(Duration::from_mins(1)));
    assert_eq!(gap("0 9 * * MON"), Some(Duration::from_hours(7 * 24)));
}

#[test]
fn a_time_of_day_passes_once_a_day_whatever_daylight_saving_does() {
    let time = time_of_day("2:30").unwrap();
    let latest = |now| latest_at(time, at(now), &berlin()).unwrap();
    assert_eq!(latest("2027-03-28T01:10Z"), at("2027-03-27T01:30Z"));
    assert_eq!(latest("2027-03-28T01:40Z"), at("2027-03-28T01:30Z"));
    assert_eq!(latest("2027-10-31T00:40Z"), at("2027-10-31T00:30Z"));
    assert_eq!(latest("2027-10-31T01:40Z"), at("2027-10-31T00:30Z"));
}

#[test]
fn a_fuzzed_rule_causes_no_panic() {
    let samples = ["*/5 1-3 L * 5#2", "every 2h 30m", "2027-01-08T09:00+01:00"];
    let now = at("2027-01-07T08:00Z");
    lanegate_test_support::fuzz(&samples, |text| {
        if let Ok(rule) = Rule::parse(text, now, &berlin()) {
            assert!(schedule(rule).first_run(now) > Some(now), "{text}");
        }
    });
}
