// Draws the map, areas, robot and plan on a canvas, and overlays area and place names as buttons.

import { fetchApi } from "./api.js";
import { $, createElement } from "./dom.js";
import { Painter } from "./painter.js";
import { TrailLayer } from "./trail_layer.js";
import { Viewport } from "./viewport.js";

/**
 * How the map responds to taps, and what it highlights. All properties are optional.
 * @typedef {object} MapInteraction
 * @property {(area: object) => void} [onArea] Called for a tap on a selectable area.
 * @property {(area: object) => boolean} [isSelectable] By default, every area is.
 * @property {(name: string) => void} [onPlace] Called for a tap on a place's label.
 * @property {(point: number[]) => void} [onPoint] Called for any other tap, with [x, y] in metres.
 * @property {string[]} [selectedNames] The areas to highlight.
 * @property {number[][]} [markers] The points to mark.
 * @property {{points: number[][], isClosed: boolean}} [outline] The polygon or line being drawn.
 */

const AREA_COLOURS = ["#e8b04a", "#59b58a", "#a487d6", "#e58a6f", "#a9bd4f", "#d681b0"];
const [BLUE, GREEN, GREY] = ["#16609f", "#13865a", "#8b949e"];
const SELECTED_STYLE = { fill: "#ffb13d66", stroke: "#c77700", width: 3 };
const KEEPOUT_STYLE = { fill: "#b81f3238", stroke: "#b81f32", dashes: [4, 5] };
const MIN_LABELLED_SIZE_PX = 30;
const DRAW_PERIOD_MS = 70;
const RETRY_DELAY_MS = 2000;

function computeBounds(points) {
  const [xs, ys] = [0, 1].map((axis) => points.map((point) => point[axis]));
  return [Math.min(...xs), Math.min(...ys), Math.max(...xs), Math.max(...ys)];
}

function containsPoint(polygon, [x, y]) {
  const crossings = polygon.filter(([x0, y0], index) => {
    const [x1, y1] = polygon.at(index - 1);
    return y0 > y !== y1 > y && x < x0 + ((y - y0) * (x1 - x0)) / (y1 - y0);
  });
  return crossings.length % 2 === 1;
}

const isKeepout = (area) => area.access === "keep_out";

/**
 * Return whether an area is to be cleaned, rather than only crossed or kept out of.
 * @param {{access?: string}} area
 */
export const isCleanable = (area) => !area.access || area.access === "clean";

export class MapView {
  #canvas = $("#map canvas");
  #trail = new TrailLayer();
  #layers = {};
  #bounds = null;
  #areas = [];
  #places = [];
  #liveData = { plan: [] };
  #interaction = {};
  #isFrameRequested = false;
  #needsLayout = true;
  #lastDraw = { time: -Infinity };
  #drawTimer;

