// A trace: totals, the circuit, and a list of turns beside the one that is chosen.

const PAGE = 100; // turns added to the list at a time
const TURNS = DATA.turns;

for (const turn of TURNS) {
  const last = DATA.links[turn.start.messages.last];
  turn.input = last ? String(textOf(DATA.values[last[1]].content)) : "";
  turn.spans = spansOf(turn);
  turn.seconds = turn.spans.reduce((most, span) => Math.max(most, span.to), turn.end.at ?? 0);
}

const sum = (items, number) => items.reduce((total, item) => total + (number(item) ?? 0), 0);

// Seconds in which any step of this type was under way: calls side by side count once.
function busy(turn, type) {
  let reached = 0;
  return sum(turn.spans, ({ step, from, to }) => {
    if (step.type !== type || to <= reached) return 0;
    const added = to - Math.max(from, reached);
    reached = to;
    return added;
  });
}

function totals() {
  const steps = TURNS.flatMap((turn) => turn.steps);
  const tokens = (name) => count(sum(steps, (step) => step.reply?.usage[name]));
  const [all, model, tools] = [
    sum(TURNS, (turn) => turn.seconds),
    sum(TURNS, (turn) => busy(turn, "request")),
    sum(TURNS, (turn) => busy(turn, "call")),
  ];
  const figure = (value, label) => el(".figure", el("strong", value), el("span.muted", label));
  const shares = [
    ["request", "model", model],
    ["call", "tools", tools],
    ["other", "other", Math.max(0, all - model - tools)],
  ];
  return el(
    "section.card.totals",
    figure(count(TURNS.length), "turns"),
    figure(count(sum(steps, (step) => +(step.type === "request"))), "requests"),
    figure(count(sum(steps, (step) => +(step.type === "call"))), "tool calls"),
    figure(`${tokens("prompt_tokens")} → ${tokens("completion_tokens")}`, "tokens"),
    el(
      ".shares",
      el(".split", shares.map(([tone, , s]) => el(`.${tone}`, { style: { flex: s / (all || 1) } }))),
      el(".row", shares.map(([tone, name, s]) => el(`span.key.${tone}`, `${name} ${duration(s)}`))),
    ),
  );
}

const choice = { outcome: null, search: "", slowest: false, turn: null };
const list = el(".turns");
const detail = el("section.card.detail");
const circuit = el("div");

function choose(turn) {
  const agent = turn?.start.agent;
  if (agent && agent !== choice.turn?.start.agent) {
    circuit.replaceChildren(diagram(DATA.values[agent].circuit));
  }
  choice.turn = turn;
  for (const row of list.children) row.ariaCurrent = row.turn === turn ? "true" : null;
  detail.replaceChildren(el("div", turn ? turnInFull(turn) : el("p.muted", "No turns to show.")));
}

function matches(turn) {
  if (choice.outcome && turn.end.outcome !== choice.outcome) return false;
  if (!choice.search) return true;
  const said = turn.steps.map((step) => [
    ...[step.name, step.arguments, step.result],
    step.reply && DATA.values[step.reply.message].content,
  ]);
  turn.words ??= [turn.input, turn.end.answer, turn.end.error, said].flat(2).join("\n").toLowerCase();
  return turn.words.includes(choice.search);
}

function row(turn, longest) {
  return el(
    "button.turn",
    { turn, onclick: () => choose(turn) },
    el("span.muted.number", turn.number),
    el("span.input", turn.input.slice(0, 200)),
    badge(turn.end.outcome),
    el(".track", turn.spans.slice(0, 200).map((span) => bar(span, longest))),
    el("span.muted.number", duration(turn.seconds)),
  );
}

function refresh() {
  const found = TURNS.filter(matches);
  if (choice.slowest) found.sort((a, b) => b.seconds - a.seconds);
  const longest = found.reduce((most, turn) => Math.max(most, turn.seconds), 0);
  const showFrom = (at) => {
    list.append(...found.slice(at, at + PAGE).map((turn) => row(turn, longest)));
    const left = found.length - at - PAGE;
    const onclick = (event) => (event.target.remove(), showFrom(at + PAGE));
    if (left > 0) list.append(el("button.more", { onclick }, `Show more (${count(left)} left)`));
  };
  list.replaceChildren();
  showFrom(0);
  choose(found[0]);
}

function filters() {
  const outcomes = Map.groupBy(TURNS, (turn) => turn.end.outcome);
  const buttons = [[null, TURNS], ...outcomes].map(([outcome, turns]) => {
    const onclick = (event) => {
      for (const each of buttons) each.ariaPressed = each === event.currentTarget;
      change({ outcome });
    };
    const label = outcome ? badge(outcome) : "all";
    return el("button", { onclick, ariaPressed: !outcome }, label, ` ${count(turns.length)}`);
  });
  const change = (changes) => (Object.assign(choice, changes), refresh());
  const oninput = (event) => change({ search: event.target.value.toLowerCase() });
  const onchange = (event) => change({ slowest: event.target.selectedIndex === 1 });
  return el(
    "nav.row.filters",
    buttons,
    el("input", { type: "search", placeholder: "Search", ariaLabel: "Search", oninput }),
    el("select", { onchange, ariaLabel: "Order" }, el("option", "In order"), el("option", "Slowest first")),
  );
}

if (DATA.damaged.length) {
  MAIN.append(el("p.card.warn", `${plural(DATA.damaged.length, "damaged line")} could not be read.`));
}
MAIN.append(totals(), circuit, filters(), el(".panes", list, detail));
refresh();
