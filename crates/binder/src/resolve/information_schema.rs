//! `information_schema`. A view is filled when it is scanned, and opens only what the query's filters leave.

mod layout;

use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use async_trait::async_trait;
use datafusion::catalog::TableProvider;
use datafusion::logical_expr::{BinaryExpr, Expr, Operator, TableProviderFilterPushDown, TableType};
use datafusion::physical_plan::ExecutionPlan;
use inlet_catalog::{Namespace, Relation, Securable, TableName};
use inlet_error::{Error, Kind, Notice, Result, suggestion};
use inlet_plan::Name;
use inlet_session::{Intent, Session, files_definition};
use inlet_storage::Access;
use inlet_table::{Column, Definition};
use serde_json::{Value, json};

use self::layout::{VIEWS, View};
use crate::{BindExt, rows};

const SCHEMA: &str = "information_schema";
/// The catalog whose views cover all the others.
const SYSTEM: &str = "system";

struct Provider {
    session: Session,
    catalog: String,
    view: View,
    schema: SchemaRef,
}

/// The view that a name stands for, if it is in an `information_schema`.
pub(super) async fn find(session: &Session, name: &TableName) -> Result<Option<Arc<dyn TableProvider>>> {
    if name.schema != SCHEMA {
        return Ok(None);
    } else if name.catalog != SYSTEM {
        session.require(&Namespace::Catalog(name.catalog.clone())).await?;
    }
    let unknown = || {
        Error::request(
            "TABLE_OR_VIEW_NOT_FOUND",
            format!("There is no view {name}.{}", suggestion(&name.table, VIEWS.iter().map(|(name, _)| name))),
        )
    };
    let view = VIEWS.iter().find(|(known, _)| *known == name.table).ok_or_else(unknown)?.1;
    Ok(Some(Arc::new(Provider {
        session: session.clone(),
        catalog: name.catalog.clone(),
        view,
        schema: view.schema(),
    })))
}

/// The names that a query's filters insist on: of the catalog, the schema and the table.
struct Wanted<'a>(&'a [Expr]);

impl Wanted<'_> {
    fn allows(&self, level: usize, name: &str) -> bool {
        const COLUMNS: [[&str; 2]; 3] =
            [["table_catalog", "catalog_name"], ["table_schema", "schema_name"], ["table_name", "table_name"]];
        self.0.iter().all(|filter| match filter {
            Expr::BinaryExpr(BinaryExpr { left, op: Operator::Eq, right })
                if left.try_as_col().is_some_and(|column| COLUMNS[level].contains(&column.name.as_str())) =>
            {
                right.as_literal().and_then(|value| value.try_as_str()?).is_none_or(|wanted| wanted == name)
            }
            _ => true,
        })
    }
}

impl Provider {
    async fn names(&self, within: Option<&Namespace>, level: usize, wanted: &Wanted<'_>) -> Result<Vec<String>> {
        let mut names = self.session.list(within).await?;
        names.retain(|name| wanted.allows(level, name));
        Ok(names)
    }

    async fn rows(&self, wanted: &Wanted<'_>) -> Result<Vec<Value>> {
        let mut rows = Vec::new();
        for catalog in self
            .names(None, 0, wanted)
            .await?
            .into_iter()
            .filter(|name| self.catalog == SYSTEM || *name == self.catalog)
        {
            let namespace = Namespace::Catalog(catalog.clone());
            if matches!(self.view, View::Catalogs | View::CatalogTags) {
                rows.extend(self.of_namespace(namespace).await?);
                continue;
            }
            for schema in self.names(Some(&namespace), 1, wanted).await? {
                rows.extend(self.of_schema(&catalog, &schema, wanted).await?);
            }
        }
        Ok(rows)
    }

    async fn of_namespace(&self, namespace: Namespace) -> Result<Vec<Value>> {
        if matches!(self.view, View::CatalogTags | View::SchemaTags) {
            return self.tags(Securable::Namespace(namespace), None).await;
        }
        let entry = self.session.catalog(namespace.catalog())?.namespace(&namespace).await?;
        let object = Securable::Namespace(namespace);
        Ok(Vec::from_iter(entry.map(|entry| json!({ "catalog_name": object.catalog(), "schema_name": object.parts().get(1), "comment": entry.comment }))))
    }

