//! Decides which symbols are one function, and what each function is called.

use foldhash::{HashMap, HashMapExt, HashSet};

use super::{Function, FunctionId, ModuleId};
use crate::symbols::names::{self, Name};

const LONGEST_NAME: usize = 80;

pub(super) struct FunctionTable<'a> {
    fold: bool,
    by_symbol: HashMap<(ModuleId, &'a str), FunctionId>,
    by_full_name: HashMap<(ModuleId, String), FunctionId>,
    names: Vec<(ModuleId, Name<'a>)>,
}

impl<'a> FunctionTable<'a> {
    pub fn new(fold: bool, expected: usize) -> Self {
        Self {
            fold,
            by_symbol: HashMap::with_capacity(expected),
            by_full_name: HashMap::with_capacity(expected),
            names: Vec::with_capacity(expected),
        }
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
