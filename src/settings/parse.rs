//! Parses the environment variables, with tolerance for letter case and spaces.
//!
//! A parser returns `None` for a bad value. Where a setting can be switched off, that is
//! `Some(None)`.

use core::ffi::c_int;
use core::fmt::Write;

use rgmon_common::format;
use rgmon_common::hand_in::Run;

use super::{ALL_LIBRARY_CALLS, Clock, Count, Formats, Settings};
use crate::os::clock::SECOND;
use crate::os::{Text, message::Lossy};
use crate::store::keep_bytes;

const SWITCH: &str = "0 or 1";
const RATE: &str = "a whole number from 1 to 10000";

impl Settings {
    /// Takes in `NAME=value` strings.
    pub(super) fn apply<'a>(&mut self, environment: impl Iterator<Item = &'a [u8]> + Clone) {
        let mut complaints = Text::<2048>::new();
        for variable in environment.clone() {
            let mut parts = variable.splitn(2, |byte| *byte == b'=');
            let (Some(name), Some(value)) = (parts.next(), parts.next()) else { continue };
            if let Err(wanted) = self.set(name, value) {
                let (name, value) = (Lossy(name), Lossy(&value[..value.len().min(60)]));
                let _ = writeln!(complaints, "ignoring {name}={value}: it must be {wanted}");
            }
        }
        self.rank = format::rank(|name| {
            environment.clone().find_map(|it| it.strip_prefix(name.as_bytes())?.strip_prefix(b"="))
        });
        self.complaints = keep_bytes(complaints.bytes()).unwrap_or_default();
    }

    /// Takes in one variable, and ignores one that is not ours. The error says what values it
    /// accepts.
    fn set(&mut self, name: &[u8], exact: &[u8]) -> Result<(), &'static str> {
        let value = exact.trim_ascii();
        match name {
            b"GMON_OUT_PREFIX" => (self.prefix, self.has_rest) = (keep_bytes(exact).ok(), false),
            _ if value.is_empty() => {}
            b"TMPDIR" => self.temporary_folder = keep_bytes(exact).ok(),
            b"RGMON_DIR" => self.folder = keep_bytes(value).ok(),
            b"RGMON_FORMATS" => self.formats = formats(value).ok_or("gmon, pprof or gmon,pprof")?,
            b"RGMON_SIGNAL" => {
                self.dump_signal = dump_signal(value)
                    .ok_or("none, or a signal such as USR2 or RTMIN+1 that is free to be caught")?;
            }
            b"RGMON_INTERVAL" => {
                self.interval = interval(value).ok_or("a number of seconds, or off")?
            }
            b"RGMON_HZ" => self.hz = rate(value).ok_or(RATE)?,
            b"RGMON_START_HZ" => self.start_hz = Some(rate(value).ok_or(RATE)?),
            b"RGMON_CLOCK" => {
                let clocks =
                    [("auto", Clock::Auto), ("itimer", Clock::Itimer), ("thread", Clock::Thread)];
                self.clock = choice(value, &clocks).ok_or("auto, itimer or thread")?;
            }
            b"RGMON_PAUSED" => self.paused = switch(value).ok_or(SWITCH)?,
            b"RGMON_PATCH" => self.patch = Some(switch(value).ok_or(SWITCH)?),
            b"RGMON_COUNT" => self.count = count(value).ok_or("callers, functions or none")?,
            b"RGMON_ALWAYS" => self.always = switch(value).ok_or(SWITCH)?,
            b"RGMON_MERGE" => (self.merge, self.has_rest) = (switch(value).ok_or(SWITCH)?, false),
            b"RGMON_RUN" => self.run = Some(run(exact).ok_or("as `rgmon run` sets it")?),
            b"RGMON_RUN_DIR" => self.run_folder = keep_bytes(exact).ok(),
            b"RGMON_LIB_CALLS" => {
                self.library_calls = library_calls(value)
                    .ok_or("0, 1, or function names with commas between them")?;
            }
            _ => {}
        }
        Ok(())
    }
}

fn is(value: &[u8], word: &str) -> bool {
    value.eq_ignore_ascii_case(word.as_bytes())
}

fn after<'a>(value: &'a [u8], prefix: &str) -> Option<&'a [u8]> {
    value
        .split_at_checked(prefix.len())
        .filter(|(start, _)| is(start, prefix))
        .map(|(_, rest)| rest)
}

fn choice<T: Copy>(value: &[u8], choices: &[(&str, T)]) -> Option<T> {
    choices.iter().find(|(word, _)| is(value, word)).map(|(_, meaning)| *meaning)
}

