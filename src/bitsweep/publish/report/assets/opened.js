// What a row shows once it is opened. Every list of sizes here is whole.
const sizeList = spans => !data.isWholeRun && spans.length && html("div", {class: "sizes"}, spans.map(spanText).join(", "));
const pairsText = pairs => pairs.map(([axis, value]) => `${axis}=${value}`).join(" ");

function thresholdTable(series, thresholds) {
  const columns = [
    [series.label, thresholdText],
    ["verdict", threshold => badge(threshold.verdict)],
    ["change", threshold => threshold.words],
    ["in rows", threshold => threshold.rows && spanText(threshold.rows)],
    ["cause", threshold => threshold.note],
  ].filter(([, cell]) => thresholds.some(cell));
  const body = html("tbody", {}), more = html("button", {type: "button"}, "Show more");
  paged(body, more, thresholds, threshold => html("tr", {}, columns.map(([, cell]) => html("td", {}, cell(threshold)))));
  const head = html("thead", {}, html("tr", {}, columns.map(([heading]) => html("th", {}, heading))));
  return html("div", {class: "scrolled", tabindex: 0}, html("table", {}, head, body), more);
}

function thresholdsPart(series, [low, high]) {
  const all = series.thresholds();
  if (!all.length) return [];
  const chosen = all.filter(({size}) => low <= size && size <= high);
  return [
    html("h3", {}, all.length > 1 ? `All ${counted(all.length)} thresholds` : "Its one threshold"),
    html("div", {class: "sizes thresholds"}, all.map(thresholdText).join(", ")),
    chosen.length && html("h3", {}, chosen.length < all.length ? `Those in ${spanText([low, high])}` : "How much changes"),
    chosen.length && html("div", {class: "beside"}, changeChart(series, chosen), thresholdTable(series, chosen)),
  ];
}

// Joins the spans of several kinds.
function union(row, ...kinds) {
  const joined = [];
  for (const [first, last, kind] of spansOf(row)) {
    if (!kinds.includes(kind)) continue;
    if (joined.at(-1)?.[1] === first - 1) joined.at(-1)[1] = last; else joined.push([first, last]);
  }
  return joined;
}

function openedSeries(series, range) {
  const largest = series.likeLargest.at(-1)?.[1];
  return [
    ...thresholdsPart(series, range),
    ...series.causes.map(drawCause),
    series.remedies && html("h3", {}, "Remedies"),
    series.remedies && drawRemedies(series.remedies),
    html("h3", {}, "What was measured"),
    factList([
      [data.isCommand ? "Steps" : "Sizes", sizeList(union(series, "same", "measured", "unstable"))],
      [`Same bits as ${largest}`, series.thresholds().length && series.likeLargest[0]?.[0] < largest && sizeList(series.likeLargest)],
      ["Sizes that raised", sizeList(sizesOf(series, "raised"))],
      ...series.facts,
      ["Settings", pairsText(series.settings)],
      ["Read back", pairsText(series.readBack)],
      ["Series", series.id],
    ]),
  ];
}

function openedCrossing(crossing, range) {
  return [
    factList([
      ["Differs at", sizeList(sizesOf(crossing, "differs"))],
      ["Compared at", sizeList(union(crossing, "same", "differs", "measured"))],
      ["Gaps", crossing.gaps.map(([size, gap]) => figureText(gap) + (data.isWholeRun ? "" : ` at ${size}`)).join(", ")],
      ...crossing.facts,
      ["Series", crossing.id.replace("-", " and ")],
    ]),
    gapChart(crossing, range),
    ...crossing.causes.map(drawCause),
  ];
}

const opened = (row, range) => html("div", {class: "opened"}, (row.isCrossing ? openedCrossing : openedSeries)(row, range));
