//! Draws a pipeline's graph.

use crate::graph::Node;

pub(crate) fn text(nodes: &[Node]) -> String {
    let lines = |node: &Node| {
        let inputs = node
            .inputs
            .iter()
            .enumerate()
            .map(|(at, input)| format!("  {} {input}\n", if at + 1 == node.inputs.len() { "└─" } else { "├─" }));
        format!("{} ({})\n{}", node.label, node.kind.words(), inputs.collect::<String>())
    };
    nodes.iter().map(lines).collect()
}

pub(crate) fn mermaid(nodes: &[Node]) -> String {
    let escaped = |ch: char| {
        if ch.is_alphanumeric() || "._ ".contains(ch) { ch.to_string() } else { format!("#{};", u32::from(ch)) }
    };
    let mut chart = "flowchart LR\n".to_owned();
    for (at, node) in nodes.iter().enumerate() {
        chart +=
            &format!("  n{at}[\"{}<br>{}\"]\n", node.label.chars().map(escaped).collect::<String>(), node.kind.words());
        for input in (0..at).filter(|input| node.inputs.contains(&nodes[*input].label)) {
            chart += &format!("  n{input} --> n{at}\n");
        }
    }
    chart
}
