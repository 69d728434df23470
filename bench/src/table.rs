//! Markdown tables that also line up on a terminal.

use std::iter;

pub struct Table {
    rows: Vec<Vec<String>>,
}

impl Table {
    pub fn new(corner: &str, headings: impl IntoIterator<Item = impl ToString>) -> Self {
        let mut table = Self { rows: Vec::new() };
        table.row(corner, headings);
        table
    }

    pub fn row(&mut self, label: impl ToString, cells: impl IntoIterator<Item = impl ToString>) {
        let cells = cells.into_iter().map(|cell| cell.to_string());
        self.rows.push(iter::once(label.to_string()).chain(cells).collect());
    }

    /// Labels go to the left and figures to the right.
    pub fn print(&self, title: &str) {
        let width_of = |column: usize| {
            self.rows.iter().map(|row| row[column].chars().count()).fold(3, usize::max)
        };
        let widths: Vec<usize> = (0..self.rows[0].len()).map(width_of).collect();
        println!("\n### {title}\n");
        for (index, row) in self.rows.iter().enumerate() {
            print!("| {:<1$} |", row[0], widths[0]);
            iter::zip(row, &widths).skip(1).for_each(|(cell, width)| print!(" {cell:>width$} |"));
            if index == 0 {
                print!("\n|-{}-|", "-".repeat(widths[0]));
                widths[1..].iter().for_each(|&width| print!("-{}:|", "-".repeat(width)));
            }
            println!();
        }
    }
}
