// The eval report: the variants, their fields, and how they compare. A count leads to its cases.
const headings = (...names) => el("tr", names.map((name, at) => el(at ? "th.number" : "th", name)));
const tally = ({ passed, total }) => `${count(passed)} / ${count(total)}`;
// In a narrow window the headings are hidden, and each figure has its own.
const figure = (label, ...content) => el("td.number", el("span.label", label), el("span", content));

function rangeBar({ pass_rate, interval: [low, high] }) {
  return el(
    ".range",
    el(".interval", { style: { left: percent(low), width: percent(high - low) } }),
    el(".rate", { style: { left: percent(pass_rate) } }),
  );
}

function remarks(variant) {
  const said = Object.entries(variant.outcomes).map(([name, n]) => `${count(n)} ${name}`);
  if (variant.other_model) said.push(`${count(variant.other_model)} on another model`);
  if (variant.cached) said.push(`${count(variant.cached)} from the cache`);
  const standIns = Object.entries(variant.stand_ins).map(([name, n]) => `${name} (${count(n)})`);
  return [
    el(".muted", said.join(", ")),
    variant.model !== variant.model_asked &&
      el(".warn", `Asked for ${variant.model_asked}, the server answered as ${variant.model}.`),
    standIns.length > 0 && el(".warn", `These calls did not run, and got stand-in results: ${standIns.join(", ")}.`),
  ];
}

const FIGURES = {
  "Pass rate": (variant) => [el("b", percent(variant.pass_rate)), rangeBar(variant)],
  "95% interval": (variant) => variant.interval.map(percent).join(" to "),
  "Median / p95": ({ seconds }) => `${duration(seconds.median)} / ${duration(seconds.p95)}`,
  "Tokens a run": ({ per_item }) =>
    `${count(Math.round(per_item.prompt_tokens))} in, ${count(Math.round(per_item.completion_tokens))} out`,
};

function variantRow(variant) {
  const isChosen = variant.name === DATA.chosen;
  return el(
    "tr",
    el("td", el("b", variant.name), isChosen && [" ", el("span.badge.good", "chosen")], remarks(variant)),
    Object.entries(FIGURES).map(([label, of]) => figure(label, variant.pass_rate === null ? "–" : of(variant))),
    figure("Passed", tally(variant)),
    figure("Failed", count(variant.failed)),
    figure("Errors", count(variant.errors)),
  );
}

function variantsCard() {
  const head = headings("Variant", ...Object.keys(FIGURES), "Passed", "Failed", "Errors");
  return el(
    "section.card.variants",
    el("h2", `${plural(DATA.cases.length, "case")}, ${plural(DATA.repeat, "run")} of each`),
    el("table.figures", el("thead", head), el("tbody", DATA.variants.map(variantRow))),
  );
}

function fieldRow(name) {
  const cells = DATA.variants.map((variant, at) => {
    const { passed, total } = variant.fields[name];
    const isWrong = (each) => Object.hasOwn(each.labels, name) && each.trials[at].some((t) => !t.right_fields.includes(name));
    const wrong = passed < total && choice("wrong in", isWrong, `${name} is wrong with ${variant.name}`, [at]);
    return figure(variant.name, wrong, " ", el("b", percent(passed / total)), " ", el("span.muted", tally({ passed, total })));
  });
  return el("tr", el("td", el("b", name)), cells);
}

function fieldsCard() {
  const names = Object.keys(DATA.variants[0].fields);
  const head = headings("Field", ...DATA.variants.map((variant) => variant.name));
  const table = el("table.figures", el("thead", head), el("tbody", names.map(fieldRow)));
  return names.length > 0 && el("section.card.fields", el("h2", "Fields"), table);
}

function confusionList(variant, at) {
  return Object.entries(variant.confusions).map(([name, pairs]) => {
    const items = pairs.map(({ expected, got, cases }) => {
      const ids = new Set(cases);
      const title = `${variant.name} took ${expected} for ${got}`;
      return el("li", el("code", expected), " taken for ", el("code", got), " ", choice("in", (each) => ids.has(each.id), title, [at]));
    });
    return el("div", el("h3", DATA.variants.length > 1 ? `${name}, with ${variant.name}` : name), el("ul", items));
  });
}

function confusionsCard() {
  const lists = DATA.variants.flatMap(confusionList);
  return lists.length > 0 && el("section.card.confusions", el("h2", "Commonest confusions"), el(".tiles", lists));
}

function fieldWarnings({ first, second, difference, against_the_whole }) {
  const [loser, winner] = (difference > 0 ? [first, second] : [second, first]).map((at) => DATA.variants[at]);
  return against_the_whole.map((name) => {
    const fall = `from ${tally(loser.fields[name])} to ${tally(winner.fields[name])}`;
    return el(".warn", `${winner.name} is better as a whole, but ${name} got worse, ${fall}.`);
  });
}

function comparisonRow(comparison) {
  const pair = [comparison.first, comparison.second];
  const [first, second] = pair.map((at) => DATA.variants[at].name);
  const name = [el("b", second), " against ", el("b", first)];
  if (!comparison.cases) return el("li", el("div", name), el(".muted", "No case was scored in both."));

  const points = comparison.difference * 100;
  const tone = !comparison.beyond_chance ? "muted" : points > 0 ? "good" : "bad";
  const flips = ["better", "worse"].map((way) => {
    const ids = new Set(comparison[way]);
    return choice(`${way} on`, (each) => ids.has(each.id), `${second} is ${way} than ${first}`, pair);
  });
  return el(
    "li",
    el("div", name, fieldWarnings(comparison)),
    el(
      ".row",
      el("b.number", `${points > 0 ? "+" : ""}${points.toFixed(1)} points`),
      el(`span.badge.${tone}`, comparison.beyond_chance ? "beyond chance" : "could be chance"),
      el("span.muted", `p = ${comparison.adjusted_p_value.toPrecision(2)}`),
      flips,
    ),
  );
}

function comparisonsCard() {
  const rows = DATA.comparisons.map(comparisonRow);
  return rows.length > 0 && el("section.card.comparisons", el("h2", "Comparisons"), el("ul", rows));
}

// What `lyman tune` adds.
function adviceCard() {
  if (!DATA.chosen) return null;
  const withCode = (text) => text.split("`").map((part, at) => (at % 2 ? el("code", part) : part));
  const blocks = [DATA, DATA.threshold].map(({ advice, lines }) => [el("p", withCode(advice)), lines && el("pre", lines)]);
  return el("section.card.advice", el("h2", `Chosen: ${DATA.chosen}`), blocks);
}

MAIN.append(el("div", variantsCard(), adviceCard(), plotsCard(), fieldsCard(), confusionsCard(), comparisonsCard(), casesCard()));
fitCases();
