// The browser's storage, as JSON. It may be full, or forbidden altogether, and the page must work all the same.
function area(name) {
  const attempt = (action, otherwise) => {
    try {
      return action(window[name]);
    } catch {
      return otherwise;
    }
  };
  return {
    keys: () => attempt(Object.keys, []),
    read: (key) => attempt((storage) => JSON.parse(storage.getItem(key)), null),
    write: (key, value) => attempt((storage) => (storage.setItem(key, JSON.stringify(value)), true), false),
    remove: (key) => attempt((storage) => storage.removeItem(key)),
  };
}

export const lasting = area("localStorage");
export const perTab = area("sessionStorage");
