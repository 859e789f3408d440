// A trace: totals, the circuit, and a list of turns beside the one that is chosen.

const PAGE = 100; // turns added to the list at a time
const WRONG = "went wrong";
const TURNS = DATA.turns;

for (const turn of TURNS) {
  turn.spans = spansOf(turn);
  turn.seconds = turn.end.at ?? latestIn(turn);
  turn.troubles = troublesOf(turn);
  const isSound = ["answered", "paused"].includes(turn.end.outcome) && !turn.troubles.length;
  turn.labels = [...(isSound ? [] : [WRONG]), turn.end.outcome, ...turn.troubles];
  if (turn.resumes) TURNS[turn.resumes - 1].resumedIn = turn.number;
}

// Each moment goes to the first of these that was under way in it.
const SHARES = { request: "model", wait: "waiting to retry", call: "tools", worker: "slow workers" };

function shares() {
  const kinds = Object.keys(SHARES);
  let counted = 0;
  const found = kinds.map((kind, at) => {
    const seconds = sum(TURNS, (turn) => busy(turn.spans, kinds.slice(0, at + 1))) - counted;
    counted += seconds;
    return { kind, name: SHARES[kind], seconds };
  });
  const all = sum(TURNS, (turn) => turn.seconds);
  found.push({ kind: "other", name: "other", seconds: Math.max(0, all - counted) });
  const shown = found.filter(({ kind, seconds }) => seconds > 1e-6 || kind === "request");
  return el(
    ".shares",
    el(".split", shown.map(({ kind, seconds }) => el(`.${kind}`, { style: { flex: seconds / (all || 1) } }))),
    el(".row", shown.map(({ kind, name, seconds }) => el(`span.key.${kind}`, `${name} ${duration(seconds)}`))),
  );
}

function totals() {
  const turns = TURNS.flatMap(withNested);
  const steps = turns.flatMap((turn) => turn.steps);
  const requests = steps.filter((step) => step.type === "request");
  const tokens = (name) => count(sum(requests, (step) => step.reply?.usage[name]));
  const figure = (value, label) => el(".figure", el("strong", value), el("span.muted", label));
  const counted = (number, noun) => figure(count(number), number === 1 ? noun : `${noun}s`);
  return el(
    "section.card.totals",
    counted(TURNS.length, "turn"),
    turns.length > TURNS.length && counted(turns.length - TURNS.length, "nested turn"),
    counted(sum(requests, timesSent), "request"),
    counted(sum(steps, (step) => step.type === "call" && step.status !== "waiting"), "tool call"),
    figure(`${tokens("prompt_tokens")} → ${tokens("completion_tokens")}`, "tokens"),
    shares(),
  );
}

// What the address holds, as in #turn=277&show=error&search=refund&order=slowest.
const choice = { turn: null, show: "", search: "", order: "" };
let found = []; // the turns that the choice lets through, in their order
let pattern = null; // for the search, with one group

const list = el("nav.turns", { ariaLabel: "Turns", onkeydown: moveInList });
const detail = el("section.card.detail", { ariaLabel: "The chosen turn", tabIndex: -1 });
const circuit = el("div");
const tally = el("span.muted.tally", { role: "status" });
const searchBox = el("input", {
  type: "search",
  placeholder: "Search, or a turn's number",
  ariaLabel: "Search",
  oninput: () => change({ search: searchBox.value }),
  onkeydown: (event) => {
    if (event.key === "Enter") nextHit();
  },
});
const orderBox = el(
  "select",
  { ariaLabel: "Order", onchange: () => change({ order: orderBox.value }) },
  el("option", { value: "" }, "In order"),
  el("option", { value: "slowest" }, "Slowest first"),
);
const filters = filterButtons();

function filterButtons() {
  const labels = Map.groupBy(TURNS.flatMap((turn) => turn.labels), String);
  const outcomes = new Set(TURNS.map((turn) => turn.end.outcome));
  const troubles = new Set(TURNS.flatMap((turn) => turn.troubles));
  const button = (show, label) => {
    const turns = show ? labels.get(show) ?? [] : TURNS;
    return el("button", { value: show, onclick: () => change({ show }) }, label, ` ${count(turns.length)}`);
  };
  return [
    button("", "all"),
    button(WRONG, WRONG),
    ...[...outcomes].map((outcome) => button(outcome, badge(outcome))),
    ...[...troubles].map((trouble) => button(trouble, troubleBadge(trouble))),
  ];
}

