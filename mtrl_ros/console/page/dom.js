// DOM and text helpers. Strings are inserted only as text nodes, never as HTML.

import { postJson } from "./api.js";

/**
 * Return the first element that matches `selector`.
 * @param {string} selector A CSS selector.
 */
export const $ = (selector) => document.querySelector(selector);

/**
 * Create an element.
 * @param {string} tag The tag name.
 * @param {object} properties DOM properties to assign.
 * @param {...(Node|string)} children Appended in order.
 */
export function createElement(tag, properties = {}, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
}

/**
 * Set an element's text only if it differs, since a screen reader announces every write.
 * @param {Element} element
 * @param {string} text
 */
export function setText(element, text) {
  if (element.textContent !== text) element.textContent = text;
}

/**
 * Capitalise a message, strip its backticks and add a full stop.
 * @param {string} message A message from the API. An empty one is returned unchanged.
 */
export function formatSentence(message) {
  return message && `${message[0].toUpperCase()}${message.slice(1).replaceAll("`", "")}.`;
}

/**
 * Format a count with its noun, such as "2 areas".
 * @param {number} count
 * @param {string} noun The singular; the plural adds an "s".
 */
export function formatCount(count, noun) {
  return `${count} ${noun}${count === 1 ? "" : "s"}`;
}

/**
 * Show an error above the open panel.
 * @param {string} message The error, or "" to hide the current one.
 */
export function showError(message) {
  setText($("#error"), formatSentence(message));
  $("#error").hidden = !message;
}

export function clearError() {
  showError("");
}

/**
 * Post a command, and show the error if it is rejected.
 * @param {HTMLElement} control Marked busy during the request; further presses are then ignored.
 * @param {string} path The endpoint, relative to `api/`.
 * @param {object} [body] Sent as JSON.
 * @returns {Promise<boolean>} Whether the command was accepted.
 */
export async function sendCommand(control, path, body) {
  if (control.getAttribute("aria-busy") === "true") return false;
  control.setAttribute("aria-busy", "true");
  clearError();
  try {
    await postJson(path, body);
    return true;
  } catch (error) {
    showError(error.message);
    return false;
  } finally {
    control.removeAttribute("aria-busy");
  }
}

/**
 * Replace a form's default submission with a handler.
 * @param {HTMLFormElement} form
 * @param {(button: HTMLButtonElement) => void} handler Receives the form's primary button.
 */
export function setSubmitHandler(form, handler) {
  form.onsubmit = (event) => {
    event.preventDefault();
    handler(form.querySelector(".primary"));
  };
}

/**
 * Return a copy of `items` without `item` if it is present, or else with it appended.
 * @param {string[]} items
 * @param {string} item
 */
export function toggleItem(items, item) {
  return items.includes(item) ? items.filter((other) => other !== item) : [...items, item];
}
