//! One of rocprof-compute's panel files, in its 2025 or its 2026 format.

use serde::Deserialize;
use serde_json::Value;

use super::{Field, Metric, PanelId};
use crate::files::{self, Text, outline, yaml};
use crate::hash::{HashMap, IndexMap};

/// The keys of a row that hold words, not formulas.
const TEXT_KEYS: [&str; 10] =
    ["unit", "units", "alias", "coll_level", "tips", "metric", "xfer", "coherency", "type", "transaction"];
/// The name of a row that is repeated for each L2 channel.
const EACH_CHANNEL: &str = "::_1";

#[derive(Debug)]
pub(crate) struct Table {
    pub id: PanelId,
    /// In the order that gives them their ids.
    pub metrics: Vec<Metric>,
    /// Its one metric has a row for each channel.
    pub per_channel: bool,
}

#[derive(Deserialize)]
struct File {
    #[serde(rename = "Panel Config")]
    panel: Panel,
}

#[derive(Deserialize)]
struct Panel {
    metrics_description: Option<HashMap<String, Value>>,
    #[serde(rename = "data source")]
    sources: Option<Vec<Source>>,
}

#[derive(Deserialize)]
struct Source {
    metric_table: Option<RawTable>,
}

type Row = IndexMap<String, Value>;

#[derive(Deserialize)]
struct RawTable {
    id: u32,
    title: Option<String>,
    header: Option<HashMap<String, String>>,
    metric: Option<IndexMap<String, Option<Row>>>,
    cli_style: Option<String>,
}

pub(crate) fn parse(text: &Text) -> Result<Vec<Table>, files::Error> {
    let panel = yaml::parse_generated::<File>(text)?.panel;
    let descriptions = panel.metrics_description.unwrap_or_default();
    let tables = panel.sources.into_iter().flatten().filter_map(|source| source.metric_table);
    let mut tables: Vec<Table> = tables.map(|table| table.read(&descriptions)).collect();
    settle_active_cus(&mut tables);
    Ok(tables)
}

/// When AMD's panels went from means of ratios to ratios of sums, so did `$numActiveCUs`, which is not in their files.
fn settle_active_cus(tables: &mut [Table]) {
    let metrics = tables.iter_mut().flat_map(|table| &mut table.metrics);
    let fields: Vec<&mut Field> = metrics.flat_map(|metric| &mut metric.fields).collect();
    if fields.iter().any(|field| field.formula.contains("SUM(")) {
        for field in fields {
            field.formula = field.formula.replace("$numActiveCUs", "$numActiveCUsOfSums");
        }
    }
}

/// Like [`parse`], and much faster, since the descriptions may be left out.
pub(crate) fn parse_formulas(text: &Text) -> Result<Vec<Table>, files::Error> {
    parse(&Text::new(&text.path, outline::without(&text.content, "metrics_description:"))).or_else(|_| parse(text))
}

fn words(value: &Value) -> String {
    match value {
        Value::String(text) => text.trim().into(),
        Value::Null => "None".into(),
        other => other.to_string(),
    }
}

impl RawTable {
    fn read(&self, descriptions: &HashMap<String, Value>) -> Table {
        let id = PanelId { panel: self.id / 100, table: Some(self.id % 100), row: None };
        let title = self.title.as_deref().unwrap_or_default();
        let rows = self.metric.iter().flatten().filter(|(name, _)| *name != "placeholder_range");
        let no_cells = Row::default();
        let metric = |(index, (name, row)): (usize, (&String, &Option<Row>))| {
            let row = row.as_ref().unwrap_or(&no_cells);
            let text = |key: &str| row.get(key).and_then(Value::as_str).map(|text| text.trim().to_owned());
            Metric {
                id: format!("{id}.{index}"),
                name: if name == EACH_CHANNEL { title } else { name }.into(),
                unit: text("unit").or_else(|| text("units")).unwrap_or_default(),
                description: descriptions.get(name).and_then(Value::as_str).unwrap_or_default().trim().into(),
                table: title.into(),
                fields: self.fields(row),
                level: text("coll_level"),
                per_dispatch: true,
                ..Metric::default()
            }
        };
        let per_channel = rows.clone().any(|(name, _)| name == EACH_CHANNEL);
        Table { id, metrics: rows.enumerate().map(metric).collect(), per_channel }
    }

