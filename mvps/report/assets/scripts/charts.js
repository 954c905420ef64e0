// Time-series charts on uPlot. They share one cursor, one range and the current frame.
import { data, findNearestIndex } from "./data.js";
import { seekIndex } from "./player.js";
import { fullRange, setRange, state, subscribe, updateState, zoomRange } from "./state.js";

const charts = new Map(); // by container
const getCssColour = (name) => getComputedStyle(document.body).getPropertyValue(name);

function createAxis(options) {
  const line = { stroke: () => getCssColour("--rule"), width: 1 };
  return {
    stroke: () => getCssColour("--muted"),
    grid: line,
    ticks: { ...line, size: 4 },
    gap: 2,
    font: "12px system-ui, sans-serif",
    ...options,
  };
}

function createElement(tag, properties, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
}

/** Indices of values between gaps, which a line would not show. */
function findIsolatedIndices(values) {
  const indices = [...values.keys()];
  return indices.filter(
    (i) => values[i] !== null && (values[i - 1] ?? values[i + 1] ?? null) === null,
  );
}

function buildPlotData(series) {
  const columns = [data.frames];
  const options = { series: [{}], bands: [] };
  for (const { colour, values, errors } of series) {
    for (const sign of errors ? [1, -1] : []) {
      columns.push(
        values.map((value, i) => (value === null ? null : value + sign * (errors[i] ?? 0))),
      );
      options.series.push({ stroke: "transparent", points: { show: false } });
    }
    if (errors)
      options.bands.push({ series: [columns.length - 2, columns.length - 1], fill: `${colour}30` });
    const isolated = findIsolatedIndices(values);
    columns.push(values);
    options.series.push({
      stroke: colour,
      width: 1.5,
      points: { show: false, size: 4, fill: colour, filter: () => isolated },
    });
  }
  return { columns, options };
}

function refreshChart({ plot, playhead, legend, series, formatValue }) {
  const frame = data.frames[state.frameIndex];
  const [start, stop] = state.range;
  playhead.hidden = frame < start || frame > stop;
  playhead.style.left = `${(100 * (frame - start)) / (stop - start)}%`;
  const index = state.hoverIndex ?? state.frameIndex;
  legend.firstChild.textContent = `Frame ${data.frames[index]}`;
  series.forEach(({ values, errors }, i) => {
    legend.children[i + 1].lastChild.textContent = formatValue(values[index], errors?.[index]);
  });
  if (plot.scales.x.min !== start || plot.scales.x.max !== stop)
    plot.setScale("x", { min: start, max: stop });
}

function handleSelection(plot) {
  const { left, width } = plot.select;
  if (!width) return;
  const [start, stop] = [left, left + width].map((position) => plot.posToVal(position, "x"));
  for (const chart of charts.values()) chart.plot.setSelect({ width: 0, height: 0 }, false);
  setRange((start + stop) / 2, stop - start);
}

function handleChartKey(event) {
  if (event.ctrlKey || event.metaKey || event.altKey) return;
  const direction = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
  if (direction) seekIndex(state.frameIndex + direction * (event.shiftKey ? 10 : 1));
  else if (["+", "=", "-"].includes(event.key)) zoomRange(event.key === "-" ? 0.5 : 2);
  else if (event.key === "0") updateState({ range: fullRange });
  else return;
  event.preventDefault();
}

const resizeObserver = new ResizeObserver((entries) => {
  for (const { target } of entries) {
    const { plot } = charts.get(target);
    if (plot.width !== target.clientWidth)
      plot.setSize({ width: target.clientWidth, height: plot.height });
  }
});

export function removeChart(container) {
  charts.get(container)?.plot.destroy();
  charts.delete(container);
  resizeObserver.unobserve(container);
  container.replaceChildren();
}

/** Replace the container's chart. `yRange` is uPlot's; by default it fits the visible values. */
export function drawChart(
  container,
  { title, series, unit, decimals, height, yRange, missingText },
) {
  removeChart(container);
  const { columns, options } = buildPlotData(series);
  const formatTicks = (_, ticks) => ticks.map((tick) => `${+tick.toPrecision(4)}${unit}`);
  const formatFrames = (_, ticks) =>
    ticks.map((tick) => `${tick}\n${+(tick / data.fps).toFixed(2)} s`);
  const plot = new uPlot(
    {
      ...options,
      width: container.clientWidth,
      height,
      padding: [8, 18, 0, 0],
      legend: { show: false },
      scales: {
        x: { time: false, min: state.range[0], max: state.range[1] },
        y: yRange ? { range: yRange } : {},
      },
      axes: [
        createAxis({
          size: 40,
          space: 64,
          values: formatFrames,
          incrs: [1, 10, 100, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8].flatMap((n) => [n, 2 * n, 5 * n]),
        }),
        createAxis({ size: 56, space: 24, values: formatTicks }),
      ],
      cursor: {
        y: false,
        points: { show: false },
        sync: { key: "frames" },
        drag: { x: true, setScale: false, dist: 6 },
        bind: { dblclick: () => () => updateState({ range: fullRange }) },
      },
      hooks: {
        setSelect: [handleSelection],
        setCursor: [
          ({ cursor }) =>
            cursor.idx === state.hoverIndex || updateState({ hoverIndex: cursor.idx }),
        ],
      },
    },
    columns,
    container,
  );
  const entries = series.map(({ label, colour }) =>
    createElement(
      "span",
      { style: `--colour: ${colour}` },
      createElement("i", {}),
      `${label} `,
      createElement("b", {}),
    ),
  );
  const legend = createElement(
    "div",
    { className: "legend" },
    createElement("span", {}),
    ...entries,
  );
  const playhead = createElement("div", { className: "playhead" });
  const formatValue = (value, error) =>
    value === null
      ? missingText
      : `${value.toFixed(decimals)}${error ? ` ± ${error.toFixed(decimals)}` : ""}${unit}`;
  container.append(legend);
  plot.over.append(playhead);
  plot.over.onclick = ({ offsetX }) => seekIndex(findNearestIndex(plot.posToVal(offsetX, "x")));
  Object.assign(plot.root, { tabIndex: 0, onkeydown: handleChartKey });
  plot.root.setAttribute("role", "img");
  plot.root.setAttribute("aria-label", `${title} over time. Arrow keys step; plus and minus zoom.`);
  charts.set(container, { plot, playhead, legend, series, formatValue });
  resizeObserver.observe(container);
  refreshChart(charts.get(container));
}

subscribe(["frameIndex", "hoverIndex", "range"], () => charts.forEach(refreshChart));
