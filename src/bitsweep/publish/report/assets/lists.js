// The page's lists, each drawn again from the rows that pass the filters.
const MOST_DRIFTS = 4;

function grouped(items, key) {
  const groups = new Map();
  for (const item of items) (groups.get(key(item)) ?? groups.set(key(item), []).get(key(item))).push(item);
  return [...groups.values()];
}

function drawRow(row, scale, range) {
  const summary = html("summary", {class: "line"}, html("span", {class: "name"}, row.name));
  const isPlain = ["no_change", "not_compared", "differs"].includes(row.verdict.kind);
  const saysVerdict = row.finding.startsWith(row.verdict.words);
  const finding = isPlain ? [row.finding] : [badge(row.verdict), saysVerdict ? row.finding.slice(row.verdict.words.length) : ` ${row.finding}`];
  summary.append(strip(row, scale, summary), html("span", {class: "finding"}, finding));
  const details = html("details", {class: "row"}, summary);
  const fillOnce = () => details.children.length > 1 || details.append(opened(row, range));
  if (openRows.has(row.id)) {
    details.open = true;
    fillOnce();
  }
  // Not on `toggle`, which comes later, so that the row never shows empty.
  summary.onclick = fillOnce;
  details.ontoggle = () => {
    if (!details.isConnected) return;
    fillOnce();
    if (details.open) openRows.add(row.id); else openRows.delete(row.id);
    writeFragment();
  };
  return details;
}

function showList(section, items, total, draw, options = {}) {
  const onPage = shown => {
    const matching = items.length < total ? ` that match, out of ${counted(total)}` : "";
    section.querySelector(".count").textContent = shown < total ? `Showing ${counted(shown)} of ${counted(items.length)}${matching}.` : "";
    for (const entry of section.querySelectorAll(".legend > span")) entry.hidden = !section.querySelector(`.row path.${entry.dataset.kind}`);
  };
  paged(section.querySelector(".rows"), section.querySelector(".more"), items, draw, {...options, onPage});
}

function showMap(name, rows, total, range, width) {
  const section = document.getElementById(name);
  if (!section) return;
  const axis = section.querySelector(".axis svg");
  const scale = new Scale(clipped(data.sizes, range), width);
  const bend = scale.isBent ? `M${scale.bendX - 1} 14l-3 8m7-8l-3 8` : "";
  axis.replaceChildren(svg("path", {d: bend}));
  for (const {x, middle, size} of scale.labels()) axis.append(svg("text", {x: middle, y: 13}, `${size}`), svg("path", {d: `M${x} 17v5`}));
  section.querySelector(".axis-note").textContent = scale.note();
  // A row that a link opens may lie far beyond the first page.
  const ordered = [...rows.slice(PAGE).filter(row => openRows.has(row.id)), ...rows.filter((row, n) => n < PAGE || !openRows.has(row.id))];
  showList(section, ordered, total, row => drawRow(row, scale, range));
}

// Shows a section that only some sweeps have. `gather` makes its items from rows.
function showGathered(name, rows, gather, draw, options) {
  const section = document.getElementById(name);
  if (!section) return;
  const total = gather([...everySeries, ...everyCrossing]).length;
  section.hidden = !total;
  showList(section, gather(rows), total, draw, options);
}

// Equal values of the pool are one object, and so can be grouped by.
function causesOf(rows) {
  const bySize = new Intl.Collator("en", {numeric: true}).compare;
  const found = rows.flatMap(row => row.causes.map(cause => ({row, cause})));
  found.sort((a, b) => b.row.verdict.isAlarming - a.row.verdict.isAlarming
    || a.row.isCrossing - b.row.isCrossing || bySize(a.cause.heading, b.cause.heading));
  return grouped(found, ({cause}) => cause.heading).flatMap(alike => grouped(alike, ({cause}) => cause.parts));
}
const remediesOf = rows => grouped(rows.filter(row => row.remedies), row => row.remedies);
const driftsOf = rows => grouped(rows.filter(row => row.iterates && row.gaps?.length > 1), row => row.gaps)
  .flatMap(alike => grouped(alike, row => row.verdict.words));

function drawDrift(rows, range) {
  const figure = gapChart(rows[0], range) || html("figure", {}, html("p", {class: "quiet"}, "Fewer than two of these steps were sampled."));
  figure.prepend(html("p", {class: "names"}, badge(rows[0].verdict), "\n", names(rows, "\n")));
  return figure;
}

// Draws the maps and charts again. They are in pixels, so that their labels keep their size at any width.
let redraw;

function refresh() {
  const range = chosenSizes(), passes = chosenRows();
  const series = everySeries.filter(passes), crossings = everyCrossing.filter(passes);
  redraw = () => {
    // Read before anything changes, since each later reading would lay the page out again.
    const width = document.querySelector(".axis svg").clientWidth;
    hideTip();
    showGathered("drift", crossings, driftsOf, rows => drawDrift(rows, range), {page: MOST_DRIFTS});
    showMap("series", series, everySeries.length, range, width);
    showMap("crossings", crossings, everyCrossing.length, range, width);
  };
  redraw();
  showGathered("causes", [...series, ...crossings], causesOf, drawSharedCause, {page: 20});
  showGathered("remedies", series, remediesOf, drawSharedRemedies);
  writeFragment();
}

// Ordinary links to sections would replace the fragment, which holds the filters.
function addContents() {
  for (const heading of document.querySelectorAll("section:not([hidden]) > h2")) {
    const link = html("a", {href: `#${heading.parentElement.id}`}, heading.parentElement.dataset.short ?? heading.textContent);
    link.onclick = event => {
      event.preventDefault();
      heading.scrollIntoView();
    };
    document.querySelector("nav").append(link);
  }
}

function follow(fragment) {
  readFragment(fragment);
  refresh();
}

if (everySeries.length) {
  const drawn = document.getElementById("drawn");
  drawn.classList.toggle("few-sizes", new Scale(data.sizes, 1).count <= FEW_SIZES);
  sizesBox.placeholder = data.sizes.length ? spanText([data.sizes[0][0], data.sizes.at(-1)[1]]) : "";
  addMenus(refresh);
  searchBox.oninput = sizesBox.oninput = refresh;
  document.getElementById("clear").onclick = () => follow("");
  onhashchange = () => follow(location.hash.slice(1));
  let width = drawn.clientWidth;
  follow(location.hash.slice(1));
  if (performance.getEntriesByType("navigation")[0]?.type === "navigate") document.querySelector(".row[open]")?.scrollIntoView({block: "center"});
  new ResizeObserver(() => {
    if (drawn.clientWidth !== width) requestAnimationFrame(() => redraw());
    width = drawn.clientWidth;
  }).observe(drawn);
}
addContents();
