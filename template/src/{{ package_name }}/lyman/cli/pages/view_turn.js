// One turn of a trace in full: where its time went, and each message.

const LONG_TEXT = 4000; // characters shown before "Show all"

function messagesOf(history) {
  const messages = [];
  for (let link = history.last; link; link = DATA.links[link][0]) {
    messages.push(DATA.values[DATA.links[link][1]]);
  }
  if (history.system) messages.push(DATA.values[history.system]);
  return messages.reverse();
}

function bodyOf(request) {
  const whole = ([name, value]) => {
    if (value === null || typeof value !== "object") return [name, value];
    return [name, name === "messages" ? messagesOf(value) : DATA.values[value.value]];
  };
  return Object.fromEntries(Object.entries(request.body).map(whole));
}

function textOf(content) {
  return Array.isArray(content) ? content.map((part) => part.text ?? "").join("") : content ?? "";
}

// When each step began and ended. Results are recorded in call order, so a call that ran beside
// the one before it began with that one.
function spansOf(turn) {
  const last = Math.max(turn.end.at ?? 0, ...turn.steps.slice(-1).map((s) => s.ended ?? s.at));
  let before;
  return turn.steps.map((step) => {
    const span = { step, from: step.at, to: step.ended ?? last };
    if (step.type === "call" && "ended" in step) {
      const seconds = step.seconds ?? 0;
      const latest = step.ended - seconds;
      const beside = before?.step.type === "call" && latest < before.step.ended - 1e-3;
      span.from = beside ? Math.min(before.from, latest) : latest;
      span.to = span.from + seconds;
      if (seconds < 1e-3) return span; // too brief to tell when it began
    }
    return (before = span);
  });
}

function bar(span, total) {
  const { step, from, to } = span;
  const tone = step.failure || step.failed ? "failed" : step.type;
  const style = { left: `${(100 * from) / total}%`, width: `${(100 * (to - from)) / total}%` };
  return el(`.bar.${tone}`, { style });
}

// What is inside is built when it is first opened, as a request can be very large.
function folded(label, content) {
  const details = el("details.folded", el("summary.muted", label));
  details.addEventListener("toggle", () => details.append(el("div", content())), { once: true });
  return details;
}

function text(value, selector = "pre") {
  if (value.length <= LONG_TEXT) return el(selector, value);
  const shown = el(selector, value.slice(0, LONG_TEXT), "… ");
  const onclick = () => shown.replaceChildren(value);
  shown.append(el("button", { onclick }, `Show all ${count(value.length)} characters`));
  return shown;
}

const json = (value) => text(JSON.stringify(value, null, 2));

function contentOf(message) {
  const thinking = new Set([message.reasoning_content, message.reasoning, message.thinking]);
  const parts = Array.isArray(message.content) ? message.content : [];
  const images = parts.map((part) => part.image_url?.url).filter(Boolean);
  return [
    [...thinking].filter(Boolean).map((each) => text(each, "pre.thinking")),
    text(textOf(message.content)),
    images.map((src) => (src.startsWith("data:image/") ? el("img", { src, alt: "" }) : text(src))),
    message.tool_calls?.map(({ function: f }) => text(`⚙ ${f.name} ${f.arguments}`)),
  ];
}

function entry(tone, heading, notes, ...content) {
  const note = el("span.muted", notes.filter(Boolean).join(" · "));
  return el(`.entry.${tone}`, el(".row", el("strong", heading), note), content);
}

const message = (each) => entry("said", each.role, [], contentOf(each));

function requestEntry(step, took) {
  const { reply, failure } = step;
  const usage = reply?.usage;
  const tokens = usage?.prompt_tokens && `${usage.prompt_tokens} → ${usage.completion_tokens} tokens`;
  return entry(
    failure ? "failed" : "request",
    `Round ${step.round}`,
    [step.body.model, took, tokens, reply?.finish_reason],
    step.retried?.map((why) => text(`Retried: ${why}`, "pre.warn")),
    reply && contentOf(DATA.values[reply.message]),
    failure && text(failure.message, "pre.bad"),
    folded("Messages sent", () => messagesOf(step.body.messages).map(message)),
    folded(`Exact request to ${step.url}`, () => json(bodyOf(step))),
    step.response && folded("Exact response", () => json(step.response)),
  );
}

function callEntry(step, took) {
  return entry(
    step.failed ? "failed" : "call",
    `⚙ ${step.name}`,
    [step.seconds === null ? "did not run" : took],
    text(step.arguments, "pre.muted"),
    text(step.result ?? ""),
    step.traceback && folded("Traceback", () => text(step.traceback)),
  );
}

// A message that a worker added between two rounds, such as a request to repair an answer.
function addedBefore(turn, at) {
  const [before, step] = [turn.steps[at - 1], turn.steps[at]];
  if (step.type !== "request" || before?.type !== "request" || before.round === step.round) return;
  const last = DATA.values[DATA.links[step.body.messages.last]?.[1]];
  return last?.role === "user" && message(last);
}

function turnInFull(turn) {
  const { start, end } = turn;
  const begun = messagesOf(start.messages);
  const earlier = begun.slice(0, start.turn_start);
  const alone = earlier.length === 1 && start.messages.system;
  const before = alone ? "System prompt" : plural(earlier.length, "earlier message");
  const rounds = el(".timeline");
  const entries = turn.spans.map((span, at) => {
    const { step } = span;
    const took = "ended" in step ? duration(span.to - span.from) : "no result";
    const shown = step.type === "call" ? callEntry(step, took) : requestEntry(step, took);
    const label = step.type === "call" ? `⚙ ${step.name}` : `Round ${step.round}`;
    const onclick = () => shown.scrollIntoView({ block: "center" });
    const track = el(".track", bar(span, turn.seconds));
    rounds.append(el(".step", { onclick }, el("span", label), track, el("span.number", took)));
    return [addedBefore(turn, at), shown];
  });
  const data = Object.entries(start.data).map(([name, id]) => [name, DATA.values[id]]);
  const final = end.messages && (() => messagesOf(end.messages).slice(start.turn_start).map(message));
  return [
    el(
      ".row",
      el("h2", `Turn ${turn.number}`),
      badge(end.outcome),
      el("span.muted", `${duration(turn.seconds)} · ${new Date(start.time).toLocaleString()}`),
    ),
    rounds,
    earlier.length > 0 && folded(before, () => earlier.map(message)),
    data.length > 0 && folded("Data", () => json(Object.fromEntries(data))),
    begun.slice(start.turn_start).map(message),
    entries,
    entry(
      end.outcome === "answered" ? "answered" : "failed",
      end.outcome === "answered" ? "Answer" : end.outcome,
      [],
      text(end.answer ?? end.error ?? "The trace ends before this turn does."),
      final && folded("This turn's messages, as the history keeps them", final),
    ),
  ];
}
