// The 3D view. Its coordinates have y up, and the middle of the scene at the origin.
import {
  clamp,
  confidence,
  data,
  findRow,
  getElement,
  getPersonColour,
  jointCount,
  joints,
  listRows,
} from "./data.js";
import { state } from "./state.js";

const MARGIN = 28; // pixels kept between the selected person and the edge
const MAX_INFERRED_CONFIDENCE = 0.203; // 0.2, and the rounding of packed values
const MUTED_COLOUR = "#94a1b5";

export const canvas = getElement("scene");
const context = canvas.getContext("2d");
const [lowBounds, highBounds] = data.bounds;
const sceneSize = highBounds.map((high, axis) => high - lowBounds[axis]);
const radius = Math.hypot(...sceneSize) / 2 || 1;
const floorHeight = -sceneSize[1] / 2;

function toScene([x, y, z]) {
  return data.rotation.map(
    ([a, b, c], axis) => a * x + b * y + c * z - (lowBounds[axis] + highBounds[axis]) / 2,
  );
}

export const view = {};

export function resetView() {
  const [x, , z] = toScene(data.cameras[0].centre);
  Object.assign(view, { yaw: 0.5 - Math.atan2(x, z), pitch: 0.3, zoom: 1, pan: [0, 0] });
}

/** Pixels from the canvas's centre, before zooming and panning; null behind the eye. */
function projectPoint([x, y, z]) {
  const { yaw, pitch } = view;
  const distance = 4 * radius;
  const right = x * Math.cos(yaw) + z * Math.sin(yaw);
  const forward = z * Math.cos(yaw) - x * Math.sin(yaw);
  const up = y * Math.cos(pitch) - forward * Math.sin(pitch);
  const depth = distance - y * Math.sin(pitch) - forward * Math.cos(pitch);
  if (!(depth > radius / 2)) return null;
  const halfHeight = 0.55 * sceneSize[1] + 0.25 * radius;
  const scale = Math.min(canvas.clientWidth / radius / 2.2, canvas.clientHeight / halfHeight / 2);
  return [(right * scale * distance) / depth, (-up * scale * distance) / depth];
}

function getJoints(row) {
  return data.jointNames.map((_, joint) => {
    const start = 3 * (row * jointCount + joint);
    return toScene(joints.subarray(start, start + 3));
  });
}

/** The user's zoom and pan, limited so that the selected person, or else everybody, is visible. */
export function constrainView() {
  const selectedRow = findRow(state.frameIndex, state.person);
  const rows = selectedRow === undefined ? listRows(state.frameIndex) : [selectedRow];
  const points = rows.flatMap(getJoints).map(projectPoint).filter(Boolean);
  if (!points.length) return { zoom: view.zoom, pan: view.pan };
  const limits = [canvas.clientWidth, canvas.clientHeight].map((size, axis) => {
    const values = points.map((point) => point[axis]);
    return { half: size / 2 - MARGIN, low: Math.min(...values), high: Math.max(...values) };
  });
  const zoom = Math.min(
    view.zoom,
    ...limits.map(({ half, low, high }) => (2 * half) / (high - low)),
  );
  const pan = limits.map(({ half, low, high }, axis) =>
    clamp(view.pan[axis], -half - zoom * low, half - zoom * high),
  );
  return { zoom, pan };
}

function drawLine(start, end, colour, width, isDashed = false) {
  if (!start || !end) return;
  Object.assign(context, { strokeStyle: colour, lineWidth: width, lineCap: "round" });
  context.setLineDash(isDashed ? [2, 6] : []);
  context.beginPath();
  context.moveTo(...start);
  context.lineTo(...end);
  context.stroke();
}

function drawDot(position, colour, size) {
  if (!position) return;
  context.fillStyle = colour;
  context.beginPath();
  context.arc(...position, size, 0, 2 * Math.PI);
  context.fill();
}

function drawLabel(text, position, colour) {
  if (!position) return;
  Object.assign(context, {
    fillStyle: colour,
    font: "13px system-ui, sans-serif",
    textAlign: "center",
  });
  context.fillText(text, position[0], position[1] - 10);
}

function drawRoom(toCanvas) {
  const decade = 10 ** Math.floor(Math.log10(radius / 2));
  const cellSize = decade * [1, 2, 5, 10].find((factor) => factor * decade >= radius / 5);
  const cellCount = Math.ceil((1.1 * radius) / cellSize);
  const edge = cellCount * cellSize;
  for (let i = -cellCount; i <= cellCount; i++) {
    const offset = i * cellSize;
    drawLine(
      toCanvas([offset, floorHeight, -edge]),
      toCanvas([offset, floorHeight, edge]),
      "#333c4a",
      1,
    );
    drawLine(
      toCanvas([-edge, floorHeight, offset]),
      toCanvas([edge, floorHeight, offset]),
      "#333c4a",
      1,
    );
  }
  for (const { name, centre } of data.cameras) {
    const position = toCanvas(toScene(centre));
    drawDot(position, MUTED_COLOUR, 4);
    drawLabel(name, position, MUTED_COLOUR);
  }
  drawLabel(
    `grid ${+cellSize.toPrecision(1)} ${data.unit}`,
    [48, canvas.clientHeight],
    MUTED_COLOUR,
  );
}

function lightenColour(colour) {
  const channels = [1, 3, 5].map((start) => parseInt(colour.slice(start, start + 2), 16));
  return `rgb(${channels.map((value) => Math.round(0.35 * value + 0.65 * 255))})`;
}

function drawPerson(row, toCanvas) {
  const person = data.rowPeople[row];
  const isSelected = person === state.person;
  const colour = getPersonColour(person);
  const getColour = (side) => (side === "left" ? lightenColour(colour) : colour);
  const isInferred = (joint) => confidence[row * jointCount + joint] <= MAX_INFERRED_CONFIDENCE;
  const points = getJoints(row);
  const positions = points.map(toCanvas);
  const shadows = points.map(([x, , z]) => toCanvas([x, floorHeight, z]));
  for (const [start, end] of data.bones) drawLine(shadows[start], shadows[end], "#0006", 5);
  for (const [start, end, side] of data.bones) {
    const isDashed = isInferred(start) || isInferred(end);
    drawLine(positions[start], positions[end], getColour(side), isSelected ? 3.5 : 2, isDashed);
  }
  positions.forEach((position, joint) => {
    if (isSelected && state.highlightedJoints.includes(data.jointNames[joint])) {
      drawDot(position, "#ffe14d90", 10);
    }
    drawDot(position, getColour(data.jointSides[joint]), 2.5);
  });
  drawLabel(person, positions.filter(Boolean).sort((a, b) => a[1] - b[1])[0], "#fff");
}

export function drawScene() {
  const { clientWidth: width, clientHeight: height } = canvas;
  Object.assign(canvas, { width: width * devicePixelRatio, height: height * devicePixelRatio });
  context.scale(devicePixelRatio, devicePixelRatio);
  const { zoom, pan } = constrainView();
  const toCanvas = (point) => {
    const position = projectPoint(point);
    return (
      position && [
        width / 2 + pan[0] + zoom * position[0],
        height / 2 + pan[1] + zoom * position[1],
      ]
    );
  };
  drawRoom(toCanvas);
  for (const row of listRows(state.frameIndex)) drawPerson(row, toCanvas);
}
