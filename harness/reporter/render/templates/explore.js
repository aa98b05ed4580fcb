"use strict";
{
const WIDTH = 1000, HEIGHT = 400;
const all = (root, selector) => [...root.querySelectorAll(selector)];
const add = (parent, tag, settings) => parent.appendChild(Object.assign(document.createElement(tag), settings));
const digits = (value, most) => value.toLocaleString("en", { maximumSignificantDigits: most });

function scaled(value, units, most) {
  const [name, factor] = units.find(([, factor]) => Math.abs(value) >= factor) || units[units.length - 1];
  return `${digits(value / factor, most)} ${name}`.trim();
}
const UNITS = {
  bytes: [["GB", 1e9], ["MB", 1e6], ["KB", 1e3], ["B", 1]],
  second: [["d", 86400], ["h", 3600], ["min", 60], ["s", 1]],
};
const spell = (value, unit, most = 4) => scaled(value, UNITS[unit === "byte" ? "bytes" : unit] || [["", 1]], most);

// A path is one move and then relative steps.
function pointsOf(path) {
  const numbers = path.getAttribute("d").match(/-?\d+/g).map(Number), points = [numbers.slice(0, 2)];
  for (let at = 2; at < numbers.length; at += 2) {
    const [x, y] = points[points.length - 1];
    points.push([x + numbers[at], y + numbers[at + 1]]);
  }
  return points;
}

// The highest within `reach`, so that a spike can be hit; and otherwise the line between two points.
function heightAt(points, x, reach) {
  const near = points.filter((point) => Math.abs(point[0] - x) <= reach), next = points.findIndex((point) => point[0] > x);
  if (near.length) return Math.min(...near.map((point) => point[1]));
  if (next < 1) return null;
  const [[x0, y0], [x1, y1]] = [points[next - 1], points[next]];
  return y0 + ((y1 - y0) * (x - x0)) / (x1 - x0);
}

function explorePlot(figure) {
  const [left, right, low, high] = figure.dataset.ranges.split(" ").map(Number), { unit, axis } = figure.dataset;
  const plot = figure.querySelector(".plot"), warmup = plot.querySelector(".warmup"), labels = all(plot, ".x text");
  const curves = all(plot, "path.curve, path.base").reverse().map((path) => [path.dataset.label, pointsOf(path)]);
  const written = labels.map((label) => [label.getAttribute("x"), label.textContent]);
  const warmupEnd = warmup ? parseFloat(warmup.getAttribute("width")) * 10 : 0;
  const tools = add(figure.querySelector("figcaption"), "span", { className: "tools" });
  const readout = add(tools, "output", { ariaLive: "polite" });
  const cursor = plot.appendChild(document.createElementNS(plot.namespaceURI, "rect"));
  let start = 0, span = WIDTH, at = WIDTH / 2, pressedAt = null;
  const position = (x) => spell(left + ((right - left) * x) / WIDTH, axis, span < WIDTH ? 4 : 3);
  const share = (x) => `${(100 * (x - start)) / span}%`;

  function point(x) {
    at = Math.min(Math.max(x, start), start + span);
    const values = curves.map(([label, points]) => [label, heightAt(points, at, span / 400)]).filter(([, y]) => y !== null);
    const told = values.map(([label, y]) => `${label ? label + " " : ""}${spell(high - ((high - low) * y) / HEIGHT, unit)}`);
    readout.value = `${position(at)}: ${told.join(", ")}`;
    const from = pressedAt === null ? at : Math.min(at, pressedAt);
    const width = pressedAt === null ? 1 : `${(100 * Math.abs(at - pressedAt)) / span}%`;
    Object.entries({ class: "cursor", x: share(from), width, height: "100%" }).forEach((pair) => cursor.setAttribute(...pair));
  }

  function show(from, length) {
    span = Math.min(Math.max(length, WIDTH / 50), WIDTH);
    start = Math.min(Math.max(from, 0), WIDTH - span);
    all(figure, ".plot svg, .strip svg").forEach((each) => each.setAttribute("viewBox", `${start} 0 ${span} ${HEIGHT}`));
    if (warmup) warmup.setAttribute("width", share(Math.min(Math.max(warmupEnd, start), start + span)));
    labels.forEach((label, index) => {
      const x = start + (span * (index + 0.5)) / labels.length;
      const [place, text] = span < WIDTH ? [share(x), position(x)] : written[index];
      label.setAttribute("x", place);
      label.textContent = text;
    });
    point(at);
  }

  const zoom = (factor) => show(at - (at - start) * factor, span * factor);
  const step = (steps) => { at += (steps * span) / 50; show(Math.max(Math.min(start, at), at - span), span); };
  const under = (event) => start + (span * (event.clientX - plot.getBoundingClientRect().left)) / plot.clientWidth;
  add(tools, "button", { textContent: "+", ariaLabel: "Zoom in", onclick: () => zoom(0.5) });
  add(tools, "button", { textContent: "\u2212", ariaLabel: "Zoom out", onclick: () => zoom(2) });
  plot.tabIndex = 0;
  plot.onpointerdown = (event) => { pressedAt = event.pointerType === "mouse" ? under(event) : null; point(under(event)); };
  plot.onpointermove = (event) => point(under(event));
  plot.onpointerup = plot.onpointerleave = () => {
    const from = pressedAt;
    pressedAt = null;
    if (from !== null && Math.abs(at - from) > span / 50) show(Math.min(at, from), Math.abs(at - from));
  };
  plot.ondblclick = () => show(0, WIDTH);
  plot.onkeydown = (event) => {
    const keys = { ArrowLeft: () => step(-1), ArrowRight: () => step(1), "+": () => zoom(0.5), "-": () => zoom(2), Escape: plot.ondblclick };
    if (keys[event.key] && !event.ctrlKey && !event.metaKey) { event.preventDefault(); keys[event.key](); }
  };
}

// A frame that is chosen fills the width, and the outermost brings all back.
function exploreFlames(graph) {
  const whole = graph.viewBox.baseVal.width;
  const frames = all(graph, "g").map((group) => {
    const box = group.querySelector("rect"), [x, y, width] = ["x", "y", "width"].map((name) => +box.getAttribute(name));
    const text = group.querySelector("text") || group.appendChild(document.createElementNS(graph.namespaceURI, "text"));
    text.setAttribute("y", y + 13);
    return { group, box, text, x, width: width + 1, title: group.querySelector("title").textContent };
  });
  for (const chosen of frames) {
    chosen.group.tabIndex = 0;
    chosen.group.onkeydown = (event) => event.key === "Enter" && chosen.group.onclick();
    chosen.group.onclick = () => frames.forEach(({ group, box, text, x, width, title }) => {
      const [from, to] = [x, x + width].map((edge) => Math.min(Math.max(((edge - chosen.x) * whole) / chosen.width, 0), whole));
      const room = Math.floor((to - from - 6) / 6.7);
      group.style.display = to - from > whole / chosen.width ? "" : "none";
      box.setAttribute("x", from);
      box.setAttribute("width", Math.max(to - from - 1, 1));
      text.setAttribute("x", from + 3);
      text.textContent = title.length <= room ? title : room < 4 ? "" : title.slice(0, room - 1) + "\u2026";
    });
  }
}

function unfoldTarget() {
  const target = document.getElementById(location.hash.slice(1));
  for (let part = target; part; part = part.parentElement) if (part.tagName === "DETAILS") part.open = true;
  if (target) target.scrollIntoView();
}

all(document, "figure[data-ranges]").forEach(explorePlot);
all(document, ".flame svg").forEach(exploreFlames);
addEventListener("hashchange", unfoldTarget);
unfoldTarget();
}
