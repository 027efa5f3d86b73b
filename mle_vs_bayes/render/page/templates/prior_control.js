// The posterior of one row under a prior that the reader sets: prior times integrated likelihood,
// summed over a grid. A value x has a position t on the log, logit or plain scale of its range.
(() => {
  "use strict";
  const root = document.currentScript.closest(".prior-control");
  const find = (selector) => root.querySelector(selector);
  const curve = JSON.parse(root.dataset.curve);
  const { exp, log, abs, min, max, floor } = Math;
  const [lower, upper] = curve.bounds.map(Number);
  const [left, right] = curve.window;
  const span = right - left;
  // The share of a posterior that may lie where the likelihood is not known.
  const MOST_UNKNOWN = 1e-4;
  // No cell of a grid holds more than this share of the mass.
  const MOST_IN_A_CELL = 0.002;

  const clamp = (value, least, most) => min(max(value, least), most);
  const steps = (from, to, count) =>
    Array.from({ length: count + 1 }, (_, i) => from + ((to - from) * i) / count);
  const softplus = (t) => max(t, 0) + Math.log1p(exp(-abs(t)));
  const exponent = (value) => floor(Math.log10(abs(value)) + 1e-12);
  const rounded = (value, place) => Number(`${Math.round(value / 10 ** place)}e${place}`);
  const significant = (value, digits) => rounded(value, exponent(value) - digits + 1);

  // Return the cell of increasing `edges` that holds a value.
  function cellOf(edges, value) {
    let [first, last] = [0, edges.length - 1];
    while (last - first > 1) {
      const middle = (first + last) >> 1;
      if (edges[middle] <= value) first = middle;
      else last = middle;
    }
    return first;
  }

  function interpolate(value, from, to) {
    const i = cellOf(from, value);
    return to[i] + (to[i + 1] - to[i]) * (clamp((value - from[i]) / (from[i + 1] - from[i]), 0, 1) || 0);
  }

  // The scale.

  const [hasLower, hasUpper] = [lower, upper].map(Number.isFinite);
  const position = (x) =>
    hasLower || hasUpper ? (hasLower ? log(x - lower) : 0) - (hasUpper ? log(upper - x) : 0) : x;
  function valueAt(t) {
    if (hasLower && hasUpper) return lower + (upper - lower) / (1 + exp(-t));
    return hasLower ? lower + exp(t) : hasUpper ? upper - exp(-t) : t;
  }
  const logJacobian = (t) => (hasLower && hasUpper ? -softplus(t) - softplus(-t) : hasLower ? t : -t);

  // The likelihood: a cubic Hermite spline, which is taken as level beyond its nodes.

  const { nodes, logs, slopes } = curve;
  function logLikelihood(t) {
    const i = cellOf(nodes, t);
    const h = nodes[i + 1] - nodes[i];
    const u = clamp((t - nodes[i]) / h, 0, 1);
    const bend = h * u * (1 - u) * ((1 - u) * slopes[i] - u * slopes[i + 1]);
    return logs[i] + (logs[i + 1] - logs[i]) * u * u * (3 - 2 * u) + bend;
  }
  const binEdges = steps(left, right, curve.bins).map((x) => position(clamp(x, lower, upper)));
  const marks = [...binEdges, ...nodes.slice(1).flatMap((node, i) => steps(nodes[i], node, 16))];

  // The priors. Each has a location and a width on a scale of its own, which `locate` leads to.
  // `make` rounds its arguments first, so that the text stands for exactly the density in use.

  const around = (centre, width) => steps(-8, 8, 320).map((u) => centre + width * Math.sinh(u));
  function normalArguments(location, width, digits, room) {
    return [rounded(location, exponent(min(width, room)) - digits + 1), significant(width, digits)];
  }
  function normalOnTheScale(name, room, widest) {
    const make = (location, width, digits) => {
      const [mu, sigma] = normalArguments(location, width, digits, room);
      const logDensity = (t) => -(((t - mu) / sigma) ** 2) / 2;
      return { text: `${name}(${mu}, ${sigma})`, logDensity, marks: around(mu, sigma) };
    };
    return { make, locate: position, unit: curve.width, widest };
  }
  const beta = {
    // The location and the width are the mode and the curvature's SD of the logit.
    make(location, width, digits) {
      const enough = digits + max(0, -exponent(width) - 1);
      const [a, b] = [1, -1].map((side) => significant((1 + exp(side * location)) / width ** 2, enough));
      const logDensity = (t) => -a * softplus(-t) - b * softplus(t);
      return { text: `Beta(${a}, ${b})`, logDensity, marks: around(location, width) };
    },
    locate: position,
    unit: curve.width,
    widest: 2, // Jeffreys's prior, if the centre is a half.
  };
  const truncatedNormal = {
    make(location, width, digits) {
      const [mu, sigma] = normalArguments(location, width, digits, span / 10);
      const ends = (hasLower ? `, lower=${lower}` : "") + (hasUpper ? `, upper=${upper}` : "");
      return {
        text: `TruncatedNormal(${mu}, ${sigma}${ends})`,
        logDensity: (t) => logJacobian(t) - ((valueAt(t) - mu) / sigma) ** 2 / 2,
        marks: [...around(mu, sigma).map(position), ...steps(-50, 50, 200)],
      };
    },
    locate: (x) => x,
    unit: span / 12,
    widest: min(5 * span, upper - lower),
  };
  function suitableFamily() {
    // A ratio's prior stops short of widths at which its range would overflow.
    const widest = min(50 * curve.width, curve.ratio ? max(30, curve.width) : Infinity);
    if (!hasLower && !hasUpper) return normalOnTheScale("Normal", span / 10, widest);
    if (lower === 0 && !hasUpper) return normalOnTheScale("LogNormal", curve.width, 2.5);
    return lower === 0 && upper === 1 ? beta : truncatedNormal;
  }
  const family = suitableFamily();

  // Integrate a density, taking its log as linear in each cell, and splitting the heavy cells.
  function distribution(logDensity, start) {
    let grid = Float64Array.from(new Set(start.filter(Number.isFinite))).sort();
    for (let pass = 0; ; pass++) {
      const heights = grid.map(logDensity);
      const top = heights.reduce((a, b) => max(a, b));
      const below = new Float64Array(grid.length);
      for (let i = 1; i < grid.length; i++) {
        const fall = abs(heights[i] - heights[i - 1]);
        const mean = fall > 1e-9 ? -Math.expm1(-fall) / fall : 1;
        below[i] = below[i - 1] + exp(max(heights[i], heights[i - 1]) - top) * mean * (grid[i] - grid[i - 1]);
      }
      const total = below.at(-1);
      const more = [];
      for (let i = 1; i < grid.length; i++) {
        if (below[i] - below[i - 1] > MOST_IN_A_CELL * total) {
          more.push(...steps(grid[i - 1], grid[i], 4).slice(1, -1));
        }
      }
      if (!more.length || pass === 12) {
        return {
          cdf: (t) => interpolate(t, grid, below) / total,
          quantile: (share) => valueAt(interpolate(share * total, below, grid)),
        };
      }
      grid = Float64Array.from([...grid, ...more]).sort();
    }
  }
  const central = (of, level) => [(1 - level) / 2, (1 + level) / 2].map(of.quantile);

  // Return the posterior, or null if it depends on where the likelihood was not traced.
  function posteriorUnder(prior) {
    const found = distribution((t) => prior.logDensity(t) + logLikelihood(t), [...marks, ...prior.marks]);
    const beyond = [found.cdf(nodes[0]), 1 - found.cdf(nodes.at(-1))];
    return beyond.every((share, side) => curve.levels_off[side] || share < MOST_UNKNOWN) ? found : null;
  }

  // Find the prior with a given central 95%, or the nearest, by Newton's method.
  function matching(ends) {
    const [a, b] = ends.map(family.locate);
    const priorAt = ([shift, stretch]) => ({
      location: (a + b) / 2 + shift * (b - a),
      width: ((b - a) / (2 * 1.959964)) * exp(stretch),
    });
    function misses(point) {
      const { location, width } = priorAt(point);
      const prior = family.make(location, width, 8);
      const [c, d] = central(distribution(prior.logDensity, prior.marks), 0.95).map(family.locate);
      return [(c - a) / (b - a), (d - b) / (b - a)];
    }
    let [point, best] = [[0, 0], { point: [0, 0], miss: Infinity }];
    for (let round = 0; round < 25 && best.miss > 2e-4; round++) {
      const [f, g] = misses(point);
      if (Math.hypot(f, g) < best.miss) best = { point, miss: Math.hypot(f, g) };
      const slope = (moved) => misses(moved).map((miss, i) => (miss - [f, g][i]) / 0.02);
      const [[p, r], [q, s]] = [slope([point[0] + 0.02, point[1]]), slope([point[0], point[1] + 0.02])];
      const step = [s * f - q * g, p * g - r * f].map((part) => part / (p * s - q * r));
      if (!step.every(Number.isFinite)) break;
      point = point.map((part, i) => part - step[i] / max(1, 2 * Math.hypot(...step)));
    }
    return { ...priorAt(best.point), matches: best.miss < 0.005 };
  }

  // Numbers, on the ratio's scale if there is one.

  const shown = (x) => (curve.ratio ? exp(x) : x);
  // Write values to the digit that gives the width of the first two to three figures.
  function written(...values) {
    const [a, b] = values.map(shown);
    return values.map(shown).map((value) => {
      if (!Number.isFinite(value)) return value > 0 ? "∞" : "−∞";
      let place = exponent(b - a) - 2;
      if (value > 0 && (curve.ratio || lower >= 0)) place = min(place, exponent(value) - 1);
      if (value < upper && !curve.ratio) place = min(place, exponent(upper - value));
      const near = Number.isFinite(place) ? rounded(value, place) : value;
      const plain = !near || (abs(near) >= 1e-4 && abs(near) < (curve.ratio ? 1e5 : 1e9));
      const text = plain
        ? near.toFixed(clamp(-place, 0, 20) || 0)
        : near.toExponential(clamp(exponent(near) - place, 0, 15) || 0);
      return text.replace("e+", "e").replaceAll("-", "−");
    });
  }
  function percentage(share) {
    if (share > 0.999) return "over 99.9%";
    return share < 0.001 ? "under 0.1%" : `${(100 * share).toFixed(abs(share - 0.5) > 0.4 ? 1 : 0)}%`;
  }

  // The picture.

  const say = (name, text) =>
    root.querySelectorAll(`[data-say="${name}"]`).forEach((element) => (element.textContent = text));
  function reveal(...states) {
    for (const element of root.querySelectorAll("[data-when]")) {
      element.hidden = !element.dataset.when.split(" ").some((state) => states.includes(state));
    }
  }

  function drawCurves(...distributions) {
    const masses = distributions.map((of) => {
      const below = binEdges.map((t) => (of ? of.cdf(t) : 0));
      return below.slice(1).map((share, i) => share - below[i]);
    });
    // A pole at the end of the range must not flatten the rest.
    const top = max(curve.top, ...masses.flatMap((bins) => bins.slice(curve.rim, -curve.rim)));
    [".prior", ".posterior"].forEach((name, which) => {
      const points = masses[which].map((mass, i) => `${i},${(100 * min(mass / top, 2)).toFixed(1)}`);
      root.querySelectorAll(`svg ${name}`).forEach((line) => {
        const feet = line.matches("polygon") ? ` ${curve.bins - 1},0 0,0` : "";
        line.setAttribute("points", points.join(" ") + feet);
      });
    });
  }

  function drawBar(name, [from, to], at) {
    const bar = find(`.bar.${name}`);
    const share = (x) => `${100 * clamp((x - left) / span, 0, 1)}%`;
    for (const [key, x] of Object.entries({ from, to, at })) bar.style.setProperty(`--${key}`, share(x));
    bar.classList.toggle("runs-left", from < left);
    bar.classList.toggle("runs-right", to > right);
    bar.classList.toggle("unmarked", !(left <= at && at <= right));
  }

  function show({ location, width }, digits) {
    const chosen = family.make(location, width, digits);
    const prior = distribution(chosen.logDensity, [...binEdges, ...chosen.marks]);
    const [range, posterior] = [central(prior, 0.95), posteriorUnder(chosen)];
    drawCurves(prior, posterior);
    drawBar("prior", range, prior.quantile(0.5));
    say("prior", chosen.text);
    say("range", written(...range).join(" to "));
    if (!posterior) {
      reveal("moved", "unknown");
      return range;
    }
    const [ends, median] = [central(posterior, curve.level), posterior.quantile(0.5)];
    const texts = written(...ends, median);
    drawBar("posterior", ends, median);
    say("credible", `${texts[0]} to ${texts[1]}`);
    say("median", texts[2]);
    if (curve.null !== null) say("above", percentage(1 - posterior.cdf(position(curve.null))));
    const [least, most] = curve.confidence.map((end) => Number(end ?? NaN));
    // A short confidence interval could miss the range of a prior that suits the data well.
    const conflict = curve.level >= 0.9 && (range[1] < least || range[0] > most);
    reveal("moved", "known", conflict && "conflict");
    return range;
  }

  // The controls. Each slider runs from 0 to 100, so that an arrow key is one hundredth.

  const [centreSlider, widthSlider] = root.querySelectorAll("input[type=range]");
  const boxes = [...root.querySelectorAll("input[type=number]")];
  const isKnown = ({ location, width }) => posteriorUnder(family.make(location, width, 3)) !== null;

  // Return the setting nearest to a wanted one, on the way from a safe one, that `holds`.
  function furthest(safe, wanted, holds) {
    if (holds(wanted)) return wanted;
    for (let round = 0; round < 10; round++) {
      const middle = (safe + wanted) / 2;
      if (holds(middle)) safe = middle;
      else wanted = middle;
    }
    return safe;
  }

  const centres = steps(left, right, 400).slice(1, -1);
  const locations = centres.map(family.locate);
  const settings = centres.map((x) => (100 * (x - left)) / span);
  const safe = family.locate(curve.median);
  const fittedEnds = curve.prior_interval.map(Number);
  const proper = fittedEnds.map(family.locate).every(Number.isFinite);
  const fitted = proper ? matching(fittedEnds) : { location: family.locate(curve.null ?? curve.median), width: family.widest };
  const narrowest = log(min(family.unit / 8, family.widest / 30));
  const widest = furthest(
    narrowest,
    log(clamp(fitted.width, family.widest, hasLower || hasUpper ? family.widest : 20 * family.widest)),
    (logWidth) => isKnown({ location: safe, width: exp(logWidth) }),
  );
  let current;

  function setSliders() {
    centreSlider.value = interpolate(current.location, locations, settings);
    widthSlider.value = (100 * (log(current.width) - narrowest)) / (widest - narrowest);
  }
  function describe(range) {
    const text = `95% from ${written(...range).join(" to ")}`;
    for (const slider of [centreSlider, widthSlider]) slider.setAttribute("aria-valuetext", text);
  }
  function setBoxes(range) {
    written(...range).forEach((text, i) => {
      boxes[i].value = text.includes("∞") ? "" : text.replaceAll("−", "-");
    });
    describe(range);
    say("hint", "");
  }

  // A slider stops where the likelihood is no longer known.
  function slide(change) {
    const wanted = { ...current, ...change };
    const width = exp(clamp(log(wanted.width), narrowest, widest));
    const aim = clamp(wanted.location, locations[0], locations.at(-1));
    current = { width, location: furthest(safe, aim, (location) => isKnown({ location, width })) };
    setSliders();
    setBoxes(show(current, 3));
  }
  function slideCentre(setting) {
    // It catches on the value that stands for no effect, which is where a sceptic would put it.
    const x = left + (span * setting) / 100;
    const caught = curve.null !== null && abs(x - curve.null) < 0.006 * span;
    slide({ location: family.locate(caught ? curve.null : clamp(x, centres[0], centres.at(-1))) });
  }
  centreSlider.addEventListener("input", () => slideCentre(centreSlider.valueAsNumber));
  widthSlider.addEventListener("input", () =>
    slide({ width: exp(narrowest + ((widest - narrowest) * widthSlider.valueAsNumber) / 100) }),
  );

  const plot = find(".plot");
  function drag(event) {
    const box = plot.getBoundingClientRect();
    slideCentre((100 * (event.clientX - box.left)) / box.width);
  }
  plot.addEventListener("pointerdown", (event) => {
    if (event.button) return;
    plot.setPointerCapture(event.pointerId);
    if (event.pointerType === "mouse") drag(event); // A finger may only mean to scroll.
  });
  plot.addEventListener("pointermove", (event) => plot.hasPointerCapture(event.pointerId) && drag(event));

  function type() {
    const ends = boxes.map((box) => (curve.ratio ? log(box.valueAsNumber) : box.valueAsNumber));
    if (!(lower < ends[0] && ends[0] < ends[1] && ends[1] < upper && Number.isFinite(ends[1] - ends[0]))) {
      const limits = [[lower, "above"], [upper, "below"]].filter(([end]) => Number.isFinite(shown(end)));
      const within = limits.map(([end, side]) => `${side} ${shown(end)}`).join(" and ");
      say("hint", `Give two numbers${within && ` ${within}`}, the smaller first.`);
      return;
    }
    current = matching(ends);
    setSliders();
    describe(show(current, 4));
    say("hint", current.matches ? "" : "No prior of this family has that range. This is the nearest found.");
  }
  boxes.forEach((box) => box.addEventListener("input", type));

  const opening = [...root.querySelectorAll("[data-live]")].map((part) => [part, part.cloneNode(true)]);
  function reset() {
    for (const [part, copy] of opening) part.replaceChildren(...copy.cloneNode(true).childNodes);
    current = fitted;
    setSliders();
    setBoxes(fittedEnds);
  }
  find("button").addEventListener("click", reset);
  reset();
  root.classList.add("ready");
})();
