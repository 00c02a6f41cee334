//! Random values, conditions and aggregate calls.

use std::cmp::Ordering;

use super::{COLUMNS, Generator, Piece, Row, Scope, piece};

pub type Scalar = Piece<Option<i64>>;
pub type Test = Piece<Option<bool>>;

/// An aggregate call, whose value is taken over rows that stand for the last alias in turn.
pub struct Call {
    pub sql: String,
    function: &'static str,
    is_distinct: bool,
    argument: Scalar,
    filter: Option<Test>,
}

type Comparison = (&'static str, fn(Ordering) -> bool);

const COMPARISONS: [Comparison; 6] = [
    ("=", Ordering::is_eq),
    ("<>", Ordering::is_ne),
    ("<", Ordering::is_lt),
    ("<=", Ordering::is_le),
    (">", Ordering::is_gt),
    (">=", Ordering::is_ge),
];

const TEXT: usize = 2;

pub fn with(scope: &[Row], rows: &[Row]) -> Vec<Row> {
    [scope, rows].concat()
}

pub fn holds(test: &Test, scope: &[Row]) -> bool {
    (test.value)(scope) == Some(true)
}

fn compare(accepts: fn(Ordering) -> bool, left: Option<i64>, right: Option<i64>) -> Option<bool> {
    Some(accepts(left?.cmp(&right?)))
}

/// OR if `decisive` is true, and AND if it is false, in three-valued logic.
fn junction(decisive: bool, terms: impl IntoIterator<Item = Option<bool>>) -> Option<bool> {
    let terms: Vec<_> = terms.into_iter().collect();
    if terms.contains(&Some(decisive)) { Some(decisive) } else { (!terms.contains(&None)).then_some(!decisive) }
}

pub fn column(alias: usize, at: usize) -> Scalar {
    piece(format!("r{alias}.{}", COLUMNS[at]), move |rows| rows[alias][at])
}

pub fn both(decisive: bool, left: Test, right: Test) -> Test {
    let sql = format!("({} {} {})", left.sql, if decisive { "OR" } else { "AND" }, right.sql);
    piece(sql, move |rows| junction(decisive, [(left.value)(rows), (right.value)(rows)]))
}

fn compared((symbol, accepts): Comparison, left: Scalar, right: Scalar) -> Test {
    let sql = format!("{} {symbol} {}", left.sql, right.sql);
    piece(sql, move |rows| compare(accepts, (left.value)(rows), (right.value)(rows)))
}

impl Call {
    pub fn over(&self, scope: &[Row], group: &[Row]) -> Option<i64> {
        let rows = group.iter().map(|row| with(scope, &[*row]));
        let kept = rows.filter(|rows| self.filter.as_ref().is_none_or(|filter| holds(filter, rows)));
        let mut values: Vec<_> = kept.filter_map(|rows| (self.argument.value)(&rows)).collect();
        values.sort_unstable();
        if self.is_distinct {
            values.dedup();
        }
        let sum = (!values.is_empty()).then(|| values.iter().sum::<i64>());
        match self.function {
            "COUNT" => Some(values.len() as i64),
            "SUM" => sum,
            "AVG" => sum.map(|sum| sum / values.len() as i64),
            "MIN" => values.first().copied(),
            _ => values.last().copied(),
        }
    }
}

impl Generator {
    /// A column that has the type of the one `like`.
    fn similar(&mut self, like: usize) -> usize {
        if like == TEXT { TEXT } else { self.rng.usize(..TEXT) }
    }

    /// A value with the type of the column `like`. Subqueries in it are up to `depth` deep.
    pub fn scalar(&mut self, scope: Scope, like: usize, depth: usize) -> Scalar {
        match self.rng.u8(..16) {
            0 => {
                let constant = self.rng.i64(0..4);
                let sql = if like == TEXT { format!("'v{constant}'") } else { constant.to_string() };
                piece(sql, move |_| Some(constant))
            }
            1 if like != TEXT => {
                let ([left, right], (symbol, sign)) =
                    (self.pair(scope, like, depth), self.pick(&[("+", 1), ("-", -1)]));
                let sql = format!("({} {symbol} {})", left.sql, right.sql);
                piece(sql, move |rows| Some((left.value)(rows)? + sign * (right.value)(rows)?))
            }
            2 => {
                let [first, second] = self.pair(scope, like, depth);
                let sql = format!("COALESCE({}, {})", first.sql, second.sql);
                piece(sql, move |rows| (first.value)(rows).or((second.value)(rows)))
            }
            3 => {
                let (test, [yes, no]) = (self.test(scope, depth), self.pair(scope, like, 0));
                let sql = format!("CASE WHEN {} THEN {} ELSE {} END", test.sql, yes.sql, no.sql);
                piece(sql, move |rows| (if holds(&test, rows) { &yes } else { &no }.value)(rows))
            }
            4 | 5 if depth > 0 && self.may_join() => self.scalar_subquery(scope, like, depth - 1),
            _ => {
                let last = scope.end - 1;
                column(if self.rng.bool() { last } else { self.rng.usize(scope.first..=last) }, self.similar(like))
            }
        }
    }

    fn pair(&mut self, scope: Scope, like: usize, depth: usize) -> [Scalar; 2] {
        [self.scalar(scope, like, depth), self.scalar(scope, like, 0)]
    }

    fn scalar_subquery(&mut self, scope: Scope, like: usize, depth: usize) -> Scalar {
        let from = self.filtered(scope, depth);
        if self.one_in(4) {
            let value = column(scope.end, self.similar(like));
            let sql = format!("(SELECT {0} {1} ORDER BY {0} NULLS FIRST LIMIT 1)", value.sql, from.sql);
            return piece(sql, move |rows| {
                (from.value)(rows).into_iter().map(|row| (value.value)(&with(rows, &[row]))).min().flatten()
            });
        }
        let call = self.call(scope.and(1), like);
        piece(format!("(SELECT {} {})", call.sql, from.sql), move |rows| call.over(rows, &(from.value)(rows)))
    }

    pub fn call(&mut self, scope: Scope, like: usize) -> Call {
        let function =
            self.pick(if like == TEXT { &["MIN", "MAX"][..] } else { &["COUNT", "SUM", "AVG", "MIN", "MAX"] });
        // An aggregate of outer columns alone would belong to the outer query.
        let own = Scope { first: scope.end - 1, ..scope };
        let like = if function == "COUNT" { self.rng.usize(..3) } else { like };
        let (is_distinct, argument) = (self.one_in(3), self.scalar(own, like, 0));
        let filter = self.one_in(5).then(|| self.test(scope, 0));
        let suffix = filter.as_ref().map_or(String::new(), |filter| format!(" FILTER (WHERE {})", filter.sql));
        let sql = format!("{function}({}{}){suffix}", if is_distinct { "DISTINCT " } else { "" }, argument.sql);
        Call { sql, function, is_distinct, argument, filter }
    }

    /// An equality of the last alias with an earlier one, as joins and correlated subqueries have.
    pub fn link(&mut self, scope: Scope) -> Test {
        let (last, at) = (scope.end - 1, self.rng.usize(..3));
        let [left, right] = [column(self.rng.usize(scope.first..last), self.similar(at)), column(last, at)];
        if self.one_in(5) {
            let sql = format!("({} IS NOT DISTINCT FROM {})", left.sql, right.sql);
            return piece(sql, move |rows| Some((left.value)(rows) == (right.value)(rows)));
        }
        compared(COMPARISONS[0], left, right)
    }

    pub fn test(&mut self, scope: Scope, depth: usize) -> Test {
        let like = self.rng.usize(..3);
        match self.rng.u8(..12) {
            0 | 1 => both(self.rng.bool(), self.test(scope, depth), self.test(scope, depth)),
            2 => {
                let test = self.test(scope, depth);
                piece(format!("NOT ({})", test.sql), move |rows| (test.value)(rows).map(|is| !is))
            }
            3 => {
                let (value, (word, is_null)) =
                    (self.scalar(scope, like, depth), self.pick(&[("", true), ("NOT ", false)]));
                let sql = format!("({} IS {word}NULL)", value.sql);
                piece(sql, move |rows| Some((value.value)(rows).is_none() == is_null))
            }
            4..9 if depth > 0 && self.may_join() => self.test_subquery(scope, like, depth - 1),
            _ => {
                let [left, right] = self.pair(scope, like, depth);
                compared(self.pick(&COMPARISONS), left, right)
            }
        }
    }

    fn test_subquery(&mut self, scope: Scope, like: usize, depth: usize) -> Test {
        let from = self.filtered(scope, depth);
        if self.one_in(3) {
            let (word, wanted) = self.pick(&[("", true), ("NOT ", false)]);
            let sql = format!("{word}EXISTS (SELECT 1 {})", from.sql);
            return piece(sql, move |rows| Some((from.value)(rows).is_empty() != wanted));
        }
        let (value, other) = (self.scalar(scope, like, 0), self.scalar(scope.and(1), like, 0));
        let (symbol, accepts) = self.pick(&COMPARISONS);
        let (operator, accepts, is_any) = match self.rng.u8(..6) {
            0 | 1 => ("IN".into(), COMPARISONS[0].1, true),
            2 | 3 => ("NOT IN".into(), COMPARISONS[1].1, false),
            4 => (format!("{symbol} ANY"), accepts, true),
            _ => (format!("{symbol} ALL"), accepts, false),
        };
        piece(format!("({} {operator} (SELECT {} {}))", value.sql, other.sql, from.sql), move |rows| {
            let against = |row| compare(accepts, (value.value)(rows), (other.value)(&with(rows, &[row])));
            junction(is_any, (from.value)(rows).into_iter().map(against))
        })
    }
}
