// Fetches the gateway's status every few seconds. Asks the user for the operator's key if the gateway needs one.

import { drawLatency, drawTokens } from "./charts.js";
import { byId, chip } from "./elements.js";
import * as sections from "./sections.js";

const REFRESH_MS = 5000;
const KEY_STORAGE_NAME = "gateway-key";
const main = document.querySelector("main");
const renderedData = new Map();
let timer;
let latestRefresh = 0;
let usage = null;

class AuthError extends Error {}

async function fetchJson(path, query) {
  const key = sessionStorage.getItem(KEY_STORAGE_NAME);
  // A header is bytes, and the gateway compares them as UTF-8.
  const headers = key ? { authorization: `Bearer ${String.fromCharCode(...new TextEncoder().encode(key))}` } : {};
  const response = await fetch(`ui/${path}?${new URLSearchParams(query)}`, { headers });
  const body = await response.json();
  if (!response.ok) throw new ([401, 403].includes(response.status) ? AuthError : Error)(body.error.message);
  return body;
}

async function refresh() {
  clearTimeout(timer);
  const thisRefresh = ++latestRefresh;
  const [failed, origin] = [byId("failed").checked, new URL(".", location.href).href.slice(0, -1)];
  const started = performance.now();
  try {
    const status = await fetchJson("status", { span: byId("span").value, ...(failed && { failed }) });
    const clients = await fetchJson("clients", { origin, model: byId("model").value });
    if (thisRefresh !== latestRefresh) return;
    show(status, clients, failed);
  } catch (error) {
    if (thisRefresh !== latestRefresh) return;
    if (error instanceof AuthError) return askForKey();
    byId("state").replaceChildren(chip("not answering", "bad"));
    notice(`Could not get the gateway's status, so this page may be out of date. ${error.message}`);
  }
  // Adding up a large usage log is slow, and the page must not keep the database busy.
  if (!document.hidden) timer = setTimeout(refresh, Math.max(REFRESH_MS, 10 * (performance.now() - started)));
}

function show(status, clients, failed) {
  [main.hidden, byId("login").hidden, byId("forget").hidden] = [false, true, !sessionStorage.getItem(KEY_STORAGE_NAME)];
  byId("state").replaceChildren(status.draining ? chip("stopping", "warn") : chip("serving", "good"));
  byId("revision").textContent = `revision ${status.revision}`;
  notice(status.database_error ?? (status.logging ? "" : "The usage log is off: GATEWAY_USAGE_LOG is false."));
  usage = status.usage;
  drawCharts();
  renderSection("totals", sections.totals, usage?.by_key ?? []);
  renderSection("keys", sections.keys, usage?.by_key ?? [], usage?.keys ?? []);
  renderSection("recent", sections.recent, usage?.recent ?? [], failed);
  renderSection("routes", sections.routes, status.routes, usage?.by_alias ?? []);
  renderSection("clients", sections.clients, clients);
  const options = (models, chosen) => models.map((model) => new Option(model, model, false, model === chosen));
  renderSection("model", options, clients.models, clients.model);
}

// A section is redrawn only if its data changed, so that the user's selection and scroll position stay.
function renderSection(id, make, ...data) {
  const text = JSON.stringify(data);
  if (renderedData.get(id) !== text) byId(id).replaceChildren(...make(...data));
  renderedData.set(id, text);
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
  byId("login-error").textContent = sessionStorage.getItem(KEY_STORAGE_NAME) ? "That is not the operator's key." : "";
  sessionStorage.removeItem(KEY_STORAGE_NAME);
  [main.hidden, byId("login").hidden, byId("forget").hidden] = [true, false, true];
  byId("state").replaceChildren();
  notice("");
  byId("key").focus();
}

byId("login").addEventListener("submit", (event) => {
  event.preventDefault();
  sessionStorage.setItem(KEY_STORAGE_NAME, byId("key").value.trim());
  byId("key").value = "";
  refresh();
});
main.addEventListener("click", async ({ target }) => {
  if (!target.dataset.explain) return;
  const { text } = await fetchJson("failure", { id: target.dataset.explain }).catch((error) => ({ text: error.message }));
  byId("explanation").textContent = text;
  byId("explanation").closest("dialog").showModal();
});
byId("forget").addEventListener("click", () => {
  sessionStorage.removeItem(KEY_STORAGE_NAME);
  location.reload();
});
for (const id of ["span", "failed", "model"]) byId(id).addEventListener("change", refresh);
document.addEventListener("visibilitychange", () => document.hidden || !byId("login").hidden || refresh());
addEventListener("resize", () => main.hidden || drawCharts());
refresh();
