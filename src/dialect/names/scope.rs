//! Which columns a part of a query can see, and which of them a name means.

use arrow::datatypes::DataType;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::common::{DFSchema, ExprSchema};
use datafusion::functions::core::expr_fn::get_field;
use datafusion::logical_expr::{Expr, ExprSchemable};

use super::{Attribute, Output, Outputs, Precedence, Reference, Source, Visibility, Windows};
use crate::error::{Error, Result, suggestion};
use crate::model::Name;

/// What a FROM clause, or one side of a join, offers.
#[derive(Clone, Debug, Default)]
pub struct Scope {
    pub sources: Vec<Source>,
    /// What a bare name and `*` see. The keys of `USING` stand here once.
    pub columns: Vec<Attribute>,
}

fn ambiguous(name: &Name, first: impl std::fmt::Display, second: impl std::fmt::Display) -> Error {
    Error::invalid(format!(
        "'{name}' is ambiguous: it could be {first} or {second}; qualify it further, or use aliases"
    ))
}

impl Scope {
    pub fn of(source: Source) -> Self {
        Self { columns: source.columns.clone(), sources: vec![source] }
    }

    pub fn extend(&mut self, other: Self) {
        self.sources.extend(other.sources);
        self.columns.extend(other.columns);
    }

    /// The sources that the qualifier fits. Those that are spelled like it hide the ones in another letter case.
    fn sources_named(&self, qualifier: &[Name]) -> Vec<&Source> {
        let mut named: Vec<_> = self.sources.iter().filter(|source| source.name.fits(qualifier)).collect();
        let is_spelled = |source: &&Source| qualifier.last().is_some_and(|last| last.text == source.name.last());
        if named.iter().any(is_spelled) {
            named.retain(is_spelled);
        }
        named
    }

    /// The one source of this name, as in `t.*`.
    pub fn source(&self, qualifier: &[Name]) -> Result<&Source> {
        let name = Name::joined(qualifier);
        match self.sources_named(qualifier)[..] {
            [] => Err(Error::invalid(format!("'{name}' is not a table in FROM"))),
            [only] => Ok(only),
            [first, second, ..] => Err(ambiguous(&name, &first.name, &second.name)),
        }
    }

    pub fn find(&self, qualifier: &[Name], name: &Name) -> Result<Option<&Attribute>> {
        let fits = |column: &&Attribute| column.visibility != Visibility::InStars && name.matches(&column.name);
        let mut found: Vec<_> = if qualifier.is_empty() {
            self.columns.iter().filter(fits).collect()
        } else {
            self.sources_named(qualifier).into_iter().flat_map(|source| &source.columns).filter(fits).collect()
        };
        let spelling = name.pick(found.iter().map(|column| column.name.as_str()))?.map(String::from);
        found.retain(|column| Some(&column.name) == spelling.as_ref());
        if let [first, second, ..] = found[..] {
            let written = Name::joined(&[qualifier, std::slice::from_ref(name)].concat());
            let in_full = |column: &Attribute| format!("{}.{}", column.owner, column.name);
            return Err(ambiguous(&written, in_full(first), in_full(second)));
        }
        Ok(found.pop())
    }
}

/// All that the names in one clause can stand for.
#[derive(Clone, Copy)]
pub struct Names<'a> {
    pub scope: &'a Scope,
    /// The types of the scope's columns, and of the outputs.
    pub schema: &'a DFSchema,
    pub outputs: Option<Outputs<'a>>,
    pub windows: Option<&'a Windows>,
    /// The parameters of the lambdas around the expression, which hide all else. The innermost are last.
    pub parameters: &'a [Output],
    /// Outputs that may be used again, where no column has the name.
    pub aliases: &'a [Output],
    /// What the enclosing query offers to a correlated one.
    pub outer: Option<&'a Names<'a>>,
}

