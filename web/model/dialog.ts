// The dialog in which a model is chosen. It is not part of the Rust page, so that the first load does without it.

import type { Listener } from "../host/model";
import * as runtime from "./runtime";
import type { Session, State } from "./session";
import { type Offer, megabytes, ofFile, ofHub, ofSite, refusal } from "./sources";

const TITLE = "A model in this page";

/** An element with properties and children. A string is always text. */
function make<Tag extends keyof HTMLElementTagNameMap>(
  tag: Tag,
  properties: Partial<HTMLElementTagNameMap[Tag]>,
  ...children: (Node | string)[]
): HTMLElementTagNameMap[Tag] {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
}

const button = (text: string, onclick: () => unknown, className = "button"): HTMLElement =>
  make("button", { type: "button", className, onclick }, text);
const paragraph = (className: string, text: string): HTMLElement => make("p", { className }, text);
const row = (...children: (Node | string)[]): HTMLElement => make("div", { className: "actions" }, ...children);

export class ModelDialog {
  private readonly element = make("dialog", { className: "models", ariaLabel: TITLE });
  private readonly status = make("div", { role: "status" });
  private readonly bar = make("progress", { ariaLabel: "Download" });
  private readonly arrived = make("span", { className: "faint figure", ariaHidden: "true" });
  private readonly dropped = make("div", { className: "tiles" });
  private readonly onSite = make("div", { className: "tiles" });
  private readonly onHub = make("div", { className: "tiles", role: "status" });
  private siteOffers: Offer[] = [];
  private shown: State = {};

  constructor(
    private readonly session: Session,
    private readonly listener: Listener,
  ) {
    const close = button("Close", () => this.element.close(), "button quiet");
    this.element.append(make("div", { className: "title" }, make("h2", {}, TITLE), close));
    document.body.append(this.element);
    if (!runtime.isBuilt) {
      const cause = "This page was built without Emscripten, so it cannot run a model.";
      this.element.append(paragraph("remark", `${cause} “railmask serve” runs one, with its own page.`));
      return;
    }
    const promise = "The model runs on this device, and your prompts never leave the page.";
    this.element.append(paragraph("faint", promise), this.status, this.dropped, this.onSite);
    this.element.append(this.hubForm(), this.onHub, this.filePicker());
    this.element.ondrop = (event) => {
      const file = event.dataTransfer?.files[0];
      if (!file) return;
      event.preventDefault();
      event.stopPropagation();
      this.show(file);
    };
    session.onChange = () => this.update();
    this.update();
  }

  show(dropped?: File): void {
    if (dropped) this.dropped.replaceChildren(this.tile(ofFile(dropped)));
    this.element.showModal();
    ofSite().then(
      (offers) => {
        this.siteOffers = offers;
        this.showSiteOffers();
      },
      () => this.onSite.replaceChildren(paragraph("remark bad", "This site's list of models could not be fetched.")),
    );
  }

  private showSiteOffers(): void {
    const { kept } = this.session.state;
    const others = this.siteOffers.filter(({ source, bytes }) => source !== kept?.source || bytes !== kept.file.size);
    this.onSite.replaceChildren(...others.map((offer) => this.tile(offer)));
  }

  private tile(offer: Offer): HTMLElement {
    const refused = refusal(offer);
    if (refused) return paragraph("remark", refused);
    const cost =
      offer.parts instanceof File
        ? `Run your file. That downloads the runtime, ${megabytes(runtime.bytes)}.`
        : `Download ${megabytes(offer.bytes + runtime.bytes)} and run it. The runtime is ${megabytes(runtime.bytes)} of that.`;
    const parts = [make("span", { className: "strong" }, offer.name), make("span", { className: "faint" }, cost)];
    return make("button", { type: "button", className: "tile", onclick: () => this.take(offer) }, ...parts);
  }

  private async take(offer: Offer): Promise<void> {
    const before = this.session.state.running;
    this.element.scrollTo(0, 0);
    await this.session.take(offer);
    const { running, failure } = this.session.state;
    if (failure && !this.element.open) this.listener.fail(failure);
    if (running && running !== before) this.element.close();
  }

  private hubForm(): HTMLElement {
    const name = make("input", { type: "text", placeholder: "owner/name", spellcheck: false, autocapitalize: "off" });
    let lookups = 0;
    const onsubmit = async (event: Event): Promise<void> => {
      event.preventDefault();
      const lookup = ++lookups;
      this.onHub.replaceChildren(paragraph("faint", "Asking the Hub…"));
      const found = await ofHub(name.value).then(
        (offers) => offers.map((offer) => this.tile(offer)),
        ({ message }: Error) => [paragraph("remark bad", message)],
      );
      if (lookup === lookups) this.onHub.replaceChildren(...found);
    };
    const label = make("span", { className: "name" }, "A GGUF model on the Hugging Face Hub");
    const field = make("label", { className: "field" }, label, name);
    return make("form", { className: "actions", onsubmit }, field, make("button", { className: "button" }, "Look up"));
  }

  private filePicker(): HTMLElement {
    const input = make("input", { type: "file", className: "unseen" });
    input.onchange = () => {
      const file = input.files?.[0];
      if (file) void this.take(ofFile(file));
      input.value = "";
    };
    const cost = `Or drop one here. Running it downloads the runtime, ${megabytes(runtime.bytes)}.`;
    return row(make("label", { className: "button" }, "Open a GGUF file", input), paragraph("hint", cost));
  }

  private update(): void {
    const { state } = this.session;
    const { coming } = state;
    if (coming?.arrived === undefined) this.bar.removeAttribute("value");
    else this.bar.value = coming.arrived / coming.bytes;
    this.arrived.textContent =
      coming?.arrived === undefined ? "" : `${megabytes(coming.arrived)} of ${megabytes(coming.bytes)}`;
    // If the buttons were drawn anew for each part of a download, they could not be pressed.
    const shape = (it: State): unknown[] => [it.running, it.kept, it.failure, it.coming?.name, phase(it)];
    const before = shape(this.shown);
    if (shape(state).some((part, at) => part !== before[at])) this.status.replaceChildren(...this.describe(state));
    if (state.kept !== this.shown.kept) this.showSiteOffers();
    this.shown = state;
  }

  private describe(state: State): HTMLElement[] {
    const { running, kept, coming, failure } = state;
    const parts = failure ? [paragraph("remark bad", failure)] : [];
    const remove = button("Remove it", () => this.session.remove());
    const sized = ({ name, file }: NonNullable<typeof kept>): string => `${name}, ${megabytes(file.size)},`;
    if (coming) {
      const cancel = button("Cancel", () => this.session.cancel());
      parts.push(paragraph("strong", `${phase(state)} ${coming.name}…`), row(this.bar, this.arrived, cancel));
    } else if (running) {
      const stays = running === kept ? " It is kept for your next visit, until you choose another." : "";
      parts.push(row(paragraph("", `${sized(running)} is running.${stays}`), remove));
    } else if (kept) {
      const start = button("Start it", () => this.session.startKept(), "button primary");
      parts.push(row(paragraph("", `${sized(kept)} is kept in this browser.`), start, remove));
    }
    return parts;
  }
}

const phase = ({ coming }: State): string => (coming?.arrived === undefined ? "Starting" : "Downloading");
