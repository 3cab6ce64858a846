//! Tables for people.

use console::{Alignment, Style, Term, measure_text_width, pad_str, truncate_str};

use crate::failure::Result;
use crate::output::{Output, one_line};

const GAP: &str = "  ";
/// A column that may be cut is never cut to less, nor shown wider.
const NARROWEST: usize = 16;
const WIDEST: usize = 60;

#[derive(Clone, Copy, PartialEq)]
pub enum Column {
    /// Shown whole, so that it can be copied.
    Id,
    /// Cut to fit the terminal.
    Text,
    Number,
}

pub struct Table {
    columns: Vec<Column>,
    rows: Vec<(Style, Vec<String>)>,
}

impl Table {
    pub fn new(columns: &[(&str, Column)]) -> Self {
        let heading = (Style::new().dim(), columns.iter().map(|(name, _)| name.to_string()).collect());
        Self { columns: columns.iter().map(|(_, column)| *column).collect(), rows: vec![heading] }
    }

    pub fn row(&mut self, style: Style, cells: &[&str]) {
        self.rows.push((style, cells.iter().map(|cell| one_line(cell)).collect()));
    }

    pub fn is_empty(&self) -> bool {
        self.rows.len() == 1
    }

    pub fn print(&self, out: &mut Output) -> Result {
        let widths = self.widths();
        for (style, cells) in &self.rows {
            let cells = cells.iter().zip(&widths).zip(&self.columns).map(|((cell, &width), column)| {
                let alignment = if *column == Column::Number { Alignment::Right } else { Alignment::Left };
                let cut = if measure_text_width(cell) > width {
                    truncate_str(cell, width, "…")
                } else {
                    cell.into()
                };
                pad_str(&cut, width, alignment, None).into_owned()
            });
            out.line(style.apply_to(cells.collect::<Vec<_>>().join(GAP).trim_end()))?;
        }
        Ok(())
    }

    fn widths(&self) -> Vec<usize> {
        let natural = |index: usize| {
            self.rows.iter().map(|(_, cells)| measure_text_width(&cells[index])).max().unwrap_or(0)
        };
        let is_text = |index: &usize| self.columns[*index] == Column::Text;
        let indexes = 0..self.columns.len();
        let mut widths: Vec<_> = indexes
            .clone()
            .map(|index| natural(index).min(if is_text(&index) { WIDEST } else { usize::MAX }))
            .collect();
        let room = Term::stdout().size_checked().map_or(usize::MAX, |(_, columns)| columns.into());
        while widths.iter().sum::<usize>() + GAP.len() * (widths.len() - 1) > room
            && let Some(widest) = indexes.clone().filter(is_text).max_by_key(|&index| widths[index])
            && widths[widest] > NARROWEST
        {
            widths[widest] -= 1;
        }
        widths
    }
}
