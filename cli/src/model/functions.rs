//! Decides which symbols are one function, and what each function is called.

use std::borrow::Cow;

use foldhash::{HashMap, HashMapExt, HashSet};

use super::{Function, FunctionId, ModuleId};
use crate::binary::names::{self, Name};

const LONGEST_NAME: usize = 80;

pub(super) struct FunctionTable<'a> {
    fold: bool,
    /// By symbol, and by full name where that differs.
    ids: HashMap<(ModuleId, Cow<'a, str>), FunctionId>,
    /// Neighbouring addresses are mostly in one function.
    latest: Option<((ModuleId, &'a str), FunctionId)>,
    names: Vec<(ModuleId, Name<'a>)>,
    functions: Vec<Function>,
}

impl<'a> FunctionTable<'a> {
    pub fn new(fold: bool, expected: usize) -> Self {
        Self {
            fold,
            ids: HashMap::with_capacity(expected),
            latest: None,
            names: Vec::with_capacity(expected),
            functions: Vec::with_capacity(expected),
        }
    }

    pub fn id(&mut self, module: ModuleId, symbol: &'a str) -> FunctionId {
        if let Some((_, id)) = self.latest.filter(|&(key, _)| key == (module, symbol)) {
            return id;
        }
        let known = self.ids.get(&(module, symbol.into())).copied();
        let id = known.unwrap_or_else(|| self.add(module, symbol));
        self.latest = Some(((module, symbol), id));
        id
    }

    fn add(&mut self, module: ModuleId, symbol: &'a str) -> FunctionId {
        let name = Name::new(symbol, self.fold);
        let full_name = name.full();
        let mut id = self.functions.len();
        if full_name != symbol {
            id = *self.ids.entry((module, full_name.clone().into())).or_insert(id);
        }
        self.ids.insert((module, symbol.into()), id);
        if id == self.functions.len() {
            self.names.push((module, name));
            self.functions.push(Function { full_name, module, ..Function::default() });
        }
        id
    }

    pub fn into_functions(self, full_names: bool, module_names: &[&str]) -> Vec<Function> {
        let mut functions = self.functions;
        for Function { name, full_name, module, .. } in &mut functions {
            if full_name == names::UNNAMED {
                *full_name = format!("[{}]", module_names[*module]);
            } else if names::is_address(full_name) {
                *full_name = format!("{}+{full_name}", module_names[*module]);
            }
            name.clone_from(full_name);
        }
        if !full_names && self.names.iter().any(|(_, name)| name.is_mangled()) {
            shorten(&mut functions, &self.names);
        }
        functions
    }
}

/// Gives each function the shortest form of its name that no other in its module shares. Where
/// only a very long form would do, as for most containers, namesakes are numbered instead.
fn shorten(functions: &mut [Function], names: &[(ModuleId, Name)]) {
    let (mut undecided, plain): (Vec<FunctionId>, Vec<_>) =
        (0..functions.len()).partition(|&id| names[id].1.is_mangled());
    let mut taken: HashSet<(ModuleId, String)> =
        plain.iter().map(|&id| (names[id].0, functions[id].name.clone())).collect();
    let forms = [Name::short, Name::with_parameters, Name::with_template_arguments, Name::full];
    for (rank, form) in forms.into_iter().enumerate() {
        let mut holders = HashMap::<(ModuleId, String), Vec<FunctionId>>::default();
        for id in undecided.drain(..) {
            holders.entry((names[id].0, form(&names[id].1))).or_default().push(id);
        }
        for (key, ids) in holders {
            match ids[..] {
                [only]
                    if (rank == 0 || key.1.len() <= LONGEST_NAME) && taken.insert(key.clone()) =>
                {
                    functions[only].name = key.1;
                }
                _ => undecided.extend(ids),
            }
        }
    }
    undecided.sort_by(|&a, &b| functions[a].full_name.cmp(&functions[b].full_name));
    let mut numbers = HashMap::<(ModuleId, String), usize>::default();
    for id in undecided {
        let short = names[id].1.short();
        let number = numbers.entry((names[id].0, short.clone())).or_default();
        *number += 1;
        functions[id].name = format!("{short} #{number}");
    }
}
