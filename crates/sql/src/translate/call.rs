//! Calls of functions, and their windows.

use inlet_error::{Error, Result};
use inlet_plan::{
    Call, Expr, ExprKind, Frame, FrameBound, FrameOffset, FrameUnits, Literal, Name, NullTreatment, SelectItem, Star,
    Window, WindowSpec,
};
use sqlparser::ast::{
    self, DuplicateTreatment, Expr as Sql, Function, FunctionArg, FunctionArgExpr, FunctionArgumentClause,
    FunctionArguments, WildcardAdditionalOptions, WindowFrameBound, WindowFrameUnits, WindowType,
};

use super::column_name::own_name;
use super::{Translator, function_name, object_name, refuse_if};

/// With three arguments, the first of these is a bare unit such as `DAY`.
const TAKE_A_UNIT: [&str; 7] =
    ["date_add", "date_diff", "dateadd", "datediff", "timediff", "timestampadd", "timestampdiff"];

impl Translator<'_> {
    pub(super) fn function(self, sql: &Function) -> Result<ExprKind> {
        let is_odd = !matches!(sql.parameters, FunctionArguments::None) || sql.uses_odbc_syntax;
        refuse_if(is_odd, "This form of a function call")?;
        let list = match &sql.args {
            FunctionArguments::None => return Ok(ExprKind::ColumnOrCall(function_name(&sql.name))),
            FunctionArguments::List(list) => list,
            FunctionArguments::Subquery(_) => {
                return Err(Error::unsupported("A subquery as an argument, without brackets of its own,"));
            }
        };
        if function_name(&sql.name) == "struct" {
            return Ok(ExprKind::Struct(
                list.args.iter().map(|field| self.struct_field(field)).collect::<Result<_>>()?,
            ));
        }
        let mut order_by = &sql.within_group;
        let mut nulls = sql.null_treatment;
        for clause in &list.clauses {
            match clause {
                FunctionArgumentClause::IgnoreOrRespectNulls(treatment) => nulls = Some(*treatment),
                FunctionArgumentClause::OrderBy(keys) => order_by = keys,
                other => return Err(Error::unsupported(format!("`{other}` in a function call"))),
            }
        }
        Ok(ExprKind::Call(Box::new(Call {
            is_distinct: list.duplicate_treatment == Some(DuplicateTreatment::Distinct),
            null_treatment: nulls.map(null_treatment),
            order_by: self.sort_keys(order_by, Self::expr)?,
            filter: self.optional(sql.filter.as_deref())?,
            over: sql.over.as_ref().map(|over| self.window(over)).transpose()?,
            ..self.call(&function_name(&sql.name), &list.args)?
        })))
    }

    /// A call with no clauses.
    pub fn call(self, function: &str, arguments: &[FunctionArg]) -> Result<Call> {
        let mut call = Call::new(function, Vec::new());
        for argument in arguments {
            match argument {
                FunctionArg::Unnamed(value) if call.named_arguments.is_empty() => {
                    call.arguments.push(self.argument(value)?);
                }
                FunctionArg::Named { name, arg, .. } => {
                    call.named_arguments.push((name.value.clone(), self.argument(arg)?));
                }
                _ => {
                    let message = format!("In `{}`, each argument after a named one is key => value.", call.function);
                    return Err(Error::request("UNEXPECTED_POSITIONAL_ARGUMENT", message));
                }
            }
        }
        if let [FunctionArg::Unnamed(FunctionArgExpr::Expr(Sql::Identifier(unit))), _, _] = arguments
            && TAKE_A_UNIT.contains(&call.function.as_str())
        {
            call.arguments[0] = Expr::string(&unit.value);
        }
        Ok(call)
    }

    fn argument(self, argument: &FunctionArgExpr) -> Result<Expr> {
        let columns = match argument {
            FunctionArgExpr::Wildcard | FunctionArgExpr::Expr(Sql::Wildcard(_)) => Star::default(),
            FunctionArgExpr::WildcardWithOptions(options) => star(options)?,
            FunctionArgExpr::QualifiedWildcard(name) => Star { qualifier: object_name(name), ..Star::default() },
            FunctionArgExpr::Expr(value) => return self.expr(value),
        };
        Ok(ExprKind::Star(columns).into())
    }

    fn struct_field(self, argument: &FunctionArg) -> Result<SelectItem> {
        match argument {
            FunctionArg::Unnamed(FunctionArgExpr::Expr(value)) => {
                let unnamed = || Error::unsupported("A field without a name beside `*` in `struct`");
                self.field(own_name(value).ok_or_else(unnamed)?.to_owned(), value)
            }
            FunctionArg::Unnamed(columns) if let ExprKind::Star(star) = self.argument(columns)?.kind => {
                Ok(SelectItem::Star(star))
            }
            _ => Err(Error::unsupported("A named argument of `struct`")),
        }
    }

    fn window(self, over: &WindowType) -> Result<Window> {
        match over {
            WindowType::NamedWindow(name) => Ok(Window::Named(name.value.clone())),
            WindowType::WindowSpec(ast::WindowSpec {
                window_name: Some(name),
                partition_by,
                order_by,
                window_frame: None,
            }) if partition_by.is_empty() && order_by.is_empty() => Ok(Window::Named(name.value.clone())),
            WindowType::WindowSpec(spec) => self.window_spec(spec).map(Window::Spec),
        }
    }

    pub fn window_spec(self, spec: &ast::WindowSpec) -> Result<WindowSpec> {
        refuse_if(spec.window_name.is_some(), "A window that extends another")?;
        Ok(WindowSpec {
            partition_by: self.exprs(&spec.partition_by)?,
            order_by: self.sort_keys(&spec.order_by, Self::expr)?,
            frame: spec.window_frame.as_ref().map(|frame| self.frame(frame)).transpose()?,
        })
    }

    fn frame(self, frame: &ast::WindowFrame) -> Result<Frame> {
        let units = match frame.units {
            WindowFrameUnits::Rows => FrameUnits::Rows,
            WindowFrameUnits::Range => FrameUnits::Range,
            WindowFrameUnits::Groups => FrameUnits::Groups,
        };
        let bound = |bound: &WindowFrameBound| match bound {
            WindowFrameBound::Preceding(offset) => self.frame_offset(offset.as_deref()).map(FrameBound::Preceding),
            WindowFrameBound::CurrentRow => Ok(FrameBound::CurrentRow),
            WindowFrameBound::Following(offset) => self.frame_offset(offset.as_deref()).map(FrameBound::Following),
        };
        let end = frame.end_bound.as_ref().unwrap_or(&WindowFrameBound::CurrentRow);
        Ok(Frame { units, start: bound(&frame.start_bound)?, end: bound(end)? })
    }

    fn frame_offset(self, offset: Option<&Sql>) -> Result<FrameOffset> {
        match self.optional(offset)?.map(|offset| offset.kind) {
            None => Ok(FrameOffset::Unbounded),
            Some(ExprKind::Literal(Literal::Number(digits))) if !digits.starts_with('-') => {
                Ok(FrameOffset::Number(digits))
            }
            Some(ExprKind::Literal(Literal::Interval { value, first_unit, last_unit: None })) => {
                Ok(FrameOffset::Interval(first_unit.map_or(value.clone(), |unit| format!("{value} {unit}"))))
            }
            Some(_) => Err(Error::unsupported("A frame's offset other than a positive number or a simple INTERVAL")),
        }
    }
}

fn star(options: &WildcardAdditionalOptions) -> Result<Star> {
    let has_other_clause = options.opt_ilike.is_some()
        || options.opt_exclude.is_some()
        || options.opt_replace.is_some()
        || options.opt_rename.is_some()
        || options.opt_alias.is_some();
    refuse_if(has_other_clause, "A clause of `*` other than EXCEPT")?;
    let except = options.opt_except.iter();
    let except = except.flat_map(|list| [&list.first_element].into_iter().chain(&list.additional_elements));
    Ok(Star { except: except.map(|column| Name::from(column.value.as_str())).collect(), ..Star::default() })
}

fn null_treatment(sql: ast::NullTreatment) -> NullTreatment {
    match sql {
        ast::NullTreatment::IgnoreNulls => NullTreatment::Ignore,
        ast::NullTreatment::RespectNulls => NullTreatment::Respect,
    }
}