  constructor() {
    const onChange = () => ((this.#needsLayout = true), this.#requestRedraw());
    const onTap = (point, target) => this.#onTap(point, target);
    this.viewport = new Viewport($("#map"), $("#visible-region"), onChange, onTap);
    $("#fit").onclick = () => (this.viewport.fitBounds(), $("#map").focus({ focusVisible: false }));
    // Do not refit while an outline is being drawn, or the map would shift between two taps.
    const onResize = () =>
      this.viewport.isFitted && !this.#interaction.markers?.length ? this.viewport.fitBounds() : onChange();
    new ResizeObserver(onResize).observe($("#visible-region"));
  }

  /** @param {MapInteraction} interaction Replaces the previous one. */
  setInteraction(interaction) {
    this.#interaction = interaction;
    for (const { area, label } of this.#areas) {
      label.disabled = !this.#isSelectable(area);
      label.setAttribute("aria-pressed", this.#isSelected(area));
    }
    for (const { label } of this.#places) label.disabled = !interaction.onPlace;
    this.#requestRedraw();
  }

  /** @param {object} update The top-level fields of the live feed that changed. */
  applyUpdate(update) {
    Object.assign(this.#liveData, update);
    if (update.layers) this.#loadLayers();
    if (update.trail) this.#trail.applyUpdate(update.trail);
    if (update.room) this.#setRoom(update.room);
    if (update.state || update.room) this.#updateOutcomeLabels();
    if (["body", "trail", "plan", "state"].some((field) => field in update)) this.#requestRedraw();
  }

  #isSelectable(area) {
    return Boolean(this.#interaction.onArea) && (this.#interaction.isSelectable?.(area) ?? true);
  }

  #isSelected(area) {
    return this.#interaction.selectedNames?.includes(area.name) ?? false;
  }

  #onTap(point, target) {
    const place = this.#places.find(({ label }) => label === target);
    const areas = this.#areas.filter(({ area }) => this.#isSelectable(area));
    const tapped =
      areas.find(({ label }) => label === target) ?? areas.findLast(({ area }) => containsPoint(area.polygon, point));
    if (place) this.#interaction.onPlace(place.name);
    else if (tapped) this.#interaction.onArea(tapped.area);
    else if (this.#bounds) this.#interaction.onPoint?.(point.map((metres) => Math.round(metres * 100) / 100));
  }

  async #loadLayers() {
    const requestedLayers = this.#liveData.layers;
    $("#no-map").hidden = "map" in requestedLayers;
    for (const name in this.#layers) if (!(name in requestedLayers)) delete this.#layers[name];
    for (const [name, layer] of Object.entries(requestedLayers)) {
      if (this.#layers[name]?.version === layer.version) continue;
      try {
        const image = await createImageBitmap(await (await fetchApi(`layers/${name}.png`)).blob());
        this.#layers[name]?.image.close();
        this.#layers[name] = { ...layer, image };
        if (name === "map") this.#setMapBounds(this.#layers.map);
        this.#requestRedraw();
      } catch {
        if (requestedLayers === this.#liveData.layers) setTimeout(() => this.#loadLayers(), RETRY_DELAY_MS);
        return;
      }
    }
  }

  #setMapBounds({ origin: [x, y, yaw], cell_m, image }) {
    const [cos, sin] = [Math.cos(yaw) * cell_m, Math.sin(yaw) * cell_m];
    const corners = [0, image.width].flatMap((u) =>
      [0, image.height].map((v) => [x + u * cos - v * sin, y + u * sin + v * cos]),
    );
    this.viewport.setBounds((this.#bounds = computeBounds(corners)));
  }

  #setRoom({ areas, places }) {
    const createLabel = (name, className, position) => {
      const onfocus = (event) => this.#onLabelFocus(event.target, position);
      return createElement("button", { className, title: name, onfocus }, name);
    };
    const keepoutsLast = areas.toSorted((a, b) => isKeepout(a) - isKeepout(b));
    this.#areas = keepoutsLast.map((area, index) => {
      const [left, bottom, right, top] = computeBounds(area.polygon);
      return {
        area,
        position: area.label,
        size_m: Math.max(right - left, top - bottom),
        colour: isCleanable(area) ? AREA_COLOURS[index % AREA_COLOURS.length] : GREY,
        label: createLabel(area.name, isKeepout(area) ? "keepout" : "", area.label),
      };
    });
    this.#places = Object.entries(places).map(([name, position]) => ({
      name,
      position,
      label: createLabel(name, "place", position),
    }));
    $("#labels").replaceChildren(...[...this.#areas, ...this.#places].map(({ label }) => label));
    this.#needsLayout = true;
    this.setInteraction(this.#interaction);
  }

  #onLabelFocus(label, position) {
    if (label.matches(":focus-visible")) this.viewport.panIntoView(position);
  }

  #updateOutcomeLabels() {
    const outcomes = new Map(Object.entries(this.#liveData.state?.areas ?? {}));
    for (const { area, label } of this.#areas) {
      const outcome = outcomes.get(area.name) ?? "";
      if (label.dataset.outcome !== outcome) label.dataset.outcome = outcome;
    }
  }

  #requestRedraw() {
    if (this.#isFrameRequested) return;
    this.#isFrameRequested = true;
    requestAnimationFrame(() => {
      this.#isFrameRequested = false;
      if (this.#needsLayout) this.#layOutLabels();
      this.#needsLayout = false;
      this.#drawOrTransform();
    });
  }

  // Full draws are throttled. In between, a CSS transform pans and zooms the previous frame.
  #drawOrTransform() {
    const { scale, x, y } = this.viewport;
    const delay_ms = this.#lastDraw.time + DRAW_PERIOD_MS - performance.now();
    clearTimeout(this.#drawTimer);
    if (delay_ms > 0) {
      this.#drawTimer = setTimeout(() => this.#requestRedraw(), delay_ms);
    } else {
      this.#draw();
      this.#lastDraw = { scale, x, y, time: performance.now() };
    }
    const zoom = scale / this.#lastDraw.scale;
    const matrix = [zoom, 0, 0, zoom, x - zoom * this.#lastDraw.x, y - zoom * this.#lastDraw.y];
    this.#canvas.style.transform = `matrix(${matrix})`;
  }

  #layOutLabels() {
    const { viewport } = this;
    const [x, y] = viewport.centre;
    for (const { style } of [$("#crosshair"), $("#no-map")]) Object.assign(style, { left: `${x}px`, top: `${y}px` });
    $("#fit").hidden = viewport.isFitted;
    $("#labels").hidden = !this.#bounds;
    for (const { label, position, size_m = 4 } of [...this.#areas, ...this.#places]) {
      label.style.transform = `translate(${viewport.toScreen(position).map((pixels) => `${Math.round(pixels)}px`)})`;
      label.classList.toggle("collapsed", size_m * viewport.scale < MIN_LABELLED_SIZE_PX);
    }
  }

  #draw() {
    const pixelRatio = Math.min(devicePixelRatio, 2);
    const [width, height] = [innerWidth, innerHeight].map((side) => Math.round(side * pixelRatio));
    const canvas = this.#canvas;
    if (canvas.width !== width || canvas.height !== height) Object.assign(canvas, { width, height });
    const context = canvas.getContext("2d");
    context.reset();
    if (!this.#bounds) return;
    const painter = new Painter(context, this.viewport, this.#bounds.slice(0, 2), pixelRatio);
    this.#drawFloor(painter);
    this.#drawOverlays(painter);
  }

  #drawFloor(painter) {
    const accessibleAreas = this.#areas.filter(({ area }) => !isKeepout(area));
    for (const { area, colour } of accessibleAreas) painter.drawPath(area.polygon, { fill: `${colour}30` });
    painter.drawLayer(this.#trail.renderLayer(this.#bounds, this.#liveData.body.tool_width_m));
    for (const { area, colour } of accessibleAreas) painter.drawPath(area.polygon, { stroke: colour });
    painter.drawLayer(this.#layers.obstacles);
    painter.drawLayer(this.#layers.map, "darken"); // White floor is transparent, and walls are opaque.
    painter.drawLayer(this.#layers.map, "destination-in"); // Erases the unknown cells.
    painter.drawLayer(this.#layers.keepout);
  }

  #drawOverlays(painter) {
    const { plan, state, body } = this.#liveData;
    const { outline, markers = [] } = this.#interaction;
    for (const { area } of this.#areas) {
      if (this.#isSelected(area)) painter.drawPath(area.polygon, SELECTED_STYLE);
      else if (isKeepout(area)) painter.drawPath(area.polygon, KEEPOUT_STYLE);
    }
    for (const { position } of this.#places) painter.drawMarker(position, 5, GREEN);
    painter.drawPath(plan, { isClosed: false, stroke: `${BLUE}a0`, width: Math.min(this.viewport.scale / 25, 2) });
    if (state.pose) painter.drawRobot(state.pose, body.radius_m, BLUE);
    if (outline) {
      const style = outline.isClosed ? SELECTED_STYLE : { ...SELECTED_STYLE, isClosed: false, fill: null };
      painter.drawPath(outline.points, style);
    }
    for (const point of markers) painter.drawMarker(point, 7, SELECTED_STYLE.stroke);
  }
}
