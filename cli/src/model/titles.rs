//! Decides what each function is called: no two of a module alike, and each as short as can be.

use std::hash::BuildHasher;

use foldhash::fast::RandomState;
use foldhash::{HashMap, HashSet};
use hashbrown::HashTable;

use super::{Function, FunctionId, ModuleId};
use crate::binary::names::{self, Name};
use crate::raw::Definition;

const LONGEST_NAME: usize = 80;

/// All that a function could be called by.
pub(super) struct Title<'a> {
    pub module: ModuleId,
    pub name: &'a Name<'a>,
    /// [`Name::full`].
    pub full_name: &'a str,
    pub symbol: &'a str,
    /// What follows each form of the name, such as `@plt` or ` (a.c)`.
    pub qualifier: String,
    pub definition: Option<&'a Definition>,
    /// The symbols of the functions that share its code.
    pub aliases: Vec<&'a str>,
}

pub(super) fn into_functions(
    mut titles: Vec<Title>,
    full_names: bool,
    module_names: &[&str],
) -> Vec<Function> {
    qualify_namesakes(&mut titles);
    let function = |title: &Title| {
        let module_name = module_names[title.module];
        let full_name = match (title.full_name, &*title.qualifier) {
            (names::UNNAMED, "") => format!("[{module_name}]"),
            (address, "") if names::is_address(address) => format!("{module_name}+{address}"),
            (name, qualifier) => [name, qualifier].concat(),
        };
        Function {
            name: full_name.clone(),
            full_name,
            module: title.module,
            aliases: alias_names(title, full_names),
            standard_library: title.name.is_standard_library(),
            ..Function::default()
        }
    };
    let mut functions: Vec<Function> = titles.iter().map(function).collect();
    if !full_names && titles.iter().any(|title| title.name.is_mangled()) {
        shorten(&mut functions, &titles);
    }
    functions
}

/// Gives qualifiers to functions whose full names are equal.
fn qualify_namesakes(titles: &mut [Title]) {
    let (mut first_holders, hasher) =
        (HashTable::with_capacity(titles.len()), RandomState::default());
    let key = |id: FunctionId| (titles[id].module, titles[id].full_name);
    let hash = |id: &FunctionId| hasher.hash_one(key(*id));
    let mut namesakes = HashMap::<FunctionId, Vec<FunctionId>>::default();
    for id in 0..titles.len() {
        let entry = first_holders.entry(hash(&id), |&other| key(other) == key(id), hash);
        let first = *entry.or_insert(id).get();
        if first != id {
            namesakes.entry(first).or_insert_with(|| vec![first]).push(id);
        }
    }
    for mut ids in namesakes.into_values() {
        ids.sort_by_key(|&id| (titles[id].definition, titles[id].symbol));
        qualify(titles, ids);
    }
}

/// Gives each the first kind of qualifier that sets it apart. Those that are left get numbers.
fn qualify(titles: &mut [Title], mut undecided: Vec<FunctionId>) {
    let kinds: [fn(&Title) -> Option<String>; 4] = [
        // What the symbol came with. Of a static function and a public one, the latter stays bare.
        |title| {
            (title.definition.is_none() || !title.qualifier.is_empty())
                .then(|| title.qualifier.clone())
        },
        |title| Some(format!(" ({})", last_parts(&title.definition?.file, 1))),
        |title| Some(format!(" ({})", last_parts(&title.definition?.file, 2))),
        |title| {
            let Definition { file, line, .. } = title.definition.filter(|it| it.line > 0)?;
            Some(format!(" ({}:{line})", last_parts(file, 1)))
        },
    ];
    let everyone = undecided.clone();
    let mut taken = HashSet::default();
    for kind in kinds {
        let mut holders = HashMap::<String, usize>::default();
        for qualifier in everyone.iter().filter_map(|&id| kind(&titles[id])) {
            *holders.entry(qualifier).or_default() += 1;
        }
        undecided.retain(|&id| {
            let own = kind(&titles[id]).filter(|it| holders[it] == 1 && taken.insert(it.clone()));
            own.map(|qualifier| titles[id].qualifier = qualifier).is_none()
        });
    }
    for (id, number) in undecided.into_iter().zip(1..) {
        titles[id].qualifier.push_str(&format!(" #{number}"));
    }
}

fn last_parts(path: &str, count: usize) -> &str {
    path.rmatch_indices('/').nth(count - 1).map_or(path, |(slash, _)| &path[slash + 1..])
}

/// Leaves out the aliases that are only variants of the function itself, as a constructor has.
fn alias_names(title: &Title, full_names: bool) -> Vec<String> {
    let mut aliases = Vec::new();
    for alias in title.aliases.iter().map(|symbol| Name::new(symbol, true)) {
        let full = alias.full();
        if full != title.full_name {
            let short = Some(alias.short()).filter(|it| !full_names && *it != title.name.short());
            aliases.push(short.unwrap_or(full));
        }
    }
    aliases.sort_unstable();
    aliases.dedup();
    aliases
}

/// Gives each function the shortest form of its name that no other in its module shares. Where
/// only a very long form would do, as for most containers, namesakes are numbered instead.
fn shorten(functions: &mut [Function], titles: &[Title]) {
    let (mut undecided, plain): (Vec<FunctionId>, Vec<_>) =
        (0..functions.len()).partition(|&id| titles[id].name.is_mangled());
    let mut taken: HashSet<(ModuleId, String)> =
        plain.iter().map(|&id| (titles[id].module, functions[id].name.clone())).collect();
    let forms = [Name::short, Name::with_parameters, Name::with_template_arguments, Name::full];
    for (rank, form) in forms.into_iter().enumerate() {
        let mut holders = HashMap::<(ModuleId, String), Vec<FunctionId>>::default();
        for id in undecided.drain(..) {
            let Title { module, name, qualifier, .. } = &titles[id];
            holders.entry((*module, form(name) + qualifier)).or_default().push(id);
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
        let Title { module, name, qualifier, .. } = &titles[id];
        let short = name.short() + qualifier.split(" #").next().unwrap_or_default();
        let number = numbers.entry((*module, short.clone())).or_default();
        let numbered = std::iter::repeat_with(|| {
            *number += 1;
            format!("{short} #{number}")
        });
        let mut free = numbered.filter(|name| taken.insert((*module, name.clone())));
        functions[id].name = free.next().expect("numbers do not run out");
    }
}
