//! Random statements: queries, and changes to one table.

use crate::expressions::{Generator, Scope};
use crate::queries::table_columns;
use crate::tables::{COLUMNS, TARGET, Type};

pub struct Statement {
    pub sql: String,
    /// Whether the order of its rows counts.
    pub is_ordered: bool,
    /// Whether it changes the target table, whose rows are then its result.
    pub is_change: bool,
}

impl Statement {
    /// Only a query's own `ORDER BY` comes after its last closing bracket.
    pub fn of(sql: &str) -> Self {
        let is_change = ["DELETE", "UPDATE", "MERGE", "INSERT"].iter().any(|verb| sql.starts_with(verb));
        let is_ordered = !is_change && sql.rsplit(')').next().is_some_and(|end| end.contains("ORDER BY"));
        Self { sql: sql.to_owned(), is_ordered, is_change }
    }
}

impl Generator {
    pub fn statement(&mut self) -> Statement {
        self.cte = None;
        Statement::of(&if self.chance(2) {
            self.change()
        } else if self.chance(30) {
            self.conditions()
        } else {
            self.whole_query()
        })
    }

    fn whole_query(&mut self) -> String {
        let mut with = String::new();
        if self.chance(10) {
            let query = self.query(0, false);
            with = format!("WITH w AS ({}) ", query.sql);
            self.cte = Some(("w".to_owned(), query.columns));
        }
        let depth = self.pick(&[0, 0, 0, 0, 1, 1, 1, 1, 1, 2]);
        let is_ordered = self.chance(60);
        with + &self.query(depth, is_ordered).sql
    }

    /// Deep expressions over few columns, so that the simplifier has much to do.
    fn conditions(&mut self) -> String {
        let table = self.factor(0);
        let scope: Vec<_> = (0..3).map(|_| self.pick(&table.columns)).collect();
        let of = self.any_type();
        let value = self.value(of, &scope, 3, 0);
        let [selected, condition] = [(); 2].map(|()| self.value(Type::Boolean, &scope, 3, 0));
        let filter = if self.chance(60) { format!(" WHERE {condition}") } else { String::new() };
        format!("SELECT {value} AS a, {selected} AS b FROM {}{filter}", table.sql)
    }

    fn change(&mut self) -> String {
        let scope = table_columns("t");
        match self.pick(&["DELETE", "UPDATE", "MERGE", "INSERT"]) {
            "DELETE" => format!("DELETE FROM {TARGET} t WHERE {}", self.value(Type::Boolean, &scope, 3, 1)),
            "UPDATE" => {
                let condition = self.value(Type::Boolean, &scope, 2, 1);
                format!("UPDATE {TARGET} t SET {} WHERE {condition}", self.assignment(&scope, 1))
            }
            "MERGE" => self.merge(&scope),
            _ => {
                let source = self.factor(1);
                let values = [Type::Int, Type::Text].map(|of| self.value(of, &source.columns, 2, 1)).join(", ");
                format!("INSERT INTO {TARGET} (k, a, s) SELECT 9, {values} FROM {}", source.sql)
            }
        }
    }

    fn assignment(&mut self, scope: &Scope, subqueries: u8) -> String {
        let (column, of) = self.pick(&COLUMNS[1..]);
        format!("{column} = {}", self.value(of, scope, 2, subqueries))
    }

    /// The source has each key once, so that no row of the target matches twice.
    fn merge(&mut self, target: &Scope) -> String {
        let source = ["u.a", "u.b"].map(|name| (name.to_owned(), Type::Int));
        let both = [target, &source].concat();
        let on = self.value(Type::Boolean, &both, 1, 0);
        let mut sql = format!(
            "MERGE INTO {TARGET} t USING (SELECT a, max(b) AS b FROM t1 GROUP BY a) u ON t.a {} u.a AND ({on} OR t.f)",
            self.pick(&["=", "<=>"])
        );
        let clauses = [
            ("MATCHED", &both[..], format!("UPDATE SET {}", self.assignment(&both, 0))),
            ("MATCHED", &both, "DELETE".to_owned()),
            ("NOT MATCHED", &source, "INSERT (k, a, b) VALUES (9, u.a, u.b)".to_owned()),
            ("NOT MATCHED BY SOURCE", target, format!("UPDATE SET {}", self.assignment(target, 0))),
        ];
        let always = self.pick(&[0, 1, 2, 3]);
        for (position, (kind, scope, action)) in clauses.into_iter().enumerate() {
            if position == always || self.chance(50) {
                sql += &format!(" WHEN {kind} AND {} THEN {action}", self.value(Type::Boolean, scope, 2, 0));
            }
        }
        sql
    }
}
