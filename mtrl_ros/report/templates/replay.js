// Replays each room's daily trajectories, whose rows are [time in seconds, x, y] on the canvas.

const REPLAY_DURATION_S = 20; // The same for a day of any length.

for (const replay of document.querySelectorAll(".replay")) {
  const findElement = (selector) => replay.querySelector(selector);
  const days = JSON.parse(findElement("script").textContent);
  const [daySelect, playButton, slider] = ["select", "button", "input"].map(findElement);
  let trajectory = [];
  let animationId = null;

  const drawLine = (selector, rows) =>
    findElement(selector).setAttribute("points", rows.map(([, x, y]) => `${x},${y}`).join(" "));
  const drawMarker = (selector, row) =>
    findElement(selector).setAttribute("d", row ? `M${row[1]} ${row[2]}h0.01` : "");

  function showTime(time) {
    const driven = trajectory.filter(([t]) => t <= time);
    const [from, to] = [driven.at(-1), trajectory[driven.length]];
    if (from && to) {
      const fraction = (time - from[0]) / (to[0] - from[0]);
      driven.push(from.map((value, index) => value + fraction * (to[index] - value)));
    }
    drawLine(".driven", driven);
    drawMarker(".robot", driven.at(-1));
    slider.value = time;
    findElement("output").value = `${Math.round(time)} s`;
  }

  function pause() {
    cancelAnimationFrame(animationId);
    animationId = null;
    playButton.textContent = "Play";
  }

  function play() {
    const endTime = Number(slider.max);
    const startTime = slider.valueAsNumber < endTime ? slider.valueAsNumber : 0;
    const startedAt_ms = performance.now();
    const renderFrame = () => {
      const elapsed_s = (performance.now() - startedAt_ms) / 1000;
      const time = Math.min(endTime, startTime + elapsed_s * (endTime / REPLAY_DURATION_S));
      showTime(time);
      if (time < endTime) animationId = requestAnimationFrame(renderFrame);
      else pause();
    };
    playButton.textContent = "Pause";
    renderFrame();
  }

  function createLegendEntry([colour, label, area]) {
    const [entry, swatch, areaText] = ["li", "i", "span"].map((tag) => document.createElement(tag));
    swatch.style.background = colour;
    areaText.textContent = area;
    entry.append(swatch, label, areaText);
    return entry;
  }

  function showDay() {
    const day = days[daySelect.selectedIndex];
    pause();
    trajectory = day.trajectory;
    const { uri, ...box } = day.floor ?? { uri: "", width: 0 };
    for (const [name, value] of Object.entries({ href: uri, ...box })) {
      findElement(".floor").setAttribute(name, value);
    }
    findElement(".text").textContent = day.text;
    findElement(".reason").textContent = day.reason;
    findElement(".legend").replaceChildren(...day.legend.map(createLegendEntry));
    drawLine(".full-path", trajectory);
    drawMarker(".start", trajectory[0]);
    slider.max = trajectory.at(-1)?.[0] ?? 0;
    showTime(Number(slider.max));
  }

  daySelect.addEventListener("change", showDay);
  playButton.addEventListener("click", () => (animationId === null ? play() : pause()));
  slider.addEventListener("input", () => {
    pause();
    showTime(slider.valueAsNumber);
  });
  showDay();
}
