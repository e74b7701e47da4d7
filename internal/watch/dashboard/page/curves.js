
function drawLoss(run) {
  drawCurves(byId("loss-chart"), run, { fromZero: false, format: lossText }, [
    { name: "training", color: "accent", area: true, points: run.curve.map((p) => [p.step, p.loss]) },
    { name: "held-out", color: "held", dots: true, points: run.evaluations.map((e) => [e.step, e.loss]) },
  ]);
}

function drawSpeed(run) {
  const points = run.curve.filter((p) => p.samples_per_second > 0).map((p) => [p.step, p.samples_per_second]);
  drawCurves(byId("speed-chart"), run, { fromZero: true, format: rate }, [{ name: "samples per second", color: "upload", area: true, points }]);
}

// ticks returns round numbers that span low to high in about n intervals.
function ticks(low, high, n) {
  const rough = (high - low > 1e-6 * Math.abs(high) ? high - low : Math.abs(high) || 1) / n;
  const power = 10 ** Math.floor(Math.log10(rough));
  const step = power * ([1, 2, 5].find((m) => m * power >= 0.85 * rough) ?? 10);
  const first = Math.floor(low / step);
  return Array.from({ length: Math.max(2, Math.ceil(high / step) - first + 1) }, (_, i) => (first + i) * step);
}

// smooth averages each point with its neighbours, fewer towards the start, where a loss falls fast.
function smooth(points, reach) {
  return points.map(([step], i) => {
    const r = Math.min(reach, i >> 2);
    const near = points.slice(i - r, i + r + 1);
    return [step, near.reduce((sum, p) => sum + p[1], 0) / near.length];
  });
}

// drawCurves plots series of [step, value].
function drawCurves(canvas, run, { fromZero, format }, series) {
  const s = surface(canvas), pen = s.pen;
  series = series.filter((line) => line.points.length);
  if (!series.length) return s.empty("No steps yet");

  const values = series.flatMap((line) => line.points.map((p) => p[1]));
  const levels = ticks(fromZero ? 0 : Math.min(...values), Math.max(...values), s.height / 45);
  const names = levels.map((level) => (Math.abs(level) >= 1e4 ? compact(level) : `${+level.toPrecision(6)}`));
  const left = 10 + Math.max(...names.map((name) => pen.measureText(name).width));
  const right = s.width - 6, top = 8, bottom = s.height - 22;
  const lastStep = Math.max(run.step, 1);
  const x = (step) => left + ((right - left) * step) / lastStep;
  const y = (value) => bottom - ((bottom - top) * (value - levels[0])) / (levels.at(-1) - levels[0]);

  levels.forEach((level, i) => {
    s.box("line", left, Math.round(y(level)), right - left, 1);
    s.label(names[i], left - 8, y(level), "right");
  });
  for (const step of ticks(0, lastStep, Math.min(lastStep, s.width / 90))) {
    if (x(step) < s.width - 16) s.label(compact(step), x(step), s.height - 7, "center");
  }

  const stroke = (points, width, alpha) => {
    pen.beginPath();
    for (const [step, value] of points) pen.lineTo(x(step), y(value));
    pen.lineWidth = width;
    pen.globalAlpha = alpha;
    pen.stroke();
    pen.globalAlpha = 1;
  };
  for (const { color, points, area, dots } of series) {
    pen.strokeStyle = s.color(color);
    const trend = dots ? points : smooth(points, Math.floor((8 * points.length) / s.width));
    if (!dots) stroke(points, 1, 0.3);
    stroke(trend, 2, 1);
    if (area) {
      pen.lineTo(x(points.at(-1)[0]), bottom);
      pen.lineTo(x(points[0][0]), bottom);
      pen.fillStyle = pen.createLinearGradient(0, top, 0, bottom);
      pen.fillStyle.addColorStop(0, `${s.color(color)}38`);
      pen.fillStyle.addColorStop(1, `${s.color(color)}05`);
      pen.fill();
    }
    pen.fillStyle = s.color(color);
    for (const [step, value] of dots && points.length < s.width / 14 ? points : trend.slice(-1)) {
      pen.beginPath();
      pen.arc(x(step), y(value), 3.2, 0, 2 * Math.PI);
      pen.fill();
    }
  }

  canvas.describe = (at) => {
    const nearest = series.map(({ points }) => points.reduce((a, b) => (Math.abs(x(b[0]) - at) < Math.abs(x(a[0]) - at) ? b : a)));
    const step = nearest[0][0];
    return [`step ${count(step)}`, ...nearest.map(([own, value], i) => `${series[i].name} ${format(value)}${own === step ? "" : ` at step ${count(own)}`}`)];
  };
}
