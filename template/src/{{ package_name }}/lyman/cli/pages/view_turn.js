// One turn of a trace in full. It is first described as plain data, which a search reads, and
// then drawn, so that every hit that is counted can be seen.
//
// A part is {text, tone}, {image}, {fold, parts} or {heading, tone, notes, parts, of}. A fold whose
// `parts` is a function repeats what stands elsewhere: it is made when opened, and not searched.

const LONG_TEXT = 4000; // characters shown before "Show all"

const said = (text, tone) => Boolean(text) && { text: String(text), tone };
const asJson = (value) => (typeof value === "string" ? value : JSON.stringify(value, null, 2));
const present = (parts) => parts.flat(Infinity).filter(Boolean);

// Some models and servers spell all that is not ASCII with escapes.
function readable(json) {
  try {
    return json.includes("\\u") ? JSON.stringify(parseExactly(json)) : json;
  } catch {
    return json;
  }
}

function contentOf(message, shownAsSteps = new Set()) {
  const thinking = new Set([message.reasoning_content, message.reasoning, message.thinking]);
  const images = Array.isArray(message.content) ? message.content.map((part) => part.image_url?.url) : [];
  const calls = (message.tool_calls ?? []).filter(({ function: f }) => !shownAsSteps.has(f.name + f.arguments));
  return [
    [...thinking].map((each) => said(each && asJson(each).trim(), "thinking")),
    said(textOf(message.content)),
    images.filter(Boolean).map((url) => (url.startsWith("data:image/") ? { image: url } : said(url))),
    calls.map(({ function: f }) => said(`⚙ ${f.name} ${readable(f.arguments)}`)),
  ];
}

const messagePart = (message) => ({ heading: message.role, tone: "said", parts: contentOf(message) });

function failureParts(failure, lead, tone) {
  return [said(lead + failure.message, tone), failure.body && said(readable(failure.body), "muted")];
}

function requestPart(step, turn) {
  const { reply, failure, attempts = [] } = step;
  const usage = reply?.usage;
  const tokens = usage?.prompt_tokens && `${usage.prompt_tokens} → ${usage.completion_tokens} tokens`;
  const seconds = attempts.length ? sum(attempts, (each) => each.at - each.began) : step.ended - step.at;
  const earlier = ("ended" in step ? attempts.slice(0, -1) : attempts).map((each) => each.failure);
  const retried = attempts.length ? earlier : (step.retried ?? []).map((message) => ({ message }));
  const calls = turn.steps.filter((each) => each.type === "call" && each.round === step.round);
  return {
    of: step,
    heading: requestLabel(step),
    tone: failure ? "failed" : "request",
    notes: [reply?.model || step.body.model, "ended" in step ? duration(seconds) : "no result", tokens, reply?.finish_reason],
    parts: [
      retried.filter(Boolean).map((each) => failureParts(each, "Retried: ", "warn")),
      reply && contentOf(DATA.values[reply.message], new Set(calls.map((call) => call.name + call.arguments))),
      failure && failureParts(failure, "", "bad"),
      { fold: "Messages sent", parts: () => messagesOf(step.body.messages).map(messagePart) },
      { fold: `Exact request to ${step.url}`, parts: () => [said(asJson(bodyOf(step)))] },
      step.response && { fold: "Exact response", parts: () => [said(asJson(step.response))] },
    ],
  };
}

function callPart(step, turn) {
  const took = step.seconds === null ? "did not run" : duration(step.seconds);
  const status = step.failed && step.status.replace("_", " ");
  return {
    of: step,
    heading: `⚙ ${step.name}`,
    searched: true,
    tone: step.failed && step.status !== "waiting" ? "failed" : "call",
    notes: "ended" in step ? [status, took, step.held_by && `answered by ${step.held_by}`] : ["no result"],
    parts: [
      said(readable(step.arguments), "muted"),
      turn.nested.filter((each) => each.start.call === step.id).map(nestedPart),
      said(step.result),
      step.traceback && { fold: "Traceback", parts: [said(step.traceback)] },
    ],
  };
}