fn number(value: &[u8]) -> Option<u64> {
    core::str::from_utf8(value).ok()?.parse().ok()
}

fn rate(value: &[u8]) -> Option<u32> {
    number(value).filter(|hz| (1..=10_000).contains(hz)).map(|hz| hz as u32)
}

pub fn switch(value: &[u8]) -> Option<bool> {
    let is_any = |words: [&str; 4]| words.iter().any(|word| is(value, word));
    let on = is_any(["1", "true", "yes", "on"]);
    (on || is_any(["0", "false", "no", "off"])).then_some(on)
}

fn run(value: &[u8]) -> Option<Run<'static>> {
    Run::parse(str::from_utf8(keep_bytes(value).ok()?).ok()?)
}

fn count(value: &[u8]) -> Option<Count> {
    let names =
        [("callers", Count::Callers), ("functions", Count::Functions), ("none", Count::None)];
    let switched = switch(value).map(|is_on| if is_on { Count::Callers } else { Count::None });
    switched.or(choice(value, &names))
}

fn library_calls(value: &[u8]) -> Option<Option<&'static [u8]>> {
    if let Some(is_on) = switch(value) {
        return Some(is_on.then_some(ALL_LIBRARY_CALLS));
    }
    let is_in_name =
        |byte: &u8| byte.is_ascii_alphanumeric() || b"_*.$".contains(byte) || *byte >= 0x80;
    let is_between = |byte: &u8| *byte == b',' || byte.is_ascii_whitespace();
    let is_list =
        value.iter().any(is_in_name) && value.iter().all(|it| is_in_name(it) || is_between(it));
    is_list.then(|| keep_bytes(value).ok())
}

fn formats(value: &[u8]) -> Option<Formats> {
    let mut formats = Formats { gmon: false, pprof: false };
    for word in value.split(|byte| b", \t".contains(byte)).filter(|word| !word.is_empty()) {
        let is_gmon = choice(word, &[("gmon", true), ("pprof", false)])?;
        formats.gmon |= is_gmon;
        formats.pprof |= !is_gmon;
    }
    (formats.gmon || formats.pprof).then_some(formats)
}

fn interval(value: &[u8]) -> Option<Option<u64>> {
    if is(value, "off") || is(value, "none") {
        return Some(None);
    }
    let value = value.strip_suffix(b"s").or(value.strip_suffix(b"S")).unwrap_or(value).trim_ascii();
    let (mut nanos, mut has_digit, mut place) = (0u64, false, None);
    for byte in value {
        let digit = u64::from(byte.wrapping_sub(b'0'));
        match (byte, &mut place) {
            (b'.', None) => place = Some(SECOND),
            (b'0'..=b'9', None) => nanos = nanos.checked_mul(10)?.checked_add(digit * SECOND)?,
            (b'0'..=b'9', Some(place)) => {
                *place /= 10;
                nanos = nanos.checked_add(digit * *place)?;
            }
            _ => return None,
        }
        has_digit |= byte.is_ascii_digit();
    }
    has_digit.then_some(Some(nanos).filter(|nanos| *nanos != 0))
}

/// The signals that `RGMON_SIGNAL` may name: those that can be caught, and that neither faults nor
/// the sampler raise.
const FREE_SIGNALS: [(&str, c_int); 21] = {
    use libc::*;
    [
        ("HUP", SIGHUP),
        ("INT", SIGINT),
        ("QUIT", SIGQUIT),
        ("USR1", SIGUSR1),
        ("USR2", SIGUSR2),
        ("PIPE", SIGPIPE),
        ("ALRM", SIGALRM),
        ("TERM", SIGTERM),
        ("STKFLT", SIGSTKFLT),
        ("CHLD", SIGCHLD),
        ("CONT", SIGCONT),
        ("TSTP", SIGTSTP),
        ("URG", SIGURG),
        ("XCPU", SIGXCPU),
        ("XFSZ", SIGXFSZ),
        ("VTALRM", SIGVTALRM),
        ("WINCH", SIGWINCH),
        ("IO", SIGIO),
        ("POLL", SIGPOLL),
        ("PWR", SIGPWR),
        ("RTMAX", crate::os::signal::LAST),
    ]
};

