// The charts on the page, and the controls that choose what they show.
import { drawChart, removeChart } from "./charts.js";
import { data, getElement } from "./data.js";
import {
  buildConfidenceSeries,
  buildMovementSeries,
  buildResidualSeries,
  quantities,
} from "./series.js";
import { fullRange, state, subscribe, updateState, zoomRange } from "./state.js";

const MAX_CONFIDENCE_SERIES = 8;
const movement = getElement("movement");
const upAlignments = data.rotation[1].map(Math.abs);
const verticalAxis = upAlignments.indexOf(Math.max(...upAlignments));
const sceneExtent = Math.max(...data.bounds[1].map((high, axis) => high - data.bounds[0][axis]));
const positionDecimals = data.unit ? 3 : Math.max(0, 3 - Math.floor(Math.log10(sceneExtent || 1)));

function drawPanel(panel) {
  const [quantitySelect, axisSelect, sideSelect] = panel.querySelectorAll("select");
  const quantity = quantities[quantitySelect.value];
  const isAngle = quantity.kind === "angle";
  axisSelect.hidden = isAngle;
  sideSelect.hidden = quantity.members.length < 2;
  drawChart(panel.querySelector(".chart"), {
    title: quantity.label,
    series: buildMovementSeries(
      state.person,
      quantity,
      +axisSelect.value,
      sideSelect.hidden ? "" : sideSelect.value,
    ),
    unit: isAngle ? "°" : data.unit && ` ${data.unit}`,
    decimals: isAngle ? 1 : positionDecimals,
    height: 170,
    missingText:
      isAngle && !data.anglePeople.includes(state.person) ? "needs --export html" : "unknown",
  });
}

function addPanel(quantityIndex) {
  const panel = getElement("panel-template").content.firstElementChild.cloneNode(true);
  const [quantitySelect, axisSelect] = panel.querySelectorAll("select");
  for (const [kind, label] of Object.entries({ angle: "Angles", position: "Positions" })) {
    const group = Object.assign(document.createElement("optgroup"), { label });
    quantities.forEach((quantity, index) => {
      if (quantity.kind === kind) group.append(new Option(quantity.label, index));
    });
    if (group.children.length) quantitySelect.append(group);
  }
  axisSelect.append(
    ...[..."xyz"].map(
      (name, axis) => new Option(axis === verticalAxis ? `${name} (vertical)` : name, axis),
    ),
  );
  quantitySelect.value = quantityIndex;
  axisSelect.value = verticalAxis;
  panel.onchange = () => drawPanel(panel);
  panel.querySelector(".remove").onclick = () => {
    removeChart(panel.querySelector(".chart"));
    panel.remove();
    getElement("add-chart").focus();
  };
  movement.append(panel);
  drawPanel(panel);
  return panel;
}

/** Plot the position of the first of these joints in the last panel. */
export function showJoints(names) {
  const index = quantities.findIndex(
    ({ kind, members }) => kind === "position" && members.some(({ name }) => name === names[0]),
  );
  if (index < 0) return;
  const panel = movement.lastElementChild ?? addPanel(index);
  panel.querySelector(".quantity").value = index;
  panel.querySelector(".side").value = "";
  drawPanel(panel);
}

function drawConfidence() {
  const people = new Set([...data.people.slice(0, MAX_CONFIDENCE_SERIES), state.person]);
  const series = data.people.length
    ? [...people].sort((a, b) => a - b).map(buildConfidenceSeries)
    : [];
  const options = { unit: "", decimals: 2, height: 120, yRange: [0, 1], missingText: "absent" };
  drawChart(getElement("confidence-chart"), { title: "Confidence", series, ...options });
}

function drawResiduals() {
  const selected = getElement("camera").value;
  const series = (selected === "" ? [...data.cameras.keys()] : [+selected]).map(
    buildResidualSeries,
  );
  const yRange = (_plot, _min, max) => [0, 1.05 * max || 1];
  const options = { unit: " px", decimals: 1, height: 140, yRange, missingText: "saw nobody" };
  drawChart(getElement("residual-chart"), { title: "Reprojection error", series, ...options });
}

export function initialisePanels() {
  const [personSelect, cameraSelect] = [getElement("person"), getElement("camera")];
  personSelect.append(
    ...[...data.people].sort((a, b) => a - b).map((person) => new Option(person)),
  );
  personSelect.onchange = () => updateState({ person: +personSelect.value, highlightedJoints: [] });
  cameraSelect.append(
    new Option("all cameras", ""),
    ...data.cameras.map(({ name }, view) => new Option(name, view)),
  );
  cameraSelect.onchange = drawResiduals;
  getElement("time-zoom-in").onclick = () => zoomRange(2);
  getElement("time-zoom-out").onclick = () => zoomRange(0.5);
  getElement("time-reset").onclick = () => updateState({ range: fullRange });
  getElement("add-chart").onclick = () => addPanel(0).querySelector("select").focus();
  for (const [kind, label] of [
    ["angle", "knee angle"],
    ["position", "ankle"],
  ]) {
    const preferred = quantities.findIndex(
      (quantity) => quantity.kind === kind && quantity.label === label,
    );
    const index =
      preferred < 0 ? quantities.findIndex((quantity) => quantity.kind === kind) : preferred;
    if (index >= 0 && data.people.length) addPanel(index);
  }
  const drawPersonCharts = () => {
    personSelect.value = state.person;
    for (const panel of movement.children) drawPanel(panel);
    drawConfidence();
  };
  subscribe(["person"], drawPersonCharts);
  personSelect.value = state.person;
  drawConfidence();
  getElement("residuals").hidden = !data.hasResiduals;
  if (data.hasResiduals) drawResiduals();
}