    fn fields(&self, row: &Row) -> Vec<Field> {
        let mut fields = Vec::new();
        for (key, cell) in row.iter().filter(|(key, _)| !TEXT_KEYS.contains(&key.as_str())) {
            let label = self.header.as_ref().and_then(|header| header.get(key)).unwrap_or(key);
            match (cell, row.get("value").or(row.get("avg")).zip(row.get("peak"))) {
                (Value::Bool(true), Some((value, peak))) => {
                    fields.push(Field::new(label, format!("100 * ({}) / ({})", words(value), words(peak))));
                }
                (Value::Bool(_), _) => {}
                _ if key == "expr" && self.cli_style.as_deref() == Some("simple_box") => {
                    let column = words(cell);
                    let quartiles = [("Min", 0.0), ("Q1", 0.25), ("Median", 0.5), ("Q3", 0.75), ("Max", 1.0)];
                    fields.extend(
                        quartiles.map(|(label, share)| Field::new(label, format!("QUANTILE({column}, {share})"))),
                    );
                }
                _ => fields.push(Field::new(label, words(cell))),
            }
        }
        fields
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const PANEL: &str = "
Panel Config:
  id: 1800
  data source:
  - raw_csv_table: {id: 1, source: top.csv}
  - metric_table:
      id: 1801
      title: Totals
      header: {metric: Metric, value: Avg, peak: Peak, pct_of_peak: Share, unit: Unit}
      metric:
        Hits:
          value: SUM(TCC_HIT_sum)
            / SUM($denom)
          unit: (Hits + $normUnit)
          peak: 100
          pct_of_peak: true
        Nothing: {value: null, coll_level: SQ_LEVEL_WAVES}
  - metric_table:
      id: 1803
      title: Hits by channel
      cli_style: simple_box
      metric:
        ::_1:
          expr: TCC_HIT[::_1]
        placeholder_range:
          ::_1: $total_l2_chan
  metrics_description:
    Hits: Lines found.
";

    #[test]
    fn rows_become_metrics_with_positional_ids() {
        let tables = parse(&Text::new("1800_l2.yaml", PANEL)).unwrap();
        let [hits, nothing] = &tables[0].metrics[..] else { panic!("{tables:?}") };
        assert_eq!((&*hits.id, &*hits.description, &*nothing.id), ("18.1.0", "Lines found.", "18.1.1"));
        assert_eq!(hits.fields[2], Field::new("Share", "100 * (SUM(TCC_HIT_sum) / SUM($denom)) / (100)"));
        assert_eq!((&*nothing.fields[0].formula, nothing.level.as_deref()), ("None", Some("SQ_LEVEL_WAVES")));
    }

    #[test]
    fn leaving_descriptions_out_changes_nothing_else() {
        let text = Text::new("1800_l2.yaml", PANEL);
        let (whole, bare) = (parse(&text).unwrap(), parse_formulas(&text).unwrap());
        assert_eq!(bare[0].metrics[0], Metric { description: String::new(), ..whole[0].metrics[0].clone() });
        assert_eq!(bare[1].metrics, whole[1].metrics);
    }

    #[test]
    fn a_table_of_channels_is_one_metric() {
        let table = parse(&Text::new("1800_l2.yaml", PANEL)).unwrap().remove(1);
        let [metric] = &table.metrics[..] else { panic!("{table:?}") };
        assert_eq!((&*metric.id, &*metric.name, table.per_channel), ("18.3.0", "Hits by channel", true));
        assert_eq!(metric.fields[1], Field::new("Q1", "QUANTILE(TCC_HIT[::_1], 0.25)"));
    }
}
