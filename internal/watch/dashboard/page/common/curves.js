
// A curve's points have a step, and the seconds and samples of training behind it. Any of the three can be its axis.
const axes = {
  seconds: { name: "time", label: "training time", format: (s) => (s ? duration(s).replace(/(\.0)? 0 (s|min|h)$|\.0(?= s)/, "") : "0"), ticks: timeTicks },
  step: { name: "steps", label: "steps", format: compact, ticks: (last, n) => ticks(0, last, Math.min(last, n)) },
  samples: { name: "samples", label: "samples", format: compact, ticks: (last, n) => ticks(0, last, Math.min(last, n)) },
};
let axis = "seconds";

function addAxisControls(redraw) {
  for (const [key, { name }] of Object.entries(axes)) {
    const button = byId("axes").appendChild(element("button", name));
    button.ariaPressed = key === axis;
    button.onclick = () => {
      axis = key;
      for (const other of byId("axes").children) other.ariaPressed = other === button;
      redraw();
    };
  }
}

// ticks returns round numbers that span low to high in about n intervals.
function ticks(low, high, n) {
  const rough = (high - low > 1e-6 * Math.abs(high) ? high - low : Math.abs(high) || 1) / n;
  const power = 10 ** Math.floor(Math.log10(rough));
  const step = power * ([1, 2, 5].find((m) => m * power >= 0.85 * rough) ?? 10);
  const first = Math.floor(low / step);
  return Array.from({ length: Math.max(2, Math.ceil(high / step) - first + 1) }, (_, i) => (first + i) * step);
}

function timeTicks(last, n) {
  const unit = [86400, 3600, 60].find((seconds) => last >= 0.4 * n * seconds) ?? 1;
  return ticks(0, last / unit, unit > 1 ? Math.min(n, last / unit) : n).map((tick) => tick * unit);
}

// smooth averages each point with its neighbours, fewer towards the start, where a loss falls fast.
function smooth(points, reach) {
  return points.map((point, i) => {
    const r = Math.min(reach, i >> 2);
    const near = points.slice(i - r, i + r + 1);
    return { ...point, value: near.reduce((sum, p) => sum + p.value, 0) / near.length };
  });
}

// valued returns those of the points for which value gives a number, each with that as its value.
const valued = (points, value) => points.map((p) => ({ ...p, value: value(p) })).filter((p) => Number.isFinite(p.value));

// drawCurves plots series of valued points. A series with dots is drawn as it is, and any other
// with its running mean. Its mark, if it has one, is a point to ring as the best.
function drawCurves(canvas, { fromZero, format, empty = "No steps yet" }, series) {
  const s = surface(canvas), pen = s.pen;
  series = series.filter((line) => line.points.length);
  if (!series.length) return s.empty(empty);

  const all = series.flatMap((line) => line.points), values = all.map((p) => p.value);
  const levels = ticks(fromZero ? 0 : Math.min(...values), Math.max(...values), s.height / 45);
  const names = levels.map((level) => (Math.abs(level) >= 1e4 ? compact(level) : `${+level.toPrecision(6)}`));
  const left = 10 + Math.max(...names.map((name) => pen.measureText(name).width));
  const right = s.width - 10, top = 8, bottom = s.height - 22;
  const last = Math.max(...all.map((p) => p[axis])) || 1;
  const x = (at) => left + ((right - left) * at) / last;
  const y = (value) => bottom - ((bottom - top) * (value - levels[0])) / (levels.at(-1) - levels[0]);

  levels.forEach((level, i) => {
    s.box("line", left, Math.round(y(level)), right - left, 1);
    s.label(names[i], left - 8, y(level), "right");
  });
  for (const at of axes[axis].ticks(last, s.width / 90)) {
    const name = axes[axis].format(at);
    if (x(at) + pen.measureText(name).width / 2 <= s.width) s.label(name, x(at), s.height - 7, "center");
  }

  const stroke = (points, width, alpha) => {
    pen.beginPath();
    for (const p of points) pen.lineTo(x(p[axis]), y(p.value));
    pen.lineWidth = width;
    pen.globalAlpha = alpha;
    pen.stroke();
    pen.globalAlpha = 1;
  };
  const circle = (p, radius) => {
    pen.beginPath();
    pen.arc(x(p[axis]), y(p.value), radius, 0, 2 * Math.PI);
  };
  for (const { color, points, area, dots, mark } of series) {
    pen.strokeStyle = s.color(color);
    const trend = dots ? points : smooth(points, Math.floor((8 * points.length) / s.width));
    if (!dots) stroke(points, 1, 0.3);
    stroke(trend, 2, 1);
    if (area) {
      pen.lineTo(x(points.at(-1)[axis]), bottom);
      pen.lineTo(x(points[0][axis]), bottom);
      pen.fillStyle = pen.createLinearGradient(0, top, 0, bottom);
      pen.fillStyle.addColorStop(0, `${s.color(color)}38`);
      pen.fillStyle.addColorStop(1, `${s.color(color)}05`);
      pen.fill();
    }
    pen.fillStyle = s.color(color);
    for (const p of dots && points.length < s.width / 14 ? points : trend.slice(-1)) {
      circle(p, 3.2);
      pen.fill();
    }
    if (mark) {
      circle(mark, 7);
      pen.stroke();
      s.label("best", Math.min(x(mark[axis]), s.width - 14), y(mark.value) + (y(mark.value) < 30 ? 17 : -17), "center", color);
    }
  }

  const stops = series.find((line) => line.dots && line.points.length > 1)?.points ?? series[0].points;
  canvas.stops = { across: stops.map((p) => x(p[axis])), down: [s.height / 2] };
  canvas.describe = (at) => {
    const distance = (p) => Math.abs(x(p[axis]) - at);
    const nearest = series.map(({ points }) => points.reduce((a, b) => (distance(b) < distance(a) ? b : a)));
    const here = nearest.reduce((a, b) => (distance(b) < distance(a) ? b : a));
    const where = (p) => (p.step === here.step ? "" : ` at step ${count(p.step)}`);
    return [joined(`step ${count(here.step)}`, duration(here.seconds)),
      ...nearest.map((p, i) => `${series[i].name} ${format(p.value)}${where(p)}${p.step === series[i].mark?.step ? ", the best" : ""}`)];
  };
}

// heldOut returns a run's evaluations, from the one before training on.
const heldOut = (run) => [run.first_evaluation, ...run.evaluations].filter(Boolean);

// measures returns what a run's evaluations give beside the loss.
function measures(run) {
  const own = new Set(heldOut(run).flatMap((e) => Object.keys(e.metrics ?? {})));
  return [
    { name: "accuracy", value: (e) => 100 * e.accuracy, format: (x) => `${x.toFixed(1)}%` },
    { name: "RMSE", value: (e) => e.rmse, format: fourDigits },
    ...[...own].map((name) => ({ name, value: (e) => e.metrics?.[name], format: fourDigits })),
  ].filter(({ value }) => valued(heldOut(run), value).length);
}
