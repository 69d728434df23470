//! Decides which symbols are one function, and what each function is called.

use foldhash::HashMap;

use super::{Function, FunctionId, ModuleId};
use crate::symbols::names::{self, Name};

pub(super) struct FunctionTable<'a> {
    fold: bool,
    by_symbol: HashMap<(ModuleId, &'a str), FunctionId>,
    by_full_name: HashMap<(ModuleId, String), FunctionId>,
    names: Vec<(ModuleId, Name<'a>)>,
}

impl<'a> FunctionTable<'a> {
    pub fn new(fold: bool) -> Self {
        let (by_symbol, by_full_name) = Default::default();
        Self { fold, by_symbol, by_full_name, names: Vec::new() }
    }

    pub fn id(&mut self, module: ModuleId, symbol: &'a str) -> FunctionId {
        *self.by_symbol.entry((module, symbol)).or_insert_with(|| {
            let name = Name::new(symbol, self.fold);
            *self.by_full_name.entry((module, name.full())).or_insert_with(|| {
                self.names.push((module, name));
                self.names.len() - 1
            })
        })
    }

    /// Each function gets the shortest form of its name that no other in its module shares.
    pub fn into_functions(self, full_names: bool, module_names: &[&str]) -> Vec<Function> {
        let mut functions = vec![Function::default(); self.names.len()];
        for ((module, full_name), id) in self.by_full_name {
            let full_name = match full_name {
                name if name == names::UNNAMED => format!("[{}]", module_names[module]),
                name if names::is_address(&name) => format!("{}+{name}", module_names[module]),
                name => name,
            };
            functions[id] =
                Function { name: full_name.clone(), full_name, module, ..Function::default() };
        }
        let mut undecided: Vec<FunctionId> = (0..functions.len())
            .filter(|&id| !full_names && self.names[id].1.is_mangled())
            .collect();
        for form in [Name::short, Name::with_parameters, Name::with_template_arguments] {
            let mut holders = HashMap::<(ModuleId, String), Vec<FunctionId>>::default();
            for id in undecided.drain(..) {
                let (module, name) = &self.names[id];
                holders.entry((*module, form(name))).or_default().push(id);
            }
            let taken: Vec<_> = (functions.iter())
                .filter(|_| !holders.is_empty())
                .enumerate()
                .map(|(id, function)| ((function.module, function.name.clone()), id))
                .filter(|(key, id)| holders.get(key).is_some_and(|ids| ids != &[*id]))
                .collect();
            for (key, _) in taken {
                undecided.extend(holders.remove(&key).unwrap_or_default());
            }
            for ((_, name), ids) in holders {
                match ids[..] {
                    [only] => functions[only].name = name,
                    _ => undecided.extend(ids),
                }
            }
        }
        functions
    }
}
