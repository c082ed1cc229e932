//! Every figure against its goal, as one SVG.

use std::collections::BTreeMap;

use html_escape::encode_text;

use crate::report::{Results, figure};
use crate::sections::Section;

const WIDTH: f64 = 960.0;
const LINE: f64 = 20.0;
/// Where a figure that just meets its goal stands.
const GOAL: f64 = 740.0;
/// The width of a factor of ten, which is as far as a bar goes.
const DECADE: f64 = 160.0;

pub fn draw(all: &BTreeMap<Section, Results>) -> String {
    let (mut marks, mut y) = (Vec::new(), 2.0 * LINE);
    for (section, results) in all {
        y += 1.3 * LINE;
        marks.push(format!(r#"<text x="10" y="{y}" font-weight="bold">{section}</text>"#));
        for (row, margin) in results.rows.iter().filter_map(|row| Some((row, row.margin()?))) {
            y += LINE;
            let label = row.peer().map_or(row.work.clone(), |peer| format!("{}, against {peer}", row.work));
            let end = GOAL + DECADE * margin.log10().clamp(-1.0, 1.0);
            let (colour, anchor, gap) = if margin < 1.0 { ("#d55e00", "end", -4.0) } else { ("#0072b2", "start", 4.0) };
            let (left, top, width) = (end.min(GOAL), y - 11.0, (end - GOAL).abs());
            let number = if margin.is_finite() { figure(margin) } else { "∞".to_owned() };
            marks.extend([
                format!(r#"<text x="22" y="{y}">{}</text>"#, encode_text(&label)),
                format!(r#"<rect x="{left:.1}" y="{top}" width="{width:.1}" height="13" fill="{colour}"/>"#),
                format!(r#"<text x="{:.1}" y="{y}" text-anchor="{anchor}">{number}×</text>"#, end + gap),
            ]);
        }
    }
    let (marks, height) = (marks.join("\n"), y + LINE);
    format!(
        r##"<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {height}" font-family="sans-serif" font-size="12">
<rect width="100%" height="100%" fill="#fff"/>
<text x="10" y="22" font-size="15">How many times better than its goal each figure is (logarithmic)</text>
<text x="{GOAL}" y="42" text-anchor="end" dx="-8">← missed</text><text x="{GOAL}" y="42" dx="8">met →</text>
<path d="M{GOAL} 30V{y}" stroke="#555"/>
{marks}
</svg>
"##
    )
}
