//! Random expressions. Each is valid, cannot fail, and has one right value.

use crate::tables::Type;

/// The values that an expression may name.
pub type Scope = [(String, Type)];

/// In a form, `S` stands for a value of the form's own type, `O` for one of another type that is the same throughout,
/// and `L` for a literal of that type. The other capitals stand for the types in [`Generator::fill`].
const OF_ANY_TYPE: &[&str] = &[
    "coalesce(S, S)",
    "nullif(S, S)",
    "CASE WHEN P THEN S ELSE S END",
    "CASE WHEN P THEN S END",
    "CASE O WHEN O THEN S WHEN O THEN S END",
    "CASE WHEN P THEN S WHEN P THEN S ELSE S END",
    "greatest(S, S)",
    "least(S, S)",
];
const CONDITIONS: &[&str] = &[
    "(S AND S)",
    "(S AND S)",
    "(S AND S)",
    "(S OR S)",
    "(S OR S)",
    "(S OR S)",
    "(NOT S)",
    "(O = O)",
    "(O = O)",
    "(O = L)",
    "(O = L)",
    "(O < O)",
    "(O > L)",
    "(O >= O)",
    "(O <> O)",
    "(O IS NULL)",
    "(O IS NULL)",
    "(O IS NOT NULL)",
    "(O <=> O)",
    "(O IS DISTINCT FROM O)",
    "(O IN (L, L, L, L))",
    "(O NOT IN (L, O))",
    "(O IN (L, O, L, O))",
    "(O BETWEEN O AND O)",
    "(S IS TRUE)",
    "(S IS NOT FALSE)",
    "(T LIKE 'a%')",
    "(T LIKE ANY ('a%', '%b'))",
    "(T RLIKE '^(?!a)')",
    "((I, O) IN ((1, L), (2, L)))",
    "(I <= M)",
    "exists(A, e -> e = 1)",
];

fn forms(of: Type) -> &'static [&'static str] {
    match of {
        Type::Int => &[
            "(S + S)",
            "(S - S)",
            "(S * 0)",
            "(S % 2)",
            "(- S)",
            "abs(S)",
            "length(T)",
            "int(P)",
            "(R).p",
            "get(A, 0)",
            "halved(S)",
            "decode(O, L, S, S)",
        ],
        Type::Text => &["(S || S)", "upper(S)", "substr(S, 1, 1)", "string(I)", "(R).q"],
        Type::Boolean => CONDITIONS,
        Type::Decimal => &["CAST(S + S AS DECIMAL(9, 2))", "abs(S)", "CAST(I AS DECIMAL(9, 2))"],
        Type::Double => &["(S + S)", "double(I)"],
        Type::Date => &["date_add(S, 1)"],
        Type::Array => &["array(I, I)", "filter(S, e -> e > 1)", "transform(S, e -> e + 1)"],
        Type::Struct => &["named_struct('p', I, 'q', T)"],
    }
}

pub struct Generator {
    random: fastrand::Rng,
    names: usize,
    /// The name and columns of the statement's CTE.
    pub cte: Option<(String, Vec<(String, Type)>)>,
}

impl Generator {
    pub fn new(seed: u64) -> Self {
        Self { random: fastrand::Rng::with_seed(seed), names: 0, cte: None }
    }

    pub fn chance(&mut self, percent: u8) -> bool {
        self.random.u8(..100) < percent
    }

    pub fn pick<T: Clone>(&mut self, choices: &[T]) -> T {
        choices[self.random.usize(..choices.len())].clone()
    }

    pub fn shuffled<T>(&mut self, mut items: Vec<T>) -> Vec<T> {
        self.random.shuffle(&mut items);
        items
    }

    pub fn name(&mut self, prefix: &str) -> String {
        self.names = self.names % 999 + 1;
        format!("{prefix}{}", self.names)
    }

    pub fn any_type(&mut self) -> Type {
        use Type::{Array, Boolean, Date, Decimal, Double, Int, Struct, Text};
        self.pick(&[Int, Int, Int, Int, Int, Int, Text, Text, Boolean, Decimal, Double, Date, Array, Struct])
    }

    pub fn literal(&mut self, of: Type) -> String {
        if self.chance(10) { format!("CAST(NULL AS {})", of.sql()) } else { self.pick(of.values()).to_owned() }
    }

    pub fn leaf(&mut self, of: Type, scope: &Scope) -> String {
        let columns: Vec<_> = scope.iter().filter(|(_, own)| *own == of).collect();
        if columns.is_empty() || self.chance(15) { self.literal(of) } else { self.pick(&columns).0.clone() }
    }

    /// `subqueries` is how many levels of them it may hold.
    pub fn value(&mut self, of: Type, scope: &Scope, depth: u8, subqueries: u8) -> String {
        if depth == 0 || self.chance(if of == Type::Boolean { 10 } else { 55 }) {
            return self.leaf(of, scope);
        } else if subqueries > 0 && self.chance(35) {
            return self.subquery(of, scope, subqueries - 1);
        }
        let is_general = self.chance(if of == Type::Boolean { 10 } else { 50 });
        let form = self.pick(if is_general { OF_ANY_TYPE } else { forms(of) });
        self.fill(form, of, &mut |generator, part| generator.value(part, scope, depth - 1, subqueries))
    }

