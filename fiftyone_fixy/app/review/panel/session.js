// The state of one dataset's review. It lives outside React, so the grid's and the modal's panels share it.
import { Draft } from "./draft.js";
import { Pictures } from "./pictures.js";
import { address, ask } from "./server.js";
import { describe, saidBy } from "./shared.js";

export const PAGE_SIZE = 25;
const REVIEWED_ROWS_KEPT = 4; // stay in sight after their verdict, although the filter now excludes them
const PREFETCHED = 2;
const ANY = { kind: null, label: null, scene: null, min_score: 0, verdict: "unreviewed" };

const UNREVIEWED = { verdict: "unreviewed", said: [], seen: [], fixed: false, applied: false };
const AUDITOR = "fixy-auditor";

const sessions = new Map();
export function sessionOf(dataset) {
  if (!sessions.has(dataset)) sessions.set(dataset, new Session(dataset));
  return sessions.get(dataset);
}

window.addEventListener("beforeunload", (event) => {
  if ([...sessions.values()].some((session) => session.state.saving)) event.preventDefault();
});

class Session {
  state = {
    keys: null, // the dataset's runs; null until the first reply
    key: null,
    inSight: null, // {key, slice} of the run whose suspects the grid and the viewer pick out
    pulse: null, // changes with the run, its verdicts and fixes, and each redelivery
    filters: ANY,
    learn: true,
    order: "priority",
    offset: 0,
    rows: [],
    more: false,
    currentId: null,
    tally: null,
    summary: null,
    history: [], // this window's verdicts and adjustments, for undo
    saving: 0,
    loading: false,
    problem: null, // {text}, with the `row` that it is about and whether that is `unsaved`, or `loading`
    auditor: localStorage.getItem(AUDITOR) ?? "",
  };
  #listeners = new Set();
  #writes = Promise.resolve();
  #loads = 0; // tells a reply that a later request has overtaken it
  #stamp = null; // changes with the run
  #made = new Map(); // by finding, the ids under which this window's adjustments are stored
  #polling = false;

