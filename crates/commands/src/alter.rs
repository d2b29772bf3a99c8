//! `ALTER`, `COMMENT ON` and tags.

mod columns;
mod fields;
mod identity;
mod keys;
mod labels;
mod view;

use arrow::array::AsArray;
use arrow::datatypes::Int64Type;
use datafusion::functions_aggregate::count::count;
use datafusion::logical_expr::{LogicalPlan, LogicalPlanBuilder, lit};
use inlet_binder::{BindExt, Binder};
use inlet_catalog::{Relation, Securable, TableName};
use inlet_error::{Error, Result};
use inlet_plan::{Alter, Alteration, ColumnChange, Name, ObjectKind, Remark};
use inlet_session::{DatasetInfo, DatasetKind, Intent, NamedTable, Session};
use inlet_storage::Access;
use inlet_table::{Change, Commit, Definition, Table};
use inlet_values::same_name;
use serde_json::json;

pub use self::columns::holds_all_of;
use crate::create_table::{check_definition, check_no_credential, check_properties};
use crate::informational::{announce, check_parents, property};
use crate::{Command, CommandNode, Execution, Input, Located, OnConflict, TableWrite};

pub(super) async fn plan(session: &Session, alter: &Alter) -> Result<LogicalPlan> {
    let is_relation = matches!(alter.kind, ObjectKind::Table | ObjectKind::View);
    match &alter.change {
        Alteration::Tags { column, tags, must_be_new } => {
            labels::tags(session, alter, column.as_deref(), tags.clone(), *must_be_new).await
        }
        Alteration::Rename(to) if is_relation => rename(session, &alter.name, to).await,
        Alteration::Rename(_) => Err(Error::unsupported("Renaming anything but a table or view")),
        Alteration::Owner(owner) => labels::owner(session, alter, owner).await,
        _ if !is_relation => labels::of_namespace_or_volume(session, alter).await,
        change if let Some(entry) = view::find(session, &alter.name).await? => {
            view::alter(session, &alter.name, entry, change).await
        }
        Alteration::Query(_) => {
            let (name, _) = registered(session, &alter.name).await?;
            Err(Error::request("EXPECT_VIEW_NOT_TABLE", format!("{name} is a table, and this needs a view.")))
        }
        Alteration::SyncIdentity(column) => identity::plan(session, &alter.name, column).await,
        change => table(session, &alter.name, change).await,
    }
}

/// The name and entry of a table or view in a catalog.
async fn registered(session: &Session, name: &Name) -> Result<(TableName, Relation)> {
    let full_name = session.table_name(name)?;
    if session.table_path(name)?.is_some() || session.settings.temporary_view(name).is_some() {
        return Err(Error::unsupported(format!("This change to {name}, which is in no catalog,")));
    }
    match session.relation(&full_name).await? {
        Some(relation) => Ok((full_name, relation)),
        None => Err(session.not_found(&full_name).await),
    }
}

async fn rename(session: &Session, from: &Name, to: &Name) -> Result<LogicalPlan> {
    let (from, _) = registered(session, from).await?;
    let to = session.table_name_in(&from.namespace().into(), to)?;
    if to.catalog != from.catalog {
        return Err(Error::unsupported("Moving a table to another catalog"));
    }
    CommandNode::plan(session, Rename { from, to }, None)
}

struct Rename {
    from: TableName,
    to: TableName,
}

impl Command for Rename {
    fn details(&self) -> String {
        format!("{} to {}", self.from, self.to)
    }

    fn execute<'f>(&'f self, session: &'f Session, _: Option<Input>) -> Execution<'f> {
        Box::pin(async move {
            match session.catalog(&self.from.catalog)?.rename(&self.from, &self.to).await? {
                true => Ok(None),
                false => Err(Error::request("TABLE_OR_VIEW_ALREADY_EXISTS", format!("The name {} is taken.", self.to))),
            }
        })
    }
}

/// A table's definition while it is being changed.
struct Draft {
    definition: Definition,
    /// For each column that is not new, the position that it had.
    origins: Vec<Option<usize>>,
    /// The SQL of the conditions that the table's rows must be found to meet.
    conditions: Vec<String>,
}

