//! `rgmon dump`, `top`, `pause`, `resume` and `reset`, against daemons that the tests start.

mod control;
mod dump;
mod habits;
mod load;
mod nginx;
mod pty;
mod refusals;
mod support;
mod top;
mod waiting;
mod workers;
