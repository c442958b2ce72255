// Asks the gateway for its state every few seconds, and for the operator's key if it wants one.

import { drawLatency, drawTokens } from "./charts.js";
import { byId, chip } from "./elements.js";
import * as sections from "./sections.js";

const EVERY = 5000;
const KEY = "gateway-key";
const main = document.querySelector("main");
const shown = new Map();
let timer;
let round = 0;
let usage = null;

class Refused extends Error {}

async function ask(path, query) {
  const key = sessionStorage.getItem(KEY);
  // A header is bytes, and the gateway compares them as UTF-8.
  const headers = key ? { authorization: `Bearer ${String.fromCharCode(...new TextEncoder().encode(key))}` } : {};
  const response = await fetch(`ui/${path}?${new URLSearchParams(query)}`, { headers });
  const body = await response.json();
  if (!response.ok) throw new ([401, 403].includes(response.status) ? Refused : Error)(body.error.message);
  return body;
}

async function refresh() {
  clearTimeout(timer);
  const mine = ++round;
  const [failed, origin] = [byId("failed").checked, new URL(".", location.href).href.slice(0, -1)];
  const began = performance.now();
  try {
    const status = await ask("status", { span: byId("span").value, ...(failed && { failed }) });
    const clients = await ask("clients", { origin, model: byId("model").value });
    if (mine !== round) return;
    show(status, clients, failed);
  } catch (error) {
    if (mine !== round) return;
    if (error instanceof Refused) return askForKey();
    byId("state").replaceChildren(chip("not answering", "bad"));
    notice(`The gateway gives no status, so what is shown may be old. ${error.message}`);
  }
  // The sums of a large log take a while, and the page must not keep the database busy.
  if (!document.hidden) timer = setTimeout(refresh, Math.max(EVERY, 10 * (performance.now() - began)));
}

function show(status, clients, failed) {
  [main.hidden, byId("door").hidden, byId("forget").hidden] = [false, true, !sessionStorage.getItem(KEY)];
  byId("state").replaceChildren(status.draining ? chip("stopping", "warn") : chip("serving", "good"));
  byId("revision").textContent = `revision ${status.revision}`;
  notice(status.trouble ?? (status.logging ? "" : "The usage log is off: GATEWAY_USAGE_LOG is false."));
  usage = status.usage;
  drawCharts();
  fill("totals", sections.totals, usage?.by_key ?? []);
  fill("keys", sections.keys, usage?.by_key ?? [], usage?.keys ?? []);
  fill("recent", sections.recent, usage?.recent ?? [], failed);
  fill("routes", sections.routes, status.routes);
  fill("clients", sections.clients, clients);
  const options = (models, chosen) => models.map((model) => new Option(model, model, false, model === chosen));
  fill("model", options, clients.models, clients.model);
}

// What has not changed is left alone, and so are the reader's selection and scrolling in it.
function fill(id, make, ...data) {
  const text = JSON.stringify(data);
  if (shown.get(id) !== text) byId(id).replaceChildren(...make(...data));
  shown.set(id, text);
}

function drawCharts() {
  drawTokens(byId("tokens"), usage);
  drawLatency(byId("latency"), usage);
}

function notice(text) {
  byId("notice").textContent = text;
  byId("notice").hidden = !text;
}

function askForKey() {
  byId("refusal").textContent = sessionStorage.getItem(KEY) ? "That is not the operator's key." : "";
  sessionStorage.removeItem(KEY);
  [main.hidden, byId("door").hidden, byId("forget").hidden] = [true, false, true];
  byId("state").replaceChildren();
  notice("");
  byId("key").focus();
}

byId("door").addEventListener("submit", (event) => {
  event.preventDefault();
  sessionStorage.setItem(KEY, byId("key").value.trim());
  byId("key").value = "";
  refresh();
});
byId("forget").addEventListener("click", () => {
  sessionStorage.removeItem(KEY);
  location.reload();
});
for (const id of ["span", "failed", "model"]) byId(id).addEventListener("change", refresh);
document.addEventListener("visibilitychange", () => document.hidden || !byId("door").hidden || refresh());
addEventListener("resize", () => main.hidden || drawCharts());
refresh();
