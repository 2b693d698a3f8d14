// The dialog that embeds the HTML report and links to the proof of cleaning.

import { buildApiUrl, fetchApi } from "./api.js";
import { $, formatSentence, setText } from "./dom.js";

export async function openHistoryDialog() {
  const [message, iframe, csvLink] = ["p", "iframe", "a"].map((tag) => $(`#history ${tag}`));
  iframe.hidden = csvLink.hidden = true;
  setText(message, "Reading the robot's memory…");
  $("#history").showModal();
  try {
    await fetchApi("report.html"); // An iframe does not expose HTTP errors, so fetch it first.
    iframe.onload = () => setText(message, "");
    [iframe.src, csvLink.href] = [buildApiUrl("report.html"), buildApiUrl("proof.csv")];
    iframe.hidden = csvLink.hidden = false;
  } catch (error) {
    setText(message, formatSentence(error.message));
  }
}