function nestedPart(turn) {
  const notes = [DATA.values[turn.start.agent].model, turn.end.outcome, "at" in turn.end && duration(turn.end.at)];
  return { of: turn, heading: `Nested turn ${turn.number}`, tone: "turn-inside", notes, parts: partsOf(turn) };
}

// A message that a worker added between two rounds, such as a request to repair an answer.
function addedBefore(step, before) {
  if (step.type !== "request" || step.purpose || before?.type !== "request" || before.round === step.round) return;
  const [last] = lastOf(step.body.messages, 1);
  return last?.role === "user" && messagePart(last);
}

function dataFold(label, ids, unchanged = {}) {
  const changed = Object.entries(ids ?? {}).filter(([name, id]) => unchanged[name] !== id);
  const parts = changed.map(([name, id]) => said(`${name}: ${asJson(DATA.values[id])}`));
  return parts.length > 0 && { fold: label, parts };
}

function notesPart({ forks, case: id, variant, repeat, verdict, why, ...others }) {
  const about = [variant, repeat > 0 && `repeat ${repeat + 1}`].filter(Boolean).join(", ");
  return [
    id !== undefined && {
      heading: `Case ${id}: ${verdict ?? "not judged"}`,
      searched: true,
      tone: verdict === "passed" ? "answered" : "failed",
      parts: [said(about, "muted"), said(why)],
    },
    forks && said(`A fork, live from round ${forks.at(-1)}.`, "muted"),
    Object.entries(others).map(([name, value]) => said(`${name}: ${asJson(value)}`, "muted")),
  ];
}

function endPart({ start, end }) {
  const isAnswered = end.outcome === "answered";
  const history = () => messagesOf(end.messages).slice(start.turn_start).map(messagePart);
  return {
    heading: isAnswered ? "Answer" : end.outcome,
    tone: isAnswered ? "answered" : end.outcome === "paused" ? "wait" : "failed",
    notes: ["confidence" in end && `confidence ${end.confidence.toFixed(2)}`, end.model === "vote" && "by vote"],
    parts: [
      said(end.answer ?? end.error ?? "The trace ends before this turn does."),
      "guess" in end && said(`Its guess: ${asJson(end.guess)}`),
      end.traceback && { fold: "Traceback", parts: [said(end.traceback)] },
      dataFold("Data that changed", end.data, start.data),
      end.messages && { fold: "This turn's messages, as the history keeps them", parts: history },
    ],
  };
}

function partsOf(turn) {
  const { start, steps } = turn;
  const earlier = () => messagesOf(start.messages).slice(0, start.turn_start).map(messagePart);
  const isPrompt = start.turn_start === 1 && start.messages.system;
  const decisions = Object.entries(start.state?.decisions ?? {});
  const ofWorkers = turn.nested.filter((each) => !each.start.call);
  const inOrder = [
    ...steps.map((step, at) => {
      const part = step.type === "call" ? callPart(step, turn) : requestPart(step, turn);
      return [step.at, [addedBefore(step, steps[at - 1]), part]];
    }),
    ...ofWorkers.map((nested) => [nested.start.offset, nestedPart(nested)]),
  ].sort(([a], [b]) => a - b);
  return [
    notesPart(turn.notes),
    start.turn_start > 0 && { fold: isPrompt ? "System prompt" : plural(start.turn_start, "earlier message"), parts: earlier },
    dataFold("Data", start.data),
    messagePart(inputOf(turn)),
    decisions.map(([id, decision]) => said(`Decision on ${id}: ${decision === true ? "approved" : `denied. ${decision || ""}`}`)),
    inOrder.map(([, part]) => part),
    endPart(turn),
  ];
}

// All the text in `parts` that a search looks at.
function textsIn(parts) {
  if (typeof parts === "function") return [];
  return present(parts).flatMap((part) => part.text ?? [...(part.searched ? [part.heading] : []), ...textsIn(part.parts ?? [])]);
}

