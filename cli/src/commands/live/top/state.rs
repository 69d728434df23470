//! What the interactive table shows, and how keys change that.

use ratatui::crossterm::event::{KeyCode, KeyEvent, KeyModifiers};
use regex::Regex;

use super::activity::{Activity, Function};
use super::table::{self, Query, Row, Sort, View};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Next {
    Stay,
    Suspend,
    Quit,
}

#[derive(Default)]
pub struct State {
    pub query: Query,
    /// The filter as typed so far, while it is being edited.
    pub typed: Option<String>,
    pub accumulating: bool,
    pub helping: bool,
    /// Why the figures are stale or incomplete.
    pub trouble: Option<String>,
    /// Shown where no caption is.
    pub hint: Option<String>,
    /// How many rows the screen has room for.
    pub page: usize,
    latest: Option<Activity>,
    accumulated: Option<Activity>,
    held: Option<Activity>,
    /// The cursor stays on its function when rows change places. `None` is whatever comes first.
    selected: Option<Function>,
    trail: Vec<(View, Option<Function>)>,
}

impl State {
    pub fn new(query: Query, accumulating: bool) -> Self {
        Self { query, accumulating, ..Self::default() }
    }

    pub fn update(&mut self, activity: Activity) {
        self.accumulated.get_or_insert_default().add(&activity);
        self.latest = Some(activity);
    }

    pub fn is_held(&self) -> bool {
        self.held.is_some()
    }

    /// `None` until the first interval has passed.
    pub fn activity(&self) -> Option<&Activity> {
        let current = if self.accumulating { &self.accumulated } else { &self.latest };
        self.held.as_ref().or(current.as_ref())
    }

