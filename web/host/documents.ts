// The user's documents, kept in the browser.
//
// Invariant: a stored version is written only by the page that made it, so no tab can overwrite another's work. The
// first edit of a document makes a version under a new key, which names the version that it replaces. That one is
// dropped unless it has changed since. So if two tabs edit one document, both results stay, and both are listed.
//
// The open document is also kept in the tab's own storage, which is written at once, even as the tab closes.

import { type Table, recall, transact } from "./store";

const VERSIONS = "railmask.document.v2/";
const PATHS = "railmask.paths.v2/";
const LAST_OPENED = "railmask.last.v2";
/** The one piece of work that format 1 kept, in the database and in each tab. */
const [DESK_V1, PATHS_V1] = ["railmask.desk.v1", "railmask.paths.v1"];
const MAX_REPLACED = 32;

/** One state of a document. Its paths, which are large and change at other times, have a key of their own. */
interface Version {
  /** The same for all versions of a document. */
  id: string;
  key: string;
  name: string;
  modified: number;
  /** How often it has been edited under this key. It is 0 for an example as it came, which is not stored. */
  edits: number;
  /** The `key` and `edits` of the versions that it goes on from. */
  replaces: [string, number][];
  desk: string;
}

interface Work {
  version: Version;
  paths: string;
}

/** The id, name, desk and paths of a document. */
type Opened = [string, string, string, string];

let current: Work | undefined;
/** Whether this page made the current version, and so may write it. */
let isOwn = false;
/** The inputs as they were last saved. It is `undefined` until the page has shown the document. */
let inputs: string | undefined;
let isKept = false;
let deleted: Work | undefined;

const newKey = (): string => crypto.getRandomValues(new Uint32Array(3)).join("-");

function newVersion(name: string, desk: string, edits = 1): Version {
  return { id: newKey(), key: newKey(), name, modified: Date.now(), edits, replaces: [], desk };
}

function successor(version: Version): Version {
  const replaces: Version["replaces"] = [[version.key, version.edits], ...version.replaces.slice(0, MAX_REPLACED)];
  return { ...version, key: newKey(), replaces };
}

const supersedes = (later: Version, { key, edits }: Version): boolean =>
  later.replaces.some(([replaced, known]) => replaced === key && known >= edits);

function put(table: Table, { version, paths }: Work): void {
  table.set(VERSIONS + version.key, version);
  table.set(PATHS + version.key, paths);
}

function erase(table: Table, key: string): void {
  for (const prefix of [VERSIONS, PATHS]) table.set(prefix + key, undefined);
}

/** The tab's own storage is small, and a browser may forbid it. Then the database alone has the work. */
function inTab(key: string, value?: string | null): string | undefined {
  try {
    const old = sessionStorage.getItem(key) ?? undefined;
    if (value !== undefined) sessionStorage.removeItem(key);
    if (value) sessionStorage.setItem(key, value);
    return old;
  } catch {
    return undefined;
  }
}

/** Makes documents of what format 1 kept. A tab's own copy may be newer than the database's. */
async function migrate(table: Table): Promise<void> {
  const [desk, paths] = (await Promise.all([table.get(DESK_V1), table.get(PATHS_V1)])) as (string | undefined)[];
  const [ownDesk = desk, ownPaths = paths] = [inTab(DESK_V1), inTab(PATHS_V1)];
  if (desk) put(table, { version: newVersion("My work", desk), paths: paths ?? "" });
  if (ownDesk && (ownDesk !== desk || ownPaths !== paths)) {
    put(table, {
      version: { ...newVersion("My work in this tab", ownDesk), modified: Date.now() + 1 },
      paths: ownPaths ?? "",
    });
  }
  for (const key of [DESK_V1, PATHS_V1]) table.set(key, undefined);
}

/** Every version that none has replaced, the newest first. */
function versions(): Promise<Version[]> {
  return transact(async (table) => {
    const all = (await table.under(VERSIONS)) as Version[];
    const replaced = all.filter((version) => all.some((other) => supersedes(other, version)));
    for (const { key } of replaced) erase(table, key);
    return all.filter((version) => !replaced.includes(version)).sort((a, b) => b.modified - a.modified);
  });
}

function load(key: string): Promise<Work> {
  return transact(async (table) => {
    const [version, paths] = await Promise.all([table.get(VERSIONS + key), table.get(PATHS + key)]);
    if (!version) throw new Error("another tab has changed or deleted it");
    return { version: version as Version, paths: paths as string };
  });
}

function adopt(work: Work): Opened {
  isOwn &&= work.version.key === current?.version.key;
  [current, inputs] = [work, undefined];
  return [work.version.id, work.version.name, work.version.desk, work.paths];
}

/** Writes the current document: to the tab always, and to the database if this page has edited it. */
async function write(withPaths: boolean): Promise<void> {
  if (!current || !isKept) return;
  const { version, paths } = current;
  inTab(VERSIONS, JSON.stringify(version));
  if (withPaths) inTab(PATHS, paths);
  const isStored = isOwn;
  await transact((table) => {
    if (version.edits > 0) table.set(LAST_OPENED, version.id);
    if (isStored) table.set(VERSIONS + version.key, version);
    // Another tab may have dropped this version as replaced, paths and all.
    if (isStored) table.set(PATHS + version.key, paths);
  });
}

