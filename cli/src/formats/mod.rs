//! Readers and writers of profile files. Each converts between bytes and a raw profile.

pub mod gmon;
pub mod pprof;
