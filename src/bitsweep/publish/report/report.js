"use strict";
// Draws the rows that rows.py describes. Text only ever goes in as text nodes.
const data = JSON.parse(document.getElementById("data").textContent);
const pool = data.pool;
const PAGE = 100;
const chosen = new Map();

function element(tag, className, ...children) {
  const made = document.createElement(tag);
  made.className = className;
  made.append(...children);
  return made;
}

function drawing(paths, finding) {
  const svg = document.getElementById("strip").content.firstElementChild.cloneNode(true);
  svg.setAttribute("aria-label", finding);
  for (const [kind, d] of paths) {
    const path = document.createElementNS(svg.namespaceURI, "path");
    path.setAttribute("class", kind);
    path.setAttribute("d", d);
    svg.append(path);
  }
  return svg;
}

function row([name, , paths, verdict, finding, facts]) {
  const [kind, words] = pool[verdict];
  const badge = element("b", "verdict", words);
  badge.dataset.verdict = kind;
  const summary = element("summary", "line", element("span", "name", name), drawing(pool[paths], pool[finding]),
    element("span", "finding", badge, " ", pool[finding]));
  const details = element("details", "row", summary);
  details.addEventListener("toggle", () => {
    const entries = facts.flatMap(fact => [element("dt", "", pool[fact][0]), element("dd", "", pool[fact][1])]);
    details.append(element("dl", "", ...entries));
  }, {once: true});
  return details;
}

function show(kind) {
  const section = document.getElementById(kind);
  if (!section) return;
  const wanted = [...chosen.values()];
  const words = document.getElementById("search").value.toLowerCase().split(/\s+/).filter(Boolean);
  const found = data[kind].filter(([name, settings, , verdict, finding]) => {
    const text = words.length ? `${name} ${pool[verdict][1]} ${pool[finding]}`.toLowerCase() : "";
    return wanted.every(setting => settings.includes(setting)) && words.every(word => text.includes(word));
  });
  const [list, more, count] = [".rows", "button", ".count"].map(part => section.querySelector(part));
  more.onclick = () => {
    list.append(...found.slice(list.children.length, list.children.length + PAGE).map(row));
    more.hidden = list.children.length === found.length;
    const matching = found.length < data[kind].length ? ` that match, out of ${data[kind].length}` : "";
    count.textContent = `Showing ${list.children.length} of ${found.length}${matching}.`;
  };
  list.replaceChildren();
  more.onclick();
}

function refresh() {
  show("series");
  show("crossings");
}

function addFilters() {
  const axes = new Map();
  for (const [, settings] of data.series) {
    for (const setting of settings) {
      const counts = axes.get(pool[setting][0]) ?? new Map();
      axes.set(pool[setting][0], counts.set(setting, (counts.get(setting) ?? 0) + 1));
    }
  }
  for (const [axis, counts] of axes) {
    if ([...counts.values()][0] === data.series.length) continue;
    const options = [...counts.keys()].sort((a, b) => a - b).map(setting => new Option(pool[setting][1], setting));
    const select = element("select", "", new Option("all", ""), ...options);
    select.name = axis;
    select.onchange = () => {
      if (select.value) chosen.set(axis, Number(select.value)); else chosen.delete(axis);
      refresh();
    };
    document.getElementById("filters").append(element("label", "", axis, select));
  }
}

if (data.series.length) {
  addFilters();
  document.getElementById("search").oninput = refresh;
  refresh();
}
