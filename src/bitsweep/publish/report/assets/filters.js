// What the reader has chosen. It is kept in the URL's fragment, as in #blas=mkl&search=rounding&sizes=1..16&open=ID,
// so it survives Back and a reload, and can be sent as a link.
const EVERY_SIZE = [0, Infinity];
const searchBox = document.getElementById("search"), sizesBox = document.getElementById("sizes");
const menus = new Map();
const openRows = new Set();

function addMenus(onChange) {
  const axes = new Map();
  for (const [axis, value] of everySeries.flatMap(series => series.settings)) {
    const counts = axes.get(axis) ?? axes.set(axis, new Map()).get(axis);
    counts.set(value, (counts.get(value) ?? 0) + 1);
  }
  for (const [axis, counts] of axes) {
    if ([...counts.values()][0] === everySeries.length) continue;
    const menu = html("select", {name: axis, autocomplete: "off"}, new Option("all", ""), [...counts.keys()].map(value => new Option(value, value)));
    menu.onchange = onChange;
    menus.set(axis, menu);
    sizesBox.parentElement.before(html("label", {}, axis, menu));
  }
}

function readFragment(fragment) {
  const given = new URLSearchParams(fragment);
  searchBox.value = given.get("search") ?? "";
  sizesBox.value = given.get("sizes") ?? "";
  for (const [axis, menu] of menus) {
    const value = given.get(axis) ?? "";
    // A link made for another sweep may name a value that this one lacks. The menu must still say what it filters by.
    if (![...menu.options].some(option => option.value === value)) menu.add(new Option(value, value));
    menu.selectedIndex = [...menu.options].findIndex(option => option.value === value);
  }
  openRows.clear();
  for (const id of given.getAll("open")) openRows.add(id);
}

const chosenSettings = () => [...menus].filter(([, menu]) => menu.selectedIndex > 0).map(([axis, menu]) => [axis, menu.value]);

function writeFragment() {
  const filters = [...chosenSettings(), ["search", searchBox.value], ["sizes", sizesBox.value]].filter(([, value]) => value);
  const fragment = new URLSearchParams([...filters, ...[...openRows].map(id => ["open", id])]).toString();
  document.getElementById("clear").hidden = !filters.length;
  if (fragment === location.hash.slice(1)) return;
  try {
    history.replaceState(null, "", location.href.split("#")[0] + (fragment && `#${fragment}`));
  } catch (error) {
    // A sandboxed frame may not touch its URL. The filters work without it.
    if (error.name !== "SecurityError") throw error;
  }
}

// Reads the box of sizes. Either end of a range may be left out.
function chosenSizes() {
  const text = sizesBox.value.replaceAll(/\s/g, "");
  const [, first, dots, last] = text.match(/^(\d*)(\.\.)?(\d*)$/) ?? [];
  const range = [Number(first || 0), Number((dots ? last : first) || Infinity)];
  const isValid = first !== undefined && range[0] <= range[1];
  document.getElementById("sizes-error").textContent = isValid ? "" : `Write ${data.isCommand ? "steps" : "sizes"} as a range, such as 1..64.`;
  return isValid ? range : EVERY_SIZE;
}

// Searching. A word that is a verdict, a setting or a setting's value matches exactly that, as a menu would.
const VERDICTS = ["rounding", "not_rounding", "undetermined", "nondeterministic", "no_change", "not_compared", "inputs_differ"];
const lower = text => text.toLowerCase();
// Rows share their pairs through the pool, so each distinct one is tested once.
const everyPair = new Set();
for (const row of [...everySeries, ...everyCrossing]) for (const pair of [...row.settings, ...row.readBack]) everyPair.add(pair);

// Returns a test for rows that have a fitting [axis, value], or null if none has.
function pairTest(fits) {
  const fitting = new Set([...everyPair].filter(([axis, value]) => fits(lower(axis), lower(value))));
  const isFitting = pair => fitting.has(pair);
  return fitting.size ? row => row.settings.some(isFitting) || row.readBack.some(isFitting) : null;
}

function wordTest(word) {
  if (VERDICTS.includes(word)) return row => row.verdict.kind === word;
  if (word.includes("=")) {
    const name = word.split("=")[0], value = word.slice(name.length + 1), values = [value, ...value.split(",")];
    const axes = [name, `params.${name}`, `variant.${name}`, `env.${name}`];
    return pairTest((axis, own) => axes.includes(axis) && (!value || values.includes(own))) ?? (() => false);
  }
  if (/^\d+$/.test(word)) {
    const changesThere = row => row.isCrossing ? holds(sizesOf(row, "differs"), +word) : row.thresholds().some(({size}) => size === +word);
    return row => row.id === word || row.settings.some(([, value]) => value === word) || changesThere(row);
  }
  const startsValue = pairTest((_, value) => value.startsWith(word));
  // The verdict's own word is left out of the text, so that "round" does not find "not rounding".
  const text = row => lower(`${row.name} ${row.finding} ${row.verdict.words.slice(row.verdict.kind.length)}`);
  return pairTest((_, value) => value === word)
    ?? (row => row.verdict.kind.startsWith(word) || row.id.split("-").includes(word) || text(row).includes(word) || startsValue?.(row));
}

// Returns the test that a row must pass.
function chosenRows() {
  const text = VERDICTS.reduce((text, verdict) => text.replaceAll(verdict.replace("_", " "), verdict), lower(searchBox.value).replaceAll(/\s+/g, " "));
  const tests = [
    ...chosenSettings().map(([axis, value]) => row => row.settings.some(own => own[0] === axis && own[1] === value)),
    ...text.split(" ").filter(Boolean).map(wordTest),
  ];
  return row => tests.every(test => test(row));
}
