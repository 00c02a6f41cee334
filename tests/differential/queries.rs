//! Random queries, each with the columns `a`, `b` and `s`.

use std::cmp::Ordering;
use std::collections::BTreeMap;

use super::expressions::{Test, both, column, holds, with};
use super::{COLUMNS, Generator, Piece, Row, Scope, piece};

type Rows = Piece<Vec<Row>>;

const NULLS: Row = [None; 3];

fn listed(items: [&str; 3]) -> String {
    format!("{} AS a, {} AS b, {} AS s", items[0], items[1], items[2])
}

fn distinct(mut rows: Vec<Row>) -> Vec<Row> {
    rows.sort_unstable();
    rows.dedup();
    rows
}

/// Keys of ORDER BY: a column, whether it descends, and whether NULLs come first.
struct Order(Vec<(usize, bool, bool)>);

impl Order {
    fn sql(&self, alias: usize) -> String {
        let key = |&(at, descends, nulls_first): &(usize, bool, bool)| {
            let (direction, nulls) =
                (if descends { "DESC" } else { "ASC" }, if nulls_first { "FIRST" } else { "LAST" });
            format!("{} {direction} NULLS {nulls}", column(alias, at).sql)
        };
        format!("ORDER BY {}", self.0.iter().map(key).collect::<Vec<_>>().join(", "))
    }

    fn compare(&self, left: &Row, right: &Row) -> Ordering {
        let key = |row: &Row| -> Vec<_> {
            let rank = |&(at, descends, nulls_first): &(usize, bool, bool)| {
                (row[at].is_none() != nulls_first, row[at].map(|value| if descends { -value } else { value }))
            };
            self.0.iter().map(rank).collect()
        };
        key(left).cmp(&key(right))
    }
}

impl Generator {
    pub fn query(&mut self, scope: Scope, depth: usize) -> Rows {
        let depth = depth - 1;
        match self.rng.u8(..14) {
            0..4 if self.may_join() => self.join(scope, depth),
            4 | 5 if self.may_join() => self.set_operation(scope, depth),
            6 | 7 => self.aggregate(scope, depth),
            8 => self.top(scope, depth),
            9 => self.limit(scope, depth),
            _ => self.select(scope, depth),
        }
    }

    /// An operand of FROM, with its alias.
    fn operand(&mut self, scope: Scope, alias: usize, depth: usize) -> Rows {
        if depth == 0 || self.one_in(3) {
            let at = self.rng.usize(..self.tables.len());
            let rows = self.tables[at].clone();
            return piece(format!("t{at} r{alias}"), move |_| rows.clone());
        }
        let query = self.query(scope, depth);
        Piece { sql: format!("({}) r{alias}", query.sql), ..query }
    }

    /// FROM and WHERE, which add an alias to the scope.
    pub fn filtered(&mut self, scope: Scope, depth: usize) -> Rows {
        let from = self.operand(scope, scope.end, depth);
        let test = match self.rng.u8(..4) {
            0 => return Piece { sql: format!("FROM {}", from.sql), ..from },
            1 | 2 if scope.first < scope.end => self.condition(scope.and(1), depth),
            _ => self.test(scope.and(1), depth + 1),
        };
        piece(format!("FROM {} WHERE {}", from.sql, test.sql), move |rows| {
            (from.value)(rows).into_iter().filter(|row| holds(&test, &with(rows, &[*row]))).collect()
        })
    }

    /// Relates the last alias to the others.
    fn condition(&mut self, scope: Scope, depth: usize) -> Test {
        match self.rng.u8(..6) {
            0 => self.test(scope, depth),
            1 => both(false, self.link(scope), self.link(scope)),
            2 => both(false, self.link(scope), self.test(scope, depth)),
            _ => self.link(scope),
        }
    }

    fn items(&mut self, scope: Scope, depth: usize) -> Piece<Row> {
        let items = [0, 1, 2].map(|like| self.scalar(scope, like, depth));
        piece(listed(items.each_ref().map(|item| &*item.sql)), move |rows| items.each_ref().map(|it| (it.value)(rows)))
    }

