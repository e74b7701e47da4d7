
// heatColors paints the legend, and reads the ramp's colours back from it.
function heatColors(stops) {
  const legend = byId("heat-scale"), pen = legend.getContext("2d", { willReadFrequently: true });
  pen.fillStyle = pen.createLinearGradient(0, 0, legend.width, 0);
  stops.forEach((stop, i) => pen.fillStyle.addColorStop(i / (stops.length - 1), stop));
  pen.fillRect(0, 0, legend.width, 1);
  return new Uint32Array(pen.getImageData(0, 0, legend.width, 1).data.buffer);
}

// tensorGroup names the part of the model that a tensor belongs to.
function tensorGroup(name) {
  const [, stack = "layer", number] = /(?:^|(\w+?)s?\.)(\d+)\./.exec(name) ?? [];
  return number ? `${stack} ${number}` : name.replace(/^model\./, "").split(".")[0];
}

// drawHeat runs the tensors from left to right, as the model does, and each one's slices downwards.
function drawHeat(run) {
  const canvas = byId("heat"), s = surface(canvas);
  const { tensors, columns: slices, change, updates, tiers } = run.heat;
  const moving = Float32Array.from(change ?? []).filter((c) => c > 0).sort();
  byId("heat-scale").parentNode.hidden = !moving.length;
  if (!moving.length) return s.empty("No updates yet");

  // The scale is logarithmic, and leaves out the extremes so that they do not flatten the rest.
  const [low, high] = [0.02, 0.98].map((q) => moving[Math.floor(q * moving.length)]);
  setText(byId("heat-low"), `update size ${low.toExponential(1)}`);
  setText(byId("heat-high"), high.toExponential(1));
  const colors = heatColors(s.color("heat").split(" "));
  const image = new ImageData(tensors.length, slices), pixels = new Uint32Array(image.data.buffer);
  change.forEach((c, i) => {
    const level = high > low ? clamp(Math.log(c / low) / Math.log(high / low), 0, 1) : 0.5;
    if (c > 0) pixels[(i % slices) * tensors.length + Math.floor(i / slices)] = colors[Math.round(level * (colors.length - 1))];
  });
  const cells = new OffscreenCanvas(image.width, image.height);
  cells.getContext("2d").putImageData(image, 0, 0);

  const height = s.height - 22, across = s.width / tensors.length, down = height / slices;
  s.box("track", 0, 0, s.width, height);
  s.pen.imageSmoothingEnabled = across < 1;
  s.pen.drawImage(cells, 0, 0, s.width, height);
  for (let i = 1; down >= 5 && i < slices; i++) s.box("card", 0, Math.round(i * down), s.width, 1);

  const groups = tensors.map(tensorGroup);
  let free = 0; // where the next label may start
  groups.forEach((group, i) => {
    const x = Math.round(i * across), first = group !== groups[i - 1];
    if (i > 0 && (across >= 5 || (first && across >= 1))) s.box("card", x, 0, first && across >= 5 ? 3 : 1, height);
    if (!first || x < free) return;
    const width = s.pen.measureText(group).width, room = (groups.lastIndexOf(group) + 1 - i) * across;
    if (x + width > s.width || (width > room && !/ \d+$/.test(group))) return;
    s.label(group, x + 2, s.height - 7, "left");
    free = x + width + 14;
  });

  canvas.stops = { across: tensors.map((_, i) => (i + 0.5) * across), down: Array.from({ length: slices }, (_, i) => (i + 0.5) * down) };
  canvas.describe = (x, y) => {
    const tensor = Math.floor(x / across), slice = Math.floor(y / down), cell = tensor * slices + slice;
    if (slice >= slices || change[cell] === undefined) return null;
    return [tensors[tensor], joined(`slice ${slice + 1} of ${slices}`, ["mapped from disk", "in RAM", "on the GPU"][tiers?.[tensor]]),
      `update size ${change[cell].toExponential(2)}`, plural(updates[cell], "update")];
  };
}
