// A page's scripts are joined into one: the common ones and then its own, each in the order of their names.
// Whatever a run says reaches the page as text or as pixels, never as markup.
"use strict";

const byId = (id) => document.getElementById(id);

function element(tag, text = "") {
  const node = document.createElement(tag);
  node.textContent = text;
  return node;
}

const heading = (text, scope) => Object.assign(element("th", text), { scope });

// Leaving an unchanged node alone saves layout, and keeps a selection in it.
function setText(node, text) {
  if (node.textContent !== text) node.textContent = text;
}

function setTone(node, tone) {
  if (node.dataset.tone !== tone) node.dataset.tone = tone;
}

// showIfChanged gives a list a child for each item, unless it has those already.
function showIfChanged(list, items, render) {
  const now = JSON.stringify(items);
  if (list.items === now) return;
  list.items = now;
  list.replaceChildren(...items.flatMap(render));
}

const clamp = (x, low, high) => Math.min(Math.max(x, low), high);
const joined = (...parts) => parts.filter(Boolean).join(" · ");

const count = new Intl.NumberFormat("en", { maximumFractionDigits: 0 }).format;
const compact = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 }).format;
const threeDigits = new Intl.NumberFormat("en", { maximumSignificantDigits: 3 }).format;
const fourDigits = new Intl.NumberFormat("en", { maximumSignificantDigits: 4 }).format;
const rate = (x) => (x >= 100 ? count(x) : threeDigits(x));
const plural = (n, word) => `${count(n)} ${word}${n === 1 ? "" : "s"}`;
const lossText = (x) => (Math.abs(x) >= 0.01 && Math.abs(x) < 1000 ? x.toFixed(3) : x.toPrecision(3));

function scaled(x, base, units) {
  let i = 0;
  for (; x >= 999.5 && i < units.length - 1; i++) x /= base;
  return `${threeDigits(x)} ${units[i]}`;
}
const bytes = (x) => scaled(x, 1000, ["B", "kB", "MB", "GB", "TB", "PB"]);
const memory = (x) => scaled(x, 1024, ["B", "KiB", "MiB", "GiB", "TiB"]);
const bitRate = (bytesPerSecond) => scaled(8 * bytesPerSecond, 1000, ["bit/s", "kbit/s", "Mbit/s", "Gbit/s"]);

function duration(seconds) {
  if (seconds < 1) return `${threeDigits(seconds * 1000)} ms`;
  if (seconds < 10) return `${seconds.toFixed(1)} s`;
  const s = Math.round(seconds);
  const [minutes, hours, days] = [60, 3600, 86400].map((unit) => Math.floor(s / unit));
  if (days) return `${days} d ${hours % 24} h`;
  if (hours) return `${hours} h ${minutes % 60} min`;
  return minutes ? `${minutes} min ${s % 60} s` : `${s} s`;
}
