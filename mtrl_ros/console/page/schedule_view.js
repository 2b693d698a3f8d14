// The view that lists and edits scheduled cleans, and shows missed starts.

import {
  $, clearError, createElement, formatSentence, sendCommand, setSubmitHandler, setText, toggleItem,
} from "./dom.js";
import { isCleanable } from "./map_view.js";

const DAYS = ["mon", "tue", "wed", "thu", "fri", "sat", "sun"];
const WEEKDAYS = DAYS.slice(0, 5);
const DAY_SET_LABELS = { [DAYS]: "Every day", [WEEKDAYS]: "Weekdays", [DAYS.slice(5)]: "Weekends" };

const formatDay = (day) => day[0].toUpperCase() + day.slice(1);
const formatScope = ({ areas }) => (areas?.length ? areas.join(", ") : "Everything");

/**
 * Create the schedule view.
 * @param {{render: Function}} app The page's controller.
 * @returns {import("./main.js").View}
 */
export function createScheduleView(app) {
  const form = $("#entry");
  const fields = form.elements;
  let editedEntry = null; // A copy of the entry in the form; null while the list is shown.
  let renderedSchedule = null;

  function openForm(entry) {
    editedEntry = structuredClone(entry);
    clearError();
    app.render();
    fields.time.value = entry.time;
    fields.minutes.value = entry.clean.time_budget_s / 60 || "";
    fields.due.checked = Boolean(entry.clean.due);
    $("#days button").focus({ focusVisible: false });
  }

  function closeForm() {
    editedEntry = null;
    clearError();
    app.render();
    $("#add-entry").focus({ focusVisible: false });
  }

  async function submitChange(button, path, body) {
    if (await sendCommand(button, path, body)) closeForm();
  }

  function createEntryRow({ next, ...entry }) {
    const title = `${DAY_SET_LABELS[entry.days] ?? entry.days.map(formatDay).join(", ")} at ${entry.time}`;
    const detailText = `${formatScope(entry.clean)} · ${next ? `next ${next}` : "off"}`;
    const detail = createElement("span", { className: "muted" }, detailText);
    const checkbox = createElement("input", { type: "checkbox", checked: entry.enabled, ariaLabel: `${title} is on` });
    checkbox.onchange = async () => {
      const isAccepted = await sendCommand(checkbox, "schedule", { ...entry, enabled: checkbox.checked });
      if (!isAccepted) checkbox.checked = entry.enabled;
    };
    const editButton = createElement("button", { onclick: () => openForm(entry) }, title, detail);
    return createElement("li", {}, editButton, createElement("label", {}, checkbox));
  }

  function renderList({ entries, missed, clock, fault }) {
    const hint = entries.length ? `The robot's clock says ${clock}.` : "Nothing is scheduled.";
    setText($("#schedule-list .hint"), formatSentence(fault) || hint);
    $("#missed").hidden = !missed.length;
    const missedRows = missed
      .toReversed()
      .map(({ when, reason }) => createElement("li", {}, formatSentence(`missed ${when}: ${reason}`)));
    $("#missed ul").replaceChildren(...missedRows);
    const listControls = () => [...$("#entries").querySelectorAll("button, input")];
    const focusedIndex = listControls().indexOf(document.activeElement);
    $("#entries").replaceChildren(...entries.map(createEntryRow));
    listControls()[focusedIndex]?.focus();
  }

  const dayButtons = DAYS.map((day) => {
    const onclick = () => ((editedEntry.days = toggleItem(editedEntry.days, day)), app.render());
    return createElement("button", { type: "button", value: day, onclick }, formatDay(day));
  });
  $("#days").append(...dayButtons);
  $("#add-entry").onclick = () => openForm({ days: WEEKDAYS, time: "10:00", clean: {} });
  $("#missed button").onclick = (event) => sendCommand(event.target, "schedule/dismiss");
  fields.delete.onclick = (event) => submitChange(event.target, "schedule/remove", { id: editedEntry.id });
  form.onreset = closeForm;
  setSubmitHandler(form, (button) => {
    const clean = { ...editedEntry.clean, due: fields.due.checked, time_budget_s: 60 * fields.minutes.value };
    submitChange(button, "schedule", { ...editedEntry, time: fields.time.value, clean });
  });

  return {
    activate: () => (editedEntry = null),
    render({ schedule, room }) {
      if (schedule !== renderedSchedule) renderList((renderedSchedule = schedule));
      $("#schedule-list").hidden = Boolean(editedEntry);
      form.hidden = !editedEntry;
      if (!editedEntry) return {};
      const selectedNames = editedEntry.clean.areas ?? [];
      const hint = room.areas.some(isCleanable) && !selectedNames.length ? " Tap areas to clean only those." : "";
      setText($("#entry .hint"), `${formatScope(editedEntry.clean)}.${hint}`);
      for (const button of dayButtons) button.setAttribute("aria-pressed", editedEntry.days.includes(button.value));
      fields.delete.hidden = !editedEntry.id;
      form.querySelector(".primary").disabled = !editedEntry.days.length;
      const onArea = ({ name }) => ((editedEntry.clean.areas = toggleItem(selectedNames, name)), app.render());
      return { selectedNames, isSelectable: isCleanable, onArea };
    },
  };
}
