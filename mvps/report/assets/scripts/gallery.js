// Enlarging one camera's tile of an image.
import { data, getElement } from "./data.js";

function showTile(figure, view) {
  const dialog = getElement("enlarged");
  const [image, tile] = [figure.querySelector("img"), dialog.querySelector("canvas")];
  const columnCount = +image.parentElement.style.getPropertyValue("--columns");
  const size = image.naturalWidth / columnCount;
  Object.assign(tile, { width: size, height: size });
  tile
    .getContext("2d")
    .drawImage(image, -size * (view % columnCount), -size * Math.floor(view / columnCount));
  getElement("enlarged-title").textContent = data.cameras[view].name;
  const stepView = (step) =>
    showTile(figure, (view + step + data.cameras.length) % data.cameras.length);
  getElement("previous-view").onclick = () => stepView(-1);
  getElement("next-view").onclick = () => stepView(1);
  getElement("close-enlarged").onclick = () => dialog.close();
  dialog.onclick = ({ target }) => target === dialog && dialog.close();
  dialog.onkeydown = ({ key }) => {
    const step = { ArrowLeft: -1, ArrowRight: 1 }[key];
    if (step) stepView(step);
  };
  if (!dialog.open) dialog.showModal();
}

export function initialiseGallery() {
  for (const figure of document.querySelectorAll(".gallery figure")) {
    const image = figure.querySelector("img");
    image.onerror = () => {
      image.parentElement.hidden = true;
      figure.querySelector(".absent").hidden = false;
    };
    if (image.complete && !image.naturalWidth) image.onerror();
    for (const button of figure.querySelectorAll("[data-view]")) {
      button.onclick = () => showTile(figure, +button.dataset.view);
    }
  }
}
