// A button with `data-once` changes what lies under the pointer, so the second half of a double click must not count.

const [SLOWEST_MS, FURTHEST_PIXELS] = [1200, 12]; // of an unsteady hand
let first = null;

function onClick(event) {
  if (!event.detail) return; // the keyboard's
  const isNear = first && Math.hypot(event.clientX - first.clientX, event.clientY - first.clientY) < FURTHEST_PIXELS;
  if (isNear && event.timeStamp - first.timeStamp < SLOWEST_MS) {
    event.preventDefault();
    event.stopImmediatePropagation();
  } else {
    first = event.target.closest("[data-once]") && event;
  }
}

addEventListener("click", onClick, true);
addEventListener("input", () => (first = null));
