//! A pipeline that a program is declaring.

use inlet::pipeline::{Definition, Library};
use inlet::{Location, parse_name};
use inlet_error::{Error, Result};
use inlet_plan::{
    CreateDataset, CreateTable, CreateView, Expectation, Flow, IfExists, Name, Pairs, Statement, Step, Substitution,
    ViewBody,
};

/// What has been declared so far, in order.
#[derive(Clone, Default)]
pub(crate) struct Graph {
    pub catalog: Option<String>,
    pub schema: Option<String>,
    pub configuration: Pairs,
    /// Each file's name and text.
    pub scripts: Pairs,
    pub outputs: Vec<Declared<Output>>,
    pub flows: Vec<Declared<NamedFlow>>,
    /// The temporary views that stand for its datasets until it is whole.
    pub previews: Vec<Name>,
    /// The `USE` statements of its Python files.
    pub uses: Vec<Statement>,
}

/// Something, and the program's file and line that declare it.
pub(crate) type Declared<T> = (T, String, u64);

#[derive(Clone)]
pub(crate) enum Output {
    Table { table: Box<CreateTable>, is_streaming: bool, is_private: bool, expectations: Vec<Expectation> },
    TemporaryView(Name, Vec<Expectation>),
    Sink(Statement),
}

#[derive(Clone)]
pub(crate) struct NamedFlow {
    pub name: String,
    pub target: Name,
    pub settings: Pairs,
    pub flow: Flow,
}

impl Graph {
    /// Clients do not send a pipeline's name, so its storage stands for that.
    pub fn into_definition(self, storage: &str) -> Result<Definition> {
        let storage = Location::parse(storage)?;
        Ok(Definition {
            name: storage.to_string(),
            storage,
            catalog: self.catalog.clone(),
            schema: self.schema.clone(),
            configuration: self.configuration.clone(),
            libraries: self.into_libraries()?,
        })
    }

    pub fn into_libraries(mut self) -> Result<Vec<Library>> {
        let mut libraries: Vec<_> = self.scripts.into_iter().map(|(file, text)| Library::Sql { file, text }).collect();
        for (output, file, line) in self.outputs {
            let statements = output.into_statements(&mut self.flows)?;
            libraries.push(Library::Statements { file, line, statements });
        }
        for (flow, file, line) in self.flows {
            let name = parse_name(&flow.name)?.0.pop().unwrap_or_default();
            let create = Statement::CreateFlow { name, target: flow.target, flow: Box::new(flow.flow) };
            libraries.push(Library::Statements { file, line, statements: after(flow.settings, create) });
        }
        Ok(libraries)
    }
}

impl Output {
    /// A view takes its one query out of the `flows`.
    fn into_statements(self, flows: &mut Vec<Declared<NamedFlow>>) -> Result<Vec<Statement>> {
        let mut own_flow = |name: &Name| {
            let missing = || Error::request("PIPELINE_DATASET_WITHOUT_FLOW", format!("No flow feeds {name}."));
            let position = flows.iter().position(|(flow, ..)| flow.target == *name).ok_or_else(missing)?;
            Ok::<_, Error>(flows.remove(position).0)
        };
        Ok(match self {
            Self::Table { table, is_streaming, is_private, expectations } => {
                let own = (!is_streaming).then(|| own_flow(&table.name)).transpose()?;
                let (settings, flow) = own.map(|own| (own.settings, own.flow)).unzip();
                let create =
                    CreateDataset { is_streaming, is_private, table: *table, expectations, flow, sql: String::new() };
                after(settings.unwrap_or_default(), Statement::CreateDataset(Box::new(create)))
            }
            Self::TemporaryView(name, expectations) => {
                let own = own_flow(&name)?;
                let body = ViewBody::Frame(own.flow.query.then(Step::Expect(expectations)).into());
                let create = CreateView::new(name, true, IfExists::Fail, body);
                after(own.settings, Statement::CreateView(Box::new(create)))
            }
            Self::Sink(create) => vec![create],
        })
    }
}

fn after(settings: Pairs, statement: Statement) -> Vec<Statement> {
    let set = |(key, value)| Statement::Set { key, value: Substitution::text(value) };
    settings.into_iter().map(set).chain([statement]).collect()
}
