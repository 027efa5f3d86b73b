// Checks that run inside a page. Each returns what it found wrong.
const all = (selector, root = document) => [...root.querySelectorAll(selector)];
const frame = () => new Promise(requestAnimationFrame);
const viewport = () => [innerWidth, innerHeight];
const inside = (a, b, slack = 1) =>
  a.left >= b.left - slack && a.right <= b.right + slack && a.top >= b.top - slack && a.bottom <= b.bottom + slack;

// Firefox pads the client rectangle of an SVG element, so those are measured by their geometry.
function box(element) {
  if (!element.ownerSVGElement) return element.getBoundingClientRect();
  const { x, y, width, height } = element.getBBox();
  const matrix = element.getScreenCTM();
  const corners = [new DOMPoint(x, y), new DOMPoint(x + width, y + height)];
  const [a, b] = corners.map((corner) => corner.matrixTransform(matrix));
  return new DOMRect(a.x, a.y, b.x - a.x, b.y - a.y);
}

async function settled() {
  while (document.querySelector(".chart:not(.drawn)")) await frame();
  await frame();
  await frame();
}

// Vega redraws in promises, which are all kept before the next task.
const nextTask = () =>
  new Promise((resolve) => {
    const channel = new MessageChannel();
    channel.port1.onmessage = resolve;
    channel.port2.postMessage(0);
  });

function positions(inputs, reach) {
  const counts = inputs.map((input) => (input.options ? input.options.length : +input.max + 1));
  const opening = inputs.map((input) => +input.value);
  const range = (count) => [...Array(count).keys()];
  const product = (lists) => lists.reduce((rows, list) => rows.flatMap((row) => list.map((v) => [...row, v])), [[]]);
  if (reach === "all") return [...product(counts.map(range)), opening];
  if (reach === "ends") return [counts.map(() => 0), counts.map((count) => count - 1), opening];
  const each = counts.flatMap((count, i) => range(count).map((v) => opening.with(i, v)));
  return [...product(counts.map((count) => [0, count - 1])), ...each, opening];
}

function* chartFaults(chart) {
  const outer = box(chart);
  const axes = all(".role-axis-domain line", chart).map(box);
  const [x, y] = [axes.find((axis) => axis.width > axis.height), axes.find((axis) => axis.width < axis.height)];
  const plot = { left: x.left, right: x.right, top: y.top, bottom: y.bottom };
  if (x.width < 80 || y.height < 45) yield `the plot is only ${x.width} by ${y.height}`;

  const texts = all("text:not([opacity='0'])", chart).filter((text) => text.textContent);
  const boxes = texts.map(box);
  for (const [i, a] of boxes.entries()) {
    if (!inside(a, outer)) yield `"${texts[i].textContent}" is cut`;
    // A line of text is taller than its letters.
    const meets = (b) => a.left < b.right - 1 && b.left < a.right - 1 && a.top < b.bottom - 4 && b.top < a.bottom - 4;
    if (boxes.slice(0, i).some(meets)) yield `"${texts[i].textContent}" overlaps other text`;
  }
  for (const marks of all(".mark-rect, .mark-rule.role-mark", chart)) {
    if (box(marks).width && !inside(box(marks), plot, 4)) yield "a shape leaves the plot";
  }
}

async function frameFaults(reach) {
  const faults = new Map();
  for (const figure of all(".exhibit")) {
    const [inputs, charts, pictures] = [all("input, select", figure), all(".chart", figure), new Set()];
    for (const position of positions(inputs, reach)) {
      for (const [i, input] of inputs.entries()) {
        if (+input.value === position[i]) continue;
        input.value = position[i];
        input.dispatchEvent(new Event("input", { bubbles: true }));
      }
      await nextTask();
      if (pictures.size < 2) pictures.add(charts.map((chart) => chart.innerHTML).join());
      for (const [i, chart] of charts.entries()) {
        for (const fault of chartFaults(chart)) faults.set(`${figure.id}, panel ${i + 1}: ${fault}`, position);
      }
    }
    if (pictures.size < 2) faults.set(`${figure.id} never changed`, []);
  }
  return [...faults].map(([fault, position]) => `${fault} at ${position}`);
}

function formulaFaults() {
  const faults = [];
  const middle = (element) => (box(element).top + box(element).bottom) / 2;
  for (const details of all("details")) details.open = true;
  const stacked = { mfrac: [0, 1], msup: [1, 0], msub: [0, 1], mover: [1, 0], munder: [0, 1] };
  for (const element of all(`math :is(${Object.keys(stacked)})`)) {
    const [upper, lower] = stacked[element.localName].map((i) => element.children[i]);
    if (!(middle(upper) < middle(lower))) faults.push(`${element.textContent} is not stacked`);
  }
  for (const formula of all("math")) {
    const column = formula.closest(".math.block, p, li, td, th, summary");
    const right = Math.max(...all("mi, mn, mo, mtext", formula).map((token) => box(token).right));
    if (right > box(column).right + 1) faults.push(`${formula.textContent} is too wide`);
  }
  if (!document.querySelector("math")) faults.push("there is no formula");
  if (document.documentElement.scrollWidth > innerWidth) faults.push("the page is too wide");
  for (const details of all("details")) details.open = false;
  return faults;
}

function startTabbing() {
  document.querySelector("a").focus();
  return all(".exhibit :is(input, select)").map((input) => input.id);
}

function focusedControl() {
  const control = document.activeElement;
  const figure = control.closest(".exhibit");
  if (control.closest("nav")) throw new Error("The Tab key passed a control by.");
  if (!figure) return null;
  const screen = { left: 0, top: 0, right: innerWidth, bottom: innerHeight };
  const hidden = [control, ...all(".charts > div > *", figure)].filter((part) => !inside(box(part), screen));
  return { id: control.id, hidden: hidden.map((part) => part.outerHTML.slice(0, 80)) };
}
