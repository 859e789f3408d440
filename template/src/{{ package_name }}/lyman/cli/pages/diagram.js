// Draws a circuit's outline: one node that opens, gang by gang, down to the workers.

const LIST_ITEM = /^\s*([-*+•]|\d+[.)])\s/;

// A circuit inside this one has a loop, and a back-edge, of its own.
function holdsBackEdge(node) {
  return node.tags.includes("back-edge") || (!node.loop && node.stages.some(holdsBackEdge));
}

// Joins the lines of a docstring that were only wrapped. List items and indented lines stay.
function unwrapped(doc) {
  const lines = [];
  let before = "";
  for (const line of doc.split("\n")) {
    const isIndented = /^\s/.test(line) || /^\s/.test(before);
    const continuesAnItem = /^\s/.test(line) && LIST_ITEM.test(lines.at(-1) ?? "");
    const joins = before && line && !LIST_ITEM.test(line) && (continuesAnItem || !isIndented);
    if (joins) lines.push(`${lines.pop()} ${line.trim()}`);
    else if (line) lines.push(line);
    before = line;
  }
  return lines.join("\n");
}

function diagram(root) {
  const drawn = stage(root);
  const open = (state) => () => {
    for (const gang of [drawn, ...drawn.querySelectorAll("details")]) gang.open = state;
  };
  const buttons = el(
    ".row.controls",
    el("button", { onclick: open(true) }, "Open all"),
    el("button", { onclick: open(false) }, "Close all"),
  );
  return el("section.diagram", drawn, buttons);
}

function stage(node) {
  const about = [
    el(
      ".row",
      el("code.name", node.name),
      node.kind !== "circuit" && el("span.badge.kind", node.kind),
      node.loop && el("span.badge.warn", `↻ loops ${node.loop}`),
      node.kind === "listener" && el("span.muted", "⇠ hears the reply as it arrives"),
      node.when && el("span.muted", "when ", el("code", node.when)),
      node.policy && node.kind !== "listener" && el("span.muted", `${node.policy} handoff`),
      node.tags.map(tagBadge),
      node.source && el("code.source.muted", node.source),
    ),
    node.doc && el(".doc.muted", unwrapped(node.doc)),
  ];
  if (node.kind === "listener") return el(".stage.worker.listener", about);
  if (!node.stages.length) return el(".stage.worker", about);
  const inside = node.stages.map(stage);
  // The stages from the source to the back-edge are bracketed by the arrow that closes the loop.
  const looped = node.loop ? node.stages.findLastIndex(holdsBackEdge) + 1 : 0;
  const loop = looped && el(".flow.loop", inside.splice(0, looped));
  return el("details.stage.gang", el("summary", about), el(".flow", loop || null, inside));
}

function tagBadge(tag) {
  if (tag === "back-edge") return el("span.badge.warn", "↰ back-edge");
  return tag === "exit" ? el("span.badge.good", "⇥ exit") : el("span.badge.muted", tag);
}