    pub fn rows(&self) -> Vec<Row<'_>> {
        self.activity().map(|activity| table::rows(activity, &self.query)).unwrap_or_default()
    }

    pub fn cursor(&self, rows: &[Row]) -> usize {
        rows.iter().position(|row| Some(row.function) == self.selected.as_ref()).unwrap_or(0)
    }

    pub fn press(&mut self, key: KeyEvent) -> Next {
        match (key.code, key.modifiers.contains(KeyModifiers::CONTROL)) {
            (KeyCode::Char('c' | '\\' | '4'), true) => return Next::Quit,
            (KeyCode::Char('z'), true) => return Next::Suspend,
            (_, true) => {}
            (code, _) if self.typed.is_some() => self.edit_filter(code),
            (KeyCode::Char('q'), _) => return Next::Quit,
            _ if self.helping => self.helping = false,
            (code, _) => self.obey(code),
        }
        Next::Stay
    }

    fn obey(&mut self, code: KeyCode) {
        let page = self.page.max(1) as isize;
        match code {
            KeyCode::Up | KeyCode::Char('k') => self.move_cursor(-1),
            KeyCode::Down | KeyCode::Char('j') => self.move_cursor(1),
            KeyCode::PageUp => self.move_cursor(-page),
            KeyCode::PageDown => self.move_cursor(page),
            KeyCode::Home | KeyCode::Char('g') => self.selected = None,
            KeyCode::End | KeyCode::Char('G') => self.move_cursor(isize::MAX),
            KeyCode::Enter | KeyCode::Left => self.open(View::Callers),
            KeyCode::Right => self.open(View::Callees),
            KeyCode::Esc | KeyCode::Backspace => self.go_back(),
            KeyCode::Char('s') => self.sort(Sort::Own),
            KeyCode::Char('t') => self.sort(Sort::Total),
            KeyCode::Char('c') => self.sort(Sort::Calls),
            KeyCode::Char('n') => self.sort(Sort::Name),
            KeyCode::Char('/') => self.start_filter(),
            KeyCode::Char('a') => (self.accumulating, self.held) = (!self.accumulating, None),
            KeyCode::Char('z') => (self.accumulated, self.held) = (None, None),
            KeyCode::Char(' ') if self.is_held() => self.held = None,
            KeyCode::Char(' ') => self.held = self.activity().cloned(),
            KeyCode::Char('?' | 'h') => self.helping = true,
            _ => {}
        }
    }

    fn sort(&mut self, sort: Sort) {
        (self.query.sort, self.selected) = (sort, None);
    }

    fn function_at(&self, step: isize) -> Option<Function> {
        let rows = self.rows();
        let place = self.cursor(&rows).saturating_add_signed(step);
        rows.get(place).or(rows.last()).map(|row| row.function.clone())
    }

    fn move_cursor(&mut self, step: isize) {
        self.selected = self.function_at(step);
    }

    fn open(&mut self, view: fn(Function) -> View) {
        let Some(function) = self.function_at(0) else { return };
        let left = std::mem::replace(&mut self.query.view, view(function.clone()));
        self.trail.push((left, Some(function)));
        self.selected = None;
    }

    fn go_back(&mut self) {
        match self.trail.pop() {
            Some(earlier) => (self.query.view, self.selected) = earlier,
            None => self.query.filter = None,
        }
    }

    /// A filter finds functions, so it starts from the list of all.
    fn start_filter(&mut self) {
        self.trail.clear();
        self.query = Query { sort: self.query.sort, ..Query::default() };
        (self.typed, self.selected) = (Some(String::new()), None);
    }

    fn edit_filter(&mut self, code: KeyCode) {
        let Some(typed) = &mut self.typed else { return };
        match code {
            KeyCode::Char(letter) => typed.push(letter),
            KeyCode::Backspace => drop(typed.pop()),
            KeyCode::Esc => typed.clear(),
            _ => {}
        }
        // What is no expression yet, such as `operator(`, is looked for as it stands.
        let pattern = Regex::new(typed).or_else(|_| Regex::new(&regex::escape(typed)));
        self.query.filter = pattern.ok().filter(|_| !typed.is_empty());
        if matches!(code, KeyCode::Enter | KeyCode::Esc) {
            self.typed = None;
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;
    use ratatui::Terminal;
    use ratatui::backend::TestBackend;

    use super::super::activity::tests::example;
    use super::super::draw::Painter;
    use super::*;

    fn state_after(keys: &str) -> State {
        let mut state = State::default();
        state.update(example(1.0));
        type_in(&mut state, keys);
        state
    }

    fn type_in(state: &mut State, keys: &str) {
        for key in keys.chars() {
            let code = match key {
                '\n' => KeyCode::Enter,
                '\x1b' => KeyCode::Esc,
                '\x08' => KeyCode::Backspace,
                '>' => KeyCode::Right,
                'v' => KeyCode::PageDown,
                letter => KeyCode::Char(letter),
            };
            state.press(code.into());
        }
    }

    fn names(state: &State) -> Vec<&str> {
        state.rows().iter().map(|row| row.function.name.as_str()).collect()
    }

    #[test]
    fn keys_sort_and_filter() {
        assert_eq!(names(&state_after("")), ["memcpy", "parse", "main", "operator()"]);
        assert_eq!(names(&state_after("t")), ["main", "memcpy", "parse", "operator()"]);
        assert_eq!(names(&state_after("c")), ["operator()", "parse", "main", "memcpy"]);
        assert_eq!(names(&state_after("n")), ["main", "memcpy", "operator()", "parse"]);
        assert_eq!(names(&state_after("/^mq\x08\n")), ["memcpy", "main"]);
        assert_eq!(names(&state_after("/libc\n")), ["memcpy"]);
        assert_eq!(names(&state_after("/r(")), ["operator()"]);
        assert_eq!(names(&state_after("/libc\n\x1b")).len(), 4);
    }

    #[test]
    fn callers_are_walked_and_left_again() {
        assert_eq!(names(&state_after("/memcpy\n\n")), ["main", "parse"]);
        assert_eq!(names(&state_after("\nj\n")), ["main"]);
        assert_eq!(names(&state_after("j>")), ["memcpy", "operator()"]);
        let back = state_after("\nj\n\x1b");
        assert_eq!((names(&back), back.cursor(&back.rows())), (vec!["main", "parse"], 1));
    }

    #[test]
    fn the_cursor_follows_its_function() {
        let mut state = state_after("j");
        state.query.sort = Sort::Name;
        assert_eq!(names(&state)[state.cursor(&state.rows())], "parse");
    }

    #[test]
    fn figures_are_held_accumulated_and_zeroed() {
        let seconds = |state: &State| state.activity().map(|activity| activity.wall_seconds);
        let mut state = state_after(" ");
        state.update(example(2.0));
        assert_eq!(seconds(&state), Some(1.0));
        for (key, expected) in [(" ", Some(2.0)), ("a", Some(3.0)), ("z", None)] {
            type_in(&mut state, key);
            assert_eq!(seconds(&state), expected, "{key:?}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 64, ..Default::default() })]

        #[test]
        fn any_keys_on_any_screen_keep_the_cursor_in_the_table(
            keys in "[jkgGstcnaz?/ v>(é\n\x1b\x08]{0,30}", width in 0..100u16, height in 0..12u16,
        ) {
            let mut terminal = Terminal::new(TestBackend::new(width, height)).unwrap();
            let (mut state, mut painter) = (state_after(""), Painter::new("process".into()));
            for key in keys.chars() {
                type_in(&mut state, &key.to_string());
                terminal.draw(|frame| painter.draw(frame, &mut state)).unwrap();
                prop_assert!(state.cursor(&state.rows()) < state.rows().len().max(1));
            }
        }
    }
}
