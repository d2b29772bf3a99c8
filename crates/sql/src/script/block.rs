//! `BEGIN ... END`, and the statements that steer it. Only they are read here, since the others are parsed as they run.

use inlet_error::{Error, Result};
use inlet_plan::{Block, ScriptStep, SqlText};

use super::scanner::Scanner;
use crate::lexical::semicolon;

const MAX_DEPTH: usize = 64;

/// What a block may have in Databricks and not here, each with the way round it.
const REFUSED: [(&str, &str); 7] = [
    ("DECLARE EXIT HANDLER", "A condition handler, rather than a test with IF or a try_ function,"),
    ("DECLARE CONTINUE HANDLER", "A condition handler, rather than a test with IF or a try_ function,"),
    ("SIGNAL", "SIGNAL, rather than SELECT raise_error(...),"),
    ("RESIGNAL", "RESIGNAL"),
    ("GET DIAGNOSTICS", "GET DIAGNOSTICS"),
    ("OPEN", "A cursor, rather than FOR,"),
    ("FETCH", "A cursor, rather than FOR,"),
];

/// Whether `text` starts with a block. A `BEGIN` that starts a transaction is none.
pub(super) fn starts_block(text: &str) -> bool {
    let mut scanner = Scanner::new(text, (1, 1));
    scanner.label();
    scanner.take("BEGIN") && !scanner.take_symbol(';') && !scanner.take("TRANSACTION") && !scanner.take("WORK")
}

/// How far the block that some text starts with reaches.
pub(super) enum Length {
    Whole(usize),
    /// The text ends within it.
    CutShort,
    Faulty,
}

pub(super) fn length(text: &str) -> Length {
    let mut reader = Reader::new(text, (1, 1));
    match reader.step() {
        Ok(_) => Length::Whole(reader.scanner.offset()),
        Err(_) if reader.scanner.is_at_end() => Length::CutShort,
        Err(_) => Length::Faulty,
    }
}

pub(super) fn parse(text: &str, origin: (u64, u64)) -> Result<Block> {
    let mut reader = Reader::new(text, origin);
    let step = reader.step()?;
    if !reader.scanner.is_at_end() {
        return Err(reader.scanner.expected("the end of the statement"));
    }
    reader.refusal.map_or(Ok(Block { label: None, steps: vec![step] }), Err)
}

struct Reader<'a> {
    scanner: Scanner<'a>,
    /// The label of each enclosing block, and whether that is a loop.
    enclosing: Vec<(Option<String>, bool)>,
    /// The first thing that cannot run. Reading goes on, so that no statement of the block is taken for one after it.
    refusal: Option<Error>,
}

impl<'a> Reader<'a> {
    fn new(text: &'a str, origin: (u64, u64)) -> Self {
        Self { scanner: Scanner::new(text, origin), enclosing: Vec::new(), refusal: None }
    }

    fn refuse(&mut self, error: Error) {
        let (line, column) = self.scanner.place();
        self.refusal.get_or_insert(error.at(line, column));
    }

    fn step(&mut self) -> Result<ScriptStep> {
        let label = self.scanner.label();
        if self.scanner.take("BEGIN") {
            if !self.scanner.take("NOT ATOMIC") && self.scanner.take("ATOMIC") {
                self.refuse(Error::unsupported("BEGIN ATOMIC, rather than a commit for each statement,"));
            }
            let body = self.body(label, false, &["END"])?;
            self.end("END", &body).map(|()| ScriptStep::Block(body))
        } else if self.scanner.take("WHILE") {
            let while_true = Some(self.condition("DO")?);
            let body = self.body(label, true, &["END"])?;
            self.end("END WHILE", &body).map(|()| ScriptStep::Loop { while_true, body, until: None })
        } else if self.scanner.take("REPEAT") {
            let body = self.body(label, true, &["UNTIL"])?;
            let until = Some(self.scanner.expect("UNTIL").and_then(|()| self.value(&["END"]))?);
            self.end("END REPEAT", &body).map(|()| ScriptStep::Loop {
                while_true: None,
                body,
                until: until.map(query_for),
            })
        } else if self.scanner.take("LOOP") {
            let body = self.body(label, true, &["END"])?;
            self.end("END LOOP", &body).map(|()| ScriptStep::Loop { while_true: None, body, until: None })
        } else if self.scanner.take("FOR") {
            let name = self.scanner.name_before_as();
            let query = self.value(&["DO"])?;
            let body = self.scanner.expect("DO").and_then(|()| self.body(label, true, &["END"]))?;
            self.end("END FOR", &body).map(|()| ScriptStep::For { name, query, body })
        } else if label.is_some() {
            Err(self.scanner.expected("BEGIN or a loop after a label"))
        } else {
            self.unlabelled_step()
        }
    }

