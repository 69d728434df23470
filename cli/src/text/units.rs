//! Numbers as people read them.

use std::time::Duration;

use jiff::Timestamp;
use jiff::tz::TimeZone;

/// `1,234,567`
pub fn count(number: u64) -> String {
    let digits = number.to_string();
    let mut grouped = String::with_capacity(digits.len() * 4 / 3);
    for (index, digit) in digits.chars().enumerate() {
        if index > 0 && (digits.len() - index).is_multiple_of(3) {
            grouped.push(',');
        }
        grouped.push(digit);
    }
    grouped
}

/// `1 call` or `2 calls`
pub fn counted(number: u64, singular: &str, plural: &str) -> String {
    format!("{} {}", count(number), if number == 1 { singular } else { plural })
}

/// Three significant digits in the unit that fits: `1.52 s`, `340 ms`, `2.10 ns`.
pub fn duration(nanos: f64) -> String {
    let units = [(1e9, "s"), (1e6, "ms"), (1e3, "µs")];
    let (scale, unit) =
        units.into_iter().find(|unit| nanos >= unit.0 * 0.9995).unwrap_or((1.0, "ns"));
    let value = nanos / scale;
    let decimals = usize::from(value < 99.95) + usize::from(value < 9.995);
    if nanos == 0.0 { "0 s".into() } else { format!("{value:.decimals$} {unit}") }
}

/// `1.520`, for columns of seconds.
pub fn seconds(nanos: u64) -> String {
    if nanos == 0 {
        return "0.000".into();
    }
    let millis = nanos.saturating_add(500_000) / 1_000_000;
    format!("{}.{:03}", millis / 1000, millis % 1000)
}

/// The same with two more decimals, if the times of the column are only about `typical_nanos`.
pub fn seconds_near(typical_nanos: u64, nanos: u64) -> String {
    if typical_nanos < 10_000_000 { format!("{:.5}", nanos as f64 / 1e9) } else { seconds(nanos) }
}

/// `45.0%` for 0.45.
pub fn percent(fraction: f64) -> String {
    if fraction == 0.0 {
        return "0.0%".into();
    }
    let tenths = (fraction * 1000.0).round() as u64;
    format!("{}.{}%", tenths / 10, tenths % 10)
}

/// `2025-03-09 14:05:59` in the local time zone, for nanoseconds since the Unix epoch.
pub fn local_time(nanos: u64) -> String {
    let time = Timestamp::from_nanosecond(nanos.into()).unwrap_or_default();
    time.to_zoned_datetime(TimeZone::system()).strftime("%F %T").to_string()
}

/// `14:05:59.120` in the local time zone, for nanoseconds since the Unix epoch.
pub fn time_of_day(nanos: u64) -> String {
    let time = Timestamp::from_nanosecond(nanos.into()).unwrap_or_default();
    time.to_zoned_datetime(TimeZone::system()).strftime("%T%.3f").to_string()
}

/// `2025-03-09T13:05:59.120Z`, for nanoseconds since the Unix epoch.
pub fn timestamp(nanos: u64) -> String {
    format!("{:.3}", Timestamp::from_nanosecond(nanos.into()).unwrap_or_default())
}

/// Parses a length of time such as `1.5`, `1.5s`, `200ms`, `5m` or `2h`, of at most some years.
pub fn parse_length(text: &str) -> Option<Duration> {
    let units = [("ms", 0.001), ("s", 1.0), ("min", 60.0), ("m", 60.0), ("h", 3600.0), ("", 1.0)];
    let (number, unit) = units.into_iter().find_map(|it| Some((text.strip_suffix(it.0)?, it.1)))?;
    let seconds = number.parse::<f64>().ok()? * unit;
    (0.0..=1e8).contains(&seconds).then(|| Duration::from_secs_f64(seconds))
}

/// Parses a command-line argument that gives a length of time in seconds.
pub fn parse_seconds(text: &str) -> Result<Duration, String> {
    let length = parse_length(text).filter(|length| *length >= Duration::from_millis(10));
    length.ok_or("expected a number of seconds, from 0.01 to 100000000".into())
}

/// At most `most` characters, of which the last is `…` if any are left out.
pub fn shortened(text: &str, most: usize) -> String {
    match text.chars().nth(most) {
        Some(_) => text.chars().take(most - 1).chain(['…']).collect(),
        None => text.into(),
    }
}
