// Each function here makes the elements of one section from its part of the gateway's answer.

import {
  badge, chip, chips, clock, date, duration, element, empty, exact, meter, money, name, small, table, words,
} from "./elements.js";

const CONFIG_FILES = {
  codex: ["Codex", "~/.codex/config.toml"],
  opencode: ["OpenCode", "~/.config/opencode/opencode.json"],
  claude: ["Claude Code", "~/.claude/settings.json"],
  gemini: ["Gemini CLI", "~/.gemini/settings.json"],
};
const ORDERS = {
  tokens: (row) => (row.input_tokens ?? 0) + (row.output_tokens ?? 0),
  requests: (row) => row.requests ?? 0,
  failed: (row) => row.failed ?? 0,
  cost: (row) => row.cost ?? 0,
  name: () => 0,
};

export const unknown = (reason) => [empty(reason)];

// `rows` is null if the usage is not known.
export function totals(rows) {
  const sum = (field) => {
    const known = (rows ?? []).filter((row) => row[field] != null);
    return known.length ? known.reduce((total, row) => total + row[field], 0) : null;
  };
  const figure = (field) => (rows ? exact(sum(field) ?? (rows.length ? null : 0)) : "unknown");
  const tile = (title, value, tone, ...notes) =>
    element("div", "card", element("dt", "", title), element("dd", tone, value, notes));
  const costNotes = [small("in the currency of the profiles' prices"), unpriced(sum("unpriced"))];
  return [
    tile("Requests", figure("requests")),
    tile("Failed", figure("failed"), sum("failed") ? "bad" : ""),
    tile("Input tokens", figure("input_tokens")),
    tile("Output tokens", figure("output_tokens")),
    ...(sum("cost") == null ? [] : [tile("Cost", money(sum("cost")), "", ...costNotes)]),
  ];
}

export function keys(sums, createdKeys, order) {
  // A name may have had several keys. They are sorted oldest first, so the newest one is shown.
  const rows = new Map(createdKeys.map((key) => [key.name, { ...key, key: key.name }]));
  for (const sum of sums) rows.set(sum.key, { ...rows.get(sum.key), ...sum });
  if (!rows.size) return [empty("No keys or requests yet. Create a key with: gateway keys create NAME")];
  const columns = [
    ["Key", "name", (row) => [caller(row.key), row.state && row.state !== "active" && [" ", badge(row.state)]].flat()],
    ["Requests", "number", (row) => exact(row.requests ?? 0)],
    ["Failed", "number", (row) => element("span", row.failed ? "bad" : "", exact(row.failed ?? 0))],
    ["Input", "number", (row) => exact(row.input_tokens)],
    ["Output", "number", (row) => exact(row.output_tokens)],
    ["Cost", "number", (row) => [money(row.cost), row.cost != null && unpriced(row.unpriced)]],
    ["Budget", "whole", (row) => row.terms?.budget && budget(row.spent, row.terms.budget)],
    ["Expires", "whole", (row) => row.terms && expiry(row.expires_at)],
    ["Scopes and limits", "wide", (row) => row.terms && scopesAndLimits(row.terms)],
  ];
  const byName = [...rows.values()].sort((a, b) => (a.key ?? "").localeCompare(b.key ?? ""));
  return [table(columns, byName.sort((a, b) => ORDERS[order](b) - ORDERS[order](a)))];
}

export function recent(rows, isFiltered) {
  if (!rows.length) return [empty(isFiltered ? "No request matches these filters." : "No request in this period.")];
  const columns = [
    ["Time", "whole", (row) => [clock(row.at, true), small(date(row.at))]],
    ["Key", "name", (row) => caller(row.key)],
    ["Model", "name", (row) => [row.alias && name(row.alias), row.member && small(["member ", name(row.member)]), small(row.endpoint)]],
    ["Status", "whole", (row) => chip(String(row.status), row.error ? "bad" : "good")],
    ["Tokens", "number", (row) => row.input_tokens != null && `${exact(row.input_tokens)} → ${exact(row.output_tokens)}`],
    ["Duration", "number", (row) => [duration(row.total_ms), row.queued_ms > 0 && small(`${duration(row.queued_ms)} queued`)]],
    ["Errors, tools and rules", "wide", details],
  ];
  return [table(columns, rows)];
}

export function clients({ url, variable, configs, shell }) {
  const exported = variable ? ` · export your key as ${variable}` : "";
  const sdk = `export OPENAI_BASE_URL=${url}\nexport OPENAI_API_KEY=${variable ? `"$${variable}"` : "none"}\n`;
  return [
    ...Object.entries(configs).flatMap(([program, text]) => {
      const [title, file] = CONFIG_FILES[program] ?? [program, "its config file"];
      const lines = shell[program].map((line) => `${line}\n`).join("");
      const variables = lines ? [snippet(`${title}: variables`, `in the shell${exported}`, lines)] : [];
      return [snippet(title, file + exported, text), ...variables];
    }),
    snippet("OpenAI SDKs", `in the shell${exported}`, sdk),
  ];
}

const unpriced = (count) => count > 0 && small(`without ${exact(count)} unpriced request${count > 1 ? "s" : ""}`);
const expiry = (at) =>
  at == null ? "never" : [new Date(at * 1000).toLocaleDateString("en-GB", { dateStyle: "medium" }), small(clock(at * 1000))];
const caller = (key) => (key == null ? element("span", "quiet", "no valid key") : name(key));

function budget(spent, { tokens, per }) {
  const when = per === "day" ? "today" : `this ${per}`;
  return [meter(spent, tokens), small(`${exact(spent)} of ${exact(tokens)} tokens ${when}`)];
}

function scopesAndLimits({ aliases, endpoints, tools, denied_tools, per_minute, at_once }) {
  const lists = { alias: aliases, endpoint: endpoints, tool: tools, "denied tool": denied_tools };
  const scopes = Object.entries(lists).flatMap(([kind, patterns]) => patterns.map((pattern) => `${kind} ${pattern}`));
  const limits = [per_minute && `${per_minute} per minute`, at_once && `${at_once} at once`].filter(Boolean);
  return chips([...scopes, ...limits].map((text) => chip(text)));
}

function details(row) {
  const finishReason = row.finish && row.finish !== "stop" ? [chip(words(row.finish), "warn")] : [];
  return [
    row.error && element("p", "", element("code", "bad", row.error), " ", name(row.message)),
    row.refused && element("p", "", "Refused: ", element("code", "", name(row.refused))),
    chips([...finishReason, ...row.tools.map((tool) => chip(tool, "tool")), ...row.rules.map((rule) => chip(rule))]),
    small([row.id, " ", row.error && explainButton(row.id)]),
  ];
}

// `page.js` handles the click.
function explainButton(requestId) {
  const button = element("button", "", "Explain");
  button.dataset.explain = requestId;
  return button;
}

function snippet(title, place, text) {
  const code = element("pre", "", text);
  const button = element("button", "", "Copy");
  code.tabIndex = 0;
  button.addEventListener("click", async () => {
    // The Clipboard API is not available over plain HTTP, but a selection can still be copied there.
    getSelection().selectAllChildren(code);
    const copied = await navigator.clipboard?.writeText(text).then(() => true, () => false);
    button.textContent = copied || document.execCommand("copy") ? "Copied" : "Selected";
    setTimeout(() => (button.textContent = "Copy"), 1500);
  });
  const heading = element("div", "", element("h3", "", title), small(place));
  return element("div", "card flush", element("div", "heading", heading, button), code);
}
