// The two charts, as SVG at the size of their cards.

import { clock, date, duration, element, empty, exact, compact, table } from "./elements.js";

const [HEIGHT, TOP, BOTTOM, LEFT] = [180, 8, 22, 52];
const SERIES_CLASSES = ["first", "second"];

const TOKENS = {
  title: "Tokens",
  series: { input_tokens: "input", output_tokens: "output" },
  highest: (values) => values[0] + values[1],
  tick: compact,
  value: exact,
  marks: bars,
};
const LATENCY = {
  title: "Mean latency",
  series: { first_token_ms: "first token", total_ms: "whole reply" },
  highest: (values) => Math.max(...values),
  tick: duration,
  value: duration,
  marks: lines,
};

export const drawTokens = (figure, usage) => draw(figure, usage, TOKENS);
export const drawLatency = (figure, usage) => draw(figure, usage, LATENCY);

// `usage` is null if it is not known.
function draw(figure, usage, chart) {
  const wasOpen = Boolean(figure.querySelector("details[open]"));
  const [fields, labels] = [Object.keys(chart.series), Object.values(chart.series)];
  const legend = labels.map((label, index) => element("span", SERIES_CLASSES[index], label));
  const caption = element("figcaption", "", element("b", "", chart.title), legend);
  const points = (usage?.series ?? [])
    .map((row) => ({ step: (row.time - usage.start) / usage.step, values: fields.map((field) => row[field]) }))
    .filter(({ step, values }) => step < usage.steps && values.some((value) => value != null));
  if (!points.length) return figure.replaceChildren(caption, empty(usage ? "No data in this period." : "Not known."));

  figure.replaceChildren(caption);
  const width = caption.clientWidth;
  const top = roundedUp(Math.max(1, ...points.map(({ values }) => chart.highest(values))));
  const stepWidth = (width - LEFT) / usage.steps;
  const x = (step) => LEFT + step * stepWidth;
  const y = (value) => HEIGHT - BOTTOM - (value / top) * (HEIGHT - TOP - BOTTOM);
  const time = (step) => (usage.start + step * usage.step) * 1000;

  const grid = [0, top / 2, top].flatMap((value) => [
    shape("line", { x1: LEFT, x2: width, y1: y(value), y2: y(value) }),
    shape("text", { x: LEFT - 8, y: y(value) + 4, "text-anchor": "end" }, chart.tick(value)),
  ]);
  const label = usage.step > 3600 ? date : clock;
  const axis = ["start", "middle", "middle", "end"].map((anchor, third) => {
    const step = (usage.steps * third) / 3;
    return shape("text", { x: x(step), y: HEIGHT - 4, "text-anchor": anchor }, label(time(step)));
  });
  const tooltips = points.map(({ step, values }) => {
    const rows = values.map((value, index) => `${labels[index]}: ${chart.value(value)}`);
    const tooltip = shape("title", {}, [`${date(time(step))} ${clock(time(step))}`, ...rows].join("\n"));
    return shape("rect", { class: "step", x: x(step), y: TOP, width: stepWidth, height: y(0) - TOP }, tooltip);
  });
  const attributes = { width, height: HEIGHT, role: "img", "aria-label": `${chart.title} over time` };
  figure.append(shape("svg", attributes, ...grid, ...axis, ...chart.marks(points, x, y, stepWidth), ...tooltips));

  const columns = [
    ["From", "whole", ({ step }) => `${date(time(step))} ${clock(time(step))}`],
    ...labels.map((text, index) => [text, "number", ({ values }) => chart.value(values[index])]),
  ];
  const details = element("details", "", element("summary", "", "Show as a table"), table(columns, points));
  details.open = wasOpen;
  figure.append(details);
}

function bars(points, x, y, stepWidth) {
  return points.flatMap(({ step, values: [first, second] }) =>
    [[0, first], [first, first + second]].map(([from, to], index) =>
      shape("rect", { class: SERIES_CLASSES[index], x: x(step + 0.12), y: y(to), width: stepWidth * 0.76, height: y(from) - y(to) }),
    ),
  );
}

// A line breaks where there was no request.
function lines(points, x, y) {
  return SERIES_CLASSES.flatMap((kind, index) => {
    const known = points.filter(({ values }) => values[index] != null);
    const positions = known.map(({ step, values }) => ({ cx: x(step + 0.5), cy: y(values[index]) }));
    const moves = positions.map(({ cx, cy }, at) => `${known[at - 1]?.step === known[at].step - 1 ? "L" : "M"}${cx} ${cy}`);
    const dots = positions.map((position) => shape("circle", { class: kind, r: 2.25, ...position }));
    return [shape("path", { class: kind, d: moves.join("") }), ...dots];
  });
}

function roundedUp(value) {
  const power = 10 ** Math.floor(Math.log10(value));
  return power * [1, 2, 3, 4, 6, 8, 10].find((factor) => factor * power >= value);
}

function shape(tag, attributes, ...children) {
  const node = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children);
  return node;
}
