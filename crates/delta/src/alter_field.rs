//! Changes the type of a column, and the fields within it.

use arrow::datatypes::{DataType as Arrow, Fields};
use delta_kernel::schema::{DataType, MetadataValue, StructField, StructType};
use inlet_error::{Error, Result};
use inlet_table::origin_of;
use inlet_values::map_parts;
use serde_json::{Value, json};

use crate::schema::{self, Names};
use crate::state::{MAPPING_MODE, State};

const TYPE_CHANGES: &str = "delta.typeChanges";

impl State {
    /// `kept` has the old and new name of each of `count` columns or fields that stays.
    pub fn check_may_rename(&self, kept: Vec<(&str, &str)>, count: usize) -> Result<()> {
        if self.names() != Names::Logical || kept.len() == count && kept.iter().all(|(old, new)| old == new) {
            return Ok(());
        }
        let message = format!(
            "Renaming or dropping a column needs column mapping. First SET TBLPROPERTIES ('{MAPPING_MODE}' = 'name')."
        );
        Err(Error::request("DELTA_UNSUPPORTED_RENAME_COLUMN", message))
    }

    /// The `wanted` type is known to hold every value of the field's.
    pub fn change_type(&self, field: &mut StructField, wanted: &Arrow) -> Result<()> {
        let mut widenings = Vec::new();
        self.change_part(&mut field.data_type, wanted, &[field.name.as_str()], &mut widenings)?;
        if !widenings.is_empty() {
            let earlier = json!(field.metadata.get(TYPE_CHANGES)).as_array().cloned().unwrap_or_default();
            field.metadata.insert(TYPE_CHANGES.to_owned(), MetadataValue::Other([earlier, widenings].concat().into()));
        }
        Ok(())
    }

    /// `path` is a field's name, and then the way through its arrays and maps.
    fn change_part(
        &self,
        part: &mut DataType,
        wanted: &Arrow,
        path: &[&str],
        widenings: &mut Vec<Value>,
    ) -> Result<()> {
        let old = schema::arrow_type(part, Names::Logical, false)?;
        let within = |name| [path, &[name]].concat();
        match (&mut *part, wanted) {
            _ if old == *wanted => {}
            (DataType::Struct(fields), Arrow::Struct(wanted)) => **fields = self.changed_struct(fields, wanted)?,
            (DataType::Array(array), Arrow::List(element)) => {
                self.change_part(&mut array.element_type, element.data_type(), &within("element"), widenings)?;
            }
            (DataType::Map(map), _) if let Some((key, value)) = map_parts(wanted) => {
                self.change_part(&mut map.key_type, key, &within("key"), widenings)?;
                self.change_part(&mut map.value_type, value, &within("value"), widenings)?;
            }
            _ => {
                self.check_may_widen(&old, wanted, path[0])?;
                let new = schema::delta_type(wanted, path[0])?;
                let mut widening = json!({ "fromType": part, "toType": new });
                if path.len() > 1 {
                    widening["fieldPath"] = json!(path[1..].join("."));
                }
                widenings.push(widening);
                *part = new;
            }
        }
        Ok(())
    }

    fn changed_struct(&self, old: &StructType, wanted: &Fields) -> Result<StructType> {
        let mut fields = Vec::new();
        let mut kept = Vec::new();
        for new in wanted {
            let mut field = match origin_of(new).and_then(|name| old.field(name)) {
                Some(origin) => {
                    kept.push((origin.name.as_str(), new.name().as_str()));
                    StructField { name: new.name().clone(), ..origin.clone() }
                }
                None => StructField::nullable(new.name(), schema::delta_type(new.data_type(), new.name())?),
            };
            self.change_type(&mut field, new.data_type())?;
            fields.push(field);
        }
        self.check_may_rename(kept, old.fields().count())?;
        schema::structure(fields)
    }

    fn check_may_widen(&self, from: &Arrow, to: &Arrow, name: &str) -> Result<()> {
        if self.is_iceberg_compatible() && !is_promotion_in_iceberg(from, to) {
            let message =
                format!("Iceberg cannot make this change to the type of `{name}`, so a UniForm table cannot.");
            Err(Error::request("DELTA_ICEBERG_COMPAT_VIOLATION", message))
        } else if !self.is_on("delta.enableTypeWidening") {
            let message =
                format!("Changing the type of `{name}` needs the table property 'delta.enableTypeWidening' = 'true'.");
            Err(Error::request("DELTA_UNSUPPORTED_ALTER_TABLE_CHANGE_COL_OP", message))
        } else {
            Ok(())
        }
    }
}

fn is_promotion_in_iceberg(from: &Arrow, to: &Arrow) -> bool {
    match (from, to) {
        (Arrow::Decimal128(_, old_scale), Arrow::Decimal128(_, scale)) => old_scale == scale,
        _ => from.is_integer() == to.is_integer() && from.is_floating() == to.is_floating(),
    }
}
