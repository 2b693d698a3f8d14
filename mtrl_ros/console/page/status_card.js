// The status card: the robot's state, battery and progress, and the commands that apply.

import { $, createElement, formatCount, sendCommand, setText } from "./dom.js";

const LOW_BATTERY_FRACTION = 0.2;
const ENDPOINTS_BY_BUTTON_ID = { clear: "clear_stop", pause: "pause", resume: "resume", dock: "dock", stop: "stop" };

for (const [id, path] of Object.entries(ENDPOINTS_BY_BUTTON_ID)) {
  $(`#${id}`).onclick = () => sendCommand($(`#${id}`), path);
}

/**
 * Set the card's text.
 * @param {string} heading
 * @param {string} detail The line below the heading.
 */
export function setStatusText(heading, detail) {
  setText($("#heading"), heading);
  setText($("#detail"), detail);
}

/**
 * Update the whole card and the document's title.
 * @param {object} status The `state` field of the live feed.
 */
export function renderStatus(status) {
  const { state } = status;
  const missedText = status.missed_starts && `It missed ${formatCount(status.missed_starts, "scheduled clean")}.`;
  setStatusText(status.words, [status.detail, status.news, missedText].filter(Boolean).join(" "));
  setText($("#robot"), status.robot);
  document.title = `${status.words} · ${status.robot}`;
  $("#status").classList.toggle("alarm", status.emergency_stop || state === "offline");
  renderBattery(status);
  renderProgress(status);
  renderQueue(status.queued);
  const canMove = !status.emergency_stop && state !== "offline";
  setButtonVisibility({
    clear: status.emergency_stop,
    pause: ["undocking", "working", "docking"].includes(state),
    resume: canMove && status.can_resume,
    dock: canMove && (state !== "idle" || status.docked === false),
    stop: state !== "idle" || status.queued.length > 0,
  });
}

function renderQueue(jobs) {
  if (String(jobs) === $("#queue").dataset.jobs) return;
  $("#queue").dataset.jobs = jobs;
  $("#queue").replaceChildren(...jobs.map((job) => createElement("li", {}, `Then ${job}`)));
}

function setButtonVisibility(isVisibleById) {
  const focused = document.activeElement;
  for (const id in isVisibleById) $(`#${id}`).hidden = !isVisibleById[id];
  // Move the keyboard focus off a button that was just hidden, such as from Pause to Resume.
  if (focused.id in isVisibleById && focused.hidden) ($("#job button:not([hidden])") ?? $("#map")).focus();
}

function renderBattery({ battery, charging }) {
  const percentage = `${Math.round(100 * battery)}%`;
  $("#battery").hidden = battery === null;
  $("#battery").classList.toggle("low", battery < LOW_BATTERY_FRACTION);
  $("#battery").style.setProperty("--charge", percentage);
  setText($("#battery b"), charging ? `${percentage}, charging` : percentage);
}

function formatDuration(seconds) {
  const minutes = Math.round(seconds / 60);
  if (seconds < 60) return "under a minute";
  return minutes < 90 ? `about ${minutes} min` : `about ${(minutes / 60).toFixed(1)} h`;
}

function renderProgress({ cleaning, cleaned_m2, left_m2, remaining_s }) {
  const total_m2 = cleaned_m2 + left_m2;
  $("#progress").hidden = !(cleaning && total_m2);
  $("progress").value = cleaned_m2 / (total_m2 || 1);
  const areaText = `${cleaned_m2.toFixed(cleaned_m2 < 10 ? 1 : 0)} of ${total_m2.toFixed(0)} m²`;
  setText($("#progress p"), `${areaText}, ${formatDuration(remaining_s)} to go`);
}
