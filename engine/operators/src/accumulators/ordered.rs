//! Values as bytes that sort in the order of preference, so that the least bytes win.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, new_null_array};
use arrow::compute::SortOptions;
use arrow::datatypes::{DataType, Float32Type, Float64Type};
use arrow::row::{RowConverter, Rows, SortField};
use fuseline_expr::Result;

/// Rows are ranked by their first column, in which NaN and then NULL lose to everything else, and
/// then by their other columns.
pub struct Ranking {
    converter: RowConverter,
    greatest_wins: bool,
    /// The bytes of a row of NULLs.
    nothing: Rows,
}

impl Ranking {
    pub fn new(types: &[DataType], greatest_wins: bool) -> Result<Self> {
        let field = |(at, ty): (usize, &DataType)| {
            let descending = at == 0 && greatest_wins;
            SortField::new_with_options(ty.clone(), SortOptions { descending, nulls_first: false })
        };
        let converter = RowConverter::new(types.iter().enumerate().map(field).collect())?;
        let nothing = converter.convert_columns(&types.iter().map(|ty| new_null_array(ty, 1)).collect::<Vec<_>>())?;
        Ok(Self { converter, greatest_wins, nothing })
    }

    pub fn encode(&self, columns: &[ArrayRef]) -> Result<Rows> {
        let mut columns = columns.to_vec();
        columns[0] = demote_nan(&columns[0], self.greatest_wins);
        Ok(self.converter.convert_columns(&columns)?)
    }

    /// The columns of encoded rows. `None` is a row of NULLs.
    pub fn decode<'a>(&'a self, rows: impl Iterator<Item = Option<&'a [u8]>>) -> Result<Vec<ArrayRef>> {
        let parser = self.converter.parser();
        let rows = rows.map(|row| row.map_or_else(|| self.nothing.row(0), |bytes| parser.parse(bytes)));
        Ok(self.converter.convert_rows(rows)?)
    }
}

/// Arrow sorts a NaN to the end that its sign names, so each is given the sign of the losing end.
pub fn demote_nan(column: &ArrayRef, greatest_wins: bool) -> ArrayRef {
    let sign = if greatest_wins { -1.0 } else { 1.0 };
    match column.data_type() {
        DataType::Float32 => {
            let demote = |value: f32| if value.is_nan() { f32::NAN.copysign(sign) } else { value };
            Arc::new(column.as_primitive::<Float32Type>().unary::<_, Float32Type>(demote))
        }
        DataType::Float64 => {
            let demote = |value: f64| if value.is_nan() { f64::NAN.copysign(sign.into()) } else { value };
            Arc::new(column.as_primitive::<Float64Type>().unary::<_, Float64Type>(demote))
        }
        _ => column.clone(),
    }
}