// Any run of spaces stands for any other, as pasted text loses its line breaks.
function patternFor(search) {
  const words = search.split(/\s+/).filter(Boolean).map((word) => word.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&"));
  return words.length ? new RegExp(`(${words.join("\\s+")})`, "gi") : null;
}

function numberedTurn() {
  const [, number] = choice.search.match(/^\s*(?:#|turn )?(\d+)\s*$/i) ?? [];
  return TURNS[number - 1];
}

function findTurns() {
  let turns = TURNS.filter((turn) => !choice.show || turn.labels.includes(choice.show));
  if (choice.order) turns.sort((a, b) => b.seconds - a.seconds);
  for (const turn of TURNS) turn.hits = 0;
  if (!pattern) return turns;
  for (const turn of turns) turn.hits = hitsIn((turn.texts ??= textsIn(partsOf(turn))), pattern);
  turns = turns.filter((turn) => turn.hits);
  const numbered = numberedTurn();
  return numbered ? [numbered, ...turns.filter((turn) => turn !== numbered)] : turns;
}

function change(changes) {
  Object.assign(choice, changes);
  pattern = patternFor(choice.search);
  found = findTurns();
  for (const button of filters) button.ariaPressed = button.value === choice.show;
  orderBox.value = choice.order;
  if (searchBox.value !== choice.search) searchBox.value = choice.search;
  const withHits = found.filter((turn) => turn.hits);
  tally.textContent = pattern ? `${plural(sum(found, (turn) => turn.hits), "hit")} in ${plural(withHits.length, "turn")}` : "";

  // A new order starts at its top, and a number leads to its turn. Otherwise the place is kept.
  const startsOver = !changes.turn && (changes.order || (changes.search && numberedTurn()));
  list.replaceChildren();
  choose(found.includes(choice.turn) && !startsOver ? choice.turn : found[0]);
}

function choose(turn) {
  if (turn && turn.start.agent !== circuit.agent) {
    circuit.agent = turn.start.agent;
    circuit.replaceChildren(diagram(DATA.values[circuit.agent].circuit));
  }
  const isNew = turn && turn !== choice.turn;
  choice.turn = turn ?? choice.turn; // a search that finds nothing keeps the place
  detail.replaceChildren(el("div", turn ? turnInFull(turn, pattern) : el("p.muted", "No turns to show.")));
  if (isNew && detail.getBoundingClientRect().top < 0) detail.scrollIntoView();
  if (turn) showInList(turn);
  const fields = Object.entries({ ...choice, turn: choice.turn?.number }).filter(([, value]) => value);
  history.replaceState(null, "", `#${new URLSearchParams(fields)}`);
}

function row(turn, longest) {
  const { notes } = turn;
  const onclick = () => {
    choose(turn);
    if (detail.getBoundingClientRect().top > innerHeight / 2) detail.scrollIntoView(); // below the list
  };
  const marks = [
    "case" in notes && el(`span.badge.${notes.verdict === "passed" ? "good" : "muted"}`, `case ${notes.case}`),
    turn.troubles.map(troubleBadge),
    turn.hits > 0 && el("span.badge.hits", plural(turn.hits, "hit")),
  ];
  return el(
    "button.turn",
    { turn, onclick, tabIndex: -1 },
    el("span.muted.number", turn.number),
    el("span.input", textOf(inputOf(turn).content).slice(0, 200)),
    badge(turn.end.outcome),
    el("span.track", turn.spans.filter((span) => !span.depth).slice(0, 200).map((span) => bar(span, longest))),
    el("span.muted.number", duration(turn.seconds)),
    present(marks).length > 0 && el("span.row.marks", marks),
  );
}

// The rows of `found` from `start` up to `end`, and buttons that add more on either side.
function fillList(start, end) {
  const longest = found.reduce((most, turn) => Math.max(most, turn.seconds), 0);
  const more = (words, left, ...range) => {
    const onclick = () => {
      fillList(...range);
      markChosen();
      rowOf(found[range[0] < start ? start - 1 : end]).focus();
    };
    return left > 0 && el("button.more", { onclick }, `Show ${words} (${count(left)} left)`);
  };
  const rows = [
    more("earlier", start, Math.max(0, start - PAGE), end),
    found.slice(start, end).map((turn) => row(turn, longest)),
    more("more", found.length - end, start, end + PAGE),
  ];
  list.replaceChildren(...present(rows));
}

const rowOf = (turn) => [...list.children].find((each) => each.turn === turn);

// Tab stops once in the list, at the chosen turn. The arrow keys go on from there.
function markChosen() {
  for (const each of list.querySelectorAll(".turn")) {
    const isChosen = each.turn === choice.turn;
    Object.assign(each, { ariaCurrent: isChosen ? "true" : null, tabIndex: isChosen ? 0 : -1 });
  }
}

function showInList(turn) {
  if (!rowOf(turn)) {
    const start = Math.floor(found.indexOf(turn) / PAGE) * PAGE;
    fillList(start, start + PAGE);
  }
  markChosen();
  const { offsetTop, offsetHeight } = rowOf(turn);
  const lowest = offsetTop + offsetHeight - list.clientHeight;
  list.scrollTop = Math.min(Math.max(list.scrollTop, lowest), offsetTop);
}

function moveInList(event) {
  const at = found.indexOf(event.target.turn ?? choice.turn);
  const next = found[{ ArrowUp: at - 1, ArrowDown: at + 1, Home: 0, End: found.length - 1 }[event.key]];
  if (!next) return;
  event.preventDefault();
  choose(next);
  rowOf(next).focus({ preventScroll: true });
}

// On to the next mark in this turn, or else to the first one in the next turn.
function nextHit() {
  const marks = [...detail.querySelectorAll("mark")];
  let next = marks[marks.findIndex((mark) => mark.ariaCurrent) + 1];
  if (!next && found.length) {
    choose(found[(found.indexOf(choice.turn) + 1) % found.length]);
    next = detail.querySelector("mark");
  }
  for (const mark of detail.querySelectorAll("mark")) mark.ariaCurrent = mark === next ? "true" : null;
  next?.scrollIntoView({ block: "center" });
}

// #case=ID leads to that case's latest turn: one that failed, if the latest run has one.
function turnOfCase(id, variant) {
  const fits = ({ notes }) => String(notes.case) === id && (!variant || notes.variant === variant);
  const runs = new Map(TURNS.filter(fits).map((turn) => [`${turn.notes.repeat} ${turn.notes.variant}`, turn]));
  return [...runs.values()].find((turn) => turn.notes.verdict !== "passed") ?? [...runs.values()][0];
}

function readAddress() {
  const address = new URLSearchParams(location.hash.slice(1));
  const [show, search, order] = ["show", "search", "order"].map((name) => address.get(name) ?? "");
  const id = address.get("case");
  const turn = id === null ? TURNS[address.get("turn") - 1] : turnOfCase(id, address.get("variant"));
  change({ turn, show, search, order });
  if (id !== null && !turn) tally.textContent = `This trace has no case ${id}.`;
  if (detail.getBoundingClientRect().top < 0) detail.scrollIntoView();
}

if (DATA.damaged.length) {
  MAIN.append(el("p.card.warn", `${plural(DATA.damaged.length, "damaged line")} could not be read.`));
}
MAIN.append(
  totals(),
  circuit,
  el(".row.filters", { role: "group", ariaLabel: "Filters" }, filters),
  el("search.row", searchBox, orderBox, tally),
  el(".panes", list, detail),
);
addEventListener("hashchange", readAddress);
addEventListener("keydown", (event) => {
  if (event.key !== "/" || event.target === searchBox) return;
  event.preventDefault();
  searchBox.focus();
});
history.scrollRestoration = "manual";
readAddress();
