// The entry point: dispatches live updates to the map, the status card and the active view.

import { setSecret, subscribeToUpdates } from "./api.js";
import { $, clearError, setSubmitHandler } from "./dom.js";
import { createEditView } from "./edit_view.js";
import { createFleetView } from "./fleet_view.js";
import { openHistoryDialog } from "./history_dialog.js";
import { createCleanView, createGoToView } from "./job_views.js";
import { MapView } from "./map_view.js";
import { createScheduleView } from "./schedule_view.js";
import { renderStatus, setStatusText } from "./status_card.js";

/**
 * The controller of one tab's panel.
 * @typedef {object} View
 * @property {(...args: any[]) => void} [activate] Resets the view when its tab is opened.
 * @property {(liveData: object) => import("./map_view.js").MapInteraction} render
 *   Updates the panel, and returns how the map is to respond to taps.
 */

const liveData = {}; // The latest value of each top-level field of the feed.
const mapView = new MapView();
const tabs = document.querySelectorAll("nav [data-view]");
let activeViewName = "clean";

const app = {
  render() {
    if (liveData.state) mapView.setInteraction(views[activeViewName].render(liveData));
  },
  openView(name, ...args) {
    activeViewName = name;
    for (const tab of tabs) {
      tab.setAttribute("aria-current", tab.dataset.view === name);
      $(`#${tab.dataset.view}`).hidden = tab.dataset.view !== name;
    }
    clearError();
    views[name].activate?.(...args);
    app.render();
  },
};

/** @type {Record<string, View>} */
const views = {
  clean: createCleanView(app),
  go: createGoToView(app),
  edit: createEditView(app),
  schedule: createScheduleView(app),
  fleet: createFleetView(),
};

function renderConnection({ isConnected, needsSecret = false }) {
  document.body.classList.toggle("disconnected", !isConnected);
  $("#controls").inert = !isConnected;
  $("#job").hidden = !isConnected;
  $("#unlock").hidden = !needsSecret;
}

function onUpdate(update) {
  const wasDisconnected = $("#controls").inert;
  Object.assign(liveData, update);
  renderConnection({ isConnected: true });
  if (update.state || wasDisconnected) renderStatus(liveData.state);
  if (update.fleet) $('[data-view="fleet"]').hidden = !update.fleet.length;
  if (update.schedule) {
    const { missed, fault } = update.schedule;
    $('[data-view="schedule"]').classList.toggle("has-alert", Boolean(missed.length || fault));
  }
  mapView.applyUpdate(update);
  if (Object.keys(update).length) app.render();
}

function onDisconnect(needsSecret) {
  renderConnection({ isConnected: false, needsSecret });
  document.title = needsSecret ? "Locked" : "No link to the robot";
  const detail = needsSecret
    ? "Open the link that the robot printed at its start, or enter its secret."
    : "It may still be moving. Trying again…";
  setStatusText(document.title, detail);
}

for (const tab of tabs) tab.onclick = () => app.openView(tab.dataset.view);
$("#open-history").onclick = openHistoryDialog;
setSubmitHandler($("#unlock"), () => (setSecret($("#unlock input").value), $("#unlock").reset()));
app.openView(activeViewName);
subscribeToUpdates(onUpdate, onDisconnect);
