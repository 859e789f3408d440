// What every page's script starts with. Text enters the page only through el(), so it stays text.
"use strict";

const DATA = JSON.parse(document.getElementById("data").textContent);
const MAIN = document.querySelector("main");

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
