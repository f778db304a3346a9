// A small chart of a figure against size. Each dot is a measurement.
const PLOT = {left: 52, right: 14, top: 10, bottom: 34, height: 190, widest: 460};
// An axis whose values span this factor is logarithmic.
const WIDE_SPAN = 100;

const figureText = value => value && (value < 0.001 || value >= 1e5) ? value.toExponential().replace("+", "") : `${value}`;

// Each axis has `place`, from a value to a share of its length, and the values to label.
function linearAxis(low, high, smallestStep = 0) {
  const rough = (high - low || high || 1) / 5, power = 10 ** Math.floor(Math.log10(rough));
  const step = Math.max(smallestStep, [1, 2, 5, 10].find(factor => factor * power >= rough) * power);
  const first = Math.floor(low / step) * step, last = Math.max(Math.ceil(high / step) * step, first + step);
  return {place: value => (value - first) / (last - first), labels: steps(first, last, step).map(value => +value.toPrecision(12))};
}

function logAxis(low, high, hasZero) {
  const last = Math.ceil(Math.log10(high)), step = Math.ceil((last - Math.floor(Math.log10(low))) / 5);
  const first = last - step * Math.ceil((last - Math.floor(Math.log10(low))) / step);
  // Zero has no logarithm, so it gets a line of its own under the rest.
  const floor = hasZero ? first - step : first;
  return {
    isLog: true,
    place: value => value ? (Math.log10(value) - floor) / (last - floor) : 0,
    labels: [...hasZero ? [0] : [], ...steps(first, last, step).map(power => +`1e${power}`)],
  };
}

function valueAxis(values) {
  const positive = values.filter(Boolean).sort((a, b) => a - b);
  const [low, high] = [positive[0], positive.at(-1)];
  return high >= WIDE_SPAN * low ? logAxis(low, high, positive.length < values.length) : linearAxis(0, high ?? 0);
}

function sizeAxis(sizes) {
  const [low, high] = [sizes[0], sizes.at(-1)];
  // Sizes that are spread evenly, as a period's are, stay so.
  const leansLow = sizes[Math.floor(sizes.length / 2)] < high / 4;
  return high >= WIDE_SPAN * low && leansLow ? logAxis(low, high, false) : linearAxis(low, high, 1);
}

// `points` are a row's [size, value], by rising size. Only an iteration's are joined, since each step follows from the last.
function chart({label, at, iterates}, points, title, unit = "") {
  const width = Math.min(PLOT.widest, document.getElementById("drawn").clientWidth);
  const [across, up] = [sizeAxis(points.map(([size]) => size)), valueAxis(points.map(([, value]) => value))];
  const base = PLOT.height - PLOT.bottom, end = width - PLOT.right;
  const x = size => +(PLOT.left + across.place(size) * (end - PLOT.left)).toFixed(1);
  const y = value => +(base - up.place(value) * (base - PLOT.top)).toFixed(1);
  const dot = ([size, value]) => `M${x(size)} ${y(value)}h0`;
  // Long numbers would run into each other.
  const stride = Math.ceil(DIGIT * (`${across.labels.at(-1)}`.length + 2) * (across.labels.length - 1) / (end - PLOT.left));
  const drawing = svg("svg", {class: "chart", height: PLOT.height, role: "img", tabindex: 0, "aria-label": `${title}, by ${label}`},
    svg("path", {class: "grid", d: up.labels.map(value => `M${PLOT.left} ${y(value)}H${end}`).join("") +
      across.labels.map(size => `M${x(size)} ${base}v4`).join("")}),
    up.labels.map(value => svg("text", {x: PLOT.left - 6, y: y(value) + 4, "text-anchor": "end"}, figureText(value))),
    across.labels.filter((_, n) => n % stride === 0)
      .map(size => svg("text", {x: x(size), y: base + 16, "text-anchor": "middle"}, `${size}`)),
    svg("text", {x: (PLOT.left + end) / 2, y: PLOT.height - 3, "text-anchor": "middle"}, label + (across.isLog ? ", log scale" : "")),
    iterates && svg("path", {class: "trend", d: `M${points.map(([size, value]) => `${x(size)} ${y(value)}`).join("L")}`}),
    svg("path", {class: points.length > 100 ? "points many" : "points", d: points.map(dot).join("")}));
  const show = ([size, value]) => showTip(drawing, dot([size, value]), [x(size), y(value) + 6], `${at(size)}: ${figureText(value)}${unit}`);
  followPointer(drawing, pointer => show(points.reduce((a, b) => Math.abs(x(b[0]) - pointer) < Math.abs(x(a[0]) - pointer) ? b : a)));
  followArrows(drawing, points, show);
  return html("figure", {}, html("figcaption", {class: "quiet"}, title + (up.isLog ? ", log scale" : "")), drawing);
}

function gapChart(crossing, range) {
  const points = crossing.gaps.filter(([size]) => range[0] <= size && size <= range[1]);
  const title = crossing.measuredIn ? `Largest gap in a sample of the ${crossing.measuredIn}`
    : `Largest absolute difference at the ${crossing.iterates ? "steps" : "sizes"} sampled`;
  return points.length > 1 && chart(crossing, points, title);
}

function changeChart(series, thresholds) {
  const points = thresholds.filter(({eps}) => eps !== null).map(({size, eps}) => [size, eps]);
  return points.length > 1 && chart(series, points, "Size of the change at each threshold, in eps", " eps");
}
