// The read-only list of the fleet's robots.

import { $, createElement } from "./dom.js";

function createRobotRow({ name, online, words }) {
  const status = createElement("span", { className: "muted" }, words.filter(Boolean).join(". "));
  const indicator = createElement("i", { className: online ? "indicator online" : "indicator" });
  return createElement("li", {}, indicator, createElement("div", {}, createElement("b", {}, name), status));
}

/** @returns {import("./main.js").View} */
export function createFleetView() {
  let renderedFleet = null;

  return {
    render({ fleet }) {
      if (fleet !== renderedFleet) $("#fleet ul").replaceChildren(...fleet.map(createRobotRow));
      renderedFleet = fleet;
      return {};
    },
  };
}
