// Places sizes along the map.
//
// A true scale would hide a few sizes around 32,768 beside one of 10⁶. So each size that some series measured gets a
// slot of equal width, and each stretch that none did gets a short gap, however long it is. Most thresholds lie at
// the first few sizes, so a long axis gives those a part of their own. Both parts are even, and so is a period in them.
const LONG_AXIS = 160, FIRST_SLOTS = 64, FIRST_SHARE = 0.45;
// So few that each gets a label, and the text beside the map more room.
const FEW_SIZES = 16;
// Room for a label, in pixels by the digit.
const DIGIT = 6.5;

class Scale {
  constructor(spans, width) {
    const count = spans.reduce((sum, [first, last]) => sum + last - first + 1, 0);
    const gap = Math.max(1, count / (40 + 4 * spans.length));
    this.starts = [0];
    for (const [first, last] of spans) this.starts.push(this.starts.at(-1) + last - first + 1 + gap);
    const total = this.starts.pop() - gap;
    Object.assign(this, {spans, width, count, total, range: spans.length ? [spans[0][0], spans.at(-1)[1]] : [1, 0]});
    this.isBent = total > LONG_AXIS && spans[0][0] <= 16 && spans[0][1] - spans[0][0] >= FIRST_SLOTS - 1;
    [this.bendSlot, this.bendX] = this.isBent ? [FIRST_SLOTS, FIRST_SHARE * width] : [0, 0];
  }

  left(size) { return this.#x(this.#slot(size)); }
  right(size) { return this.#x(this.#slot(size) + 1); }

  // The size at `x`. In a gap, it is the first that no series measured.
  sizeAt(x) {
    const slot = x < this.bendX ? x / this.bendX * this.bendSlot
      : this.bendSlot + (x - this.bendX) / (this.width - this.bendX) * (this.total - this.bendSlot);
    const index = lastAtMost(this.starts, start => start, slot);
    const [first, last] = this.spans[index];
    return Math.min(first + Math.max(0, Math.floor(slot - this.starts[index])), last + 1, this.range[1]);
  }

  // Labels, where they have room: the ends, then the roundest size in each part of the axis.
  labels() {
    if (!this.spans.length) return [];
    const wanted = [...this.range, ...this.isBent ? [this.range[0] + FIRST_SLOTS - 1] : []];
    for (const parts of [2, 4, 8, 16]) {
      for (let part = 0; part < parts; part++) {
        wanted.push(roundest(this.sizeAt(this.width * part / parts + 1), this.sizeAt(this.width * (part + 1) / parts - 1)));
      }
    }
    if (this.count <= FEW_SIZES) wanted.push(...this.spans.flatMap(([first, last]) => steps(first, last, 1)));
    const placed = [];
    for (const size of [...wanted, ...this.spans.map(([first]) => first)]) {
      const x = this.left(size), half = DIGIT * `${size}`.length / 2;
      const middle = Math.max(half - 8, Math.min(x, this.width + 8 - half));
      const hasRoom = placed.every(other => Math.abs(middle - other.middle) >= half + other.half + 14);
      if (hasRoom && holds(this.spans, size)) placed.push({x, middle, half, size});
    }
    return placed;
  }

  note() {
    return [
      this.isBent && `Sizes above ${this.range[0] + FIRST_SLOTS - 1} are drawn closer together.`,
      this.spans.length > 1 && "A stretch that no series measured is drawn short, however long it is.",
      !this.spans.length && "None of these sizes was measured.",
    ].filter(Boolean).join(" ");
  }

  #slot(size) {
    const index = lastAtMost(this.spans, ([first]) => first, size);
    return this.starts[index] + size - this.spans[index][0];
  }

  #x(slot) {
    if (slot < this.bendSlot) return this.bendX * slot / this.bendSlot;
    return this.bendX + (this.width - this.bendX) * (slot - this.bendSlot) / (this.total - this.bendSlot);
  }
}

// The index of the last of the sorted items whose key is at most `value`, or else 0.
function lastAtMost(items, key, value) {
  let [low, high] = [0, items.length - 1];
  while (low < high) {
    const middle = Math.ceil((low + high) / 2);
    if (key(items[middle]) <= value) low = middle; else high = middle - 1;
  }
  return low;
}

// The number in low..high that the highest power of two divides.
function roundest(low, high) {
  let step = 2 ** Math.floor(Math.log2(Math.max(high, 1)));
  while (step > 1 && Math.ceil(low / step) * step > high) step /= 2;
  return Math.ceil(low / step) * step;
}
