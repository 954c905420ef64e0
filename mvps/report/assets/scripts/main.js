// Starts the page, and connects its links to the explorer.
import { data, findNearestIndex, findRow, getElement, getPersonColour } from "./data.js";
import { initialiseGallery } from "./gallery.js";
import { initialisePanels, showJoints } from "./panels.js";
import { initialisePlayer, seekIndex } from "./player.js";
import { initialiseScene } from "./scene_input.js";
import { setFrameIndex, setRange, state, updateState } from "./state.js";

const MIN_LINK_SECONDS = 4; // of context around a linked frame

function followLink({ frame, stop, person, joints: encodedJoints }) {
  const highlightedJoints = JSON.parse(encodedJoints);
  updateState({ highlightedJoints, ...(person === "" ? {} : { person: +person }) });
  showJoints(highlightedJoints);
  setRange((+frame + +stop) / 2, Math.max(2 * (stop - frame), MIN_LINK_SECONDS * data.fps));
  seekIndex(findNearestIndex(+frame));
  getElement("explorer").scrollIntoView();
  getElement("scene").focus({ preventScroll: true });
}

initialiseScene();
initialisePlayer();
initialisePanels();
initialiseGallery();
for (const link of document.querySelectorAll("[data-frame]"))
  link.onclick = () => followLink(link.dataset);
for (const label of document.querySelectorAll("[data-colour-of]")) {
  label.style.setProperty("--colour", getPersonColour(+label.dataset.colourOf));
}
setFrameIndex(data.frames.findIndex((_, index) => findRow(index, state.person) !== undefined));