async fn table(session: &Session, name: &Name, change: &Alteration) -> Result<LogicalPlan> {
    let target = session.open_table(name, Access::default(), Intent::Write).await?;
    let table = target.table.as_ref();
    let old = table.definition();
    if changes_columns(change)
        && DatasetInfo::of(old).is_some_and(|dataset| dataset.kind == DatasetKind::MaterializedView)
    {
        let message = format!("{target} is a materialized view, so its query gives its columns. Replace the query.");
        return Err(Error::request("EXPECT_TABLE_NOT_VIEW", message));
    }
    match change {
        Alteration::AddKey(key) => check_parents(session, name, std::slice::from_ref(key)).await?,
        Alteration::Remarks(remarks) => announce_changes(session, remarks),
        _ => {}
    }
    let mut draft =
        Draft { definition: old.clone(), origins: (0..old.columns.len()).map(Some).collect(), conditions: Vec::new() };
    let (operation, parameter) = draft.apply(table, change).await?;
    draft.definition = session.bind(|binder| check_definition(binder, draft.definition.clone())).await?;
    let violations = session.bind(|binder| violations(binder, session, table, &draft.conditions)).await?;
    let mut commit = session.new_commit(table, operation);
    commit.parameters.extend([parameter]);
    commit.reads_table = violations.is_some();
    let adds_check = matches!(change, Alteration::AddCheck(..));
    let reclusters = matches!(change, Alteration::ClusterBy(_));
    CommandNode::plan(session, AlterTable { target, draft, adds_check, reclusters, commit }, violations)
}

/// Its node's input, if it has one, counts the rows that fail the new constraints.
struct AlterTable {
    target: NamedTable,
    draft: Draft,
    adds_check: bool,
    reclusters: bool,
    commit: Commit,
}

impl Command for AlterTable {
    fn details(&self) -> String {
        format!("target={}, operation={}", self.target, self.commit.operation)
    }

    fn execute<'f>(&'f self, session: &'f Session, input: Option<Input>) -> Execution<'f> {
        Box::pin(async move {
            let definition = self.draft.definition.clone();
            let change = match self.reclusters {
                true => Change::Cluster(definition),
                false => Change::Alter { definition, origins: self.draft.origins.clone() },
            };
            let write = TableWrite::begin(session, self.target.table.as_ref(), &change, self.commit.clone()).await?;
            if let Some(violations) = input {
                self.check_rows(violations).await?;
            }
            write.commit(OnConflict::PassIfBlind).await?;
            self.move_tags(session).await.map(|()| None)
        })
    }
}

impl AlterTable {
    async fn check_rows(&self, violations: Input) -> Result<()> {
        let counts = violations.collect().await?;
        let rows: i64 = counts.iter().flat_map(|batch| batch.column(0).as_primitive::<Int64Type>().values()).sum();
        if rows == 0 {
            return Ok(());
        }
        let class =
            if self.adds_check { "DELTA_NEW_CHECK_CONSTRAINT_VIOLATION" } else { "DELTA_NEW_NOT_NULL_VIOLATION" };
        let conditions = self.draft.conditions.join(" AND ");
        Err(Error::data(
            class,
            format!("Rows of {} that do not meet ({conditions}): {rows}. Nothing was changed.", self.target),
        ))
    }

    /// Has each column's tags follow it to its new name, or go with it.
    async fn move_tags(&self, session: &Session) -> Result<()> {
        let Some((table, _)) = &self.target.entry else { return Ok(()) };
        let Draft { definition, origins, .. } = &self.draft;
        let securable = |column: &inlet_table::Column| Securable::Column(table.clone(), column.name.to_lowercase());
        for (position, old) in self.target.table.definition().columns.iter().enumerate() {
            let new = origins.iter().position(|origin| *origin == Some(position)).map(|at| &definition.columns[at]);
            if new.is_none_or(|new| new.name.to_lowercase() != old.name.to_lowercase()) {
                labels::move_tags(session, &securable(old), new.map(securable)).await?;
            }
        }
        Ok(())
    }
}

fn announce_changes(session: &Session, remarks: &[(Remark, Option<String>)]) {
    announce(session, remarks.iter().filter(|(_, text)| text.is_some()).map(|(remark, _)| remark));
}

/// The names of some columns or fields, as the history shows them.
fn dotted(names: impl Iterator<Item = Name>) -> String {
    json!(names.map(|name| name.0.join(".")).collect::<Vec<_>>()).to_string()
}

fn changes_columns(change: &Alteration) -> bool {
    match change {
        Alteration::AddColumns(_) | Alteration::DropColumns { .. } => true,
        Alteration::Columns(changes) => changes.iter().any(|(_, change)| !matches!(change, ColumnChange::Comment(_))),
        _ => false,
    }
}

/// The plan that counts the rows which fail any of the conditions, if there are conditions.
fn violations(
    binder: &mut Binder<'_>,
    session: &Session,
    table: &dyn Table,
    conditions: &[String],
) -> Result<Option<LogicalPlan>> {
    if conditions.is_empty() {
        return Ok(None);
    }
    let rows = Located::new(binder, table.provider(session.environment())?, Vec::new())?.rows;
    let columns: Vec<_> = rows.shown().cloned().collect();
    let condition = binder.stored_expr(&conditions.join(" AND "), &columns, "The constraint")?;
    let failing = LogicalPlanBuilder::new(rows.plan)
        .filter(binder.rules.condition(condition, "A constraint")?.expr.is_not_true())?;
    Ok(Some(failing.aggregate(Vec::<datafusion::logical_expr::Expr>::new(), [count(lit(1))])?.build()?))
}