    fn select(&mut self, scope: Scope, depth: usize) -> Rows {
        let (from, items, is_distinct) =
            (self.filtered(scope, depth), self.items(scope.and(1), depth + 1), self.one_in(4));
        piece(format!("SELECT {}{} {}", if is_distinct { "DISTINCT " } else { "" }, items.sql, from.sql), move |rows| {
            let selected = (from.value)(rows).into_iter().map(|row| (items.value)(&with(rows, &[row]))).collect();
            if is_distinct { distinct(selected) } else { selected }
        })
    }

    fn join(&mut self, scope: Scope, depth: usize) -> Rows {
        let kinds = [("INNER", [false; 2]), ("LEFT", [true, false]), ("RIGHT", [false, true]), ("FULL", [true; 2])];
        let (kind, [keeps_left, keeps_right]) = self.pick(&kinds);
        // A RIGHT or FULL join may not read the columns of an outer query.
        let inner = if keeps_right { scope.sealed() } else { scope };
        let is_lateral = !keeps_right && self.one_in(3);
        let left = self.operand(inner, scope.end, depth);
        let right = match is_lateral {
            true => self.operand(inner.and(1), scope.end + 1, depth + 1),
            false => self.operand(inner, scope.end + 1, depth),
        };
        let word = if is_lateral && right.sql.starts_with('(') { "LATERAL " } else { "" };
        let on = match is_lateral && self.rng.bool() {
            true => piece("TRUE".into(), |_| Some(true)),
            false => self.condition(inner.and(2), usize::from(kind == "INNER" && word.is_empty())),
        };
        let (filter, items) = (self.one_in(3).then(|| self.test(scope.and(2), depth)), self.items(scope.and(2), depth));
        let suffix = filter.as_ref().map_or(String::new(), |filter| format!(" WHERE {}", filter.sql));
        let sql =
            format!("SELECT {} FROM {} {kind} JOIN {word}{} ON {}{suffix}", items.sql, left.sql, right.sql, on.sql);
        piece(sql, move |rows| {
            let (lefts, mut pairs) = ((left.value)(rows), Vec::new());
            let matches = |pair: &[Row; 2]| holds(&on, &with(rows, pair));
            for row in &lefts {
                let rights = (right.value)(&if is_lateral { with(rows, &[*row]) } else { rows.to_vec() });
                let found: Vec<_> = rights.into_iter().map(|other| [*row, other]).filter(matches).collect();
                pairs.extend(if found.is_empty() && keeps_left { vec![[*row, NULLS]] } else { found });
            }
            if keeps_right {
                let is_alone = |other: &Row| !lefts.iter().any(|row| matches(&[*row, *other]));
                pairs.extend((right.value)(rows).into_iter().filter(is_alone).map(|other| [NULLS, other]));
            }
            let pairs = pairs.iter().map(|pair| with(rows, pair));
            pairs.filter(|pair| filter.as_ref().is_none_or(|it| holds(it, pair))).map(|it| (items.value)(&it)).collect()
        })
    }

    fn set_operation(&mut self, scope: Scope, depth: usize) -> Rows {
        let (operator, is_all) = (self.pick(&["UNION", "INTERSECT", "EXCEPT"]), self.rng.bool());
        let [left, right] = [(); 2].map(|()| self.query(scope, depth.max(1)));
        let sql = format!("({}) {operator}{} ({})", left.sql, if is_all { " ALL" } else { "" }, right.sql);
        piece(sql, move |rows| {
            let (mut left, mut right) = ((left.value)(rows), (right.value)(rows));
            if operator == "UNION" {
                left.append(&mut right);
            }
            if !is_all {
                left = distinct(left);
            }
            let mut takes_twin = |row: &Row| right.iter().position(|it| it == row).map(|at| right.remove(at)).is_some();
            left.retain(|row| takes_twin(row) == (operator == "INTERSECT"));
            left
        })
    }

