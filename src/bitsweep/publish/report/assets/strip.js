// One row of a map: a bar along the sizes that were measured, cut by a labelled tick at each threshold.
//
// Where marks would fall within a few pixels of each other, drawing each would show a pattern that is not there, and
// rounding them away would hide them. Such a crowd gets a fill of its own, which says that it is one.
const BAR_TOP = 13, BAR_BOTTOM = 25, CROWDED = 3, THINNEST = 2;

const bar = ({from, to}, top = BAR_TOP) => `M${from.toFixed(1)} ${top}H${to.toFixed(1)}V${BAR_BOTTOM}H${from.toFixed(1)}z`;

function widened({from, to}) {
  const more = Math.max(0, THINNEST - (to - from)) / 2;
  return {from: from - more, to: to + more};
}

// Splits sorted marks, each {from, to} in pixels, into those that stand alone and crowds of three or more narrow ones.
function crowds(marks) {
  const groups = [];
  const isNarrow = mark => mark.to - mark.from < 2 * CROWDED;
  for (const mark of marks) {
    const last = groups.at(-1)?.at(-1);
    if (last && isNarrow(last) && isNarrow(mark) && mark.from - last.to < CROWDED) groups.at(-1).push(mark);
    else groups.push([mark]);
  }
  return {
    alone: groups.filter(group => group.length < 3).flat(),
    crowded: groups.filter(group => group.length >= 3).map(group => widened({from: group[0].from, to: group.at(-1).to})),
  };
}

const spansOf = row => row.layers.flatMap(([kind, spans]) => spans.map(span => [...span, kind])).sort(([a], [b]) => a - b);

// Lays a row out in pixels: runs of one kind, which reach across unmeasured sizes, and the holes that those leave.
function layOut(spans, scale) {
  const runs = [], holes = [];
  spans.forEach(([first, last, kind], n) => {
    const [from, to] = [scale.left(first), scale.right(last)];
    if (n && first > spans[n - 1][1] + 1) holes.push({from: runs.at(-1).to, to: from});
    if (runs.at(-1)?.kind === kind) runs.at(-1).to = to; else runs.push({from, to, kind, size: first});
  });
  const ends = runs.length ? [{from: 0, to: runs[0].from}, {from: runs.at(-1).to, to: scale.width}] : [{from: 0, to: scale.width}];
  return {runs, holes, ends: ends.filter(({from, to}) => to - from > 0.01)};
}

// Writes each mark's size beside it, where that fits before the next mark.
function sizeLabels(marks, width) {
  const overhang = 16;
  return marks
    .filter((mark, n) => mark.from + 2 + DIGIT * `${mark.size}`.length <= (marks[n + 1]?.from ?? width + overhang))
    .map(mark => svg("text", {x: (mark.from + (mark.isAlarming ? 4 : 2)).toFixed(1), y: 10}, `${mark.size}`));
}

function drawStrip(row, scale) {
  const {runs, holes, ends} = layOut(clipped(spansOf(row), scale.range), scale);
  const ticks = row.thresholds()
    .filter(({size}) => scale.range[0] <= size && size <= scale.range[1])
    .map(({size, verdict}) => ({from: scale.left(size), to: scale.left(size), size, isAlarming: verdict.isAlarming}));
  const ofKind = kind => runs.filter(run => run.kind === kind);
  const [differing, gaps, cuts] = [ofKind("differs"), holes, ticks].map(crowds);
  const openGaps = [...gaps.alone.map(widened), ...ends];
  const tick = ({from}) => `M${from.toFixed(1)} 1V${BAR_BOTTOM}`;
  const paths = [
    ["same", ofKind("same").map(run => bar(run))],
    ["measured", ofKind("measured").map(run => bar(run))],
    ["differs", differing.alone.map(run => bar(widened(run)))],
    ["mixed", differing.crowded.map(crowd => bar(crowd))],
    ["unstable", ofKind("unstable").map(run => bar(widened(run)))],
    ["dense", cuts.crowded.map(crowd => bar(crowd, 6))],
    ["sampled", gaps.crowded.map(crowd => bar(crowd, BAR_TOP - 1))],
    ["hole", openGaps.map(gap => bar(gap, BAR_TOP - 1))],
    ["unmeasured", openGaps.map(({from, to}) => `M${from.toFixed(1)} ${(BAR_TOP + BAR_BOTTOM) / 2}H${to.toFixed(1)}`)],
    ["raised", clipped(sizesOf(row, "raised"), scale.range)
      .map(([first, last]) => bar(widened({from: scale.left(first), to: scale.right(last)})))],
    ["threshold", cuts.alone.filter(mark => !mark.isAlarming).map(tick)],
    ["alarming", ticks.filter(mark => mark.isAlarming).map(mark => `${tick(mark)}M${(mark.from - 2).toFixed(1)} 1h4l-2 3z`)],
  ];
  const labelled = row.isCrossing ? ofKind("differs") : [...ticks, ...ofKind("unstable")];
  return svg("svg", {height: BAR_BOTTOM + 1, role: "img", "aria-label": row.finding},
    paths.filter(([, parts]) => parts.length).map(([kind, parts]) => svg("path", {class: kind, d: parts.join("")})),
    sizeLabels(labelled, scale.width));
}

// Says what is known of a row at one size.
function describe(row, size) {
  const spans = spansOf(row);
  const [, , kind] = spans.find(([first, last]) => first <= size && size <= last) ?? [];
  const here = row.at(size);
  if (!kind) {
    const first = spans.findLast(([, last]) => last < size)?.[1] + 1 || data.sizes[0][0];
    const last = spans.find(([first]) => first > size)?.[0] - 1 || data.sizes.at(-1)[1];
    return `${row.at(spanText([first, last]))}: not ${row.isCrossing ? "compared" : "measured"}`;
  }
  if (row.isCrossing) return `${here}: ${{same: "same bits", differs: "other bits", measured: "no conclusion"}[kind]}`;
  if (kind !== "same") return `${here}: ${{unstable: "nondeterministic", raised: "raised an error", measured: "measured"}[kind]}`;
  const before = row.thresholds().findLast(threshold => threshold.size <= size);
  if (before?.size === size) {
    return `${here}: other bits than at ${before.previous}; ${[before.verdict.words, before.words].filter(Boolean).join(", ")}`;
  }
  const start = before?.size ?? sizesOf(row, "same")[0][0];
  return `${here}: ${size === start ? "the first that ran" : `same bits as at ${start}`}`;
}

// Draws a row's strip, which the pointer reads, as do the arrow keys while `owner` has the focus.
function strip(row, scale, owner) {
  const drawing = drawStrip(row, scale);
  if (!scale.spans.length) return drawing;
  const show = (size, x = scale.left(size)) => {
    const path = holds(scale.spans, size) ? bar(widened({from: scale.left(size), to: scale.right(size)})) : "";
    showTip(drawing, path, [x, BAR_BOTTOM], describe(row, size));
  };
  followPointer(drawing, x => show(scale.sizeAt(x), x));
  const stops = new Set([...spansOf(row).map(([first]) => first), ...row.thresholds().map(({size}) => size)]);
  followArrows(owner, [...stops].filter(size => scale.range[0] <= size && size <= scale.range[1]).sort((a, b) => a - b), show);
  return drawing;
}
