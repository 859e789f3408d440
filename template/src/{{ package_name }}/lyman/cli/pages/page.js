// What every page's script starts with. Text enters the page only through el(), so it stays text.
"use strict";

// A whole number that a float cannot hold, such as a seed or an id, is kept as a BigInt.
function parseExactly(json) {
  if (!/(?<![\w.])\d{16}/.test(json)) return JSON.parse(json); // which is several times faster
  return JSON.parse(json, (_, value, context) => {
    const rounded = typeof value === "number" && !Number.isSafeInteger(value);
    return rounded && /^-?\d+$/.test(context?.source) ? BigInt(context.source) : value;
  });
}

BigInt.prototype.toJSON = function () {
  return JSON.rawJSON(String(this));
};

const DATA = parseExactly(document.getElementById("data").textContent);
const MAIN = document.querySelector("main");

const RIGHT_TO_LEFT = /[\u0590-\u08ff\ufb1d-\ufdff\ufe70-\ufefc\u{10800}-\u{10fff}\u{1e800}-\u{1efff}]/u;
const JSON_STRING = /("(?:[^"\\]|\\.)*")/;
const WITHIN_A_SENTENCE = ["mark", "ins", "del"];

// By most of the words. A browser goes by the first, which may well be an order number.
function directionOf(text) {
  const words = text.split(/\s+/).filter((word) => /\p{L}/u.test(word) && !/\d/.test(word));
  const lead = 2 * words.filter((word) => RIGHT_TO_LEFT.test(word)).length - words.length;
  return lead > 0 || (lead === 0 && RIGHT_TO_LEFT.test(words[0])) ? "rtl" : "ltr";
}

const looksLikeJson = (text) => /[[{]"|^\s*"[^"]*":/.test(text);

function isolated(dir, content) {
  const element = Object.assign(document.createElement("bdi"), { dir });
  for (const child of content) element.append(child);
  return element;
}

// Each line in its own direction. JSON runs left to right, and each string in it has its own.
function directed(text) {
  const inJson = (part, at) => (at % 2 ? isolated(directionOf(part), [part]) : part);
  return text.split(/(\n)/).map((line) => {
    if (line === "\n") return line;
    if (!looksLikeJson(line)) return isolated(directionOf(line), [line]);
    return isolated("ltr", line.split(JSON_STRING).map(inJson));
  });
}

// Keeps the clauses of a Hebrew or Arabic sentence in order, around any Latin words in it.
function setDirection(element) {
  const hasSome = (node) => node instanceof Text && RIGHT_TO_LEFT.test(node.data);
  const texts = [...element.childNodes].filter(hasSome);
  if (!texts.length || WITHIN_A_SENTENCE.includes(element.localName)) return;
  const inPieces = element.querySelector(`:scope > :is(${WITHIN_A_SENTENCE})`);
  if (inPieces || element.childNodes.length === 1) {
    element.dir = looksLikeJson(element.textContent) ? "ltr" : directionOf(element.textContent);
  }
  if (inPieces) return;
  for (const text of texts) {
    for (const line of directed(text.data)) text.before(line);
    text.remove();
  }
}

// el("td.muted.number", {title: "…"}, "text", child, [more]). The properties are optional.
function el(selector, ...content) {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElement(tag || "div");
  element.classList.add(...classes);
  if (content[0]?.constructor === Object) {
    const { style, ...properties } = content.shift();
    Object.assign(element, properties);
    Object.assign(element.style, style);
  }
  for (const child of content.flat(Infinity)) if (child || child === 0) element.append(child);
  setDirection(element);
  return element;
}

const count = (number) => number.toLocaleString("en");
const plural = (number, noun) => `${count(number)} ${noun}${number === 1 ? "" : "s"}`;

function duration(seconds) {
  if (seconds < 1) return `${(seconds * 1000).toFixed(seconds < 0.01 ? 1 : 0)} ms`;
  return seconds < 600 ? `${seconds.toFixed(1)} s` : `${count(Math.round(seconds / 60))} min`;
}

function badge(outcome) {
  const tone = { answered: "good", error: "bad" }[outcome] ?? "warn";
  return el(`span.badge.${tone}`, outcome);
}
