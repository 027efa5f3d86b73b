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
  figure.querySelectorAll(".chart").forEach(async (place, index) => {
    await vegaEmbed(place, exhibits[figure.id].charts[index], { actions: false, renderer: "svg" });
    place.classList.add("drawn");
  });
}
