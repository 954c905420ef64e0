// What can be plotted. A series has a label, a colour, and a value or null for each frame.
import {
  angles,
  angleUncertainty,
  confidence,
  data,
  expectedError,
  findRow,
  getPersonColour,
  jointCount,
  joints,
  residuals,
} from "./data.js";

const SIDE_COLOURS = { left: "#1f8fe0", right: "#e8700f", middle: "#8668d9" };
const toNullable = (value) => (Number.isFinite(value) ? value : null);

/** Left and right share a quantity. Each member has a side, a name and a column. */
function groupBySide(kind, names, pattern) {
  const quantities = new Map();
  names.forEach((name, column) => {
    const side = { l: "left", r: "right" }[name.match(pattern)?.[1][0]] ?? "middle";
    const label = name.replace(pattern, "").replaceAll("_", " ");
    if (!quantities.has(label)) quantities.set(label, { kind, label, members: [] });
    quantities.get(label).members.push({ side, name, column });
  });
  return [...quantities.values()];
}

export const quantities = [
  ...groupBySide("angle", data.angleNames, /(?:^(?=left_|right_)|_(?=[lr]$))(left_|right_|l$|r$)/),
  ...groupBySide("position", data.jointNames, /^(left|right)_/),
];

function mapRows(person, getValue) {
  return data.frames.map((_, frameIndex) => {
    const row = findRow(frameIndex, person);
    return row === undefined ? null : toNullable(getValue(row));
  });
}

export function buildMovementSeries(person, { kind, members }, axis, selectedSide) {
  const [count, errors] =
    kind === "angle" ? [data.angleNames.length, angleUncertainty] : [jointCount, expectedError];
  const getValue = (cell) => (kind === "angle" ? angles[cell] : joints[3 * cell + axis]);
  return members
    .filter(({ side }) => !selectedSide || side === selectedSide)
    .sort((a, b) => a.side.localeCompare(b.side))
    .map(({ side, name, column }) => ({
      label: name,
      colour: SIDE_COLOURS[side],
      values: mapRows(person, (row) => getValue(row * count + column)),
      errors: errors && mapRows(person, (row) => errors[row * count + column]),
    }));
}

export function buildConfidenceSeries(person) {
  const sum = (row) =>
    confidence
      .subarray(row * jointCount, (row + 1) * jointCount)
      .reduce((total, value) => total + (value || 0), 0);
  const values = mapRows(person, (row) => sum(row) / jointCount);
  return { label: `Person ${person}`, colour: getPersonColour(person), values };
}

export function buildResidualSeries(view) {
  const values = data.frames.map((_, index) =>
    toNullable(residuals[index * data.cameras.length + view]),
  );
  // In reverse order, so that the first cameras do not have the first people's colours.
  const colour = data.personColours.at(-1 - (view % data.personColours.length));
  return { label: data.cameras[view].name, colour, values };
}