    fn aggregate(&mut self, scope: Scope, depth: usize) -> Rows {
        let from = self.filtered(scope, depth);
        // A column that has no call is a key.
        let calls = [0, 1, 2].map(|like| (!self.one_in(3)).then(|| self.call(scope.and(1), like)));
        let items = [0, 1, 2].map(|at| calls[at].as_ref().map_or(column(scope.end, at).sql, |call| call.sql.clone()));
        let keys: Vec<_> = (0..3).filter(|at| calls[*at].is_none()).map(|at| items[at].as_str()).collect();
        let mut sql = format!("SELECT {} {}", listed(items.each_ref().map(String::as_str)), from.sql);
        if !keys.is_empty() {
            sql += &format!(" GROUP BY {}", keys.join(", "));
        }
        // As in Flink, a streaming aggregate without keys has no row for no input. HAVING says so in standard SQL.
        let least = (keys.is_empty() || self.one_in(4)).then(|| self.rng.usize(1..4));
        sql.extend(least.map(|least| format!(" HAVING COUNT(*) >= {least}")));
        piece(sql, move |rows| {
            let mut groups = BTreeMap::<Row, Vec<Row>>::new();
            for row in (from.value)(rows) {
                groups.entry([0, 1, 2].map(|at| row[at].filter(|_| calls[at].is_none()))).or_default().push(row);
            }
            groups.retain(|_, group| group.len() >= least.unwrap_or(0));
            let result = |(key, group): (Row, Vec<Row>)| {
                [0, 1, 2].map(|at| calls[at].as_ref().map_or(key[at], |call| call.over(rows, &group)))
            };
            groups.into_iter().map(result).collect()
        })
    }

    /// With all three columns, only equal rows tie.
    fn order(&mut self, columns: usize) -> Order {
        let mut keys = [0, 1, 2].map(|at| (at, self.rng.bool(), self.rng.bool()));
        self.rng.shuffle(&mut keys);
        Order(keys[..columns].to_vec())
    }

    fn top(&mut self, scope: Scope, depth: usize) -> Rows {
        let (from, function) =
            (self.filtered(scope, depth), self.pick(&["ROW_NUMBER", "ROW_NUMBER", "RANK", "DENSE_RANK"]));
        let columns = if function == "ROW_NUMBER" { 3 } else { self.rng.usize(1..3) };
        let (order, last, shows_rank) = (self.order(columns), self.rng.usize(1..4), self.rng.bool());
        let key = (!self.one_in(4)).then(|| self.rng.usize(..3));
        let partition = key.map_or(String::new(), |at| format!("PARTITION BY {} ", COLUMNS[at]));
        let ranked = format!("SELECT *, {function}() OVER ({partition}{}) AS n {}", order.sql(scope.end), from.sql);
        let items = listed(["a", if shows_rank { "n" } else { "b" }, "s"]);
        piece(format!("SELECT {items} FROM ({ranked}) WHERE n <= {last}"), move |rows| {
            let mut sorted = (from.value)(rows);
            sorted.sort_by(|left, right| order.compare(left, right));
            let ranked = |(at, row): (usize, &Row)| {
                let mut before = sorted[..at].to_vec();
                before.retain(|other| key.is_none_or(|key| other[key] == row[key]));
                before.retain(|other| function == "ROW_NUMBER" || order.compare(other, row).is_lt());
                before.dedup_by(|one, other| function == "DENSE_RANK" && order.compare(one, other).is_eq());
                let rank = before.len() + 1;
                (rank <= last).then_some([row[0], if shows_rank { Some(rank as i64) } else { row[1] }, row[2]])
            };
            sorted.iter().enumerate().filter_map(ranked).collect()
        })
    }

    fn limit(&mut self, scope: Scope, depth: usize) -> Rows {
        let (from, order) = (self.filtered(scope, depth), self.order(3));
        let (count, skipped) = (self.rng.usize(1..5), self.pick(&[0, 0, 1]));
        piece(format!("SELECT * {} {} LIMIT {count} OFFSET {skipped}", from.sql, order.sql(scope.end)), move |rows| {
            let mut sorted = (from.value)(rows);
            sorted.sort_by(|left, right| order.compare(left, right));
            sorted.into_iter().skip(skipped).take(count).collect()
        })
    }
}