/// A struct's field, or a map's entry. None if `value` has no such field.
pub fn field_of(value: &Expr, name: &Name, schema: &DFSchema) -> Result<Option<Expr>> {
    let data_type = value.get_type(schema)?;
    let stored = match &data_type {
        DataType::Struct(fields) => name.pick(fields.iter().map(|field| field.name().as_str()))?,
        DataType::Map(..) => Some(name.text.as_str()),
        _ => None,
    };
    Ok(stored.map(|stored| get_field(value.clone(), stored)))
}

impl<'a> Names<'a> {
    pub fn new(scope: &'a Scope, schema: &'a DFSchema, outer: Option<&'a Names<'a>>) -> Self {
        Self { scope, schema, outputs: None, windows: None, parameters: &[], aliases: &[], outer }
    }

    /// `[qualifier.]column[.field]...`, in the innermost query that has it.
    pub fn resolve(&self, path: &[Name]) -> Result<Reference> {
        let parameter = self.parameters.iter().rfind(|parameter| path[0].matches(&parameter.name));
        if let Some(reference) = self.within(parameter, path)? {
            return Ok(reference);
        }
        if let Some(reference) = self.resolve_here(path)? {
            return Ok(reference);
        }
        for level in std::iter::successors(self.outer, |level| level.outer) {
            if let Some(reference) = (Names { outputs: None, ..*level }).resolve_here(path)? {
                return Ok(Reference { value: as_outer(reference.value, level.schema)?, ..reference });
            }
        }
        let alias = Outputs { all: self.aliases, precedence: Precedence::Column }.named(&path[0])?;
        match self.within(alias.map(|position| &self.aliases[position]), path)? {
            Some(Reference { value, label, .. }) if value.is_volatile() => Err(Error::unsupported(format!(
                "'{label}' calls a function such as random(), and would differ each time; select it in a subquery"
            ))),
            Some(reference) => Ok(reference),
            None => Err(self.not_found(path)),
        }
    }

    fn not_found(&self, path: &[Name]) -> Error {
        let known = self.scope.columns.iter().map(|column| column.name.as_str());
        let mut hint = path.last().map(|last| suggestion(&last.text, known)).unwrap_or_default();
        if hint.is_empty() && matches!(path, [only] if only.quoted) {
            hint = "; double quotes make a name, and text takes single quotes".into();
        }
        Error::no_column(Name::joined(path), hint)
    }

    /// The path, if its first name is this output's.
    fn within(&self, output: Option<&Output>, path: &[Name]) -> Result<Option<Reference>> {
        let Some(Output { name, value }) = output.cloned() else { return Ok(None) };
        self.fields(Reference { value, label: name.clone(), column: Some(name) }, &path[1..])
    }

    /// The longest qualifier that leads anywhere wins, so a table comes before a struct of its name.
    fn resolve_here(&self, path: &[Name]) -> Result<Option<Reference>> {
        for position in (0..path.len()).rev() {
            let column = self.scope.find(&path[..position], &path[position]);
            let output = match self.outputs {
                Some(outputs) if position == 0 => outputs.instead_of(&column, &path[0])?,
                _ => None,
            };
            let found = if output.is_some() { output } else { column?.map(Attribute::reference) };
            if let Some(found) = found
                && let Some(field) = self.fields(found, &path[position + 1..])?
            {
                return Ok(Some(field));
            }
        }
        Ok(None)
    }

    fn fields(&self, mut reference: Reference, fields: &[Name]) -> Result<Option<Reference>> {
        for name in fields {
            let Some(value) = field_of(&reference.value, name, self.schema)? else { return Ok(None) };
            reference = Reference { value, label: format!("{}[{name}]", reference.label), column: None };
        }
        Ok(Some(reference))
    }
}

/// The same value, seen from within a subquery.
pub fn as_outer(value: Expr, schema: &DFSchema) -> datafusion::error::Result<Expr> {
    let lift = |part: Expr| {
        let Expr::Column(column) = part else { return Ok(Transformed::no(part)) };
        Ok(Transformed::yes(Expr::OuterReferenceColumn(schema.field_from_column(&column)?.clone(), column)))
    };
    value.transform_up(lift).data()
}