function edit(work: Work, change: Partial<Version>): void {
  const base = isOwn ? work.version : successor(work.version);
  work.version = { ...base, ...change, edits: base.edits + 1, modified: Date.now() };
  isOwn = true;
}

/** The document that this tab had, or else the one that was last open in any. From now on documents are kept. */
export async function resume(): Promise<Opened | undefined> {
  isKept = true;
  await transact(migrate);
  for (const key of [DESK_V1, PATHS_V1]) inTab(key, null);
  const [all, kept] = [await versions(), inTab(VERSIONS)];
  const version = kept === undefined ? undefined : (JSON.parse(kept) as Version);
  const paths = version && (inTab(PATHS) ?? (await recall(PATHS + version.key)));
  if (!version || typeof paths !== "string") return openLatest(await recall(LAST_OPENED));
  const work = { version, paths };
  const opened = adopt(work);
  const covers = (other: Version): boolean =>
    supersedes(other, version) || (other.key === version.key && other.edits >= version.edits);
  // The database may have missed the last write before a reload.
  if (version.edits > 0 && !all.some(covers)) edit(work, {});
  return opened;
}

async function openLatest(id: unknown): Promise<Opened | undefined> {
  const all = await versions();
  const latest = all.find((version) => version.id === id) ?? all[0];
  return latest && open(latest.key);
}

/** The document that was open before a lesson, with what other tabs have done to it since. */
export async function comeBack(): Promise<Opened | undefined> {
  const before = current;
  const all = isKept ? await versions().catch(() => []) : [];
  const later = ({ id, modified }: Version): boolean =>
    !before || (modified > before.version.modified && (id === before.version.id || before.version.edits === 0));
  const latest = all.find(later);
  return latest ? open(latest.key) : before && adopt(before);
}

export async function open(key: string): Promise<Opened> {
  return adopt(await load(key));
}

/** Begins a document, and returns its id. Unless `isWork` is set, it is stored only once it has been edited. */
export function create(name: string, isWork: boolean): string {
  const [id] = adopt({ version: newVersion(name, "", Number(isWork)), paths: "" });
  isOwn = isWork;
  return id;
}

/** `desk` holds `newInputs`, and what is selected. `paths` is left out if they have not changed. */
export function save(desk: string, newInputs: string, paths?: string): Promise<void> {
  if (!current) return Promise.resolve();
  const isEdit = inputs !== undefined && (newInputs !== inputs || (paths ?? current.paths) !== current.paths);
  [inputs, current.paths, current.version] = [newInputs, paths ?? current.paths, { ...current.version, desk }];
  if (isEdit) edit(current, {});
  return write(paths !== undefined);
}

/** The JSON of a row for each document: its key, its name, when it was changed, and whether it is the open one. */
export async function list(): Promise<string> {
  const all = await versions();
  const unstored = current && !all.some(({ key }) => key === current?.version.key) ? [current.version] : [];
  const rows = [...unstored, ...all].map(({ id, key, name, modified, edits }, index, listed) => {
    const isFork = listed.findIndex((other) => other.id === id) < index;
    const when = edits > 0 ? new Date(modified).toLocaleString() : "not changed yet";
    return [key, name, isFork ? `${when}, from another tab` : when, key === current?.version.key];
  });
  return JSON.stringify(rows);
}

/** The open document's key changes with its first edit, so the empty key stands for it. */
const find = (key: string): Promise<Work> => (key || !current ? load(key) : Promise.resolve({ ...current }));

export async function rename(key: string, name: string): Promise<void> {
  if (!key && current) {
    edit(current, { name });
    return write(false);
  }
  // A name is no edit of the work, so this one field may be written by any tab.
  return transact(async (table) => {
    const version = (await table.get(VERSIONS + key)) as Version | undefined;
    if (version) table.set(VERSIONS + key, { ...version, name });
  });
}

export async function duplicate(key: string): Promise<void> {
  const { version, paths } = await find(key);
  return transact((table) => put(table, { version: newVersion(`${version.name} (copy)`, version.desk), paths }));
}

export async function remove(key: string): Promise<void> {
  const work = (deleted = await find(key));
  if (!key) current = undefined;
  await versions();
  return transact(async (table) => {
    const stored = (await table.get(VERSIONS + work.version.key)) as Version | undefined;
    // What another tab has written since is that tab's.
    if (stored?.edits === work.version.edits) erase(table, stored.key);
  });
}

/** Brings back the document that was deleted last, and opens it. */
export async function restore(): Promise<Opened | undefined> {
  if (!deleted) return undefined;
  const work = { ...deleted, version: newVersion(deleted.version.name, deleted.version.desk) };
  await transact((table) => put(table, work));
  return adopt(work);
}
