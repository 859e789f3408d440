// Puts a trace's pieces together: messages from their links, and what took how long in a turn.

const sum = (items, number) => items.reduce((total, item) => total + Number(number(item) ?? 0), 0);
const withNested = (turn) => [turn, ...turn.nested.flatMap(withNested)];

function messagesOf(history) {
  const messages = [];
  for (let link = history.last; link; link = DATA.links[link][0]) {
    messages.push(DATA.values[DATA.links[link][1]]);
  }
  if (history.system) messages.push(DATA.values[history.system]);
  return messages.reverse();
}

// The last `many` messages of a history, with no walk through all that came before.
function lastOf(history, many) {
  const messages = [];
  for (let link = history.last; link && messages.length < many; link = DATA.links[link][0]) {
    messages.unshift(DATA.values[DATA.links[link][1]]);
  }
  return messages;
}

// What the user said to begin the turn. After a pause, that is some messages back.
function inputOf({ start }) {
  const said = start.rounds ? messagesOf(start.messages)[start.turn_start] : lastOf(start.messages, 1)[0];
  return said ?? { role: "user", content: "" };
}

function bodyOf(request) {
  const whole = ([name, value]) => {
    if (value === null || typeof value !== "object") return [name, value];
    return [name, name === "messages" ? messagesOf(value) : DATA.values[value.value]];
  };
  return Object.fromEntries(Object.entries(request.body).map(whole));
}

function textOf(content) {
  return Array.isArray(content) ? content.map((part) => part.text ?? "").join("") : String(content ?? "");
}

function requestLabel({ round, purpose }) {
  return purpose ? `${purpose[0].toUpperCase()}${purpose.slice(1)}, in round ${round}` : `Round ${round}`;
}

// A trace of version 1 says only why the earlier attempts failed.
const timesSent = (request) => Math.max(request.attempts?.length ?? 0, (request.retried?.length ?? 0) + 1);

// The rows of a turn's timeline, in seconds since the outermost turn began. A row's `kind` is
// request, wait, call, worker or turn, and `of` is the step or the nested turn that it stands for.
function spansOf(turn, offset = 0, depth = 0) {
  const last = turn.end.at ?? latestIn(turn);
  const spans = [];
  for (const step of turn.steps) {
    if (step.type === "request") spans.push(...requestSpans(step, last));
    else spans.push(callSpan(step, last, spans.at(-1)));
  }
  for (const { name, began, at } of turn.workers) {
    spans.push({ kind: "worker", label: name, from: began, to: at });
  }
  // A nested turn's rows stay together, below the worker or the call that took it.
  const groups = spans.map((span) => [{ ...span, from: offset + span.from, to: offset + span.to, depth }]);
  for (const nested of turn.nested) {
    const from = offset + nested.start.offset;
    const to = from + (nested.end.at ?? latestIn(nested));
    const row = { kind: "turn", of: nested, label: `Nested turn ${nested.number}`, from, to, depth: depth + 1 };
    const caller = groups.findLast(([{ of, from: began }]) => of?.id === nested.start.call && began <= from);
    const rows = [row, ...spansOf(nested, from, depth + 2)];
    if (caller) caller.push(...rows);
    else groups.push(rows);
  }
  return groups.sort(([a], [b]) => a.from - b.from).flat();
}

function latestIn(turn) {
  const step = turn.steps.at(-1);
  const ofNested = turn.nested.map((each) => each.start.offset + (each.end.at ?? latestIn(each)));
  return Math.max(step?.ended ?? step?.attempts?.at(-1).at ?? step?.at ?? 0, ...ofNested);
}

// Each attempt is the model's time, and the wait before the next is not.
function requestSpans(step, last) {
  const request = { kind: "request", of: step, label: requestLabel(step) };
  const spans = [];
  const waitUntil = (to) => spans.push({ ...request, kind: "wait", label: "Waiting to retry", from: spans.at(-1).to, to });
  for (const { began, at, failure } of step.attempts ?? []) {
    const label = spans.length ? `${request.label}, again` : request.label;
    if (spans.length) waitUntil(began);
    spans.push({ ...request, label, from: began, to: at, failed: failure });
  }
  if (!spans.length) return [{ ...request, from: step.at, to: step.ended ?? last, failed: step.failure }];
  if (!("ended" in step)) waitUntil(last);
  return spans;
}

function callSpan(step, last, before) {
  const span = { kind: "call", of: step, label: `⚙ ${step.name}`, failed: step.failed };
  if (!("ended" in step)) return { ...span, from: step.at, to: last };
  if (step.seconds === null) return { ...span, from: step.at, to: step.at };
  let from = step.began ?? step.ended - step.seconds;
  // Version 1 has no start. A call that was under way before the last one ended began with it.
  const wasBeside = before?.kind === "call" && from < before.of.ended - 1e-3;
  if (step.began === undefined && wasBeside) from = Math.min(before.from, from);
  return { ...span, from, to: from + step.seconds };
}

// Seconds in which anything of these kinds was under way: what ran side by side counts once.
function busy(spans, kinds) {
  const chosen = spans.filter((span) => kinds.includes(span.kind)).sort((a, b) => a.from - b.from);
  let reached = 0;
  return sum(chosen, ({ from, to }) => {
    const added = Math.max(0, to - Math.max(from, reached));
    reached = Math.max(reached, to);
    return added;
  });
}

const TROUBLES = {
  "tool failed": (step) => step.status === "failed",
  "tool timed out": (step) => step.status === "timed_out",
  "call denied": (step) => step.status === "denied",
  "request retried": (step) => step.type === "request" && timesSent(step) > 1,
  "request failed": (step) => step.failure,
};

// What went wrong on the way, whatever the outcome.
function troublesOf(turn) {
  const [, ...nested] = withNested(turn);
  const steps = [turn, ...nested].flatMap((each) => each.steps);
  const troubles = Object.keys(TROUBLES).filter((name) => steps.some(TROUBLES[name]));
  if (nested.some((each) => each.end.outcome !== "answered")) troubles.push("nested turn failed");
  if (turn.notes.verdict && turn.notes.verdict !== "passed") troubles.push("case failed");
  return troubles;
}
