// The editor's looks. The colours are the page's custom properties, which reach into the shadow root.

import { HighlightStyle, syntaxHighlighting } from "@codemirror/language";
import type { Extension } from "@codemirror/state";
import { EditorView } from "@codemirror/view";
import { tags } from "@lezer/highlight";

const wavy = (colour: string): Record<string, string> => ({
  backgroundImage: "none",
  textDecoration: `underline wavy var(${colour})`,
  textDecorationSkipInk: "none",
  textUnderlineOffset: "0.2em",
});

export const theme: Extension = [
  EditorView.theme({
    "&": { height: "100%", color: "var(--ink)", fontSize: "0.8125rem" },
    "&.cm-focused": { outline: "none" },
    ".cm-scroller": { fontFamily: "var(--mono)", lineHeight: "1.6", fontVariantLigatures: "none" },
    ".cm-content": { caretColor: "var(--ink)", padding: "0.5rem 0" },
    ".cm-gutters": { backgroundColor: "transparent", color: "var(--faint)", border: "none", paddingLeft: "0.25rem" },
    "&.cm-focused .cm-matchingBracket": { backgroundColor: "var(--line)" },
    ".cm-active-source": { backgroundColor: "var(--accent-wash)" },
    ".cm-cause": { backgroundColor: "var(--masked-wash)", outline: "1.5px solid var(--masked)", borderRadius: "2px" },
    ".cm-lintRange-error": wavy("--masked"),
    ".cm-lintRange-warning": wavy("--steered"),
    ".cm-lintRange-info": wavy("--accent"),
    ".cm-tooltip": {
      backgroundColor: "var(--card)",
      border: "1px solid var(--line)",
      borderRadius: "0.375rem",
      fontFamily: "var(--sans)",
      maxWidth: "24rem",
    },
  }),
  syntaxHighlighting(
    HighlightStyle.define([
      { tag: tags.propertyName, color: "var(--syntax-key)" },
      { tag: tags.string, color: "var(--syntax-string)" },
      { tag: tags.number, color: "var(--syntax-number)" },
      { tag: tags.keyword, color: "var(--syntax-keyword)" },
      { tag: tags.comment, color: "var(--faint)" },
    ]),
  ),
];
