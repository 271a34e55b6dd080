//! The map as a Mermaid flowchart. Nodes are numbered, so a name appears only inside a label.

use std::collections::BTreeMap;

use super::Map;

pub(super) fn flowchart(map: &Map) -> String {
    let number: BTreeMap<_, _> = map.messages.keys().zip(1..).map(|(name, number)| (*name, number)).collect();
    let mut lines: Vec<_> = number.iter().map(|(name, m)| format!("m{m}([\"{}\"])", label(name))).collect();
    for ((source, carried), s) in map.sources().into_iter().zip(1..) {
        lines.push(format!("s{s}[/\"{}\"/]", label(source)));
        lines.extend(carried.iter().map(|message| format!("s{s} -.-> m{}", number[message])));
    }
    if !map.sends.is_empty() {
        lines.push("app{{\"app\"}}".to_owned());
        lines.extend(map.sends.iter().map(|message| format!("app --> m{}", number[message])));
    }
    for ((name, node), c) in map.consumers.iter().zip(1..) {
        let arrow = if node.ordered { "-->|ordered|" } else { "-->" };
        lines.push(format!("c{c}[\"{}<br>{}\"]", label(name), label(node.context)));
        lines.extend(node.receives.iter().map(|message| format!("m{} {arrow} c{c}", number[message])));
        lines.extend(node.sends.iter().map(|message| format!("c{c} --> m{}", number[message])));
    }
    lines.iter().fold("flowchart LR\n".to_owned(), |chart, line| chart + "    " + line + "\n")
}

/// Writes as an entity whatever Mermaid could read as its own syntax, as HTML or as Markdown.
fn label(text: &str) -> String {
    let mut label = String::new();
    let (mut previous, mut rest) = (' ', text.chars().peekable());
    while let Some(c) = rest.next() {
        let is_inside_word = previous.is_alphanumeric() && rest.peek().is_some_and(|next| next.is_alphanumeric());
        if c.is_alphanumeric() || (is_inside_word && "._-".contains(c)) {
            label.push(c);
        } else {
            label += &format!("#{};", u32::from(c));
        }
        previous = c;
    }
    // An empty label is a syntax error.
    if label.is_empty() { "#32;".to_owned() } else { label }
}
