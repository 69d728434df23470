//! The comments that list a sum's processes, and the labels that refer to them.

use foldhash::HashMap;
use rgmon_common::format::note;

use crate::raw::{Part, Process, RunInfo};

/// Follows a `process` comment, once for each of that process's parts:
/// `STARTED_NS,RESETS,SKIPPED_NS,START_NS,WALL_NS,SYSTEM_NS,SAMPLES,RUN,EXEC,REGION`.
const PART: &str = "part";

pub fn from_notes(comments: &[&str]) -> Vec<Process> {
    let mut processes = Vec::new();
    let mut is_last_valid = false;
    for comment in comments {
        match comment.split_once('=') {
            Some((note::PROCESS, fields)) => {
                let process = parse_process(fields);
                is_last_valid = process.is_some();
                processes.extend(process);
            }
            Some((PART, fields)) if is_last_valid => {
                processes.last_mut().into_iter().for_each(|it| it.parts.extend(parse_part(fields)));
            }
            _ => {}
        }
    }
    processes
}

fn parse_process(fields: &str) -> Option<Process> {
    let fields: Vec<&str> = fields.splitn(7, ',').collect();
    let [pid, parent, rank, host, started, cpu, command] = fields[..] else { return None };
    Some(Process {
        pid: pid.parse().ok()?,
        parent: parent.parse().ok(),
        rank: rank.parse().ok(),
        host: (!host.is_empty()).then(|| host.into()),
        started_nanos: started.parse().unwrap_or(0),
        cpu_nanos: cpu.parse().ok(),
        command: command.into(),
        parts: Vec::new(),
    })
}

fn parse_part(fields: &str) -> Option<Part> {
    let mut fields = fields.split(',');
    let mut next = || fields.next()?.parse::<u64>().ok();
    Some(Part {
        started_nanos: next()?,
        resets: next()?,
        skipped_nanos: next()?,
        start_nanos: next()?,
        wall_nanos: next()?,
        system_nanos: next()?,
        samples: next()?,
        run: next()?.checked_sub(1)?.try_into().ok()?,
        ends_in_exec: next()? == 1,
        region: fields.next().filter(|name| !name.is_empty()).map(String::from),
    })
}

/// The host as comments and labels have it.
pub fn host_of(process: &Process) -> Option<String> {
    process.host.as_ref().map(|host| host.replace(',', "_"))
}

pub fn notes(processes: &[Process]) -> Vec<String> {
    fn or_empty(value: Option<impl ToString>) -> String {
        value.map(|it| it.to_string()).unwrap_or_default()
    }
    let mut notes = Vec::new();
    for process in processes {
        let fields = [
            process.pid.to_string(),
            or_empty(process.parent),
            or_empty(process.rank),
            or_empty(host_of(process)),
            or_empty(Some(process.started_nanos).filter(|nanos| *nanos > 0)),
            or_empty(process.cpu_nanos),
            process.command.clone(),
        ];
        notes.push(format!("{}={}", note::PROCESS, fields.join(",")));
        for part in &process.parts {
            let fields = [
                part.started_nanos,
                part.resets,
                part.skipped_nanos,
                part.start_nanos,
                part.wall_nanos,
                part.system_nanos,
                part.samples,
                u64::from(part.run) + 1,
                part.ends_in_exec.into(),
            ];
            let (numbers, region) =
                (fields.map(|it| it.to_string()), or_empty(part.region.as_ref()));
            notes.push(format!("{PART}={},{region}", numbers.join(",")));
        }
    }
    notes
}

/// What a sample's labels say of its process.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub struct Labels<'a> {
    pub pid: Option<u32>,
    pub host: Option<&'a str>,
    pub started_nanos: Option<u64>,
}

/// Finds the process that a sample's labels name.
pub struct Directory<'a> {
    listed: &'a RunInfo,
    indices: HashMap<Labels<'a>, u32>,
    /// Processes that have labels, but no comment.
    unlisted: Vec<Process>,
}

impl<'a> Directory<'a> {
    pub fn new(listed: &'a RunInfo) -> Self {
        let mut indices = HashMap::default();
        for (process, index) in listed.members.iter().zip(0..) {
            // A writer may leave out the labels that it does not need.
            for host in [process.host.as_deref(), None] {
                for started_nanos in [Some(process.started_nanos), None] {
                    let labels = Labels { pid: Some(process.pid), host, started_nanos };
                    indices.entry(labels).or_insert(index);
                }
            }
        }
        Self { listed, indices, unlisted: Vec::new() }
    }

    pub fn index_of(&mut self, labels: Labels<'a>) -> Option<u32> {
        let pid = labels.pid?;
        Some(*self.indices.entry(labels).or_insert_with(|| {
            self.unlisted.push(Process {
                pid,
                host: labels.host.map(String::from),
                started_nanos: labels.started_nanos.unwrap_or(0),
                ..Process::default()
            });
            (self.listed.members.len() + self.unlisted.len() - 1) as u32
        }))
    }

    /// The processes to add to the profile's members.
    pub fn into_unlisted(self) -> Vec<Process> {
        self.unlisted
    }
}
