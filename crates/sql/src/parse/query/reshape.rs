//! `PIVOT`, `UNPIVOT` and `TABLESAMPLE`.

use std::sync::Arc;

use inlet_error::Error;
use inlet_plan::{Expr, Limit, Pivot, Relation, SelectItem, Step, Unpivot};
use sqlparser::parser::Parser;
use sqlparser::tokenizer::Token;

use crate::parse::cursor::{Cursor, Parsed};

impl Cursor {
    /// The rows after the `PIVOT` or `UNPIVOT` that comes next.
    pub(super) fn reshaped(&mut self, rows: Relation) -> Parsed<Relation> {
        let step = if self.take("PIVOT") {
            Step::Pivot(self.in_brackets(Self::pivot)?)
        } else {
            self.expect("UNPIVOT")?;
            let keeps_nulls = !self.take("EXCLUDE NULLS") && self.take("INCLUDE NULLS");
            Step::Unpivot(self.in_brackets(|cursor| cursor.unpivot(keeps_nulls))?)
        };
        self.aliased(rows.then(step))
    }

    fn pivot(&mut self) -> Parsed<Pivot> {
        let aggregates = self.separated(Self::select_item)?;
        self.expect("FOR")?;
        let column = match self.sees(&Token::LParen) {
            true => self.translated(Parser::parse_prefix, |translator, columns| translator.expr(columns))?,
            false => Expr::column(self.name()?),
        };
        self.expect("IN")?;
        let values = self.bracketed(|cursor| Ok((cursor.expression()?, cursor.alias()?)))?;
        Ok(Pivot { keys: None, column, values, aggregates })
    }

    fn unpivot(&mut self, keeps_nulls: bool) -> Parsed<Unpivot> {
        let value_columns = self.one_or_bracketed(Self::identifier)?;
        self.expect("FOR")?;
        let name_column = self.identifier()?;
        self.expect("IN")?;
        let groups = self.bracketed(|cursor| Ok((cursor.one_or_bracketed(Self::column)?, cursor.alias()?)))?;
        let (values, labels): (Vec<_>, Vec<_>) = groups.into_iter().unzip();
        if values.iter().any(|columns| columns.len() != value_columns.len()) {
            let message = format!("Each item after IN must have {} columns, as before FOR.", value_columns.len());
            return Err(Error::request("UNPIVOT_VALUE_SIZE_MISMATCH", message).into());
        }
        Ok(Unpivot { ids: None, values: Some(values.concat()), labels, name_column, value_columns, keeps_nulls })
    }

    fn column(&mut self) -> Parsed<SelectItem> {
        let name = self.name()?;
        Ok(SelectItem::Unaliased { name: name.0.last().cloned().unwrap_or_default(), expr: Expr::column(name) })
    }

    fn one_or_bracketed<T>(&mut self, item: fn(&mut Self) -> Parsed<T>) -> Parsed<Vec<T>> {
        if self.sees(&Token::LParen) { self.bracketed(item) } else { Ok(vec![item(self)?]) }
    }

    /// The rows after a `TABLESAMPLE`, if one comes next.
    pub(super) fn sampled(&mut self, rows: Relation) -> Parsed<Relation> {
        if !self.take("TABLESAMPLE") {
            return Ok(rows);
        }
        let size = self.in_brackets(Self::sample_size)?;
        let seed = self.take("REPEATABLE").then(|| self.in_brackets(|cursor| cursor.number("a seed"))).transpose()?;
        Ok(match (size, seed) {
            (SampleSize::Rows(count), _) => {
                Relation::Limit(Box::new(Limit { input: Arc::new(rows), limit: Some(count), offset: None }))
            }
            (SampleSize::Share(share), Some(seed)) => rows.then(Step::Sample { range: 0.0..share, seed }),
            (SampleSize::Share(share), None) => {
                rows.filter(Expr::call("<", vec![Expr::call("rand", Vec::new()), Expr::number(format!("{share}D"))]))
            }
        })
    }

    fn sample_size(&mut self) -> Parsed<SampleSize> {
        let share = if self.take("BUCKET") {
            let buckets: f64 = self.number("a number of buckets")?;
            self.expect("OUT OF")?;
            buckets / self.number::<f64>("a number of buckets")?
        } else if crate::tokens::is_word(self.token(1), "PERCENT") {
            let percent: f64 = self.number("a percentage")?;
            self.expect("PERCENT").map(|()| percent / 100.0)?
        } else {
            let count = self.expression()?;
            return self.expect("ROWS").map(|()| SampleSize::Rows(count));
        };
        match share {
            0.0..=1.0 => Ok(SampleSize::Share(share)),
            _ => Err(Error::request("INVALID_FRACTION", "A sample is between 0 and 100 percent of the rows.").into()),
        }
    }
}

enum SampleSize {
    /// From 0 to 1.
    Share(f64),
    Rows(Expr),
}
