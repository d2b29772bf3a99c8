//! Random queries.

use crate::expressions::{Generator, Scope};
use crate::tables::{COLUMNS, STORED, Type};

/// A query or an item of `FROM`, and its columns.
pub struct Relation {
    pub sql: String,
    pub columns: Vec<(String, Type)>,
}

/// The names of a query's columns. They are those of the tables too, so that many are equal.
const OUTPUTS: [&str; 4] = ["a", "k", "s", "b"];

pub fn table_columns(alias: &str) -> Vec<(String, Type)> {
    COLUMNS.iter().map(|(name, of)| (format!("{alias}.{name}"), *of)).collect()
}

impl Generator {
    /// `depth` is how many levels of queries its `FROM` may hold. With `is_ordered` only equal rows tie.
    pub fn query(&mut self, depth: u8, is_ordered: bool) -> Relation {
        let types: Vec<_> = (0..self.pick(&[1, 2, 2, 3, 4])).map(|_| self.any_type()).collect();
        let mut sql = self.select(&types, depth);
        if self.chance(15) {
            let operator =
                self.pick(&["UNION", "UNION ALL", "UNION ALL", "INTERSECT", "INTERSECT ALL", "EXCEPT", "EXCEPT ALL"]);
            sql = format!("{sql} {operator} {}", self.select(&types, depth.saturating_sub(1)));
        }
        let is_limited = self.chance(20);
        if is_ordered || is_limited {
            let keys = (1..=types.len()).map(|position| format!("{position}{}", self.direction())).collect();
            sql += &format!(" ORDER BY {}", self.shuffled(keys).join(", "));
        }
        if is_limited {
            sql += &format!(" LIMIT {}{}", self.pick(&[1, 2, 3, 5]), self.pick(&["", "", " OFFSET 1"]));
        }
        Relation { sql, columns: OUTPUTS.map(str::to_owned).into_iter().zip(types).collect() }
    }

    fn select(&mut self, types: &[Type], depth: u8) -> String {
        let joins = self.pick(&[0, 0, 0, 1, 1, if depth > 0 { 2 } else { 1 }]);
        let Relation { sql: mut rest, columns: scope } = self.source(depth, joins);
        let subqueries = self.pick(&[0, 0, 0, 0, 0, 1, 1, depth.min(2)]);
        if self.chance(45) {
            rest += &format!(" WHERE {}", self.value(Type::Boolean, &scope, 2, subqueries));
        }
        let items = if self.chance(25) {
            self.grouped(types, &scope, &mut rest)
        } else {
            self.items(types, &scope, subqueries)
        };
        let items: Vec<_> = items.iter().zip(OUTPUTS).map(|(item, name)| format!("{item} AS {name}")).collect();
        format!("SELECT {}{} FROM {rest}", if self.chance(12) { "DISTINCT " } else { "" }, items.join(", "))
    }

    fn items(&mut self, types: &[Type], scope: &Scope, subqueries: u8) -> Vec<String> {
        if self.chance(75) {
            return types.iter().map(|of| self.value(*of, scope, 2, subqueries)).collect();
        }
        // Rows that are equal in these columns cannot be told apart in the result.
        let few: Vec<_> = self.shuffled(scope.to_vec()).into_iter().take(4).collect();
        let item = |(position, of): (usize, &Type)| match position {
            0 if self.chance(50) => self.window(*of, &few, true),
            _ if position == 0 || self.chance(30) => self.window(*of, &few, false),
            _ => self.value(*of, &few, 1, 0),
        };
        types.iter().enumerate().map(item).collect()
    }

    /// Adds `GROUP BY` and `HAVING` to `rest`, and gives the select list.
    fn grouped(&mut self, types: &[Type], scope: &Scope, rest: &mut String) -> Vec<String> {
        let count = self.pick(&[0, 1, 1, 2, 3]);
        let keys: Vec<_> = self.shuffled(scope.to_vec()).into_iter().take(count).collect();
        let totals: Vec<_> = types.iter().map(|of| (self.aggregate(*of, scope, ""), *of)).collect();
        let names = keys.iter().map(|(name, _)| name.as_str()).collect::<Vec<_>>().join(", ");
        if let Some((last, _)) = keys.last() {
            let sets = format!("GROUPING SETS (({names}), ({last}))");
            let forms = [
                names.clone(),
                names.clone(),
                names.clone(),
                format!("ROLLUP ({names})"),
                format!("CUBE ({names})"),
                sets,
            ];
            *rest += &format!(" GROUP BY {}", self.pick(&forms));
        }
        let scope = [&keys[..], &keys, &totals].concat();
        if self.chance(25) {
            *rest += &format!(" HAVING {}", self.value(Type::Boolean, &scope, 2, 0));
        }
        let mut items: Vec<_> = types.iter().map(|of| self.value(*of, &scope, 1, 0)).collect();
        if keys.is_empty() {
            items[0].clone_from(&totals[0].0);
        }
        items
    }

