// The page's state in the URL, as in `#/conversations?who=ann`. `#12` stands for message 12's why.

export function current() {
  const message = /^#(\d+)$/.exec(location.hash);
  if (message) return { page: "", parameters: {}, why: message[1] };
  const [, page, query] = /^#?\/?([^?]*)\??(.*)$/s.exec(location.hash);
  const { why, ...parameters } = Object.fromEntries(new URLSearchParams(query));
  return { page, parameters, why };
}

/** The address of a page. Parameters that are empty are left out. */
export function href(page, parameters = {}) {
  const filled = Object.entries(parameters).filter(([, value]) => value);
  return filled.length ? `#/${page}?${new URLSearchParams(filled)}` : `#/${page}`;
}

/** The address of the current page, with some parameters changed. */
export function hrefWith(changes) {
  const { page, parameters } = current();
  return href(page, { ...parameters, ...changes });
}

/** Opens or closes a message's why. That is no new page, so it adds nothing to the history. */
export function setWhy(id) {
  history.replaceState(null, "", hrefWith({ why: id }));
}
