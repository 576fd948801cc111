// The body of a function that lists what is wrong with the page's layout and colours.

const MIN_CONTRAST = 4.5;
const PHONE_WIDTH = 600;
const MIN_TARGET = 40;
const MIN_SEARCH_WIDTH = 240;

const canvas = new OffscreenCanvas(1, 1).getContext("2d", { willReadFrequently: true });

/** WCAG's relative luminance of colours that are painted one over the other. */
function luminance(...colours) {
  for (const colour of colours) {
    canvas.fillStyle = colour;
    canvas.fillRect(0, 0, 1, 1);
  }
  const [red, green, blue] = [...canvas.getImageData(0, 0, 1, 1).data].map((byte) => {
    const value = byte / 255;
    return value <= 0.04045 ? value / 12.92 : ((value + 0.055) / 1.055) ** 2.4;
  });
  return 0.2126 * red + 0.7152 * green + 0.0722 * blue;
}

function contrast(element) {
  const backgrounds = [];
  for (let each = element; each; each = each.parentElement) {
    backgrounds.unshift(getComputedStyle(each).backgroundColor);
  }
  const behind = luminance(...backgrounds);
  const text = luminance(...backgrounds, getComputedStyle(element).color);
  return (Math.max(behind, text) + 0.05) / (Math.min(behind, text) + 0.05);
}

const faults = [];
const isPhone = innerWidth <= PHONE_WIDTH;
for (const element of document.querySelectorAll("html, body *")) {
  if (!element.checkVisibility()) continue;
  const report = (fault) => faults.push(`${fault}: ${element.outerHTML.slice(0, 120)}`);
  const { width, height } = element.getBoundingClientRect();
  const hasText = [...element.childNodes].some((node) => node instanceof Text && node.data.trim());
  if (hasText && contrast(element) < MIN_CONTRAST) report("too faint");
  if (element.matches("html, dialog, .card") && element.scrollWidth > element.clientWidth) {
    report("too wide");
  }
  const isTarget = element.matches("a, button, select, summary, input:not([type=checkbox])");
  if (isPhone && isTarget && Math.min(width, height) < MIN_TARGET - 0.5) report("too small");
  if (isPhone && element.matches("[type=search]") && width < MIN_SEARCH_WIDTH) report("too narrow");
}
return faults;
