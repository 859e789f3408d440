// The cases of an eval report: what was expected, beside what each variant wrote.
const PAGE = 100; // cases drawn at a time
const COLUMN = 190; // pixels; with fewer to a column, the columns are stacked
const DIFF_STEPS = 250_000; // past this, all between the first and the last difference is marked
const TONES = { passed: "good", failed: "bad", error: "warn" };
const EVERY_VARIANT = [...DATA.variants.keys()];

const percent = (share) => `${(share * 100).toFixed(1)}%`;
const asText = (value) => (typeof value === "string" ? value : JSON.stringify(value));

const segmenter = new Intl.Segmenter(undefined, { granularity: "word" });
const wordsOf = (text) => Array.from(segmenter.segment(text), (each) => each.segment);

// The places, in each list, of the words that the other lacks.
function unshared(left, right) {
  let [start, leftEnd, rightEnd] = [0, left.length, right.length];
  while (start < leftEnd && start < rightEnd && left[start] === right[start]) start++;
  while (start < leftEnd && start < rightEnd && left[leftEnd - 1] === right[rightEnd - 1]) leftEnd--, rightEnd--;
  const [a, b] = [left.slice(start, leftEnd), right.slice(start, rightEnd)];
  const places = [a, b].map((words) => new Set(words.map((_, at) => start + at)));
  if (a.length * b.length > DIFF_STEPS) return places;

  // longest[i][j] is the most words that a from i on and b from j on have in common, in order.
  const longest = Array.from({ length: a.length + 1 }, () => new Uint32Array(b.length + 1));
  for (let i = a.length - 1; i >= 0; i--) {
    for (let j = b.length - 1; j >= 0; j--) {
      longest[i][j] = a[i] === b[j] ? longest[i + 1][j + 1] + 1 : Math.max(longest[i + 1][j], longest[i][j + 1]);
    }
  }
  for (let [i, j] = [0, 0]; i < a.length && j < b.length; ) {
    if (a[i] === b[j]) {
      places[0].delete(start + i++);
      places[1].delete(start + j++);
    } else if (longest[i + 1][j] >= longest[i][j + 1]) i++;
    else j++;
  }
  return places;
}

function withMarks(words, places, selector) {
  const runs = [];
  for (const [at, word] of words.entries()) {
    if (runs.at(-1)?.isMarked !== places.has(at)) runs.push({ isMarked: places.has(at), text: "" });
    runs.at(-1).text += word;
  }
  return runs.map(({ isMarked, text }) => (isMarked ? el(selector, text) : text));
}

// What was written and what was wanted, each with its own words marked.
function difference(got, wanted) {
  const [left, right] = [wordsOf(got), wordsOf(wanted)];
  const [extra, missing] = unshared(left, right);
  return [el("pre", withMarks(left, extra, "mark.extra")), el(".wanted", el(".muted", "expected"), el(".text", withMarks(right, missing, "mark.missing")))];
}

const entry = (name, ...content) => el("div", el("dt", name), el("dd", content));

function listed(record) {
  const text = (value) => el(".text", asText(value));
  const texts = (name, value) => (["contains", "regex"].includes(name) && Array.isArray(value) ? value.map(text) : text(value));
  return el("dl", Object.entries(record).map(([name, value]) => entry(name, texts(name, value))));
}

function fieldsWritten({ labels }, { value, right_fields }) {
  const entries = Object.keys({ ...labels, ...value }).map((name) => {
    const written = Object.hasOwn(value, name) ? asText(value[name]) : "";
    const isWrong = Object.hasOwn(labels, name) && !right_fields.includes(name);
    if (!isWrong) return entry(name, el("pre", written));
    const wanted = asText(labels[name]);
    // As text, "5" and 5 look the same.
    const texts = written === wanted ? [value[name], labels[name]].map((each) => JSON.stringify(each)) : [written, wanted];
    return entry(el("b.bad", `✗ ${name}`), difference(...texts));
  });
  return el("dl", entries);
}

function written(each, trial) {
  if (trial.value) return fieldsWritten(each, trial);
  const text = trial.answer ?? trial.reply;
  const differs = trial.answer === null || trial.failed_checks.includes("equals");
  if (text && differs && "equals" in each.checks) return difference(text.trim(), asText(each.checks.equals).trim());
  return text && el("pre", text);
}

