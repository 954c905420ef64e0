// Playback, stepping and the frame box.
import { data, findNearestIndex, getElement, lastIndex } from "./data.js";
import { setFrameIndex, state, subscribe } from "./state.js";

const frameSteps = data.frames.slice(1).map((frame, index) => frame - data.frames[index]);
const medianStep = frameSteps.sort((a, b) => a - b)[frameSteps.length >> 1] ?? 1;
let animationId = null;

function setPlaying(isPlaying) {
  cancelAnimationFrame(animationId);
  getElement("play").textContent = isPlaying ? "Pause" : "Play";
  const startTime = performance.now();
  const startIndex = state.frameIndex;
  const advance = () => {
    const elapsed = Math.floor((((performance.now() - startTime) / 1000) * data.fps) / medianStep);
    const index = (startIndex + elapsed) % (lastIndex + 1);
    if (index !== state.frameIndex) setFrameIndex(index);
    animationId = requestAnimationFrame(advance);
  };
  animationId = isPlaying ? requestAnimationFrame(advance) : null;
}

export function seekIndex(index) {
  setPlaying(false);
  setFrameIndex(index);
}

export function initialisePlayer() {
  const [scrub, frameBox] = [getElement("scrub"), getElement("frame")];
  scrub.max = lastIndex;
  scrub.oninput = () => seekIndex(+scrub.value);
  Object.assign(frameBox, { min: data.frames[0], max: data.frames[lastIndex] });
  frameBox.onfocus = () => setPlaying(false);
  frameBox.onchange = () => {
    const change = frameBox.value === "" ? 0 : frameBox.value - data.frames[state.frameIndex];
    // The box's own arrows change it by 1, which may be less than the stride.
    seekIndex(
      Math.abs(change) <= 1
        ? state.frameIndex + Math.round(change)
        : findNearestIndex(+frameBox.value),
    );
  };
  getElement("play").onclick = () => setPlaying(animationId === null);
  getElement("previous-frame").onclick = () => seekIndex(state.frameIndex - 1);
  getElement("next-frame").onclick = () => seekIndex(state.frameIndex + 1);
  subscribe(["frameIndex"], () => {
    const frame = data.frames[state.frameIndex];
    scrub.value = state.frameIndex;
    scrub.setAttribute("aria-valuetext", `frame ${frame}`);
    frameBox.value = frame;
    getElement("time").textContent = `${(frame / data.fps).toFixed(2)} s`;
  });
}
