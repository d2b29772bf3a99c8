//! The manual's lists come from the code. `UPDATE_DOCS=1 cargo test manual` rewrites them.

use std::path::Path;

use datafusion_inlet::{function_names, option_table};

const MARK: &str = "<!-- The rest is generated: UPDATE_DOCS=1 cargo test manual -->\n\n";

fn check(page: &str, generated: &str) {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../docs").join(page);
    let text = std::fs::read_to_string(&path).unwrap();
    let (written, found) = text.split_once(MARK).unwrap();
    if std::env::var_os("UPDATE_DOCS").is_some() {
        return std::fs::write(&path, [written, MARK, generated].concat()).unwrap();
    }
    assert_eq!(found, generated, "docs/{page} is out of date");
}

#[test]
fn lists_every_reader_option() {
    check("options.md", &option_table());
}

#[test]
fn lists_every_function() {
    let mut kinds = std::collections::BTreeMap::<_, Vec<_>>::new();
    function_names().for_each(|(name, kind)| kinds.entry(format!("{kind:?}")).or_default().push(name));
    let sections = kinds.iter().map(|(kind, names)| format!("## {kind}\n\n`{}`\n", names.join("`, `")));
    check("functions.md", &sections.collect::<Vec<_>>().join("\n"));
}