    fn unlabelled_step(&mut self) -> Result<ScriptStep> {
        if self.scanner.take("IF") {
            self.choice(None, "ELSEIF", "END IF")
        } else if self.scanner.take("CASE") {
            let operand = (!self.scanner.sees("WHEN")).then(|| self.value(&["WHEN"])).transpose()?;
            self.scanner.expect("WHEN").and_then(|()| self.choice(operand, "WHEN", "END CASE"))
        } else if self.scanner.take("LEAVE") {
            self.target(false).map(ScriptStep::Leave)
        } else if self.scanner.take("ITERATE") {
            self.target(true).map(ScriptStep::Iterate)
        } else {
            self.statement()
        }
    }

    /// Within a block, `SET` is `SET VAR`.
    fn statement(&mut self) -> Result<ScriptStep> {
        if let Some((words, what)) = REFUSED.iter().find(|(words, _)| self.scanner.sees(words)) {
            self.refuse(Error::unsupported(what));
            if words.ends_with("HANDLER") && self.scanner.until(&["BEGIN"]).is_some() {
                return self.step();
            }
        }
        let is_other =
            ["SET VAR", "SET VARIABLE", "SET CATALOG", "SET TIME ZONE"].iter().any(|words| self.scanner.sees(words));
        let is_assignment = !is_other && self.scanner.take("SET");
        let length =
            semicolon(self.scanner.rest()).ok_or_else(|| self.scanner.expected("a statement that ends in `;`"))?;
        let text = self.scanner.text(length);
        Ok(ScriptStep::Statement(if is_assignment { after("SET VAR ", text) } else { text }))
    }

    /// The branches of `IF` or `CASE`, from the first condition on. With an `operand`, each is a value for that.
    fn choice(&mut self, operand: Option<SqlText>, next_branch: &str, end: &str) -> Result<ScriptStep> {
        let mut branches = Vec::new();
        while branches.is_empty() || self.scanner.take(next_branch) {
            let mut condition = self.value(&["THEN"])?;
            if let Some(operand) = &operand {
                condition.text = format!("({}\n) = ({}\n)", condition.text, operand.text);
            }
            self.scanner.expect("THEN")?;
            branches.push((query_for(condition), self.body(None, false, &[next_branch, "ELSE", "END"])?.steps));
        }
        let otherwise = if self.scanner.take("ELSE") { self.body(None, false, &["END"])? } else { Block::default() };
        self.scanner.expect(end).map(|()| ScriptStep::Choice { branches, otherwise: otherwise.steps })
    }

    /// The steps up to one of these words.
    fn body(&mut self, label: Option<String>, is_loop: bool, ends: &[&str]) -> Result<Block> {
        if self.enclosing.len() >= MAX_DEPTH {
            let message = format!("Blocks are nested past the limit of {MAX_DEPTH} levels.");
            return Err(Error::request("EXCEED_LIMIT_LENGTH", message));
        }
        self.enclosing.push((label.clone(), is_loop));
        let mut steps = Vec::new();
        while !ends.iter().any(|word| self.scanner.sees(word)) {
            steps.push(self.step()?);
            if !self.scanner.take_symbol(';') && !self.scanner.sees("END") {
                return Err(self.scanner.expected("`;`"));
            }
        }
        self.enclosing.pop();
        Ok(Block { label, steps })
    }

    /// The words that end a block, and its label if that is repeated.
    fn end(&mut self, words: &str, block: &Block) -> Result<()> {
        self.scanner.expect(words)?;
        if let Some(label) = &block.label {
            self.scanner.take(label);
        }
        Ok(())
    }

    fn condition(&mut self, end: &str) -> Result<SqlText> {
        let value = self.value(&[end])?;
        self.scanner.expect(end).map(|()| query_for(value))
    }

    fn value(&mut self, ends: &[&str]) -> Result<SqlText> {
        self.scanner
            .until(ends)
            .ok_or_else(|| self.scanner.expected(&format!("a value and then {}", ends.join(" or "))))
    }

    /// The label after `LEAVE` or `ITERATE`.
    fn target(&mut self, needs_loop: bool) -> Result<String> {
        let name = self.scanner.word().ok_or_else(|| self.scanner.expected("a label"))?;
        if !self.enclosing.iter().any(|(label, is_loop)| label.as_ref() == Some(&name) && (*is_loop || !needs_loop)) {
            let kind = if needs_loop { "loop" } else { "block or loop" };
            self.refuse(Error::request(
                "INVALID_LABEL_USAGE",
                format!("No {kind} around this has the label `{name}`."),
            ));
        }
        Ok(name)
    }
}

fn query_for(value: SqlText) -> SqlText {
    after("SELECT ", value)
}

/// The text after a prefix, with its own part still in its place if there is room before that.
fn after(prefix: &str, SqlText { text, origin: (line, column) }: SqlText) -> SqlText {
    SqlText { text: format!("{prefix}{text}"), origin: (line, column.saturating_sub(prefix.len() as u64).max(1)) }
}
