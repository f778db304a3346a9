// Causes, their scripts, and remedies.

// MLflow shows the page in a frame that can neither follow a link to another file nor download one.
const isFramed = window.top !== window;

// A link to a script. If the page holds its text, a plain click shows that, which works wherever the page is.
function scriptLink(path) {
  const text = data.scripts[path];
  if (text === undefined) return isFramed ? html("div", {}, `${path}, beside this page`) : html("div", {}, html("a", {href: path}, path));
  const download = html("a", {href: `data:text/x-python;charset=utf-8,${encodeURIComponent(text)}`, download: path.split("/").pop()}, "Download");
  const shown = html("div", {hidden: ""}, html("pre", {}, text), isFramed ? "Click the script to select it, then copy." : download);
  const link = html("a", {href: path, "aria-expanded": false}, path);
  link.onclick = event => {
    if (event.ctrlKey || event.metaKey || event.shiftKey) return;
    event.preventDefault();
    shown.hidden = !shown.hidden;
    link.setAttribute("aria-expanded", !shown.hidden);
  };
  return html("div", {}, link, shown);
}

const MOST_NAMES = 3;

function names(rows, between = "; ") {
  const more = rows.length - MOST_NAMES;
  return rows.slice(0, MOST_NAMES).map(row => row.name).join(between) + (more > 0 ? `${between}and ${counted(more)} more` : "");
}

function drawCause({heading, parts, script}) {
  return html("div", {class: "cause"}, html("h3", {}, heading), factList([...parts, ["Script", script && scriptLink(script)]]));
}

// Draws a cause once for all the rows that have it. Each row has a script of its own, and the first few are linked here.
function drawSharedCause(found) {
  const [{cause: {heading, parts}}] = found;
  const scripts = found.slice(0, MOST_NAMES).filter(({cause}) => cause.script).map(({cause}) => scriptLink(cause.script));
  const facts = [["In", names(found.map(({row}) => row), "\n")], ...parts, ["Script", scripts.length && html("div", {}, scripts)]];
  return html("div", {class: "cause"}, html("h3", {}, heading), factList(facts));
}

function drawRemedies([held, failed]) {
  const list = (tag, items) => html(tag, {class: "remedies"}, items);
  const failures = list("ul", failed.map(summary => html("li", {}, summary)));
  if (!held.length) return failures;
  return html("div", {},
    list("ol", held.map(([summary, code]) => html("li", {}, summary, code && html("pre", {}, code)))),
    failed.length && html("div", {class: "quiet"}, "These did not help:", failures));
}

function drawSharedRemedies(rows, index) {
  return html("details", index ? {} : {open: ""}, html("summary", {}, names(rows)), drawRemedies(rows[0].remedies));
}
