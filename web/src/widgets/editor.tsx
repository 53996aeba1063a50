import { defaultKeymap, history, historyKeymap } from "@codemirror/commands";
import { javascriptLanguage } from "@codemirror/lang-javascript";
import { pythonLanguage } from "@codemirror/lang-python";
import { HighlightStyle, indentUnit, syntaxHighlighting } from "@codemirror/language";
import { unifiedMergeView } from "@codemirror/merge";
import { EditorState, type Extension } from "@codemirror/state";
import { EditorView, keymap, lineNumbers } from "@codemirror/view";
import { tags } from "@lezer/highlight";
import { useLayoutEffect, useRef } from "preact/hooks";

const highlighting = HighlightStyle.define([
  { tag: [tags.keyword, tags.meta], color: "var(--code-keyword)" },
  { tag: tags.string, color: "var(--code-string)" },
  { tag: [tags.number, tags.bool, tags.null], color: "var(--warn)" },
  { tag: tags.function(tags.definition(tags.variableName)), color: "var(--code-name)" },
  { tag: tags.comment, color: "var(--muted)", fontStyle: "italic" },
]);

const theme = EditorView.theme({
  "&": { maxHeight: "34rem", fontSize: "0.8125rem" },
  "&.cm-focused": { outline: "2px solid var(--accent)", outlineOffset: "-2px" },
  ".cm-scroller": { fontFamily: "var(--mono)", lineHeight: "1.6" },
  ".cm-line, .cm-deletedChunk": { paddingLeft: "0.75rem" },
  ".cm-content": { caretColor: "var(--ink)" },
  ".cm-gutters": { background: "var(--card)", color: "var(--muted)", border: "none", paddingLeft: "0.5rem" },
  "&.cm-merge-b .cm-changedLine": { background: "var(--good-soft)" },
  "&.cm-merge-b .cm-deletedChunk": { background: "var(--bad-soft)" },
  "&.cm-merge-b .cm-collapsedLines::before, &.cm-merge-b .cm-collapsedLines::after": { content: "none" },
  "&.cm-merge-b .cm-collapsedLines": { background: "var(--well)", color: "var(--muted)" },
});

function language(path: string): Extension {
  if (path.endsWith(".py")) return [pythonLanguage, indentUnit.of("    ")];
  return /\.(js|json)$/.test(path) ? javascriptLanguage : [];
}

interface Props {
  path: string;
  text: string;
  /** Shows `text` as a diff from this. */
  original?: string;
  /** Without it, the text is read-only. */
  onChange?: (text: string) => void;
}

export function Editor({ path, text, original, onChange }: Props) {
  const host = useRef<HTMLDivElement>(null);
  const view = useRef<EditorView>(null);
  const notify = useRef(onChange);
  notify.current = onChange;
  useLayoutEffect(() => {
    // In a shadow root CodeMirror adopts its styles, where elsewhere the page's policy would block them.
    const root = host.current!.shadowRoot ?? host.current!.attachShadow({ mode: "open" });
    const diff = { mergeControls: false, highlightChanges: false, collapseUnchanged: { margin: 4 } };
    const extensions = [
      lineNumbers(),
      history(),
      // Tab is left to the browser, so that the keyboard is never trapped here.
      keymap.of([...defaultKeymap, ...historyKeymap]),
      language(path),
      syntaxHighlighting(highlighting),
      theme,
      EditorState.readOnly.of(!onChange),
      EditorView.contentAttributes.of({ "aria-label": path }),
      EditorView.updateListener.of((update) => update.docChanged && notify.current?.(`${update.state.doc}`)),
      original === undefined ? [] : [unifiedMergeView({ original, ...diff }), EditorView.lineWrapping],
    ];
    view.current = new EditorView({ doc: text, extensions, parent: root, root });
    return () => view.current?.destroy();
  }, [path, original, !onChange]);
  useLayoutEffect(() => {
    const shown = view.current!.state.doc;
    if (`${shown}` !== text) view.current!.dispatch({ changes: { from: 0, to: shown.length, insert: text } });
  }, [text]);
  return <div class="editor" ref={host} />;
}
