// The note that follows the pointer or the arrow keys over a strip or a chart.
const tip = document.getElementById("tip");
const cursor = svg("path", {class: "cursor"});

// Marks `path` in the drawing, and puts the text under the point (x, y) of it, in pixels.
function showTip(drawing, path, [x, y], text) {
  cursor.setAttribute("d", path);
  drawing.append(cursor);
  tip.textContent = text;
  tip.hidden = false;
  const box = drawing.getBoundingClientRect();
  const left = Math.min(box.left + x - tip.offsetWidth / 2, document.documentElement.clientWidth - tip.offsetWidth - 4);
  tip.style.left = `${scrollX + Math.max(4, left)}px`;
  tip.style.top = `${scrollY + box.top + y + 6}px`;
}

function hideTip() {
  tip.hidden = true;
  cursor.remove();
}

// Calls `show` with the pointer's distance from the drawing's left edge.
function followPointer(drawing, show) {
  drawing.onpointermove = drawing.onpointerdown = event => show(event.clientX - drawing.getBoundingClientRect().left);
  drawing.onpointerleave = hideTip;
}

// Steps through `stops` with the arrow keys while `element` has the focus.
function followArrows(element, stops, show) {
  let index = -1;
  element.onkeydown = event => {
    const step = {ArrowLeft: -1, ArrowRight: 1}[event.key];
    if (event.key === "Escape") hideTip();
    if (!step || event.altKey || event.metaKey || !stops.length) return;
    event.preventDefault();
    index = Math.max(0, Math.min(index + step, stops.length - 1));
    show(stops[index]);
  };
  element.onblur = hideTip;
}