    fn fill(&mut self, form: &str, own: Type, value: &mut dyn FnMut(&mut Self, Type) -> String) -> String {
        let other = self.any_type();
        let mut filled = String::new();
        for piece in form.split_inclusive(|c: char| !c.is_ascii_alphabetic()) {
            let word = piece.trim_end_matches(|c: char| !c.is_ascii_alphabetic());
            filled += &match word {
                "L" => self.literal(other),
                "S" => value(self, own),
                "O" => value(self, other),
                "P" => value(self, Type::Boolean),
                "I" => value(self, Type::Int),
                "T" => value(self, Type::Text),
                "M" => value(self, Type::Decimal),
                "A" => value(self, Type::Array),
                "R" => value(self, Type::Struct),
                _ => word.to_owned(),
            };
            filled += &piece[word.len()..];
        }
        filled
    }

    /// A condition between two sets of columns.
    pub fn link(&mut self, left: &Scope, right: &Scope, subqueries: u8) -> String {
        let of = if self.chance(60) { Type::Int } else { self.pick(left).1 };
        let operator = self.pick(&["=", "=", "=", "=", "=", "=", "<", ">=", "<>", "<=>"]);
        let depth = self.pick(&[0, 0, 1]);
        let link = format!("{} {operator} {}", self.value(of, left, depth, 0), self.value(of, right, depth, 0));
        if self.chance(55) {
            return link;
        }
        let both = [left, right].concat();
        let scope = self.pick(&[left, right, &both]);
        format!("{link} {} {}", self.pick(&["AND", "AND", "OR"]), self.value(Type::Boolean, scope, 2, subqueries))
    }

    /// An aggregate, which `over` may make a window function.
    pub fn aggregate(&mut self, of: Type, scope: &Scope, over: &str) -> String {
        let own: &[&str] = match of {
            Type::Int => &["count(O)", "count(*)", "int(sum(S))", "int(sum(S))", "int(count(DISTINCT O))"],
            Type::Boolean => &["bool_and(S)", "bool_or(S)"],
            Type::Double => &["sum(S)"],
            Type::Array => &["sort_array(collect_list(I))", "sort_array(collect_set(I))"],
            _ => &[],
        };
        let form = self.pick(&[own, &["min(S)", "max(S)"]].concat());
        let is_possible = over.is_empty() || !(form.contains("DISTINCT") || matches!(of, Type::Array | Type::Struct));
        if !is_possible {
            return self.leaf(of, scope);
        }
        let call = form.trim_end_matches(')');
        let filter = match over.is_empty() && self.chance(15) {
            true => format!(" FILTER (WHERE {})", self.value(Type::Boolean, scope, 1, 0)),
            false => String::new(),
        };
        let start = self.fill(call, of, &mut |generator, part| generator.value(part, scope, 1, 0));
        let whole = format!("{start}){filter}{over}{}", &form[call.len() + 1..]);
        if form.starts_with("count") { format!("int({whole})") } else { whole }
    }

    pub fn direction(&mut self) -> &'static str {
        self.pick(&["", " DESC", " NULLS LAST", " DESC NULLS FIRST"])
    }

    /// One that `counts_rows` is ordered by every column, so that only equal rows tie.
    pub fn window(&mut self, of: Type, scope: &Scope, counts_rows: bool) -> String {
        let keys: Vec<_> = (0..self.pick(&[0, 1, 1, 2])).map(|_| self.pick(scope).0).collect();
        let partition = if keys.is_empty() { String::new() } else { format!("PARTITION BY {} ", keys.join(", ")) };
        let (key, key_type) = self.pick(scope);
        let mut order = format!("ORDER BY {key}{}", self.direction());
        let bounds =
            ["UNBOUNDED PRECEDING", "2 PRECEDING", "1 PRECEDING", "CURRENT ROW", "1 FOLLOWING", "UNBOUNDED FOLLOWING"];
        let start = self.pick(&[0, 0, 1, 2, 3, 4]);
        let between = format!("BETWEEN {} AND {}", bounds[start], self.pick(&bounds[start.max(1)..]));
        if counts_rows {
            order.extend(scope.iter().map(|(column, _)| format!(", {column}{}", self.direction())));
            let value = self.value(of, scope, 1, 0);
            let nulls = self.pick(&["", "", " IGNORE NULLS"]);
            return match self.pick(&["lag", "lead", "first_value", "last_value", "number", "number", "total"]) {
                "number" if of == Type::Int => {
                    format!("{} OVER ({partition}{order})", self.pick(&["row_number()", "ntile(3)"]))
                }
                name @ ("lag" | "lead") => {
                    format!("{name}({value}, {}){nulls} OVER ({partition}{order})", self.pick(&[1, 2]))
                }
                name @ ("first_value" | "last_value") => {
                    format!("{name}({value}){nulls} OVER ({partition}{order} ROWS {between})")
                }
                _ => self.aggregate(of, scope, &format!(" OVER ({partition}{order} ROWS {between})")),
            };
        }
        match self.pick(&["rank", "whole", "running", "range"]) {
            "rank" if of == Type::Int => format!("{}() OVER ({partition}{order})", self.pick(&["rank", "dense_rank"])),
            "whole" => self.aggregate(of, scope, &format!(" OVER ({partition})")),
            "range" if key_type == Type::Int => {
                self.aggregate(of, scope, &format!(" OVER ({partition}{order} RANGE {between})"))
            }
            _ => self.aggregate(of, scope, &format!(" OVER ({partition}{order})")),
        }
    }
}
