// Rasterises the cleaned floor incrementally, so that a frame's cost does not grow with the job.

const MAX_SIZE_PX = 2048;
const POINTS_PER_STROKE = 200; // Browsers are slow to stroke one long path.
const COLOUR = "#b5d9f2";

export class TrailLayer {
  #points = [];
  #drawnCount = 0;
  #canvas = document.createElement("canvas");
  #bounds = null;

  /**
   * @param {{afresh: boolean, points: Array<?number[]>}} update The `trail` field of the live feed.
   *   `points` are [x, y], or null at a gap. With `afresh` they replace all earlier points.
   */
  applyUpdate({ afresh, points }) {
    if (afresh) [this.#points, this.#bounds] = [points, null];
    else for (const point of points) this.#points.push(point);
  }

  /**
   * Draw the new points, and return the layer for `Painter.drawLayer`, or null if it is empty.
   * @param {number[]} bounds [left, bottom, right, top] in metres. A new array forces a full redraw.
   * @param {number} width_m The tool's width.
   */
  renderLayer(bounds, width_m) {
    if (!this.#points.length) return null;
    const [left, bottom, right, top] = bounds;
    const cell_m = Math.max(right - left, top - bottom) / MAX_SIZE_PX;
    const context = this.#canvas.getContext("2d");
    if (bounds !== this.#bounds) {
      [this.#bounds, this.#drawnCount] = [bounds, 0];
      this.#canvas.width = Math.ceil((right - left) / cell_m);
      this.#canvas.height = Math.ceil((top - bottom) / cell_m);
      Object.assign(context, { strokeStyle: COLOUR, lineWidth: width_m / cell_m, lineCap: "round", lineJoin: "round" });
    }
    while (this.#drawnCount < this.#points.length) {
      const points = this.#points.slice(Math.max(this.#drawnCount - 1, 0), this.#drawnCount + POINTS_PER_STROKE);
      context.beginPath();
      for (const [index, point] of points.entries()) {
        const method = points[index - 1] ? "lineTo" : "moveTo";
        if (point) context[method]((point[0] - left) / cell_m, (point[1] - bottom) / cell_m);
      }
      context.stroke();
      this.#drawnCount = Math.min(this.#drawnCount + POINTS_PER_STROKE, this.#points.length);
    }
    return { origin: [left, bottom, 0], cell_m, image: this.#canvas };
  }
}