  constructor(dataset) {
    this.dataset = dataset;
    this.draft = new Draft((row, params) => this.#adjust(row, params), () => this.set({}));
    this.#forgetPictures();
  }

  subscribe = (listener) => {
    this.#listeners.add(listener);
    return () => this.#listeners.delete(listener);
  };

  ask = (action, params, context) => ask(this.dataset, action, { key: this.state.key, auditor: this.state.auditor, ...params }, context);

  saved = () => {
    this.draft.send();
    return this.#writes;
  };

  seenOf = (row) => [...row.seen, ...(this.#made.get(row.id) ?? [])];

  fail = (error) => this.set({ problem: { text: error.message } });

  signAs(auditor) {
    localStorage.setItem(AUDITOR, auditor);
    this.set({ auditor });
  }

  get current() {
    return this.state.rows.find((row) => row.id === this.state.currentId);
  }

  set(changes) {
    this.state = { ...this.state, ...changes };
    this.#listeners.forEach((listener) => listener());
  }

  // Choosing what the queue shows

  async load(changes = {}, select = (rows) => rows[0], staying = false) {
    const load = ++this.#loads;
    this.set({ ...changes, loading: true });
    try {
      await this.saved();
      const page = await this.ask("page", this.#query());
      if (load !== this.#loads) return;
      const { keys, key, rows = [], more, tally } = page;
      // The finding on show stays, whatever has happened to the queue: the auditor's next key is meant for it.
      const { current } = this;
      if (staying && current && key === this.state.key && !rows.some(({ id }) => id === current.id)) {
        const now = page.judged.find(({ id }) => id === current.id) ?? (page.stamp === this.#stamp && { ...current, ...UNREVIEWED });
        if (now) rows.unshift({ ...now, guest: true });
      }
      if (page.stamp !== this.#stamp || tally?.fixed !== this.state.tally?.fixed) this.#forgetPictures();
      if (key !== this.state.key) this.set(this.#afresh(key)); // the run has gone, or none was chosen
      this.set({ pulse: page.pulse, keys, rows, more, tally, loading: false, problem: this.#lasting(), currentId: select(rows)?.id ?? null });
      await this.#prefetch();
      if (key && page.stamp !== this.#stamp) {
        const summary = await this.ask("summary"); // it counts every finding, so it comes last
        if (key !== this.state.key) return;
        this.#stamp = page.stamp;
        this.set({ summary });
      }
    } catch (error) {
      const { keys = this.state.keys ?? [], key = this.state.key } = error;
      const problem = { text: error.message, loading: true };
      if (load === this.#loads) this.set({ keys, key, rows: [], more: false, tally: null, loading: false, problem });
    }
  }

  reload = () => this.load({}, (rows) => rows.find((row) => row.id === this.state.currentId) ?? rows[0], true);
  chooseRun = (key) => (key === this.state.key ? this.reload() : this.load({ ...this.#afresh(key), filters: ANY, offset: 0 }));
  filter = (changes) => this.load({ filters: { ...this.state.filters, ...changes }, offset: 0 });
  filterOnly = (changes) => this.filter({ ...ANY, verdict: null, ...changes });
  nextPage = () => this.load({ offset: this.state.offset + this.state.rows.filter(this.#passes).length });
  previousPage = (select) => this.load({ offset: Math.max(this.state.offset - PAGE_SIZE, 0) }, select);

  select(row) {
    const { rows } = this.state;
    const listed = rows.some(({ id }) => id === row.id);
    this.set({ currentId: row.id, rows: listed ? rows : [{ ...row, guest: true }, ...rows], problem: this.#lasting() });
    this.#prefetch();
  }

  // Takes in what other windows have done, and tries again whatever a lost connection stopped.
  poll = async () => {
    const idle = () => !this.state.saving && !this.state.loading;
    if (this.#polling || !idle()) return;
    if (this.state.problem?.loading) return this.reload();
    this.#polling = true;
    const [load, pulse] = [this.#loads, this.state.pulse];
    const page = await this.ask("page", { ...this.#query(), since: pulse }).catch((error) => error.keys && error);
    this.#polling = false;
    if (!page || !idle() || load !== this.#loads || pulse !== this.state.pulse) return;
    if (page instanceof Error || page.key !== this.state.key) return this.reload();
    this.pictures.forgetFailures();
    if (page.rows) this.#merge(page);
    else if (page.keys.join() !== this.state.keys.join()) this.set({ keys: page.keys });
    this.#prefetch();
  };

  move(step) {
    const { rows, more, offset, loading } = this.state;
    const row = rows[rows.indexOf(this.current) + step];
    if (row) this.select(row);
    else if (loading) return;
    else if (step > 0 && more) this.nextPage();
    else if (step < 0 && offset > 0) this.previousPage((page) => page.at(-1));
  }

  // Verdicts. The panel moves on at once, and they are saved in the order given.

  // No verdict is given on what is not shown, but a finding that cannot be drawn can be set aside.
  canDecide(status) {
    const loaded = this.current && !this.state.loading && this.pictures.get(this.current);
    return Boolean(loaded) && (Boolean(loaded.picture) || (status === "skipped" && !loaded.failed));
  }

  // `remarks` are the verdict's note and corrected class.
  decide(status, remarks, stay = false) {
    const row = this.current;
    if (!this.canDecide(status)) return;
    this.draft.send();
    if (status === "skipped" && row.verdict !== "unreviewed") return this.move(1);
    const id = crypto.getRandomValues(new Uint32Array(3)).reduce((hex, n) => hex + n.toString(16).padStart(8, "0"), "");
    this.#put({ ...row, verdict: status, seen: [...row.seen, id] });
    const problem = this.state.problem?.row?.id === row.id ? null : this.#lasting();
    this.set({ history: [...this.state.history, { id, row, status }], currentId: (stay ? row : this.#following(row))?.id ?? null, problem });
    this.#prefetch();
    this.#save("decide", row, { status, verdict: id, ...remarks }, () => {
      this.set({ history: this.state.history.filter((entry) => entry.id !== id) });
      this.#put(row); // but not selected: the auditor's next key is meant for the finding on show
    });
  }

  undo() {
    this.draft.send();
    const last = this.state.history.at(-1);
    if (!last) return;
    this.set({ history: this.state.history.slice(0, -1) });
    if (!last.id) {
      this.select(this.state.rows.find(({ id }) => id === last.row.id) ?? last.row);
      return this.unadjust(last.row, last.time);
    }
    this.#put(last.row);
    this.select(last.row);
    this.#save("undo", last.row, { verdict: last.id }, () => {
      this.set({ history: [...this.state.history, last] });
      this.#put({ ...last.row, verdict: last.status, seen: [...last.row.seen, last.id] });
    });
  }

  // Fixes. They take their turn among the verdicts.

  // Confirms the finding, if that is not yet done, and applies its fix alone. Or takes that fix back.
  changeLabels(revert, remarks) {
    const row = this.current;
    if (!revert && row.verdict !== "confirmed") this.decide("confirmed", remarks, true);
    this.draft.send();
    return this.#write(row, `The fix of the ${describe(row)} was not ${revert ? "reverted" : "applied"}.`, async () => {
      await this.ask("change_labels", { finding: address(row), revert });
      this.set({ history: this.state.history.filter((entry) => entry.row.id !== row.id) });
    });
  }

  unadjust(row, time, everything = false) {
    this.draft.send();
    if (everything) this.set({ history: this.state.history.filter((entry) => entry.id || entry.row.id !== row.id) });
    return this.#refit("undo_adjustment", row, { time_s: time, everything });
  }

  #adjust(row, params) {
    const step = { row, time: params.time_s, status: "adjusted" };
    if (!row.drawn) this.set({ history: [...this.state.history, step] }); // a spot check keeps its own
    return this.#refit("adjust", row, params).then((done) => done || this.set({ history: this.state.history.filter((entry) => entry !== step) }));
  }

  #refit(action, row, params) {
    const { key } = this.state;
    return this.#write(row, `The ${describe(row)} was not adjusted.`, async () => {
      const { picture, made, has_fix } = await this.ask(action, { ...params, key, finding: address(row) });
      this.#made.set(row.id, [...(this.#made.get(row.id) ?? []), ...made]);
      await this.pictures.replace(row, picture);
      this.set({ rows: this.state.rows.map((old) => (old.id === row.id ? { ...old, has_fix } : old)), problem: this.#lasting() });
      if (this.state.saving === 1) this.pictures.loadTrack(row);
    });
  }

  // Resolves to whether it worked.
  #write(row, failure, work) {
    this.set({ saving: this.state.saving + 1 });
    const fail = (error) => this.set({ problem: { text: `${failure} ${error.message}`, row: row.drawn ? null : row, refused: true } });
    this.#writes = this.#writes.then(work).then(() => true, fail).finally(() => this.set({ saving: this.state.saving - 1 }));
    return this.#writes;
  }

  #save(action, row, params, rollBack) {
    const [load, key] = [this.#loads, this.state.key];
    this.set({ saving: this.state.saving + 1 });
    this.#writes = this.#writes.then(async () => {
      try {
        const last = () => this.state.saving === 1 && load === this.#loads;
        const seen = action === "decide" && { seen: this.seenOf(row) };
        const send = () => this.ask(action, { ...params, ...seen, key, finding: address(row), query: last() ? this.#query() : null });
        const reply = await send().catch(send); // safe, since the verdict keeps its id
        if (reply.page && last()) this.#merge(reply.page, reply.row);
        if (reply.row?.verdict === "disputed") {
          this.#put(reply.row);
          this.set({ problem: { text: `The ${describe(row)} is disputed: ${reply.row.said.map(saidBy).join("; ")}.`, row: reply.row } });
        }
      } catch (error) {
        rollBack();
        const text = `The ${action === "undo" ? "undo" : "verdict"} on the ${describe(row)} was not saved. ${error.message}`;
        this.set({ problem: { text, row, unsaved: true } });
      }
      this.set({ saving: this.state.saving - 1 });
    });
  }

  // Takes the fresh order, but leaves alone the rows down to the next one, whose picture has been fetched.
  #merge(page, saved) {
    if (page.stamp !== this.#stamp && this.state.summary) return void this.reload();
    if (page.tally.fixed !== this.state.tally?.fixed) this.#forgetPictures();
    this.set({ pulse: page.pulse });
    const fresh = new Map(page.rows.map((row) => [row.id, row]));
    const judged = new Map([...page.judged, ...(saved ? [saved] : [])].map((row) => [row.id, row]));
    const renewed = (row) => {
      const now = fresh.get(row.id) ?? judged.get(row.id) ?? { ...row, ...UNREVIEWED };
      // A key that is on its way must not overrule a verdict that arrived a moment ago. It makes a dispute.
      const unread = row === this.current && row.id !== saved?.id && row.verdict === "unreviewed";
      return { ...now, outcome: row.outcome, guest: row.guest && !fresh.has(row.id), seen: unread ? row.seen : now.seen };
    };
    this.set({ rows: this.state.rows.map(renewed) });
    const { rows, problem } = this.state;
    if (problem?.row && !problem.unsaved && !problem.refused && !page.tally.disputed) this.set({ problem: null });
    const position = this.current ? rows.indexOf(this.current) : rows.length;
    const kept = rows.slice(0, position + 1);
    if (fresh.has(rows[position + 1]?.id)) kept.push(rows[position + 1]);
    const faded = kept.slice(0, position).filter((row) => !this.#passes(row));
    const dropped = new Set(faded.slice(0, -REVIEWED_ROWS_KEPT));
    const head = kept.filter((row) => !dropped.has(row));
    const tail = page.rows.filter((row) => !head.some(({ id }) => id === row.id));
    const room = Math.max(PAGE_SIZE - head.filter(this.#passes).length, 0);
    this.set({ rows: [...head, ...tail.slice(0, room)], more: page.more || tail.length > room, tally: page.tally });
    if (this.current) this.#prefetch();
    else if (tail.length && room) this.select(tail[0]);
    else if (this.state.more) this.nextPage();
    else if (this.state.offset && this.state.filters.verdict === "unreviewed") this.load({ offset: 0 });
  }

  #following(row) {
    const { rows, filters } = this.state;
    const position = rows.findIndex(({ id }) => id === row.id);
    const earlier = filters.verdict ? rows.slice(0, position) : [];
    return [...rows.slice(position + 1), ...earlier].find(this.#passes);
  }

  #passes = (row) => !row.guest && [null, row.verdict, row.outcome, row.applied && "applied"].includes(this.state.filters.verdict);

  #put(row) {
    this.set({ rows: this.state.rows.map((old) => (old.id === row.id ? { ...row, outcome: old.outcome, guest: old.guest } : old)) });
  }

  #query() {
    const { filters, learn, order, offset, rows } = this.state;
    return { ...filters, learn, order, offset, limit: PAGE_SIZE, shown: rows.map(({ id }) => id) };
  }

  async #prefetch() {
    const { rows } = this.state;
    const position = rows.indexOf(this.current);
    if (position < 0) return;
    await this.pictures.load([this.current]);
    const [row, next] = [this.current, rows.slice(position + 1).filter(this.#passes).slice(0, PREFETCHED)];
    await this.pictures.load(next);
    this.#prefetchTracks([row, next[0]]);
  }

  // These cost the most, so they come last, and only while the auditor stays on the first.
  async #prefetchTracks(rows) {
    for (const row of rows) {
      if (row && this.state.currentId === rows[0]?.id) await this.pictures.loadTrack(row);
    }
  }

  #afresh(key) {
    this.#stamp = null;
    return { key, summary: null, history: [], rows: [], tally: null, problem: null };
  }

  // A lost verdict is shown until that finding has another. Other problems go when the auditor moves on.
  #lasting() {
    return this.state.problem?.unsaved ? this.state.problem : null;
  }

  #forgetPictures() {
    this.pictures = new Pictures(this.ask, () => this.set({}));
  }
}
