// The view that edits areas, their rules, keepouts and named places.

import { $, clearError, formatSentence, sendCommand, setSubmitHandler, setText } from "./dom.js";

const POLYGON_HINT = "Tap two opposite corners, or each corner in turn.";
const RULE_FIELDS = ["access", "passes", "lanes", "speed_m_s"];

/** Return `points` as a polygon. Two points are the opposite corners of a rectangle. */
function toPolygon(points) {
  if (points.length !== 2) return points;
  const [[x0, y0], [x1, y1]] = points;
  return [[x0, y0], [x1, y0], [x1, y1], [x0, y1]];
}

/**
 * Create the edit view.
 * @param {{render: Function}} app The page's controller.
 * @returns {import("./main.js").View}
 */
export function createEditView(app) {
  const [areaForm, placeForm, drawingForm] = [$("#edit-area"), $("#edit-place"), $("#edit-drawing")];
  const [areaFields, placeFields] = [areaForm.elements, placeForm.elements];
  const { new_name: nameInput, save: saveButton, remove_point: removePointButton } = drawingForm.elements;
  let selectedArea = null;
  let selectedPlaceName = null;
  let drawing = null; // The options of `startDrawing`, and the `points` tapped so far.
  let isSegmenting = false;

  function clearSelection() {
    selectedArea = selectedPlaceName = drawing = null;
    app.render();
    $("#draw-area").focus({ focusVisible: false });
  }

  async function submitChange(button, path, body) {
    if (await sendCommand(button, path, body)) clearSelection();
  }

  /**
   * Start collecting taps on the map.
   * @param {object} options
   * @param {string} options.hint The instruction to show.
   * @param {string} [options.path] The endpoint to which Save posts.
   * @param {(points: number[][], name: string) => object} [options.buildBody] Builds that request.
   * @param {number} [options.minPoints] Save is disabled with fewer points; 2 by default.
   * @param {boolean} [options.isClosed] Whether the points form a polygon.
   * @param {boolean} [options.isSinglePoint] Whether each tap replaces the previous point.
   * @param {boolean} [options.needsName] Whether the name field is required.
   * @param {(area: object) => void} [options.onArea] If given, taps select an area instead.
   */
  function startDrawing(options) {
    drawing = { points: [], minPoints: 2, ...options };
    nameInput.value = "";
    nameInput.required = Boolean(drawing.needsName);
    nameInput.parentElement.hidden = Boolean(selectedArea || selectedPlaceName);
    clearError();
    app.render();
    $("#map").focus();
  }

  function startOutline({ isKeepout }) {
    const buildBody = (points, name) => ({
      polygon: toPolygon(points),
      keep_out: isKeepout,
      name: selectedArea?.name ?? (name || undefined),
    });
    startDrawing({ hint: POLYGON_HINT, path: "areas/draw", buildBody, isClosed: true });
  }

  function startAddingPlace() {
    const buildBody = ([pose], name) => ({ name, pose });
    const hint = "Tap the spot, or leave it where the robot stands.";
    startDrawing({ hint, path: "places", buildBody, minPoints: 0, isSinglePoint: true, needsName: true });
  }

  function startMovingPlace() {
    const buildBody = ([pose]) => ({ name: selectedPlaceName, pose });
    const hint = `Tap the new spot for ${selectedPlaceName}.`;
    startDrawing({ hint, path: "places", buildBody, minPoints: 1, isSinglePoint: true });
  }

  function selectPlace(name, room) {
    [selectedArea, selectedPlaceName] = [null, name];
    if (room.fixed_places.includes(name)) return startMovingPlace();
    placeFields.new_name.value = name;
    clearError();
    app.render();
  }

  function selectArea(area) {
    [selectedArea, selectedPlaceName] = [area, null];
    areaFields.new_name.value = area.name;
    for (const key of RULE_FIELDS) {
      const field = areaFields[key];
      field.value = area[key] ?? "";
      if (field.selectedIndex < 0) field.selectedIndex = 0; // An explicit default has no <option>.
    }
    clearError();
    app.render();
  }

  function addPoint(point) {
    drawing.points = drawing.isSinglePoint ? [point] : [...drawing.points, point];
    app.render();
  }

  function getHint(room) {
    if (isSegmenting) return "Finding the rooms…";
    if (drawing || selectedArea || selectedPlaceName) return drawing?.hint ?? "";
    const hint = room.areas.length ? "Tap an area or a place to change it." : "There are no areas yet.";
    return formatSentence(room.fault) || hint;
  }

  $("#draw-area").onclick = () => startOutline({ isKeepout: false });
  $("#draw-keepout").onclick = () => startOutline({ isKeepout: true });
  $("#add-place").onclick = startAddingPlace;
  $("#undo").onclick = () => submitChange($("#undo"), "areas/undo");
  $("#find-rooms").onclick = async () => {
    isSegmenting = true;
    app.render();
    await sendCommand($("#find-rooms"), "areas/find");
    isSegmenting = false;
    app.render();
  };

  areaFields.access.onchange = () => app.render();
  areaFields.redraw.onclick = () => startOutline({ isKeepout: false });
  areaFields.delete.onclick = () => submitChange(areaFields.delete, "areas/remove", { name: selectedArea.name });
  areaFields.split.onclick = () => {
    const buildBody = (line) => ({ name: selectedArea.name, line });
    startDrawing({ hint: "Tap both ends of the cut.", path: "areas/split", buildBody });
  };
  areaFields.merge.onclick = () => {
    const onArea = ({ name }) => submitChange(areaFields.merge, "areas/merge", { names: [selectedArea.name, name] });
    startDrawing({ hint: `Tap the area to join to ${selectedArea.name}.`, onArea });
  };
  setSubmitHandler(areaForm, (button) =>
    submitChange(button, "areas/change", { name: selectedArea.name, ...Object.fromEntries(new FormData(areaForm)) }),
  );

  placeFields.move.onclick = startMovingPlace;
  placeFields.delete.onclick = () => submitChange(placeFields.delete, "places/remove", { name: selectedPlaceName });
  setSubmitHandler(placeForm, (button) => {
    const newName = placeFields.new_name.value.trim();
    if (newName === selectedPlaceName) clearSelection();
    else submitChange(button, "places/rename", { name: selectedPlaceName, new_name: newName });
  });

  setSubmitHandler(drawingForm, (button) =>
    submitChange(button, drawing.path, drawing.buildBody(drawing.points, nameInput.value.trim())),
  );
  removePointButton.onclick = () => (drawing.points.pop(), app.render());
  areaForm.onreset = placeForm.onreset = drawingForm.onreset = () => (clearError(), clearSelection());

  return {
    activate: () => (selectedArea = selectedPlaceName = drawing = null),
    render({ room }) {
      setText($("#edit .hint"), getHint(room));
      $("#edit-tools").hidden = Boolean(selectedArea || selectedPlaceName || drawing);
      $("#undo").hidden = !room.can_undo;
      areaForm.hidden = !selectedArea || Boolean(drawing);
      $("#edit-rules").hidden = areaFields.access.value === "keep_out";
      placeForm.hidden = !selectedPlaceName || Boolean(drawing);
      drawingForm.hidden = !drawing;
      const selectedNames = selectedArea ? [selectedArea.name] : [];
      if (!drawing) {
        const markers = [room.places[selectedPlaceName]].filter(Boolean);
        return { selectedNames, markers, onArea: selectArea, onPlace: (name) => selectPlace(name, room) };
      }
      const { points, isClosed, onArea } = drawing;
      saveButton.hidden = removePointButton.hidden = Boolean(onArea);
      saveButton.disabled = points.length < drawing.minPoints;
      removePointButton.disabled = !points.length;
      const outline = { points: isClosed ? toPolygon(points) : points, isClosed };
      return onArea ? { selectedNames, onArea } : { selectedNames, markers: points, outline, onPoint: addPoint };
    },
  };
}
