// Each function here makes the elements of one section from its part of the gateway's answer.

import {
  chip, chips, clock, date, duration, element, empty, exact, meter, money, name, compact, table,
} from "./elements.js";

const CONFIG_FILES = {
  codex: ["Codex", "~/.codex/config.toml"],
  opencode: ["OpenCode", "~/.config/opencode/opencode.json"],
  claude: ["Claude Code", "~/.claude/settings.json"],
  gemini: ["Gemini CLI", "~/.gemini/settings.json"],
};
const STATE_CLASSES = { stable: "good", active: "good", blocked: "bad", revoked: "bad" };
const words = (text) => text.replaceAll("_", " ");

export function totals(rows) {
  const sum = (field) => {
    const known = rows.filter((row) => row[field] != null);
    return known.length ? known.reduce((total, row) => total + row[field], 0) : null;
  };
  const tile = (title, value, tone) => element("div", "card", element("dt", "", title), element("dd", tone, value));
  return [
    tile("Requests", exact(sum("requests") ?? 0)),
    tile("Failed", exact(sum("failed") ?? 0), sum("failed") ? "bad" : ""),
    tile("Input tokens", compact(sum("input_tokens"))),
    tile("Output tokens", compact(sum("output_tokens"))),
    ...(sum("cost") == null ? [] : [tile("Cost", money(sum("cost")))]),
  ];
}

export function keys(sums, createdKeys) {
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
    ["Cost", "number", (row) => money(row.cost)],
    ["Budget", "whole", (row) => row.terms?.budget && budget(row.spent, row.terms.budget)],
    ["Scopes and limits", "wide", (row) => row.terms && scopesAndLimits(row.terms)],
  ];
  return [table(columns, [...rows.values()])];
}

export function recent(rows, failedOnly) {
  if (!rows.length) return [empty(failedOnly ? "No request failed in this period." : "No request in this period.")];
  const columns = [
    ["Time", "whole", (row) => [clock(row.at, true), small(date(row.at))]],
    ["Key", "name", (row) => caller(row.key)],
    ["Model", "name", (row) => [row.alias && name(row.alias), small(row.endpoint)]],
    ["Status", "whole", (row) => chip(String(row.status), row.error ? "bad" : "good")],
    ["Tokens", "number", (row) => row.input_tokens != null && `${exact(row.input_tokens)} → ${exact(row.output_tokens)}`],
    ["Duration", "number", (row) => [duration(row.total_ms), row.queued_ms > 0 && small(`${duration(row.queued_ms)} queued`)]],
    ["Errors, tools and rules", "wide", details],
  ];
  return [table(columns, rows)];
}

export function routes(all, sums) {
  const byAlias = new Map(sums.map((sum) => [sum.alias, sum]));
  const recoveries = (sum) => sum && `${exact(sum.recoveries)} of ${exact(sum.requests)}`;
  const columns = [
    ["Alias", "wide", (model) => [name(model.alias), model.upstream !== model.alias && small(name(model.upstream))]],
    ["Status", "whole", (model) => [badge(model.status), model.queue && queue(model.queue)]],
    ["Context window", "number", (model) => compact(model.window)],
    ["Recoveries", "number", (model) => recoveries(byAlias.get(model.alias))],
    ["Capabilities", "wide", (model) => capabilities(model.capabilities)],
  ];
  return all.map((route) => {
    const title = element("div", "line", element("h3", "", route.id), chip(route.kind), chip(route.handler));
    const load = route.queue ? queue(route.queue) : element("span", "quiet", `${route.in_flight} running, no concurrency limit`);
    return element(
      "div",
      "card flush",
      element("div", "heading", title, load, route.credential_error && element("p", "bad", route.credential_error)),
      route.models.length ? table(columns, route.models) : empty("This route has no models."),
    );
  });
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

const badge = (state) => chip(words(state), STATE_CLASSES[state] ?? "warn");
const small = (text) => element("small", "", text);
const caller = (key) => (key == null ? element("span", "quiet", "no valid key") : name(key));

function budget(spent, { tokens, per }) {
  const when = per === "day" ? "today" : `this ${per}`;
  return [meter(spent, tokens), small(`${compact(spent)} of ${compact(tokens)} ${when}`)];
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
    chips([...finishReason, ...row.tools.map((tool) => chip(tool, "tool")), ...row.rules.map((rule) => chip(rule))]),
    row.error && small([row.id, " ", explainButton(row.id)]),
  ];
}

// `page.js` handles the click.
function explainButton(requestId) {
  const button = element("button", "", "Explain");
  button.dataset.explain = requestId;
  return button;
}

function capabilities(all) {
  const featuresWith = (support) => Object.keys(all).filter((feature) => all[feature] === support).map(words);
  return chips([...featuresWith("supported").map((text) => chip(text)), ...featuresWith("unknown").map((text) => chip(`${text}?`, "unsure"))]);
}

function queue({ slots, running, waiting }) {
  return element("div", "line quiet", meter(running, slots), `${running} of ${slots} running, ${waiting} waiting`);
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
