// Rotating, panning and zooming the 3D view by mouse, touch and keyboard.
import { clamp, getElement } from "./data.js";
import { canvas, constrainView, drawScene, resetView, view } from "./scene.js";
import { subscribe } from "./state.js";

const PIXELS_PER_RADIAN = 150;
const KEY_STEP = 20; // pixels of dragging that one key press stands for
const ZOOM_STEP = 1.25;
const ARROW_KEYS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };

function rotateView(x, y) {
  view.yaw += x / PIXELS_PER_RADIAN;
  view.pitch = clamp(view.pitch + y / PIXELS_PER_RADIAN, -0.3, Math.PI / 2);
  drawScene();
}

function transformView(x, y, factor = 1) {
  const { zoom, pan } = constrainView();
  view.zoom = clamp(zoom * factor, 0.3, 30);
  view.zoom = constrainView().zoom;
  view.pan = [(pan[0] * view.zoom) / zoom + x, (pan[1] * view.zoom) / zoom + y];
  drawScene();
}

function restoreView() {
  resetView();
  drawScene();
}

function handlePointers() {
  const pointers = new Map();
  canvas.onpointerdown = (event) => {
    canvas.setPointerCapture(event.pointerId);
    pointers.set(event.pointerId, [event.clientX, event.clientY]);
  };
  canvas.onpointerup = canvas.onpointercancel = (event) => pointers.delete(event.pointerId);
  canvas.oncontextmenu = (event) => event.preventDefault();
  canvas.onpointermove = (event) => {
    const previous = pointers.get(event.pointerId);
    if (!previous) return;
    const current = [event.clientX, event.clientY];
    const [x, y] = [current[0] - previous[0], current[1] - previous[1]];
    const other = [...pointers.values()].find((position) => position !== previous);
    pointers.set(event.pointerId, current);
    if (other) {
      const measure = (position) => Math.hypot(position[0] - other[0], position[1] - other[1]) || 1;
      transformView(x / 2, y / 2, measure(current) / measure(previous));
    } else if (event.shiftKey || event.buttons > 1) transformView(x, y);
    else rotateView(x, y);
  };
}

function handleSceneKey(event) {
  if (event.ctrlKey || event.metaKey || event.altKey) return;
  const step = ARROW_KEYS[event.key]?.map((direction) => KEY_STEP * direction);
  if (step) (event.shiftKey ? transformView : rotateView)(...step);
  else if (["+", "="].includes(event.key)) transformView(0, 0, ZOOM_STEP);
  else if (event.key === "-") transformView(0, 0, 1 / ZOOM_STEP);
  else if (["0", "Home"].includes(event.key)) restoreView();
  else return;
  event.preventDefault();
}

export function initialiseScene() {
  handlePointers();
  canvas.onkeydown = handleSceneKey;
  canvas.ondblclick = getElement("scene-reset").onclick = restoreView;
  canvas.onwheel = (event) => {
    if (!event.ctrlKey) return;
    event.preventDefault();
    transformView(0, 0, event.deltaY < 0 ? 1.1 : 1 / 1.1);
  };
  getElement("scene-zoom-in").onclick = () => transformView(0, 0, ZOOM_STEP);
  getElement("scene-zoom-out").onclick = () => transformView(0, 0, 1 / ZOOM_STEP);
  resetView();
  subscribe(["frameIndex", "person", "highlightedJoints"], drawScene);
  new ResizeObserver(drawScene).observe(canvas);
}