impl Draft {
    /// Gives the operation's name in the history, and its parameter.
    async fn apply(
        &mut self,
        table: &dyn Table,
        change: &Alteration,
    ) -> Result<(&'static str, (&'static str, String))> {
        let Definition { checks, properties, comment, .. } = &mut self.definition;
        Ok(match change {
            Alteration::Comment(new) => {
                comment.clone_from(new);
                ("SET TBLPROPERTIES", ("properties", json!({ "comment": new }).to_string()))
            }
            Alteration::SetProperties(pairs) => {
                check_properties(pairs.iter().map(|(key, _)| key))?;
                check_no_credential(pairs)?;
                for (key, value) in pairs {
                    if key == "comment" {
                        *comment = Some(value.clone())
                    } else {
                        drop(properties.insert(key.clone(), value.clone()))
                    }
                }
                let shown = pairs.iter().map(|(key, value)| (key, inlet_secret::shown(key, value)));
                ("SET TBLPROPERTIES", ("properties", shown.collect::<serde_json::Value>().to_string()))
            }
            Alteration::UnsetProperties(keys) => {
                check_properties(keys)?;
                properties.retain(|key, _| !keys.contains(key));
                ("UNSET TBLPROPERTIES", ("properties", json!(keys).to_string()))
            }
            Alteration::AddCheck(name, _) if checks.iter().any(|(known, _)| same_name(known, name)) => {
                return Err(Error::request(
                    "DELTA_CONSTRAINT_ALREADY_EXISTS",
                    format!("The table already has a constraint {name}."),
                ));
            }
            Alteration::AddCheck(name, sql) => {
                checks.push((name.clone(), sql.clone()));
                self.conditions.push(sql.clone());
                ("ADD CONSTRAINT", ("name", name.clone()))
            }
            Alteration::AddKey(key) => {
                self.add_key(key)?;
                ("ADD CONSTRAINT", ("name", key.name.clone()))
            }
            Alteration::DropConstraint { name, if_exists } => {
                let is_check = checks.extract_if(.., |(known, _)| same_name(known, name)).count() > 0;
                self.drop_key(|key| same_name(&key.name, name), &format!("constraint {name}"), is_check || *if_exists)?;
                ("DROP CONSTRAINT", ("name", name.clone()))
            }
            Alteration::DropKey { columns, if_exists } => {
                ("DROP CONSTRAINT", ("name", self.drop_key_of(columns, *if_exists)?))
            }
            Alteration::Remarks(remarks) => {
                ("SET TBLPROPERTIES", ("properties", self.set_remarks(remarks).to_string()))
            }
            Alteration::DropBloomFilters => {
                ("SET TBLPROPERTIES", ("properties", self.drop_bloom_filters().to_string()))
            }
            Alteration::ClusterBy(columns) => {
                properties.retain(|key, _| *key != property(&Remark::AutoClustering) && key != "clusterByAuto");
                self.definition.clustered_by.clone_from(columns);
                ("CLUSTER BY", ("newClusteringColumns", columns.join(",")))
            }
            Alteration::AddColumns(columns) => {
                columns.iter().try_for_each(|column| self.add(column))?;
                let names =
                    columns.iter().map(|new| Name([&new.within[..], std::slice::from_ref(&new.column.name)].concat()));
                ("ADD COLUMNS", ("columns", dotted(names)))
            }
            Alteration::DropColumns { names, if_exists } => {
                let clustering = table.detail().await?.clustering_columns;
                names.iter().try_for_each(|name| self.remove(name, *if_exists, &clustering))?;
                ("DROP COLUMNS", ("columns", dotted(names.iter().cloned())))
            }
            Alteration::Columns(changes) => {
                changes.iter().try_for_each(|(name, change)| self.change(name, change))?;
                let renames = matches!(changes[..], [(_, ColumnChange::Rename(_))]);
                let names = dotted(changes.iter().map(|(name, _)| name.clone()));
                (if renames { "RENAME COLUMN" } else { "CHANGE COLUMN" }, ("columns", names))
            }
            Alteration::SyncIdentity(_)
            | Alteration::Rename(_)
            | Alteration::Tags { .. }
            | Alteration::Owner(_)
            | Alteration::Query(_) => {
                return Err(Error::internal("a change that is not of a definition"));
            }
        })
    }
}
