//! A report as CSV: a row for each entry, metric and field. Cells that rows share are put together only once.

use std::io::Write;

use crate::render::csv_text::cell;
use crate::report::{KernelReport, Report};
use crate::text::joined;

pub(super) fn start() -> String {
    "kernel,metric_id,name,field,value,status,unit,detail,passes,gpu,process,dispatches,mock,seconds,share,is_total,\
     rank,host,grid_size,workgroup_size,dispatch,ranks,least,most,error,bound,findings,run,region\n"
        .into()
}

pub(super) fn add_entry(report: &Report, kernel: &KernelReport, output: &mut Vec<u8>) {
    let KernelReport { dispatches, diagnosis, .. } = kernel;
    let [name, gpu, host] = [&kernel.name, &kernel.gpu, &kernel.host].map(|text| cell(text));
    let [seconds, share, grid_size, workgroup_size] =
        [kernel.seconds, kernel.share, kernel.grid_size, kernel.workgroup_size].map(or_blank);
    let process = if kernel.ranks.is_some() { None } else { Some(kernel.process) };
    let [process, rank, dispatch] = [process, kernel.rank, kernel.dispatch].map(or_blank);
    let ranks = kernel.ranks.as_ref().map_or(1, |ranks| ranks.count);
    let bound: &str = diagnosis.verdict.as_ref().map_or("", |verdict| verdict.bound.into());
    let findings = joined(diagnosis.all_findings().map(|finding| &finding.id), " ");
    let gpu_to_share = format!("{gpu},{process},{dispatches},{},{seconds},{share}", report.mock);
    let rank_to_ranks = format!("{rank},{host},{grid_size},{workgroup_size},{dispatch},{ranks}");
    let last_cells = format!("{bound},{},{},{}\n", cell(&findings), cell(&kernel.run), cell(&kernel.region));

    // The rows of a metric share these cells.
    let (mut before_field, mut passes, mut after_detail) = (Vec::new(), String::new(), Vec::new());
    for metric in &kernel.metrics {
        passes.clear();
        for (position, pass) in metric.passes.iter().enumerate() {
            if position > 0 {
                passes.push(' ');
            }
            passes.push_str(pass);
        }
        before_field.clear();
        add_cells(&[&name, &cell(metric.id), &cell(metric.name)], &mut before_field);
        after_detail.clear();
        add_cells(&[&cell(&passes), &gpu_to_share], &mut after_detail);
        let unit = cell(metric.unit);
        for value in &metric.values {
            output.extend_from_slice(&before_field);
            add_cells(&[&cell(value.field)], output);
            add_number(value.number(), output);
            let mut marks = value.marks();
            output.extend_from_slice(marks.next().unwrap_or("ok").as_bytes());
            for mark in marks {
                output.push(b' ');
                output.extend_from_slice(mark.as_bytes());
            }
            output.push(b',');
            add_cells(&[&unit, &cell(&value.detail())], output);
            output.extend_from_slice(&after_detail);
            add_cells(&[if value.is_total { "true" } else { "false" }, &rank_to_ranks], output);
            add_number(value.over_ranks.map(|spread| spread.least), output);
            add_number(value.over_ranks.map(|spread| spread.most), output);
            add_number(value.value.error, output);
            output.extend(last_cells.as_bytes());
        }
    }
}

#[inline]
fn add_cells(cells: &[&str], output: &mut Vec<u8>) {
    for cell in cells {
        // Copying an empty text is slow on processors with AVX-512.
        if !cell.is_empty() {
            output.extend_from_slice(cell.as_bytes());
        }
        output.push(b',');
    }
}

#[inline]
fn add_number(number: Option<f64>, output: &mut Vec<u8>) {
    if let Some(number) = number {
        // The first two give what `Display` does, and take a fraction of its time.
        if number == number as i32 as f64 {
            output.extend(itoa::Buffer::new().format(number as i32).as_bytes());
        } else if number.fract() != 0.0 && number.abs() >= 1e-4 {
            output.extend(zmij::Buffer::new().format(number).as_bytes());
        } else {
            write!(output, "{number}").expect("memory can be written");
        }
    }
    output.push(b',');
}

fn or_blank(value: Option<impl ToString>) -> String {
    value.map(|value| value.to_string()).unwrap_or_default()
}
