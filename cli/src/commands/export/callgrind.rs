//! Valgrind's callgrind format, with nanoseconds of the profile's measure as its one event.

use std::collections::BTreeMap;
use std::io::{self, Write};
use std::mem;

use rgmon_common::format::mark;

use crate::model::{FileId, FunctionId, Profile, SourceLine};
use crate::views::labels::{function_names, one_line};

type Position = Option<SourceLine>;

/// The costs in one function's body.
#[derive(Clone, Default)]
struct Body {
    own: BTreeMap<Position, u128>,
    calls: BTreeMap<FunctionId, BTreeMap<Position, Call>>,
}

#[derive(Clone, Copy, Default)]
struct Call {
    count: u128,
    nanos: u128,
}

pub fn write(profile: &Profile, out: &mut impl Write) -> io::Result<()> {
    write_header(profile, out)?;
    let bodies = bodies(profile);
    let mut writer = Writer::new(profile, &bodies, out);
    for (function, body) in bodies.iter().enumerate() {
        writer.function(function, body)?;
    }
    writeln!(out, "\ntotals: {}", profile.sampled_nanos)
}

fn write_header(profile: &Profile, out: &mut impl Write) -> io::Result<()> {
    writeln!(out, "# callgrind format\nversion: 1\ncreator: rgmon {}", env!("CARGO_PKG_VERSION"))?;
    if let Some(pid) = profile.info.pid {
        writeln!(out, "pid: {pid}")?;
    }
    writeln!(out, "cmd: {}", one_line(&profile.info.command))?;
    let calls = match profile.info.functions_only {
        true => "not counted by caller, so each is shown as 1, and [unknown caller] has the rest",
        false => "exact where the callee was built with -pg, else shown as 1",
    };
    writeln!(out, "desc: Calls: {calls}")?;
    if profile.info.estimated {
        writeln!(out, "desc: Inclusive costs: estimated from the call counts")?;
    }
    let event = profile.measure.noun();
    writeln!(out, "positions: line\nevent: ns : {event} in nanoseconds\nevents: ns")?;
    writeln!(out, "summary: {}", profile.sampled_nanos)
}

fn bodies(profile: &Profile) -> Vec<Body> {
    let mut bodies = vec![Body::default(); profile.functions.len()];
    for site in &profile.call_sites {
        let Some(caller) = site.caller else { continue };
        let lines = bodies[caller.function].calls.entry(site.callee).or_default();
        lines.entry(caller.source).or_default().count += u128::from(site.calls);
    }
    let mut last_stack = vec![usize::MAX; profile.functions.len()];
    for (index, stack) in profile.stacks.iter().enumerate() {
        let (innermost, outermost) = (stack.frames[0], stack.frames[stack.frames.len() - 1]);
        let nanos = u128::from(stack.nanos);
        *bodies[innermost.function].own.entry(innermost.source).or_default() += nanos;
        last_stack[outermost.function] = index;
        for pair in stack.frames.windows(2).rev() {
            let (callee, caller) = (pair[0].function, pair[1]);
            let lines = bodies[caller.function].calls.entry(callee).or_default();
            let call = lines.entry(caller.source).or_default();
            // Readers add up the calls into a function, so only its outermost one has the time.
            if mem::replace(&mut last_stack[callee], index) != index {
                call.nanos += nanos;
            }
        }
    }
    bodies.iter_mut().flat_map(|body| body.calls.values_mut()).for_each(avoid_zero_counts);
    if let Some(unknown) = profile.functions.iter().rposition(|it| it.name == mark::UNKNOWN_CALLER)
    {
        leave_only_the_rest(profile, &mut bodies, unknown);
    }
    bodies
}

/// Readers add up the calls into a function. So its unknown caller keeps only those that no other has.
fn leave_only_the_rest(profile: &Profile, bodies: &mut [Body], unknown: FunctionId) {
    let callees = mem::take(&mut bodies[unknown].calls);
    let mut shown = vec![0; bodies.len()];
    for (&callee, lines) in bodies.iter().flat_map(|body| &body.calls) {
        shown[callee] += lines.values().map(|call| call.count).sum::<u128>();
    }
    for callee in callees.into_keys() {
        let all = u128::from(profile.functions[callee].calls.unwrap_or(0));
        if let count @ 1.. = all.saturating_sub(shown[callee]) {
            bodies[unknown].calls.insert(callee, [(None, Call { count, nanos: 0 })].into());
        }
    }
}

