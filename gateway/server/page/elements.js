// Helpers that build elements. A string always becomes a text node, so a name can never be read as HTML.

export const byId = (id) => document.getElementById(id);

export function element(tag, classes, ...children) {
  const node = document.createElement(tag);
  if (classes) node.className = classes;
  node.append(...children.flat().filter((child) => child || child === 0));
  return node;
}

// <bdi> stops right-to-left marks in a name from changing the direction of the text around it.
export const name = (text) => element("bdi", "", text);
export const chip = (text, kind = "") => element("bdi", `chip ${kind}`, text);
export const chips = (all) => (all.length ? element("div", "chips", all) : null);
export const empty = (text) => element("p", "empty", text);
export const small = (text) => element("small", "", text);
export const words = (text) => text.replaceAll("_", " ");

const STATE_CLASSES = { stable: "good", active: "good", up: "good", blocked: "bad", revoked: "bad" };
export const badge = (state) => chip(words(state), STATE_CLASSES[state] ?? "warn");

export function meter(used, limit) {
  const bar = element("div");
  bar.style.width = `${Math.min(100, (100 * used) / limit)}%`;
  return element("div", used >= limit ? "meter full" : "meter", bar);
}

// A column is its title, its class, and a function from a row to its cell.
export function table(columns, rows) {
  const cell = ([title, classes, content], row) => {
    const node = element("td", classes, content(row));
    node.dataset.label = title;
    return node;
  };
  const head = element("tr", "", columns.map(([title, classes]) => element("th", classes, title)));
  const body = rows.map((row) => element("tr", "", columns.map((column) => cell(column, row))));
  return element("table", "", element("thead", "", head), element("tbody", "", body));
}

const formatted = (options) => {
  const format = new Intl.NumberFormat("en", options);
  return (value) => (value == null ? "–" : format.format(value));
};
export const exact = formatted();
export const compact = formatted({ notation: "compact", maximumFractionDigits: 1 });
export const money = formatted({ minimumFractionDigits: 4, maximumFractionDigits: 4 });

export function duration(ms) {
  if (ms == null) return "–";
  return ms < 1000 ? `${+ms.toFixed(1)} ms` : `${+(ms / 1000).toFixed(1)} s`;
}

export const clock = (ms, seconds) =>
  new Date(ms).toLocaleTimeString("en-GB", { timeStyle: seconds ? "medium" : "short" });
export const date = (ms) => new Date(ms).toLocaleDateString("en-GB", { day: "numeric", month: "short" });
