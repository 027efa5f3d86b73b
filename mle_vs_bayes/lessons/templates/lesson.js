// Every number was computed beforehand. This script only shows those for the controls' position;
// the charts listen to the same controls themselves.
const exhibits = JSON.parse(document.getElementById("exhibit-data").textContent);

function show(name, text) {
  for (const place of document.querySelectorAll(`[data-live="${name}"]`)) place.textContent = text;
}

function update(name) {
  const { controls, values } = exhibits[name];
  let scene = 0;
  for (const control of controls) {
    const input = document.getElementById(`${name}-${control.name}`);
    const text = control.options[input.value];
    if (input.type === "range") input.setAttribute("aria-valuetext", text);
    show(`${name}.${control.name}`, text);
    scene += control.stride * input.value;
  }
  for (const [key, texts] of Object.entries(values)) show(`${name}.${key}`, texts[scene]);
}

async function draw(place, chart) {
  let [width, height] = [place.clientWidth, place.clientHeight];
  const { role, ariaLabel } = place;
  const { view } = await vegaEmbed(place, { ...chart, width, height }, { actions: false, renderer: "svg" });
  Object.assign(place, { role, ariaLabel }); // Vega puts its own in their place.
  // Its room changes when a phone is turned, and also when a control's label wraps.
  new ResizeObserver(() => {
    if (width === place.clientWidth && height === place.clientHeight) return;
    [width, height] = [place.clientWidth, place.clientHeight];
    // Vega keeps the inner size in these signals, and would ignore an outer size that equalled it.
    view.signal("width", width, { force: true }).signal("height", height, { force: true }).runAsync();
  }).observe(place);
  place.classList.add("drawn");
}

let pointing = false;
addEventListener("pointerdown", () => (pointing = true));
addEventListener("keydown", () => (pointing = false));

for (const figure of document.querySelectorAll(".exhibit")) {
  figure.addEventListener("input", () => update(figure.id));
  update(figure.id);
  // The Tab key brings only the control into view. A pointer's target must not move from under it.
  const stage = figure.querySelector(".stage");
  stage.addEventListener("focusin", () => {
    if (!pointing) requestAnimationFrame(() => stage.scrollIntoView({ block: "nearest" }));
  });
  figure.querySelectorAll(".chart").forEach((place, i) => draw(place, exhibits[figure.id].charts[i]));
}
