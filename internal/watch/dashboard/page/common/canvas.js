
// surface clears a canvas at the screen's resolution. Drawing is in CSS pixels.
function surface(canvas) {
  const width = canvas.clientWidth, height = canvas.clientHeight;
  canvas.width = Math.round(width * devicePixelRatio);
  canvas.height = Math.round(height * devicePixelRatio);
  const style = getComputedStyle(canvas);
  const pen = canvas.getContext("2d");
  pen.scale(devicePixelRatio, devicePixelRatio);
  pen.font = `11.5px ${style.fontFamily}`;
  pen.textBaseline = "middle";
  pen.lineJoin = pen.lineCap = "round";
  canvas.describe = null;

  const known = {};
  const color = (name) => (known[name] ??= style.getPropertyValue(`--${name}`).trim());
  return {
    pen, width, height, color,
    box(name, x, y, w, h) {
      pen.fillStyle = color(name);
      pen.fillRect(x, y, w, h);
    },
    label(text, x, y, align, name = "muted") {
      pen.fillStyle = color(name);
      pen.textAlign = align;
      pen.fillText(text, x, y);
    },
    // shorten cuts text down to room pixels.
    shorten(text, room) {
      const letters = [...text].slice(0, 80);
      while (letters.length && pen.measureText(text).width > room) {
        letters.pop();
        text = `${letters.join("")}…`;
      }
      return text;
    },
    empty(text) {
      this.label(text, width / 2, height / 2, "center");
    },
  };
}
