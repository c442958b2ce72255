// The page's period, filters and order. They are kept in the URL's fragment, so a reload or a link has them too.

import { byId } from "./elements.js";

const DEFAULTS = { span: "day", order: "tokens", key: "", model: "", code: "", id: "", failed: "", client: "" };
const control = (name) => document.querySelector(`main [name="${name}"]`);

export const chosen = { ...DEFAULTS };

export function watchControls(onChange) {
  const restore = () => {
    const saved = new URLSearchParams(location.hash.slice(1));
    for (const name of Object.keys(DEFAULTS)) {
      const node = control(name);
      chosen[name] = saved.get(name) ?? DEFAULTS[name];
      if (node.type === "checkbox") node.checked = Boolean(chosen[name]);
      else node.value = chosen[name];
      // The list of models comes later. Any other list is complete, so a value that it lacks is wrong.
      if (node.selectedIndex < 0 && node !== byId("model")) node.value = chosen[name] = DEFAULTS[name];
    }
  };
  restore();
  addEventListener("hashchange", () => {
    restore();
    onChange();
  });
  for (const name of Object.keys(DEFAULTS)) {
    control(name).addEventListener("change", ({ target }) => {
      chosen[name] = target.type === "checkbox" ? (target.checked ? "1" : "") : target.value.trim();
      const changed = Object.entries(chosen).filter(([each, value]) => value !== DEFAULTS[each]);
      history.replaceState(null, "", `#${new URLSearchParams(changed)}`);
      onChange();
    });
  }
}

export const requestFilters = () =>
  Object.fromEntries(["key", "model", "code", "id", "failed"].filter((name) => chosen[name]).map((name) => [name, chosen[name]]));
