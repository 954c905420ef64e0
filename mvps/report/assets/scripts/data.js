// The result, as page_data.py packed it. A row is one person in one of data.frames.

export const getElement = (id) => document.getElementById(id);
export const clamp = (value, low, high) => Math.max(low, Math.min(high, value));
export const data = JSON.parse(getElement("data").textContent);

function unpackArray({ data: encoded, bytes: byteCount, offset, scale }) {
  const text = atob(encoded);
  const missing = 256 ** byteCount - 1;
  const values = new Float64Array(text.length / byteCount);
  for (let i = 0; i < values.length; i++) {
    const high = byteCount === 2 ? text.charCodeAt(2 * i + 1) : 0;
    const integer = text.charCodeAt(byteCount * i) + 256 * high;
    values[i] = integer === missing ? NaN : offset + scale * integer;
  }
  return values;
}

export const joints = unpackArray(data.joints);
export const confidence = unpackArray(data.confidence);
export const expectedError = data.expectedError && unpackArray(data.expectedError);
export const angles = unpackArray(data.angles);
export const angleUncertainty = unpackArray(data.angleUncertainty);
export const residuals = unpackArray(data.residuals);
export const jointCount = data.jointNames.length;
export const lastIndex = data.frames.length - 1;

const firstRows = [0];
for (const count of data.rowCounts) firstRows.push(firstRows.at(-1) + count);

export function listRows(frameIndex) {
  return Array.from({ length: data.rowCounts[frameIndex] }, (_, i) => firstRows[frameIndex] + i);
}

export function findRow(frameIndex, person) {
  return listRows(frameIndex).find((row) => data.rowPeople[row] === person);
}

export function findNearestIndex(frame) {
  const next = data.frames.findIndex((other) => other >= frame);
  if (next <= 0) return next < 0 ? lastIndex : 0;
  return frame - data.frames[next - 1] < data.frames[next] - frame ? next - 1 : next;
}

export function getPersonColour(person) {
  return data.personColours[Math.abs(person) % data.personColours.length];
}
