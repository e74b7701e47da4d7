
// A drawing gives its canvas describe(x, y), which returns the lines for a spot, and stops: the
// places across and down that the arrow keys go through.
function showTip(canvas, x, y) {
  const tip = byId("tip"), lines = canvas.describe?.(x, y);
  tip.hidden = !lines;
  if (!lines) return;
  const frame = canvas.getBoundingClientRect();
  setText(tip, lines.filter(Boolean).join("\n"));
  tip.style.left = "0";
  tip.style.left = `${clamp(frame.left + x + 14, 4, document.documentElement.clientWidth - tip.offsetWidth - 4)}px`;
  tip.style.top = `${Math.max(4, frame.top + y - tip.offsetHeight - 10)}px`;
}

const keyMoves = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1], Home: [-Infinity, 0], End: [Infinity, 0] };

function moveTip(canvas, [right, down]) {
  if (!canvas.describe) return;
  const { across, down: rows } = canvas.stops, [column, row] = canvas.cursor ?? [across.length - 1, 0];
  canvas.cursor = [clamp(column + right, 0, across.length - 1), clamp(row + down, 0, rows.length - 1)];
  showTip(canvas, across[canvas.cursor[0]], rows[canvas.cursor[1]]);
}

function addTips() {
  const hide = () => (byId("tip").hidden = true);
  const focused = () => document.querySelector("canvas:focus-visible");
  for (const type of ["pointermove", "pointerdown"]) addEventListener(type, (event) => showTip(event.target, event.offsetX, event.offsetY));
  addEventListener("scroll", () => (focused() ? moveTip(focused(), [0, 0]) : hide()));
  addEventListener("focusin", () => focused() && moveTip(focused(), [0, 0]));
  addEventListener("focusout", hide);
  addEventListener("keydown", (event) => {
    if (event.key === "Escape") hide();
    if (!event.target.describe || !keyMoves[event.key]) return;
    event.preventDefault();
    moveTip(event.target, keyMoves[event.key]);
  });
}
