//! A column's type, whose fields may have clauses of their own.

use inlet_plan::{DataType, FieldClauses};
use sqlparser::tokenizer::Token;

use super::cursor::{Cursor, Parsed};
use crate::tokens::is_word;
use crate::translate::inner_type;

#[derive(Default)]
struct TypeReader {
    /// The way from the column to the part that is being read.
    path: Vec<String>,
    clauses: Vec<FieldClauses>,
    /// Whether the last token was `>>`, and only its first half has been used.
    has_half_bracket: bool,
}

pub(super) fn parse(cursor: &mut Cursor) -> Parsed<(DataType, Vec<FieldClauses>)> {
    let mut reader = TypeReader::default();
    let data_type = reader.whole(cursor)?;
    if reader.has_half_bracket {
        cursor.parser.prev_token();
        return cursor.expected(">");
    }
    Ok((data_type, reader.clauses))
}

fn opens(cursor: &mut Cursor, word: &str) -> bool {
    is_word(cursor.token(0), word)
        && cursor.token(1).token == Token::Lt
        && cursor.take(word)
        && cursor.parser.consume_token(&Token::Lt)
}

impl TypeReader {
    fn whole(&mut self, cursor: &mut Cursor) -> Parsed<DataType> {
        let data_type = if opens(cursor, "ARRAY") {
            DataType::Array(Box::new(self.part(cursor, "element")?))
        } else if opens(cursor, "MAP") {
            let key = self.part(cursor, "key")?;
            if !self.takes_comma(cursor) {
                return cursor.expected("a comma");
            }
            DataType::Map(Box::new(key), Box::new(self.part(cursor, "value")?))
        } else if opens(cursor, "STRUCT") {
            let mut fields = vec![self.field(cursor)?];
            while self.takes_comma(cursor) {
                fields.push(self.field(cursor)?);
            }
            DataType::Struct(fields)
        } else {
            return self.simple(cursor);
        };
        self.close(cursor).map(|()| data_type)
    }

    fn simple(&self, cursor: &mut Cursor) -> Parsed<DataType> {
        let data_type =
            if self.path.is_empty() { cursor.data_type()? } else { inner_type(&cursor.parser.parse_data_type()?)? };
        super::table::binary_collation(cursor, "COLLATE").map(|_| data_type)
    }

    fn part(&mut self, cursor: &mut Cursor, name: &str) -> Parsed<DataType> {
        self.path.push(name.to_owned());
        let data_type = cursor.nested(|cursor| self.whole(cursor));
        self.path.pop();
        data_type
    }

    fn field(&mut self, cursor: &mut Cursor) -> Parsed<(String, DataType)> {
        let name = cursor.identifier()?;
        let _ = cursor.parser.consume_token(&Token::Colon);
        let data_type = self.part(cursor, &name)?;
        let is_required = !self.has_half_bracket && cursor.take("NOT NULL");
        let comment = (!self.has_half_bracket && cursor.take("COMMENT")).then(|| cursor.string()).transpose()?;
        if is_required || comment.is_some() {
            let path = [&self.path[..], std::slice::from_ref(&name)].concat();
            self.clauses.push(FieldClauses { path, is_required, comment });
        }
        Ok((name, data_type))
    }

    fn takes_comma(&self, cursor: &mut Cursor) -> bool {
        !self.has_half_bracket && cursor.parser.consume_token(&Token::Comma)
    }

    fn close(&mut self, cursor: &mut Cursor) -> Parsed<()> {
        if std::mem::take(&mut self.has_half_bracket) || cursor.parser.consume_token(&Token::Gt) {
            return Ok(());
        }
        self.has_half_bracket = cursor.parser.consume_token(&Token::ShiftRight);
        if self.has_half_bracket { Ok(()) } else { cursor.expected(">") }
    }
}
