//! A folder for recordings, and their reports and comparisons as JSON.

use std::fs;
use std::path::PathBuf;

use rocpmc_analysis::diff::{self, Differ, Request};
use rocpmc_analysis::recording::{Filter, Recording};
use rocpmc_analysis::render;
use rocpmc_analysis::render::diff::Layout;
use rocpmc_analysis::render::report::Format;
use rocpmc_analysis::report::{By, Query, Reporter};
use rocpmc_core::catalog::{Catalogs, Install};
use rocpmc_core::metrics::Library;
use serde_json::Value;

pub struct Sandbox(tempfile::TempDir);

pub fn library() -> Library {
    Library::new(Install { root: "/nonexistent".into(), config_dir: None }, &[]).unwrap()
}

impl Sandbox {
    pub fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, text: String) {
        let path = self.path(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    }

    fn read(&self, folder: &str) -> Recording {
        Recording::read(&self.path(folder), &Filter::default()).unwrap()
    }

    pub fn report(&self, folder: &str, query: Query) -> Value {
        let (recording, query) = (self.read(folder), Query { figures: Format::Json.figures(), ..query });
        let (reporter, report) = Reporter::new(&recording, &query, &library(), &Catalogs::builtin()).unwrap();
        let mut text = Vec::new();
        render::report::write(&reporter, report, Format::Json, None, &mut text).unwrap();
        serde_json::from_slice(&text).unwrap()
    }

    /// Compares the folders `base` and `new`.
    pub fn diff(&self, gate: &str) -> Result<Value, diff::Error> {
        self.diff_by(By::Kernel, gate)
    }

    pub fn diff_by(&self, by: By, gate: &str) -> Result<Value, diff::Error> {
        let query = Query::default().grouped_by(by);
        let [base, new] = ["base", "new"].map(|side| [Recording::read(&self.path(side), &query.filter).unwrap()]);
        let request = Request { query, gates: vec![gate.parse().unwrap()], ..Request::default() };
        let (differ, diff) = Differ::new(&base, &new, &request, &library(), &Catalogs::builtin())?;
        let (layout, mut text) =
            (Layout { format: render::diff::Format::Json, detailed_pairs: 0, is_file: true }, Vec::new());
        render::diff::write(&differ, diff, layout, &mut text).unwrap();
        Ok(serde_json::from_slice(&text).unwrap())
    }
}

pub fn each(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().unwrap_or_else(|| panic!("not a list: {list}")).iter()
}

/// Returns one text field of each element.
pub fn column<'a>(list: &'a Value, field: &str) -> Vec<&'a str> {
    each(list).map(|element| element[field].as_str().unwrap()).collect()
}