const hitsIn = (texts, pattern) => sum(texts, (text) => text.match(pattern)?.length);

// Puts a mark on each hit. It comes last, as by then each line has been given its direction.
function marked(element, pattern) {
  for (const node of pattern ? [...element.childNodes] : []) {
    if (!(node instanceof Text)) marked(node, pattern);
    else {
      for (const [at, piece] of node.data.split(pattern).entries()) node.before(at % 2 ? el("mark", piece) : piece);
      node.remove();
    }
  }
  return element;
}

function drawText({ text, tone }, pattern) {
  const selector = tone ? `pre.${tone}` : "pre";
  const whole = () => marked(el(selector, { tabIndex: -1 }, text), pattern);
  if (text.length <= LONG_TEXT || (pattern && text.match(pattern))) return whole();
  const onclick = () => {
    const all = whole();
    shown.replaceWith(all);
    all.focus({ preventScroll: true });
  };
  const more = el("button", { onclick }, `Show all ${count(text.length)} characters`);
  const shown = el("div", el(selector, `${text.slice(0, LONG_TEXT)}…`), more);
  return shown;
}

// What is inside is drawn when it is first opened, as a request can be very large.
function drawFold({ fold, parts }, pattern, places) {
  const details = el("details.folded", el("summary.muted", fold));
  const fill = () => details.append(el("div", draw(typeof parts === "function" ? parts() : parts, null, places)));
  if (pattern && hitsIn(textsIn(parts), pattern)) {
    details.append(el("div", draw(parts, pattern, places)));
    details.open = true;
  } else details.addEventListener("toggle", fill, { once: true });
  return details;
}

// `places` gets the element of each step and nested turn, for the timeline to lead to.
function draw(parts, pattern, places) {
  return present(parts).map((part) => {
    if (part.text) return drawText(part, pattern);
    if (part.image) return el("img", { src: part.image, alt: "An image in the message" });
    if (part.fold) return drawFold(part, pattern, places);
    const heading = marked(el("strong", part.heading), part.searched && pattern);
    const notes = el("span.muted", present(part.notes ?? []).join(" · "));
    const entry = el(`.entry.${part.tone}`, { tabIndex: -1 }, el(".row", heading, notes), draw(part.parts, pattern, places));
    if (part.of) places.set(part.of, entry);
    return entry;
  });
}

function bar({ kind, failed, from, to }, total) {
  const style = { left: `${(100 * from) / total}%`, width: `${(100 * (to - from)) / total}%` };
  return el(`span.bar.${failed ? "failed" : kind === "turn" ? "turn-inside" : kind}`, { style });
}

function timeline(turn, places) {
  const rows = turn.spans.map((span) => {
    const isOpen = span.of?.type && !("ended" in span.of) && !span.failed;
    const took = span.of?.seconds === null ? "did not run" : isOpen ? "no result" : duration(span.to - span.from);
    const onclick = () => places.get(span.of).focus();
    return el(
      span.of ? "button.step" : ".step",
      span.of ? { onclick } : {},
      el("span", { title: span.label, style: { paddingLeft: `${span.depth * 0.7}em` } }, span.label),
      el("span.track", bar(span, turn.seconds)),
      el("span.number", took),
    );
  });
  return el(".timeline", rows);
}

function turnInFull(turn, pattern) {
  const places = new Map();
  const link = (words, number) => number && el("a", { href: `#turn=${number}` }, `${words} turn ${number}`);
  return [
    el(
      ".row",
      el("h2", `Turn ${turn.number}`),
      badge(turn.end.outcome),
      turn.troubles.map(troubleBadge),
      el("span.muted", `${duration(turn.seconds)} · ${new Date(turn.start.time).toLocaleString()}`),
      link("was paused in", turn.resumes),
      link("goes on in", turn.resumedIn),
    ),
    timeline(turn, places),
    draw(partsOf(turn), pattern, places),
  ];
}

const troubleBadge = (trouble) => el("span.badge.bad", trouble);
