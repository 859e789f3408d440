// The plots of an eval report: what accuracy costs in time, and what it costs in coverage.
const PLOT = { width: 480, height: 300, left: 56, right: 20, top: 12, bottom: 44 };
const SERIES = 6; // colours in eval.css

function svg(tag, attributes, ...content) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.append(...content.flat(Infinity).filter(Boolean));
  return element;
}

// About five round numbers that take in `low` and `high`.
function ticks(low, high) {
  const rough = (high - low || 1) / 5;
  const power = 10 ** Math.floor(Math.log10(rough));
  const step = [1, 2, 5, 10].map((each) => each * power).find((each) => each >= rough - 1e-12);
  const [first, last] = [Math.floor(low / step + 1e-9), Math.ceil(high / step - 1e-9)];
  return Array.from({ length: Math.max(1, last - first) + 1 }, (_, at) => +((first + at) * step).toPrecision(6));
}

const scale = (values, from, to) => (value) => from + ((value - values[0]) / (values.at(-1) - values[0])) * (to - from);
const wholePercent = (share) => `${+(share * 100).toFixed(1)}%`;
const series = (at) => `series${at % SERIES}`;

// `draw` is given the two scales. `shown` holds the places of the variants in the legend.
function plot({ title, xTitle, xTicks, xText, yTicks, shown, draw }) {
  const [left, right, top, bottom] = [PLOT.left, PLOT.width - PLOT.right, PLOT.top, PLOT.height - PLOT.bottom];
  const [x, y] = [scale(xTicks, left, right), scale(yTicks, bottom, top)];
  const picture = svg(
    "svg",
    { viewBox: `0 0 ${PLOT.width} ${PLOT.height}`, role: "img", "aria-label": title },
    yTicks.map((value) => [
      svg("line", { class: "grid", x1: left, x2: right, y1: y(value), y2: y(value) }),
      svg("text", { x: left - 14, y: y(value) + 4, "text-anchor": "end" }, wholePercent(value)),
    ]),
    xTicks.map((value) => svg("text", { x: x(value), y: bottom + 20, "text-anchor": "middle" }, xText(value))),
    svg("text", { x: (left + right) / 2, y: PLOT.height - 4, "text-anchor": "middle" }, xTitle),
    draw(x, y),
  );
  const legend = shown.map((at) => el("span", el(`b.${series(at)}`, `● ${at + 1} `), DATA.variants[at].name));
  return el("figure", el("h3", title), picture, el("figcaption.row", legend));
}

function speedPlot() {
  const shown = EVERY_VARIANT.filter((at) => DATA.variants[at].pass_rate !== null);
  const slowest = Math.max(...shown.map((at) => DATA.variants[at].per_item.seconds));
  const point = (x, y, at) => {
    const { name, pass_rate, interval, per_item } = DATA.variants[at];
    const [cx, cy] = [x(per_item.seconds), y(pass_rate)];
    return svg(
      "g",
      { class: series(at) },
      svg("title", {}, `${name}: ${percent(pass_rate)} in ${duration(per_item.seconds)}`),
      svg("line", { x1: cx, x2: cx, y1: y(interval[0]), y2: y(interval[1]) }),
      svg("circle", { cx, cy, r: 8 }),
      svg("text", { class: "inside", x: cx, y: cy + 4, "text-anchor": "middle" }, String(at + 1)),
    );
  };
  return plot({
    title: "Accuracy against seconds an item",
    xTitle: "seconds an item",
    xTicks: ticks(0, slowest),
    xText: String,
    yTicks: ticks(0, 1),
    shown,
    draw: (x, y) => shown.map((at) => point(x, y, at)),
  });
}

function coveragePlot(shown) {
  const { threshold } = DATA;
  const lowest = shown.flatMap((at) => DATA.variants[at].coverage).reduce((low, each) => Math.min(low, each.accuracy), 0.9);
  const curve = (x, y, at) => {
    const points = DATA.variants[at].coverage.map((each) => [x(each.coverage), y(each.accuracy)]);
    const [cx, cy] = points.at(-1);
    return svg("g", { class: series(at) }, svg("polyline", { points: points.join(" ") }), svg("circle", { cx, cy, r: 3 }));
  };
  const picked = (x, y) => [
    svg("line", { class: "goal", x1: x(0), x2: x(1), y1: y(threshold.wanted), y2: y(threshold.wanted) }),
    threshold.accuracy !== null &&
      svg(
        "circle",
        { class: "picked", cx: x(threshold.coverage), cy: y(threshold.accuracy), r: 6 },
        svg("title", {}, `at_least=${threshold.at_least}: ${percent(threshold.accuracy)} of ${percent(threshold.coverage)}`),
      ),
  ];
  return plot({
    title: "Accuracy against coverage",
    xTitle: "share of items answered, the most confident first",
    xTicks: ticks(0, 1),
    xText: wholePercent,
    yTicks: ticks(Math.min(lowest, threshold?.wanted ?? 1), 1),
    shown,
    draw: (x, y) => [shown.map((at) => curve(x, y, at)), threshold && picked(x, y)],
  });
}

function plotsCard() {
  const hasCurve = (at) => DATA.variants[at].coverage.length > 0 && DATA.variants[at].name !== DATA.threshold?.variant;
  const measured = EVERY_VARIANT.filter(hasCurve);
  const plots = [DATA.chosen && speedPlot(), measured.length > 0 && coveragePlot(measured)].filter(Boolean);
  return plots.length > 0 && el("section.card.plots", el(".tiles", plots));
}
