// Draws on a canvas, with positions in metres in the map frame and line widths in CSS pixels.

export class Painter {
  /**
   * @param {CanvasRenderingContext2D} context A context with the identity transform.
   * @param {import("./viewport.js").Viewport} viewport
   * @param {number[]} anchor A map point [x, y] to which coordinates are made relative, since a
   *   canvas has single precision, which is too little for UTM coordinates.
   * @param {number} pixelRatio Canvas pixels per CSS pixel.
   */
  constructor(context, viewport, anchor, pixelRatio) {
    Object.assign(this, { context, anchor, metresPerPixel: 1 / viewport.scale });
    context.scale(pixelRatio, pixelRatio);
    context.transform(viewport.scale, 0, 0, -viewport.scale, ...viewport.toScreen(anchor));
    context.lineJoin = context.lineCap = "round";
  }

  /**
   * @param {?{origin: number[], cell_m: number, image: CanvasImageSource}} layer An image whose
   *   first pixel is at `origin`, [x, y, yaw]. Nothing is drawn if it is missing.
   * @param {GlobalCompositeOperation} compositeOperation
   */
  drawLayer(layer, compositeOperation = "source-over") {
    if (!layer) return;
    const { context } = this;
    const { origin, cell_m, image } = layer;
    context.save();
    context.globalCompositeOperation = compositeOperation;
    context.translate(...this.#toLocal(origin));
    context.rotate(origin[2]);
    // Without smoothing, downscaling drops thin walls.
    context.imageSmoothingEnabled = cell_m < 1.5 * this.metresPerPixel;
    context.drawImage(image, 0, 0, image.width * cell_m, image.height * cell_m);
    context.restore();
  }

  /**
   * @param {number[][]} points The vertices, each [x, y].
   * @param {{isClosed?: boolean, fill?: string, stroke?: string, width?: number, dashes?: number[]}} style
   */
  drawPath(points, { isClosed = true, ...style }) {
    this.context.beginPath();
    for (const point of points) this.context.lineTo(...this.#toLocal(point));
    if (isClosed) this.context.closePath();
    this.#fillAndStroke(style);
  }

  /**
   * @param {number[]} centre [x, y]
   * @param {number} radius_px
   * @param {string} fill A CSS colour. The border is white.
   */
  drawMarker(centre, radius_px, fill) {
    this.context.beginPath();
    this.context.arc(...this.#toLocal(centre), radius_px * this.metresPerPixel, 0, 2 * Math.PI);
    this.#fillAndStroke({ fill, stroke: "#fff", width: 2 });
  }

  /**
   * Draw the robot as a disc with a heading marker.
   * @param {number[]} pose [x, y, yaw]
   * @param {number} radius_m Enlarged if the disc would be too small to see.
   * @param {string} colour A CSS colour.
   */
  drawRobot([x, y, yaw], radius_m, colour) {
    const radius_px = Math.max(radius_m / this.metresPerPixel, 9);
    const offset_m = 0.45 * radius_px * this.metresPerPixel;
    this.drawMarker([x, y], radius_px, colour);
    this.drawMarker([x + offset_m * Math.cos(yaw), y + offset_m * Math.sin(yaw)], radius_px / 6, "#fff");
  }

  #toLocal([x, y]) {
    return [x - this.anchor[0], y - this.anchor[1]];
  }

  #fillAndStroke({ fill, stroke, width = 1.5, dashes = [] }) {
    const { context, metresPerPixel } = this;
    if (fill) {
      context.fillStyle = fill;
      context.fill();
    }
    if (stroke) {
      context.setLineDash(dashes.map((length) => length * metresPerPixel));
      Object.assign(context, { strokeStyle: stroke, lineWidth: width * metresPerPixel });
      context.stroke();
    }
  }
}
