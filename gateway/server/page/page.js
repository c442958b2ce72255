// Fetches the gateway's status every few seconds. Asks the user for the operator's key if the gateway needs one.

import { drawLatency, drawTokens } from "./charts.js";
import { chosen, requestFilters, watchControls } from "./controls.js";
import { byId, chip, clock, exact } from "./elements.js";
import { pools, routes } from "./routes.js";
import * as sections from "./sections.js";

const REFRESH_MS = 5000;
const STATUS_TIMEOUT_MS = 60000;
// The status of a large log may be slow, so `/health` tells whether the gateway answers at all.
const [HEALTH_INTERVAL_MS, HEALTH_TIMEOUT_MS] = [2000, 5000];
const [FIRST_ROWS, MAX_ROWS] = [50, 1600];
const KEY_STORAGE_NAME = "gateway-key";
const NO_USAGE = { series: [], by_key: [], by_alias: [], by_member: [], recent: [], keys: [], has_more: false };
const main = document.querySelector("main");
const renderedData = new Map();
let timer;
let latestRefresh = 0;
let rowCount = FIRST_ROWS;
let answer = null; // The last one, with the choices that it was asked for.
let refreshError = null;
let isAlive = true;

class AuthError extends Error {}

async function fetchJson(path, query) {
  const key = sessionStorage.getItem(KEY_STORAGE_NAME);
  // A header is bytes, and the gateway compares them as UTF-8.
  const headers = key ? { authorization: `Bearer ${String.fromCharCode(...new TextEncoder().encode(key))}` } : {};
  const response = await fetch(`ui/${path}?${new URLSearchParams(query)}`, { headers, signal: AbortSignal.timeout(STATUS_TIMEOUT_MS) });
  const body = await response.json();
  if (!response.ok) throw new ([401, 403].includes(response.status) ? AuthError : Error)(body.error.message);
  return body;
}

async function refresh() {
  clearTimeout(timer);
  const thisRefresh = ++latestRefresh;
  const [asked, filters, origin] = [{ ...chosen }, requestFilters(), new URL(".", location.href).href.slice(0, -1)];
  const started = performance.now();
  try {
    const status = await fetchJson("status", { span: asked.span, rows: rowCount, ...filters });
    const clients = await fetchJson("clients", { origin, model: asked.client });
    if (thisRefresh !== latestRefresh) return;
    [answer, refreshError, isAlive] = [{ status, clients, asked, filters, at: Date.now() }, null, true];
    [main.hidden, byId("login").hidden, byId("forget").hidden] = [false, true, !sessionStorage.getItem(KEY_STORAGE_NAME)];
  } catch (error) {
    if (thisRefresh !== latestRefresh) return;
    if (error instanceof AuthError) return askForKey();
    refreshError = error.message;
  }
  show();
  // Adding up a large usage log is slow, and the page must not keep the database busy.
  const delay = Math.max(REFRESH_MS, refreshError ? 0 : Math.min(STATUS_TIMEOUT_MS, 10 * (performance.now() - started)));
  if (!document.hidden) timer = setTimeout(refresh, delay);
}

async function watchHealth() {
  if (!document.hidden && byId("login").hidden) {
    const wasAlive = isAlive;
    const options = { cache: "no-store", signal: AbortSignal.timeout(HEALTH_TIMEOUT_MS) };
    const answered = await fetch("health", options).then((response) => response.ok, () => false);
    // The figures stay marked as old until a refresh succeeds.
    if (answered && !wasAlive) refresh();
    if (!answered && byId("login").hidden) {
      isAlive = false;
      show();
    }
  }
  setTimeout(watchHealth, HEALTH_INTERVAL_MS);
}

