//! The headline chart. Its colours are mid-tones on no background, to suit light and dark pages.

use crate::reference::{Contender, Network, Report};

const GROUPS: [(&str, [(Contender, &str); 3]); 2] = [
    (
        "PostgreSQL queue",
        [(Contender::Relayer, "Relayer"), (Contender::Pgmq, "pgmq"), (Contender::RuststreamSqlx, "ruststream-sqlx")],
    ),
    (
        "NATS JetStream",
        [
            (Contender::RelayerNats, "Relayer"),
            (Contender::PlainSqlx, "plain sqlx loop"),
            (Contender::BackboneOutbox, "backbone-outbox"),
        ],
    ),
];
const ACCENT: &str = "#2f81f7";
const GREY: &str = "#7a828c";
const LABELS: usize = 140;
const PANEL: usize = 340;
const LONGEST_BAR: f64 = 220.0;
const ROW: usize = 28;

pub fn draw(report: &Report) -> String {
    let mut shapes = Vec::new();
    for (column, (network, conditions)) in report.networks.iter().enumerate() {
        let title = if *network == Network::Loopback { "Loopback" } else { "1 ms to the database" };
        shapes.push(text(LABELS + column * PANEL, 20, true, &format!("{title}, {} workers", conditions.workers)));
    }
    let mut y = 20;
    for (transport, contenders) in GROUPS {
        y += ROW;
        shapes.push(text(0, y, true, transport));
        for (contender, label) in contenders.into_iter().filter(|(contender, _)| report.rates.contains_key(contender)) {
            y += ROW;
            shapes.push(text(12, y, false, label));
            let bars = report.networks.keys().enumerate();
            shapes.extend(
                bars.filter_map(|(column, network)| bar(report, contender, *network, LABELS + column * PANEL, y)),
            );
        }
        y += ROW / 3;
    }
    let note = "Messages a second: the median, and a line from the lowest to the highest round. ×: Relayer's rate over that one.";
    shapes.push(text(0, y + ROW, false, note));
    let (width, height, shapes) = (LABELS + 2 * PANEL, y + ROW + 12, shapes.join("\n"));
    format!(
        r#"<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width} {height}" width="{width}" role="img" font-family="system-ui, sans-serif" font-size="14" fill="{GREY}">
<title>Messages a second on the reference job, for Relayer and its peers</title>
{shapes}
</svg>
"#
    )
}

/// Each network has a scale of its own.
fn bar(report: &Report, contender: Contender, network: Network, x: usize, y: usize) -> Option<String> {
    let drawn = report.rates.iter().filter(|(contender, _)| **contender != Contender::Floor);
    let highest = drawn.filter_map(|(_, rates)| rates.get(&network)).map(|rate| rate.max).fold(1.0, f64::max);
    let rate = report.rates.get(&contender)?.get(&network)?;
    let [width, low, high] = [rate.median, rate.min, rate.max].map(|rate| (rate / highest * LONGEST_BAR) as usize);
    let is_relayer = matches!(contender, Contender::Relayer | Contender::RelayerNats);
    let (fill, opacity) = if is_relayer { (ACCENT, 1.0) } else { (GREY, 0.5) };
    let ratio = report.ratios.get(&contender).and_then(|ratios| ratios.get(&network));
    let label = format!("{:.0}{}", rate.median, ratio.map(|ratio| format!(" · {ratio:.1}×")).unwrap_or_default());
    Some(format!(
        r#"<rect x="{x}" y="{}" width="{width}" height="16" rx="2" fill="{fill}" fill-opacity="{opacity}"/>
<path d="M{} {}H{}" stroke="{GREY}" stroke-width="2"/>
{}"#,
        y - 14,
        x + low,
        y + 5,
        x + high,
        text(x + width + 8, y - 1, is_relayer, &label),
    ))
}

fn text(x: usize, y: usize, bold: bool, content: &str) -> String {
    format!(r#"<text x="{x}" y="{y}"{}>{content}</text>"#, if bold { r#" font-weight="600""# } else { "" })
}