    async fn of_schema(&self, catalog: &str, schema: &str, wanted: &Wanted<'_>) -> Result<Vec<Value>> {
        let namespace = Namespace::Schema(catalog.to_owned(), schema.to_owned());
        let mut rows = Vec::new();
        let names = match self.view {
            View::Schemata | View::SchemaTags => return self.of_namespace(namespace).await,
            View::VolumeTags => self.session.catalog(catalog)?.list_volumes(catalog, schema).await?,
            _ => self.names(Some(&namespace), 2, wanted).await?,
        };
        for table in names {
            let name = TableName { catalog: catalog.to_owned(), schema: schema.to_owned(), table };
            match self.of_object(&name).await {
                Ok(more) => rows.extend(more),
                Err(error) if error.kind() == Kind::Transient => return Err(error),
                Err(error) => self
                    .session
                    .observer
                    .notice(Notice::new("TABLE_NOT_DESCRIBED", format!("{name} is left out. {}", error.message()))),
            }
        }
        Ok(rows)
    }

    async fn of_object(&self, name: &TableName) -> Result<Vec<Value>> {
        let relation = match self.view {
            View::VolumeTags => return self.tags(Securable::Volume(name.clone()), None).await,
            View::TableTags => return self.tags(Securable::Table(name.clone()), None).await,
            _ => self.session.relation(name).await?,
        };
        let Some(relation) = relation else { return Ok(Vec::new()) };
        let definition = match &relation {
            Relation::Table(_) if self.view == View::Views => return Ok(Vec::new()),
            Relation::Table(entry) if let Some(files) = &entry.files => files_definition(files)?,
            Relation::Table(entry) => self
                .session
                .table_of(name, entry.clone(), Access::default(), Intent::Read)
                .await?
                .table
                .definition()
                .clone(),
            Relation::View(view) if matches!(self.view, View::Tables | View::Views) => {
                Definition { comment: view.comment.clone(), ..Definition::default() }
            }
            Relation::View(_) => {
                let bound =
                    self.session.bind(|binder| binder.named(&Name(name.parts().map(str::to_owned).into()))).await?;
                Definition {
                    columns: bound
                        .shown()
                        .map(|column| Column::new(&column.name, column.value.data_type.clone()))
                        .collect(),
                    ..Definition::default()
                }
            }
        };
        let mut rows = Vec::new();
        match self.view {
            View::Columns => rows.extend((0..definition.columns.len()).map(|at| layout::column(name, &definition, at))),
            View::ColumnTags => {
                for column in &definition.columns {
                    rows.extend(
                        self.tags(Securable::Column(name.clone(), column.name.to_lowercase()), Some(&column.name))
                            .await?,
                    );
                }
            }
            _ => rows.push(layout::table(name, &relation, &definition)),
        }
        Ok(rows)
    }

    /// `column` is the name of a column as it is spelt.
    async fn tags(&self, object: Securable, column: Option<&str>) -> Result<Vec<Value>> {
        let tags = self.session.catalog(object.catalog())?.tags(&object).await?;
        let names = object.parts();
        Ok(tags
            .iter()
            .map(|(key, value)| names.iter().take(3).copied().chain(column).chain([key.as_str(), value]).collect())
            .collect())
    }
}

impl std::fmt::Debug for Provider {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}.{SCHEMA}", self.catalog)
    }
}

#[async_trait]
impl TableProvider for Provider {
    fn schema(&self) -> SchemaRef {
        Arc::clone(&self.schema)
    }

    fn table_type(&self) -> TableType {
        TableType::View
    }

    fn supports_filters_pushdown(
        &self,
        filters: &[&Expr],
    ) -> datafusion::common::Result<Vec<TableProviderFilterPushDown>> {
        Ok(vec![TableProviderFilterPushDown::Inexact; filters.len()])
    }

    async fn scan(
        &self,
        session: &dyn datafusion::catalog::Session,
        projection: Option<&Vec<usize>>,
        filters: &[Expr],
        _: Option<usize>,
    ) -> datafusion::common::Result<Arc<dyn ExecutionPlan>> {
        rows::table(rows::batch(&self.schema, self.rows(&Wanted(filters)).await?)?)?
            .scan(session, projection, &[], None)
            .await
    }
}
