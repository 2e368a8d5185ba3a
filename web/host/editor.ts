// The constraint editor. It lives in a shadow root, where CodeMirror adopts its style sheets instead of writing a
// <style> element, which the content security policy would refuse.

import { history, historyKeymap, standardKeymap } from "@codemirror/commands";
import { bracketMatching } from "@codemirror/language";
import { type Diagnostic, setDiagnostics } from "@codemirror/lint";
import { Annotation, EditorState, type Extension, StateEffect, StateField } from "@codemirror/state";
import { Decoration, type DecorationSet, EditorView, keymap, lineNumbers } from "@codemirror/view";

import { type Kind, language } from "./languages";
import { theme } from "./theme";

/** A piece of the text, in UTF-16 units. */
interface Span {
  from: number;
  to: number;
}

/** Marks a change that the page made, so that it is not reported back as the user's. */
const fromPage = Annotation.define<boolean>();

/** Left to itself, Chromium carries the replaced text's colour over in an inline style, which the policy reports. */
const typeOverSelection = EditorView.domEventHandlers({
  beforeinput({ inputType, data }, view) {
    if (inputType !== "insertText" || data === null || view.state.selection.main.empty) return false;
    view.dispatch(view.state.replaceSelection(data), { userEvent: "input.type", scrollIntoView: true });
    return true;
  },
});

/** The page opens a dropped file, whatever it holds. The editor would paste it too. */
const leaveFiles = EditorView.domEventHandlers({ drop: ({ dataTransfer }) => Boolean(dataTransfer?.files.length) });

/** A set of marks that the page replaces as a whole. */
class Layer {
  readonly replace = StateEffect.define<DecorationSet>();
  readonly field = StateField.define<DecorationSet>({
    create: () => Decoration.none,
    update: (marks, change) =>
      change.effects.find((effect) => effect.is(this.replace))?.value ?? marks.map(change.changes),
    provide: (field) => EditorView.decorations.from(field),
  });

  constructor(private readonly className: string) {}

  set(spans: Span[]): StateEffect<DecorationSet> {
    const mark = Decoration.mark({ class: this.className });
    const ranges = spans.filter(({ from, to }) => from < to).map(({ from, to }) => mark.range(from, to));
    return this.replace.of(Decoration.set(ranges, true));
  }
}

export class Editor {
  private readonly view: EditorView;
  private readonly active = new Layer("cm-active-source");
  private readonly cause = new Layer("cm-cause");
  private readonly extensions: Extension;
  /** Each text that has been shown has a state of its own, and so a history of its own. */
  private readonly states = new Map<string, EditorState>();
  private shown = "";

  constructor(parent: HTMLElement, onEdit: (text: string) => void) {
    const root = parent.attachShadow({ mode: "open" });
    this.extensions = [
      lineNumbers(),
      history(),
      bracketMatching(),
      EditorView.lineWrapping,
      typeOverSelection,
      leaveFiles,
      keymap.of([...standardKeymap, ...historyKeymap]),
      this.active.field,
      this.cause.field,
      theme,
      EditorView.contentAttributes.of({ "aria-label": "Constraint", tabindex: "0" }),
      EditorView.updateListener.of(({ docChanged, transactions, state }) => {
        if (docChanged && !transactions.some((change) => change.annotation(fromPage))) onEdit(state.doc.toString());
      }),
    ];
    this.view = new EditorView({ root, parent: root, extensions: this.extensions });
  }

  /** Shows the text that has this name, in the language `kind`. */
  show(name: string, kind: Kind, text: string): void {
    if (name !== this.shown) {
      this.states.set(this.shown, this.view.state);
      const extensions = [this.extensions, language(kind)];
      this.view.setState(this.states.get(name) ?? EditorState.create({ doc: text, extensions }));
      this.shown = name;
    }
    const { doc } = this.view.state;
    if (text === doc.toString()) return;
    this.view.dispatch({ changes: { from: 0, to: doc.length, insert: text }, annotations: fromPage.of(true) });
  }

  /** Underlines errors, warnings and advice. This and the next two take their marks as JSON. */
  underline(diagnostics: string): void {
    this.view.dispatch(setDiagnostics(this.view.state, this.within<Diagnostic>(diagnostics)));
  }

  /** Tints the part of the source that applies at the selected step. */
  tint(spans: string): void {
    this.view.dispatch({ effects: this.active.set(this.within(spans)) });
  }

  /** Highlights the keyword that masks a token, and scrolls the editor (but not the page) to it. */
  highlight(spans: string): void {
    const inside = this.within(spans);
    this.view.dispatch({ effects: this.cause.set(inside) });
    if (!inside[0]) return;
    const { top, bottom } = this.view.lineBlockAt(inside[0].from);
    const scroller = this.view.scrollDOM;
    if (top < scroller.scrollTop || bottom > scroller.scrollTop + scroller.clientHeight) {
      scroller.scrollTop = top - scroller.clientHeight / 3;
    }
  }

  /** Puts the caret at an offset. */
  reveal(offset: number): void {
    this.view.dispatch({ selection: { anchor: Math.min(offset, this.view.state.doc.length) }, scrollIntoView: true });
    this.view.focus();
  }

  /** The engine answers a moment after an edit, by when the text may be shorter. */
  private within<T extends Span>(spans: string): T[] {
    const end = this.view.state.doc.length;
    return (JSON.parse(spans) as T[]).map((span) => ({
      ...span,
      from: Math.min(span.from, end),
      to: Math.min(span.to, end),
    }));
  }
}