function trialBlock(each, [trial, ...others]) {
  const isShownByFields = trial.value && !trial.failed_checks.length;
  const tools = trial.tools.map((name) => (trial.stand_ins.includes(name) ? `${name} (stand-in)` : name));
  return el(
    ".trial",
    el(
      ".row",
      el(`span.badge.${TONES[trial.verdict]}`, trial.verdict),
      DATA.repeat > 1 && el("span.muted", `${others.length + 1} of ${DATA.repeat}`),
      !["answered", "error"].includes(trial.outcome) && badge(trial.outcome),
      trial.confidence !== null && el("span.muted", `confidence ${trial.confidence.toFixed(2)}`),
      tools.length > 0 && el("span.muted", `called ${tools.join(", ")}`),
    ),
    written(each, trial),
    !isShownByFields && el(".muted", trial.why),
  );
}

function caseRow(each, shown) {
  const history = each.history.map((message) => entry(message.role, el(".text", asText(message.content ?? ""))));
  const answers = shown.map((at, place) => {
    // Repeats that came out the same are shown once.
    const groups = Map.groupBy(each.trials[at], (t) => JSON.stringify([t.verdict, t.answer, t.reply, t.why, t.tools]));
    const blocks = [...groups.values()].map((trials) => trialBlock(each, trials));
    return el("td", el(".label", columnName(shown, place)), blocks);
  });
  return el(
    "tr",
    el(
      "td.case",
      el("b", String(each.id)),
      history.length > 0 && el("details", el("summary", plural(history.length, "earlier message")), el("dl", history)),
      el("pre", each.input),
    ),
    el("td.expected", el(".label", "Expected"), listed({ ...each.columns, ...each.checks, ...each.labels })),
    answers,
  );
}

function columnName(shown, place) {
  const isComparison = shown !== EVERY_VARIANT && shown.length === 2;
  return [isComparison && [el("span.badge", place ? "after" : "before"), " "], DATA.variants[shown[place]].name];
}

const caseTitle = el("h2", { tabIndex: -1 });
const caseHead = el("tr");
const caseRows = el("tbody");
const caseTable = el("table.cases", el("thead", caseHead), caseRows);
const more = el("button.more");
const back = el("button", { hidden: true }, "Back up");

function showCases(cases, title, shown) {
  caseTitle.replaceChildren(`${title}: ${plural(cases.length, "case")}`);
  caseHead.replaceChildren(el("th", "Case"), el("th", "Expected"), ...shown.map((_, place) => el("th", columnName(shown, place))));
  caseRows.replaceChildren();
  more.onclick = () => {
    const drawn = caseRows.children.length;
    const rows = cases.slice(drawn, drawn + PAGE).map((each) => caseRow(each, shown));
    caseRows.append(...rows);
    if (drawn) Object.assign(rows[0], { tabIndex: -1 }).focus(); // so that the keyboard goes on from there
    const left = cases.length - caseRows.children.length;
    Object.assign(more, { hidden: !left, textContent: `Show more (${count(left)} left)` });
  };
  more.onclick();
  fitCases();
}

function fitCases() {
  caseTable.classList.toggle("stacked", caseTable.clientWidth < COLUMN * caseHead.children.length);
}
addEventListener("resize", fitCases);

// A button that shows the cases that pass `test`. One that stands elsewhere brings them into view.
function choice(label, test, title, shown = EVERY_VARIANT) {
  const cases = DATA.cases.filter(test);
  const button = el("button.choice", { disabled: !cases.length, title }, `${label} ${count(cases.length)}`);
  button.onclick = () => {
    for (const each of MAIN.querySelectorAll(".choice")) each.ariaPressed = each === button;
    showCases(cases, title, shown);
    back.hidden = shown === EVERY_VARIANT;
    back.onclick = () => button.focus();
    if (back.hidden) return;
    caseTitle.focus();
    caseTitle.scrollIntoView();
  };
  return button;
}

function casesCard() {
  const having = (verdict) => (each) => each.trials.flat().some((trial) => trial.verdict === verdict);
  const filters = [
    choice("all", () => true, "All"),
    choice("failed", having("failed"), "Failed"),
    choice("errors", having("error"), "With errors"),
    DATA.variants.length > 1 && choice("flipped", (each) => new Set(each.scores).size > 1, "The variants differ"),
  ];
  filters[0].click();
  filters[0].ariaPressed = true;
  return el("section.card.answers", caseTitle, el(".row", filters, back), caseTable, more);
}
