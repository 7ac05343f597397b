// Requests. Addresses are relative, so each carries the token that the page's own address has.

const KEPT_PICTURES = 24;
const pictures = new Map();

async function ask(address, options) {
  const response = await fetch(address, options).catch(() => {
    throw new Error("The server doesn't answer. Is `faraday tasks review` still running, and the tunnel open?");
  });
  if (!response.ok) throw new Error(await response.text());
  return response;
}

export const listing = async () => (await ask("tasks")).json();

export const contentHash = async () => (await (await ask("hash")).json()).hash;

export async function decide(task, decision) {
  const body = JSON.stringify({ version: task.version, ...decision });
  const headers = { "Content-Type": "application/json" };
  return (await ask(`tasks/${task.id}`, { method: "POST", headers, body })).json();
}

// Resolves to the image and, for a page, its size in points.
export function picture(task, name) {
  const key = `${task.id}/${name}/${task.version}`;
  const loading = pictures.get(key) ?? load(task, name);
  pictures.delete(key);
  pictures.set(key, loading);
  loading.catch(() => pictures.delete(key));
  if (pictures.size > KEPT_PICTURES) pictures.delete(pictures.keys().next().value);
  return loading;
}

async function load(task, name) {
  const response = await ask(`tasks/${task.id}/${name}.png`);
  const image = Object.assign(new Image(), { alt: `${task.label}, ${name}` });
  image.src = URL.createObjectURL(await response.blob());
  await image.decode().finally(() => URL.revokeObjectURL(image.src));
  return { image, size: response.headers.get("Page-Points")?.split(" ").map(Number) };
}