/// Removes `calls=0`, after which readers would take the callee's time for the caller's own. The
/// time of lines with no count moves to the line with the most calls, so counts stay exact. If no
/// line has a count, each gets one call.
fn avoid_zero_counts(lines: &mut BTreeMap<Position, Call>) {
    let busiest =
        lines.iter().max_by_key(|(_, call)| call.count).filter(|(_, call)| call.count > 0);
    let Some((&busiest, _)) = busiest else {
        return lines.values_mut().for_each(|call| call.count = 1);
    };
    let uncounted = lines.extract_if(.., |_, call| call.count == 0);
    let nanos: u128 = uncounted.map(|(_, call)| call.nanos).sum();
    lines.entry(busiest).or_default().nanos += nanos;
}

/// The paths of the profile's files, then one for code with no source.
///
/// callgrind_annotate cuts its working folder off a path, except where that names the file of a
/// callee. It would then list the callee under both paths. So a file that is called from another
/// starts with `/./`, which matches no working folder.
fn file_names(profile: &Profile, bodies: &[Body]) -> Vec<String> {
    let mut is_called = vec![false; profile.files.len() + 1];
    for (caller, body) in bodies.iter().enumerate() {
        for (&callee, lines) in &body.calls {
            let file = file_of(profile, callee);
            let mut from = lines.keys().map(|at| at.map_or(file_of(profile, caller), |it| it.file));
            is_called[file] |= from.any(|from| from != file);
        }
    }
    let paths = profile.files.iter().map(|file| &**file).chain([""]).map(one_line);
    let name = |(path, is_called): (String, bool)| match is_called && path.starts_with('/') {
        true => format!("/.{path}"),
        false => path,
    };
    paths.zip(is_called).map(name).collect()
}

fn file_of(profile: &Profile, id: FunctionId) -> FileId {
    profile.functions[id].source.map_or(profile.files.len(), |source| source.file)
}

/// The format's compressed names: `(7) name` at first, and `(7)` from then on.
struct Names(Vec<Option<String>>);

impl Names {
    fn new(names: impl IntoIterator<Item = String>) -> Self {
        Self(names.into_iter().map(Some).collect())
    }

    fn write(&mut self, out: &mut impl Write, key: &str, index: usize) -> io::Result<()> {
        match self.0[index].take() {
            Some(name) => writeln!(out, "{key}=({}) {name}", index + 1),
            None => writeln!(out, "{key}=({})", index + 1),
        }
    }
}

struct Writer<'a, W> {
    profile: &'a Profile,
    out: &'a mut W,
    modules: Names,
    files: Names,
    functions: Names,
    current_file: FileId,
}

impl<'a, W: Write> Writer<'a, W> {
    fn new(profile: &'a Profile, bodies: &[Body], out: &'a mut W) -> Self {
        let modules = profile.modules.iter().map(|module| one_line(&module.path.to_string_lossy()));
        let (modules, files) = (Names::new(modules), Names::new(file_names(profile, bodies)));
        let functions = Names::new(function_names(profile));
        Self { profile, out, modules, files, functions, current_file: 0 }
    }

    fn function(&mut self, id: FunctionId, body: &Body) -> io::Result<()> {
        writeln!(self.out)?;
        let home = file_of(self.profile, id);
        self.modules.write(self.out, "ob", self.profile.functions[id].module)?;
        self.files.write(self.out, "fl", home)?;
        self.functions.write(self.out, "fn", id)?;
        self.current_file = home;
        for (&position, nanos) in &body.own {
            let line = self.go_to(position, home)?;
            writeln!(self.out, "{line} {nanos}")?;
        }
        for (&callee, lines) in &body.calls {
            let entry = self.profile.functions[callee].source.map_or(0, |source| source.line);
            for (&position, Call { count, nanos }) in lines {
                let line = self.go_to(position, home)?;
                self.name_callee(callee)?;
                writeln!(self.out, "calls={count} {entry}\n{line} {nanos}")?;
            }
        }
        Ok(())
    }

    /// Its file goes without saying if that is the current one.
    fn name_callee(&mut self, id: FunctionId) -> io::Result<()> {
        self.modules.write(self.out, "cob", self.profile.functions[id].module)?;
        let file = file_of(self.profile, id);
        if file != self.current_file {
            self.files.write(self.out, "cfi", file)?;
        }
        self.functions.write(self.out, "cfn", id)
    }

    /// Changes to the file of `position`, and returns its line.
    fn go_to(&mut self, position: Position, home: FileId) -> io::Result<u32> {
        let SourceLine { file, line } = position.unwrap_or(SourceLine { file: home, line: 0 });
        if mem::replace(&mut self.current_file, file) != file {
            self.files.write(self.out, if file == home { "fe" } else { "fi" }, file)?;
        }
        Ok(line)
    }
}