function show({ force = false } = {}) {
  const isOld = !isAlive || refreshError !== null;
  showState(isOld);
  if (!answer) return;
  const { status, clients, asked, filters } = answer;
  const render = (id, make, ...data) => update(id, data, force, (node) => node.replaceChildren(...make(...data)));

  // An answer for another period, filter or model is never shown under the new one.
  const waiting = isOld ? "Not known: the gateway is not answering." : "Loading…";
  const noUsage =
    (asked.span !== chosen.span && waiting) ||
    (status.database_error && "Not known: the database cannot be read.") ||
    (!status.logging && !status.usage?.by_key.length && "Not known: the usage log is off.");
  const noRequests = noUsage || (JSON.stringify(filters) !== JSON.stringify(requestFilters()) && waiting);
  const usage = noUsage ? null : (status.usage ?? NO_USAGE);
  const renderIfKnown = (id, reason, ...rest) => (reason ? render(id, sections.unknown, reason) : render(id, ...rest));

  for (const [id, draw] of [["tokens", drawTokens], ["latency", drawLatency]]) {
    update(id, [usage?.series, usage?.start, usage?.steps, innerWidth], force, (node) => draw(node, usage));
  }
  render("totals", sections.totals, usage?.by_key ?? null);
  const keysAreKnown = usage || (!status.logging && status.usage);
  renderIfKnown("keys", !keysAreKnown && noUsage, sections.keys, usage?.by_key ?? [], status.usage?.keys ?? [], chosen.order);
  renderIfKnown("recent", noRequests, sections.recent, usage?.recent, Object.keys(filters).length > 0);
  showRowCount(noRequests ? NO_USAGE : usage);
  render("pools", pools, status.pools, usage?.by_member ?? null);
  render("routes", routes, status.routes, usage?.by_alias ?? null);
  renderIfKnown("clients", asked.client !== chosen.client && waiting, sections.clients, clients);
  const options = (models, current) => models.map((model) => new Option(model, model, false, model === current));
  render("model", options, clients.models, asked.client === chosen.client ? clients.model : chosen.client);
  byId("revision").textContent = `revision ${status.revision}`;
}

function showState(isOld) {
  const status = answer?.status;
  const [text, tone] = isOld ? ["not answering", "bad"] : status?.draining ? ["stopping", "warn"] : ["serving", "good"];
  if (byId("state").textContent !== text) byId("state").replaceChildren(chip(text, tone));
  byId("age").textContent = isOld && answer ? `The figures below are old: from ${clock(answer.at, true)}.` : "";
  main.classList.toggle("old", isOld);
  if (isOld) notice(`Could not get the gateway's status. ${refreshError ?? ""}`);
  else notice(status?.database_error ?? (status?.logging === false ? "The usage log is off: GATEWAY_USAGE_LOG is false." : ""));
}

function showRowCount({ recent, has_more }) {
  const advice = rowCount < MAX_ROWS ? "" : " Narrow the filters, or run: gateway usage --requests N";
  byId("cut").hidden = !has_more;
  byId("cut-text").textContent = `These are the newest ${exact(recent.length)}. There are more.${advice}`;
  byId("more").hidden = rowCount >= MAX_ROWS;
}

// A section is redrawn only if its data changed, and waits while the user has text selected in it.
function update(id, data, force, draw) {
  const [node, text, selection] = [byId(id), JSON.stringify(data), getSelection()];
  if (renderedData.get(id) === text) return;
  if (!force && renderedData.has(id) && !selection.isCollapsed && selection.containsNode(node, true)) return;
  const focused = node !== document.activeElement && node.contains(document.activeElement) && document.activeElement;
  const scrolled = node.scrollTop;
  draw(node);
  renderedData.set(id, text);
  node.scrollTop = scrolled;
  if (!focused) return;
  const successor = [...node.querySelectorAll(focused.tagName)].find((each) => each.dataset.explain === focused.dataset.explain);
  (successor ?? node).focus({ preventScroll: true });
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
  byId("age").textContent = "";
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
byId("more").addEventListener("click", () => {
  rowCount = Math.min(MAX_ROWS, rowCount * 2);
  getSelection().removeAllRanges();
  refresh();
});
watchControls(() => {
  rowCount = FIRST_ROWS;
  if (main.hidden) return;
  show({ force: true });
  refresh();
});
document.addEventListener("visibilitychange", () => document.hidden || !byId("login").hidden || refresh());
addEventListener("resize", () => main.hidden || show());
refresh();
setTimeout(watchHealth, HEALTH_INTERVAL_MS);