fn dump_signal(value: &[u8]) -> Option<Option<c_int>> {
    if ["none", "off"].iter().any(|word| is(value, word)) {
        return Some(None);
    }
    let name = after(value, "SIG").unwrap_or(value);
    let real_time = libc::SIGRTMIN()..=libc::SIGRTMAX();
    let small = |digits: &[u8]| Some(c_int::from(u8::try_from(number(digits.trim_ascii())?).ok()?));
    let offset = |base, sign| small(after(after(name, base)?.trim_ascii(), sign)?);
    let numbered = offset("RTMIN", "+")
        .map(|offset| real_time.start() + offset)
        .or(offset("RTMAX", "-").map(|offset| real_time.end() - offset))
        .or(is(name, "RTMIN").then_some(*real_time.start()))
        .filter(|signal| real_time.contains(signal));
    let signal = numbered.or(choice(name, &FREE_SIGNALS)).or(small(name))?;
    let is_free =
        real_time.contains(&signal) || FREE_SIGNALS.iter().any(|(_, free)| *free == signal);
    is_free.then_some(Some(signal))
}

#[cfg(test)]
mod tests {
    use super::super::DEFAULTS;
    use super::*;
    use proptest::prelude::*;

    fn with(variable: &str) -> Settings {
        let mut settings = DEFAULTS;
        settings.apply([variable.as_bytes()].into_iter());
        settings
    }

    #[test]
    fn values_are_read_as_people_type_them() {
        assert_eq!(with("RGMON_SIGNAL= sigUsr2\r").dump_signal, Some(libc::SIGUSR2));
        assert_eq!(with("RGMON_SIGNAL=SIGRTMIN + 3").dump_signal, Some(37));
        assert_eq!(with("RGMON_SIGNAL=rtmax-1").dump_signal, Some(63));
        assert_eq!(with("RGMON_SIGNAL=12").dump_signal, Some(libc::SIGUSR2));
        assert_eq!(with("RGMON_SIGNAL=None").dump_signal, None);
        assert_eq!(with("RGMON_INTERVAL=.25").interval, Some(SECOND / 4));
        assert_eq!(with("RGMON_INTERVAL=60s").interval, Some(60 * SECOND));
        assert_eq!(with("RGMON_FORMATS=PPROF, ").formats, Formats { gmon: false, pprof: true });
        assert!(with("RGMON_PAUSED=Yes").paused);
    }

    #[test]
    fn the_rank_is_that_of_the_innermost_launcher() {
        for (variables, rank) in [
            (
                "SLURM_PROCID=0;SLURM_STEP_ID=0;PMIX_RANK=0;PMI_RANK= 7;OMPI_COMM_WORLD_RANK=x",
                Some(7),
            ),
            ("PMIX_RANK=1;PMI_RANK=1;OMPI_COMM_WORLD_RANK=2", Some(2)),
            ("SLURM_PROCID=3;SLURM_STEP_ID=0;PMIX_RANK=", Some(3)),
            ("SLURM_PROCID=0;SLURM_JOB_ID=9", None),
        ] {
            let mut settings = DEFAULTS;
            settings.apply(variables.split(';').map(str::as_bytes));
            assert_eq!(settings.rank, rank, "{variables}");
        }
    }

    #[test]
    fn a_bad_value_is_named_and_changes_nothing() {
        for variable in [
            "RGMON_SIGNAL=KILL",
            "RGMON_SIGNAL=27",
            "RGMON_SIGNAL=11",
            "RGMON_SIGNAL=RTMIN+31",
            "RGMON_SIGNAL=RTMAX-54",
            "RGMON_HZ=0",
            "RGMON_HZ=10001",
            "RGMON_INTERVAL=-1",
            "RGMON_INTERVAL=.",
            "RGMON_INTERVAL=99999999999999",
            "RGMON_FORMATS=gmon,json",
            "RGMON_CLOCK=wall",
            "RGMON_COUNT=2",
            "RGMON_LIB_CALLS=malloc;free",
            "RGMON_LIB_CALLS=,",
        ] {
            let settings = with(variable);
            assert!(str::from_utf8(settings.complaints).unwrap().contains(variable), "{variable}");
            assert_eq!(Settings { complaints: &[], ..settings }, DEFAULTS);
        }
    }

    proptest! {
        #![proptest_config(crate::seeded(512))]

        #[test]
        fn any_value_is_taken_or_gets_one_line(
            name in "RGMON_(SIGNAL|HZ|INTERVAL|FORMATS|CLOCK|PATCH|COUNT)",
            value in "(SIG|RTMIN|RTMAX|gmon|[0-9]{1,12}|[-+., \n]|.){0,5}",
        ) {
            let settings = with(&format!("{name}={value}"));
            let lines = settings.complaints.iter().filter(|byte| **byte == b'\n').count();
            let is_unchanged = Settings { complaints: &[], ..settings } == DEFAULTS;
            prop_assert!(lines == 0 || lines == 1 && is_unchanged);
            prop_assert!((1..=10_000).contains(&settings.hz));
        }
    }
}
