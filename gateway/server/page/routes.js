// The section with the pools and the routes.

import { badge, chip, chips, compact, element, empty, exact, meter, name, small, table, words } from "./elements.js";

const SUPPORT = [["supported", "Yes", ""], ["unknown", "Not known", "unsure"], ["unsupported", "No", "absent"]];

// `byMember` and `byAlias` are null if the usage is not known.
export function pools(all, byMember) {
  return all.map((pool) => {
    const figure = (member, field) =>
      exact(byMember && (byMember.find((sum) => sum.alias === pool.alias && sum.member === member.alias)?.[field] ?? 0));
    const columns = [
      ["Member", "wide", (member) => name(member.alias)],
      ["State", "whole", (member) => badge(member.state)],
      ["Requests", "number", (member) => figure(member, "requests")],
      ["Failed", "number", (member) => figure(member, "failed")],
      ["Route", "wide", (member) => name(member.route)],
    ];
    const title = element("div", "line", element("h3", "", name(pool.alias)), chip("pool"));
    const common = element("div", "footer", small("What all members can do"), capabilities(pool.capabilities));
    return element("div", "card flush", element("div", "heading", title), table(columns, pool.members), common);
  });
}

export function routes(all, byAlias) {
  const sums = new Map((byAlias ?? []).map((sum) => [sum.alias, sum]));
  const recoveries = (sum) => sum && `${exact(sum.recoveries)} of ${exact(sum.requests)}`;
  const columns = [
    ["Alias", "wide", (model) => [name(model.alias), model.upstream !== model.alias && small(name(model.upstream))]],
    ["Status", "whole", (model) => [badge(model.status), model.queue && queue(model.queue)]],
    ["Context window", "number", (model) => compact(model.window)],
    ["Recoveries", "number", (model) => recoveries(sums.get(model.alias))],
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

function capabilities(byApi) {
  return byApi.map(({ api, features }) => {
    const rows = SUPPORT.flatMap(([support, label, kind]) => {
      const names = Object.keys(features).filter((feature) => features[feature] === support);
      if (!names.length) return [];
      return [element("dt", "", label), element("dd", support, chips(names.map((each) => chip(words(each), kind))))];
    });
    const title = api && small(byApi.length > 1 ? `GigaChat API ${api}, for a base URL that ends with /${api}` : `GigaChat API ${api}`);
    return element("div", `capabilities ${api ?? ""}`, title, element("dl", "", rows));
  });
}

function queue({ slots, running, waiting }) {
  return element("div", "line quiet", meter(running, slots), `${running} of ${slots} running, ${waiting} waiting`);
}
