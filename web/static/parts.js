// Elements that the views share. Text only ever becomes text nodes.

function filled(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) node.addEventListener(name.slice(2), value);
    else if (name === "style") Object.entries(value).forEach((pair) => node.style.setProperty(...pair));
    else node.setAttribute(name, value);
  }
  node.append(...children.flat(Infinity).filter((child) => child || child === 0));
  return node;
}

export const html = (tag, attributes = {}, ...children) => filled(document.createElement(tag), attributes, children);
export const svg = (tag, attributes = {}, ...children) =>
  filled(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

const formatted = (options) => (value) => (value == null ? "–" : value.toLocaleString("en", options));
export const whole = formatted({ maximumFractionDigits: 0 });
export const brief = formatted({ maximumSignificantDigits: 3 });
export const signed = formatted({ maximumSignificantDigits: 2, signDisplay: "exceptZero" });
export const percent = formatted({ style: "percent", maximumFractionDigits: 1 });
export const lift = formatted({ style: "percent", maximumFractionDigits: 1, signDisplay: "exceptZero" });
export const moment = (seconds) => new Date(1000 * seconds).toLocaleString([], { dateStyle: "short", timeStyle: "medium" });

export const note = (...text) => html("p", { class: "note" }, text);
export const tag = (text, tone = "") => html("span", { class: `tag ${tone}` }, text);
export const panel = (title, ...content) => html("section", { class: "panel" }, html("h2", {}, title), content);
export const grid = (...panels) => html("div", { class: "grid" }, panels);
export const field = (label, input) => html("label", {}, label, input);
export const choice = (name, options) => html("select", { name }, options.map((one) => html("option", { value: one }, one)));

export const figures = (named) =>
  html("dl", { class: "figures" }, Object.entries(named).map(([name, value]) =>
    html("div", {}, html("dt", {}, name), html("dd", {}, value))));

export function table(heads, rows, ifEmpty) {
  if (!rows.length) return note(ifEmpty);
  const row = (cell) => (cells) => html("tr", {}, cells.map((one) => html(cell, {}, one)));
  return html("div", { class: "scrolls" }, html("table", {}, row("th")(heads), rows.map(row("td"))));
}
