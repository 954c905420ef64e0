// What the 3D view and all charts share.
import { clamp, data, lastIndex } from "./data.js";

const MIN_RANGE_FRAMES = 4;
export const fullRange = [data.frames[0], Math.max(data.frames[lastIndex], data.frames[0] + 1)];

export const state = {
  frameIndex: 0,
  hoverIndex: null,
  person: data.people[0],
  range: fullRange,
  highlightedJoints: [],
};
const subscriptions = [];

export function subscribe(keys, listener) {
  subscriptions.push({ keys, listener });
}

export function updateState(changes) {
  Object.assign(state, changes);
  for (const { keys, listener } of subscriptions) {
    if (keys.some((key) => key in changes)) listener();
  }
}

/** Show `width` frames around `centre`, as far as the take reaches. */
export function setRange(centre, width) {
  const [first, last] = fullRange;
  const half = Math.min(Math.max(width, MIN_RANGE_FRAMES * data.stride), last - first) / 2;
  const middle = clamp(centre, first + half, last - half);
  updateState({ range: [middle - half, middle + half] });
}

export function zoomRange(factor) {
  setRange(data.frames[state.frameIndex], (state.range[1] - state.range[0]) / factor);
}

/** Charts that are zoomed in scroll to keep the frame visible. */
export function setFrameIndex(index) {
  const frameIndex = clamp(index, 0, lastIndex);
  const frame = data.frames[frameIndex];
  const [start, stop] = state.range;
  if (frame < start || frame > stop) setRange(frame, stop - start);
  updateState({ frameIndex });
}
