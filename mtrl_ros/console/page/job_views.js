// The views that start a job: a clean, or an errand to a point or a named place.

import { $, formatCount, sendCommand, setSubmitHandler, setText, toggleItem } from "./dom.js";
import { isCleanable } from "./map_view.js";

/**
 * Create the view that selects areas and starts a clean.
 * @param {{render: Function, openView: Function}} app The page's controller.
 * @returns {import("./main.js").View}
 */
export function createCleanView(app) {
  const form = $("#clean");
  const fields = form.elements;
  let selectedNames = [];
  const selectAreas = (names) => ((selectedNames = names), app.render());

  fields.deselect.onclick = () => (selectAreas([]), fields.start.focus());
  setSubmitHandler(form, async (button) => {
    const body = {
      areas: selectedNames,
      in_order: fields.in_order.checked,
      due: fields.due.checked,
      time_budget_s: 60 * fields.minutes.value,
      rules: { passes: Number(fields.passes.value) },
    };
    if (!(await sendCommand(button, "clean", body))) return;
    form.reset();
    form.querySelector("details").open = false;
    selectAreas([]);
  });

  return {
    render({ room, state }) {
      const cleanableNames = room.areas.filter(isCleanable).map((area) => area.name);
      selectedNames = selectedNames.filter((name) => cleanableNames.includes(name));
      const hasSeveral = selectedNames.length > 1;
      const scope = hasSeveral ? formatCount(selectedNames.length, "area") : (selectedNames[0] ?? "everything");
      const willQueue = state.cleaning || state.queued.length > 0;
      setText(fields.start, `${willQueue ? "Then clean" : "Clean"} ${scope}`);
      fields.start.disabled = state.emergency_stop || state.state === "offline";
      fields.deselect.hidden = !selectedNames.length;
      const hint = cleanableNames.length
        ? "Tap areas to clean only those."
        : "To clean room by room, add areas under Edit.";
      setText($("#clean .hint"), hasSeveral ? selectedNames.join(", ") : hint);
      return {
        selectedNames,
        isSelectable: isCleanable,
        onArea: ({ name }) => selectAreas(toggleItem(selectedNames, name)),
        onPoint: cleanableNames.length ? null : (pose) => app.openView("go", { pose }),
      };
    },
  };
}

/**
 * Create the view that selects a goal and starts an errand.
 * @param {{render: Function}} app The page's controller.
 * @returns {import("./main.js").View}
 */
export function createGoToView(app) {
  const form = $("#go");
  let goal = null; // The request body: {pose} or {place}.
  const selectGoal = (newGoal) => ((goal = newGoal), app.render());

  setSubmitHandler(form, async (button) => (await sendCommand(button, "go_to", goal)) && app.render());

  return {
    activate: (initialGoal = null) => (goal = initialGoal),
    render({ room, state }) {
      const startButton = form.elements.start;
      setText(startButton, goal?.place ? `Go to ${goal.place}` : "Go there");
      startButton.disabled = !goal || state.emergency_stop || state.state === "offline";
      setText($("#go .hint"), "Tap a spot or a place on the map.");
      return {
        markers: [goal?.pose ?? room.places[goal?.place]].filter(Boolean),
        onPoint: (pose) => selectGoal({ pose }),
        onPlace: (place) => selectGoal({ place }),
      };
    },
  };
}
