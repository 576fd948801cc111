// The form above a list. The URL is the only record of a search, and the form always shows that.

import { Failure } from "./api.js";
import { byId, el, fill, key } from "./dom.js";
import { current, href } from "./location.js";

export const textField = (name, label) => ({ name, label, type: "search" });
export const dayField = (name, label) => ({ name, label, type: "date" });
/** `options` has pairs of a value and its label. */
export const choiceField = (name, label, options) => ({ name, label, options });

export function profileField({ profiles }) {
  const options = [["", "All profiles"], ...profiles.map((name) => [name, name])];
  return profiles.length > 1 && choiceField("profile", "Profile", options);
}

export function showForm(fields, parameters) {
  const form = byId("search");
  const hasText = fields.some((field) => field.type === "search");
  form.hidden = fields.length === 0;
  fill(form, [fields.map(control), hasText && el("button.main", "Search")]);
  for (const { name } of fields) form.elements[name].value = parameters[name] ?? "";
}

function control({ name, label, type, options }) {
  const choices = options?.map(([value, text]) => el("option", { value }, text));
  const input = options
    ? el("select", { name }, choices)
    : el("input", { name, type, dir: "auto" });
  return el(`label.${type ?? "choice"}`, key(name), el("span", label), input);
}

/** The times that the fields `since` and `until` stand for. Both are days in the browser's zone. */
export function span({ since, until }) {
  const range = { since: midnight(since, 0), until: midnight(until, 1) };
  if (since && until && since > until) throw new Failure("The first day is after the last.");
  return range;
}

function midnight(day, daysLater) {
  if (!day) return null;
  const date = new Date(`${day}T00:00`);
  // A day such as 30 February would turn into one of March.
  if (date.getDate() !== Number(day.split("-")[2]))
    throw new Failure(`${day} is not a day such as 2027-01-31.`);
  date.setDate(date.getDate() + daysLater);
  return date.toISOString();
}

function search(event) {
  event.preventDefault();
  const values = [...new FormData(byId("search"))].map(([name, value]) => [name, value.trim()]);
  const address = href(current().page, Object.fromEntries(values));
  if (address === location.hash) dispatchEvent(new Event("changed"));
  location.hash = address;
}

byId("search").addEventListener("submit", search);
byId("search").addEventListener("change", (event) => {
  if (event.target.matches("select")) search(event);
});
