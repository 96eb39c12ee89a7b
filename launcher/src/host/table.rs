//! Lays out text in columns.

/// A line for each row, with each cell as wide as the widest in its column.
pub(super) fn lines(rows: &[Vec<String>]) -> Vec<String> {
    let width = |column: usize| {
        let cells = rows.iter().filter_map(|row| row.get(column));
        cells.map(|cell| cell.chars().count()).max().unwrap_or(0)
    };
    let columns = rows.iter().map(Vec::len).max().unwrap_or(0);
    let widths = Vec::from_iter((0..columns).map(width));
    let line = |row: &Vec<String>| {
        let cells = row.iter().zip(&widths).filter(|(_, width)| **width > 0);
        let padded = cells
            .map(|(cell, width)| format!("{cell}{}", " ".repeat(width - cell.chars().count())));
        Vec::from_iter(padded).join("  ").trim_end().to_owned()
    };
    rows.iter().map(line).collect()
}