    fn source(&mut self, depth: u8, joins: u8) -> Relation {
        let mut source = self.factor(depth);
        for _ in 0..joins {
            let other = self.factor(depth);
            let kind =
                self.pick(&["INNER", "INNER", "LEFT", "LEFT", "RIGHT", "FULL", "CROSS", "LEFT SEMI", "LEFT ANTI"]);
            source.sql += &format!(" {kind} JOIN {}", other.sql);
            if kind != "CROSS" {
                let subqueries = u8::from(kind == "INNER" && self.chance(20));
                source.sql += &format!(" ON {}", self.link(&source.columns, &other.columns, subqueries));
            }
            if !kind.starts_with("LEFT ") {
                source.columns.extend(other.columns);
            }
        }
        source
    }

    pub fn factor(&mut self, depth: u8) -> Relation {
        let alias = self.name("r");
        let Relation { sql, columns } = match (self.pick(&[0, 1, 2, 3, 4, 5, 6, 7, 8, 9]), &self.cte) {
            (0..5, _) if depth > 0 => {
                let query = self.query(depth - 1, false);
                Relation { sql: format!("({})", query.sql), ..query }
            }
            (0..=6, Some((name, columns))) => Relation { sql: name.clone(), columns: columns.clone() },
            (7, _) => self.reshaped_rows(),
            (9, _) => self.made_up_rows(),
            _ => {
                let table = if self.chance(8) { self.pick(&["t3", STORED]) } else { self.pick(&["t0", "t1", "t2"]) };
                return Relation { sql: format!("{table} {alias}"), columns: table_columns(&alias) };
            }
        };
        let columns = columns.into_iter().map(|(name, of)| (format!("{alias}.{name}"), of)).collect();
        Relation { sql: format!("{sql} {alias}"), columns }
    }

    fn made_up_rows(&mut self) -> Relation {
        let of = self.any_type();
        let sql = match self.pick(&["range", "explode", "values"]) {
            "range" => format!("(SELECT int(id) AS a, {} AS k FROM range(3))", self.literal(of)),
            "explode" => format!("(SELECT explode(l) AS a, {} AS k FROM t2)", self.leaf(of, &table_columns("t2"))),
            _ => {
                let mut row = || format!("({}, {})", self.literal(Type::Int), self.literal(of));
                format!("(SELECT * FROM VALUES {}, {} AS v(a, k))", row(), row())
            }
        };
        Relation { sql, columns: vec![("a".to_owned(), Type::Int), ("k".to_owned(), of)] }
    }

    pub fn subquery(&mut self, of: Type, outer: &Scope, subqueries: u8) -> String {
        let depth = self.pick(&[0, 0, 0, 0, 1]);
        let joins = self.pick(&[0, 0, 0, 0, 1]);
        let Relation { sql: source, columns: scope } = self.source(depth, joins);
        let condition = match self.chance(70) {
            true => self.link(outer, &scope, subqueries),
            false => self.value(Type::Boolean, &scope, 2, subqueries),
        };
        let rest = format!("FROM {source} WHERE {condition}");
        let negation = self.pick(&["", "NOT "]);
        let other = self.any_type();
        match self.pick(&["exists", "in", "first", "total"]) {
            "exists" | "first" if of == Type::Boolean => format!("({negation}EXISTS (SELECT 1 {rest}))"),
            "in" if of == Type::Boolean => {
                let value = self.value(other, outer, 1, 0);
                format!("({value} {negation}IN (SELECT {} {rest}))", self.value(other, &scope, 1, 0))
            }
            "first" => {
                format!("(SELECT {} {rest} ORDER BY 1{} LIMIT 1)", self.value(of, &scope, 1, 0), self.direction())
            }
            _ => format!("(SELECT {} {rest})", self.aggregate(of, &scope, "")),
        }
    }
}
