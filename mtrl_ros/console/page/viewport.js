// The transform between the map frame and the screen, and the pan and zoom input that changes it.

const DRAG_THRESHOLD_PX = 8;
const KEY_STEP_PX = 20;
const MARGIN_PX = 14;
const MAX_PX_PER_M = 500;
const PAN_DIRECTIONS = { ArrowLeft: [1, 0], ArrowRight: [-1, 0], ArrowUp: [0, 1], ArrowDown: [0, -1] };
const ZOOM_FACTORS = { "+": 1.3, "=": 1.3, "-": 1 / 1.3 };

export class Viewport {
  scale = 50; // Pixels per metre.
  x = 0; // The screen position of the map frame's origin, in pixels.
  y = 0;
  isFitted = true; // False once the user has panned or zoomed.
  #bounds = null;
  #pointers = new Map();
  #hasDragged = false;

  /**
   * @param {HTMLElement} surface Receives the pointer, wheel and keyboard events.
   * @param {HTMLElement} visibleRegion Spans the part of `surface` that no card covers.
   * @param {() => void} onChange Called after the transform changes.
   * @param {(point: number[], target: Element) => void} onTap Receives [x, y] in the map frame.
   */
  constructor(surface, visibleRegion, onChange, onTap) {
    Object.assign(this, { surface, visibleRegion, onChange });
    surface.onpointerdown = (event) => this.#onPointerDown(event);
    surface.onpointermove = (event) => this.#onPointerMove(event);
    surface.onpointerup = surface.onpointercancel = surface.onpointerleave = (event) =>
      this.#pointers.delete(event.pointerId);
    surface.onclick = (event) => {
      const isFromKeyboard = !event.detail;
      if (isFromKeyboard || !this.#hasDragged) onTap(this.toMap(event.clientX, event.clientY), event.target);
    };
    surface.onkeydown = (event) => this.#onKeyDown(event, onTap);
    surface.addEventListener("wheel", (event) => this.#onWheel(event), { passive: false });
  }

  get centre() {
    const box = this.visibleRegion.getBoundingClientRect();
    return [box.x + box.width / 2, box.y + box.height / 2];
  }

  /** @param {number[]} point [x, y] in metres in the map frame. */
  toScreen([x, y]) {
    return [this.x + x * this.scale, this.y - y * this.scale];
  }

  /**
   * @param {number} x Pixels from the screen's left edge.
   * @param {number} y Pixels from its top edge.
   */
  toMap(x, y) {
    return [(x - this.x) / this.scale, (this.y - y) / this.scale];
  }

  /**
   * Pan and zoom so that `bounds` fill the visible region.
   * @param {?number[]} bounds [left, bottom, right, top] in metres; by default the current ones.
   */
  fitBounds(bounds = this.#bounds) {
    this.#bounds = bounds;
    if (bounds) {
      const [left, bottom, right, top] = bounds;
      const [x, y] = this.centre;
      this.scale = this.#computeFitScale();
      this.x = x - ((left + right) / 2) * this.scale;
      this.y = y + ((bottom + top) / 2) * this.scale;
    }
    this.isFitted = true;
    this.onChange();
  }

  /** @param {number[]} bounds The map's new bounds, fitted unless the user has panned or zoomed. */
  setBounds(bounds) {
    if (this.isFitted) this.fitBounds(bounds);
    this.#bounds = bounds;
  }

  /**
   * Centre on `point` if it is outside the visible region.
   * @param {number[]} point [x, y] in the map frame.
   */
  panIntoView(point) {
    const [x, y] = this.toScreen(point);
    const box = this.visibleRegion.getBoundingClientRect();
    if (x > box.left && x < box.right && y > box.top && y < box.bottom) return;
    this.#panAndZoom(this.centre[0] - x, this.centre[1] - y);
  }

  #computeFitScale() {
    const [left, bottom, right, top] = this.#bounds ?? [0, 0, 10, 10];
    const { width, height } = this.visibleRegion.getBoundingClientRect();
    const subtractMargins = (pixels) => Math.max(pixels - 2 * MARGIN_PX, 40);
    return Math.min(subtractMargins(width) / (right - left), subtractMargins(height) / (top - bottom), MAX_PX_PER_M);
  }

  #panAndZoom(dx, dy, zoom = 1, [x, y] = this.centre) {
    const scale = Math.min(Math.max(this.scale * zoom, this.#computeFitScale() / 2), MAX_PX_PER_M);
    this.x = x + ((this.x + dx - x) * scale) / this.scale;
    this.y = y + ((this.y + dy - y) * scale) / this.scale;
    this.scale = scale;
    this.isFitted = false;
    this.onChange();
  }

  #onPointerDown(event) {
    this.#pointers.set(event.pointerId, [event.clientX, event.clientY]);
    this.#hasDragged = this.#pointers.size > 1;
  }

  #onPointerMove(event) {
    const from = this.#pointers.get(event.pointerId);
    const to = [event.clientX, event.clientY];
    const computeDistance = (a, b) => Math.hypot(a[0] - b[0], a[1] - b[1]);
    if (!from || (!this.#hasDragged && computeDistance(from, to) < DRAG_THRESHOLD_PX)) return;
    this.#hasDragged = true;
    this.surface.setPointerCapture(event.pointerId);
    const other = [...this.#pointers.values()].find((position) => position !== from);
    this.#pointers.set(event.pointerId, to);
    const [dx, dy] = [to[0] - from[0], to[1] - from[1]];
    if (!other) return this.#panAndZoom(dx, dy, 1, to);
    const midpoint = [(to[0] + other[0]) / 2, (to[1] + other[1]) / 2];
    const zoom = computeDistance(to, other) / (computeDistance(from, other) || 1);
    this.#panAndZoom(dx / 2, dy / 2, zoom, midpoint);
  }

  #onWheel(event) {
    event.preventDefault();
    const pixels = event.deltaY * (event.deltaMode ? 30 : 1);
    this.#panAndZoom(0, 0, Math.exp(-pixels / 400), [event.clientX, event.clientY]);
  }

  #onKeyDown(event, onTap) {
    if (event.ctrlKey || event.metaKey || event.altKey) return;
    const step = KEY_STEP_PX * (event.shiftKey ? 5 : 1);
    const isSelectKey = event.key === "Enter" || event.key === " ";
    if (event.key in PAN_DIRECTIONS) this.#panAndZoom(...PAN_DIRECTIONS[event.key].map((sign) => sign * step));
    else if (event.key in ZOOM_FACTORS) this.#panAndZoom(0, 0, ZOOM_FACTORS[event.key]);
    else if (isSelectKey && event.target === this.surface) onTap(this.toMap(...this.centre), this.surface);
    else return;
    event.preventDefault();
  }
}
