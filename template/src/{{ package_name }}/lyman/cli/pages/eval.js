// The eval report: the variants, how they compare, and every answer.
const PAGE = 100; // cases drawn at a time
const TONES = { passed: "good", failed: "bad", error: "warn" };
const percent = (share) => `${(share * 100).toFixed(1)}%`;
const headings = (...names) => el("tr", names.map((name) => el(name[0], name[1])));

function rangeBar({ pass_rate, interval: [low, high] }) {
  return el(
    ".range",
    el(".interval", { style: { left: percent(low), width: percent(high - low) } }),
    el(".rate", { style: { left: percent(pass_rate) } }),
  );
}

function variantRow(variant) {
  const scored = variant.pass_rate !== null;
  const figures = [
    scored ? variant.interval.map(percent).join(" to ") : "–",
    `${count(variant.passed)} / ${count(variant.total)}`,
    count(variant.failed),
    count(variant.errors),
    scored ? `${duration(variant.seconds.median)} / ${duration(variant.seconds.p95)}` : "–",
    `${count(variant.prompt_tokens)} / ${count(variant.completion_tokens)}`,
    count(variant.cached),
  ];
  const outcomes = Object.entries(variant.outcomes).map(([name, n]) => `${count(n)} ${name}`);
  if (variant.other_model) outcomes.push(`${count(variant.other_model)} on another model`);
  return el(
    "tr",
    el("td", el("b", variant.name), el(".muted", outcomes.join(", "))),
    el("td.number", el("b", scored ? percent(variant.pass_rate) : "–")),
    el("td", scored && rangeBar(variant)),
    figures.map((figure) => el("td.number", figure)),
  );
}

function variantsCard() {
  const names = ["95% interval", "Passed", "Failed", "Errors", "Median / p95", "Tokens in / out", "Cached replies"];
  const head = headings(["th", "Variant"], ["th.number", "Pass rate"], ["th", ""], ...names.map((n) => ["th.number", n]));
  return el(
    "section.card.scroll",
    el("h2", `${plural(DATA.cases.length, "case")}, ${plural(DATA.repeat, "run")} of each`),
    el("table", head, DATA.variants.map(variantRow)),
  );
}

function comparisonRow(comparison) {
  const [first, second] = [comparison.first, comparison.second].map((at) => DATA.variants[at].name);
  const points = comparison.difference * 100;
  const tone = !comparison.beyond_chance ? "muted" : points > 0 ? "good" : "bad";
  const flips = ["better", "worse"].map((way) => {
    const ids = new Set(comparison[way]);
    return filterButton(`${way} on`, (each) => ids.has(each.id));
  });
  return el(
    "tr",
    el("td", el("b", second), " against ", el("b", first)),
    el("td.number", comparison.cases ? `${points > 0 ? "+" : ""}${points.toFixed(1)} points` : "–"),
    el(
      "td",
      el(`span.badge.${tone}`, comparison.beyond_chance ? "beyond chance" : "could be chance"),
      ` p = ${comparison.adjusted_p_value.toPrecision(2)}, on ${plural(comparison.cases, "case")}`,
    ),
    el("td", el(".row", flips)),
  );
}

function trialCell(trials) {
  // Repeats that came out the same are shown once.
  const groups = Map.groupBy(trials, (t) => JSON.stringify([t.verdict, t.answer, t.why, t.tools]));
  return el(
    "td",
    [...groups.values()].map(([trial, ...others]) =>
      el(
        ".trial",
        el(
          ".row",
          el(`span.badge.${TONES[trial.verdict]}`, trial.verdict),
          DATA.repeat > 1 && el("span.muted", `${others.length + 1} of ${DATA.repeat}`),
          !["answered", "error"].includes(trial.outcome) && badge(trial.outcome),
          trial.tools.length > 0 && el("span.muted", `called ${trial.tools.join(", ")}`),
        ),
        el("pre", trial.answer),
        el(".muted", trial.why),
      ),
    ),
  );
}

const caseRows = el("tbody");
const more = el("button.more");

function showCases(cases) {
  more.onclick = () => {
    const next = cases.slice(caseRows.children.length, caseRows.children.length + PAGE);
    caseRows.append(
      ...next.map((each) => el("tr", el("td", String(each.id)), el("td", el("pre", each.input)), each.trials.map(trialCell))),
    );
    const left = cases.length - caseRows.children.length;
    Object.assign(more, { hidden: !left, textContent: `Show more (${count(left)} left)` });
  };
  caseRows.replaceChildren();
  more.onclick();
}

function filterButton(label, test) {
  const cases = DATA.cases.filter(test);
  const button = el("button", { disabled: !cases.length }, `${label} ${count(cases.length)}`);
  button.onclick = () => {
    for (const each of MAIN.querySelectorAll("button")) each.ariaPressed = each === button;
    showCases(cases);
  };
  return button;
}

const having = (verdict) => (each) => each.trials.flat().some((trial) => trial.verdict === verdict);
const filters = [
  filterButton("all", () => true),
  filterButton("failed", having("failed")),
  filterButton("errors", having("error")),
  DATA.variants.length > 1 &&
    filterButton("flipped", (each) => new Set(each.scores.filter((score) => score !== null)).size > 1),
];

MAIN.append(
  el(
    "div",
    variantsCard(),
    DATA.comparisons.length > 0 &&
      el("section.card.scroll", el("h2", "Comparisons"), el("table", DATA.comparisons.map(comparisonRow))),
    el(
      "section.card",
      el("h2", "Cases"),
      el(".row", filters),
      el("table.cases", el("thead", headings(["th", "Id"], ["th", "Input"], ...DATA.variants.map((v) => ["th", v.name]))), caseRows),
      more,
    ),
  ),
);
filters[0].click();
