// Reads the rows that rows.py wrote, and makes elements. Text only ever goes in as text nodes.
const data = JSON.parse(document.getElementById("data").textContent);
const pool = data.pool;

function readVerdict(index) {
  const [kind, words, isAlarming] = pool[index];
  return {kind, words, isAlarming};
}

function readRow([id, name, settings, readBack, size, verdict, finding, layers, facts, causes]) {
  const [label, prefix, iterates] = pool[size];
  const [where, magnitude] = pool[finding];
  return {
    id, name, label, iterates,
    at: sizes => prefix + sizes,
    settings: settings.map(index => pool[index]),
    readBack: pool[readBack],
    verdict: readVerdict(verdict),
    finding: pool[where] + (magnitude && `; ${magnitude}`),
    layers: pool[layers],
    facts: facts.map(index => pool[index]),
    causes: causes.map(index => pool[index]).map(([heading, parts, script]) => ({heading, parts: pool[parts], script})),
  };
}

function readThresholds([steps, widths, rows, changes]) {
  let size = 0;
  return steps.map((step, n) => {
    const [verdict, words, eps, note] = pool[changes[n]];
    size += step;
    return {size, previous: size - widths[n], rows: rows[n], verdict: readVerdict(verdict), words, eps, note};
  });
}

function readSeries(stored) {
  const [thresholds, remedies] = stored.at(-1).map(index => pool[index]);
  const columns = thresholds.map(index => pool[index]);
  let read;
  // A large sweep has millions of thresholds, and few are ever looked at.
  return {...readRow(stored), isCrossing: false, remedies, likeLargest: columns[4], thresholds: () => read ??= readThresholds(columns)};
}

function readCrossing(stored) {
  const [gaps, measuredIn] = stored.at(-1).map(index => pool[index]);
  return {...readRow(stored), isCrossing: true, gaps, measuredIn, thresholds: () => []};
}

const everySeries = data.series.map(readSeries);
const everyCrossing = data.crossings.map(readCrossing);

// Sets of sizes are sorted lists of [first, last].
const sizesOf = (row, kind) => row.layers.find(([own]) => own === kind)?.[1] ?? [];
const holds = (spans, size) => spans.some(([first, last]) => first <= size && size <= last);
const spanText = ([first, last]) => first === last ? `${first}` : `${first}..${last}`;
const clipped = (spans, [low, high]) => spans
  .filter(([first, last]) => last >= low && first <= high)
  .map(([first, last, ...rest]) => [Math.max(first, low), Math.min(last, high), ...rest]);
const thresholdText = ({previous, size}) => previous === size - 1 ? `${size}` : `somewhere in ${previous + 1}..${size}`;
const steps = (first, last, step) => Array.from({length: Math.floor((last - first) / step + 1e-9) + 1}, (_, n) => first + n * step);
const counted = number => number.toLocaleString("en");

function fill(made, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  for (const child of children.flat()) if (child) made.append(child);
  return made;
}
const html = (tag, attributes, ...children) => fill(document.createElement(tag), attributes, children);
const svg = (tag, attributes, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

const badge = verdict => html("b", {class: verdict.isAlarming ? "verdict alarm" : "verdict"}, verdict.words);
const factList = facts => html("dl", {class: "facts"},
  facts.filter(([, value]) => value).flatMap(([label, value]) => [html("dt", {}, label), html("dd", {}, value)]));

const PAGE = 100;

// Fills `list` a page at a time, so that ten thousand items cost no more than a hundred.
function paged(list, button, items, draw, {page = PAGE, onPage} = {}) {
  button.onclick = () => {
    const shown = list.children.length;
    fill(list, {}, items.slice(shown, shown + page).map((item, n) => draw(item, shown + n)));
    button.hidden = list.children.length === items.length;
    onPage?.(list.children.length);
  };
  list.replaceChildren();
  button.onclick();
}
