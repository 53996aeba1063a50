import { useLayoutEffect, useState } from "preact/hooks";
import type { Act } from "../../episode/game";
import { Editor } from "../../widgets/editor";
import type { File, Project } from "./project";

export function Files({ project, act }: { project: Project; act?: Act }) {
  const { files, paths, readOnly, latestPath, tools } = project;
  const [path = "", setPath] = useState(latestPath);
  const [drafts, setDrafts] = useState<Record<string, string | undefined>>({});
  useLayoutEffect(() => setPath(latestPath), [latestPath]);
  const setDraft = (text?: string) => setDrafts((drafts) => ({ ...drafts, [path]: text }));
  const isUnsaved = (path: string) => drafts[path] !== undefined && drafts[path] !== files.get(path)?.content;
  const read = tools.includes("read_file") ? act : undefined;
  const choose = (chosen: string) => {
    setPath(chosen);
    if (!files.has(chosen)) read?.("read_file", { path: chosen });
  };

  const file = files.get(path);
  const mayEdit = act && file && !readOnly.includes(path);
  const text = (mayEdit ? drafts[path] : undefined) ?? file?.content;
  const edit = (changed: string) => setDraft(changed === file?.content ? undefined : changed);
  const save = async () => {
    if (!isUnsaved(path) || !(await act?.("patch_file", { path, content: text }))) return;
    // Whatever was typed while the step was under way is still a draft.
    setDrafts((drafts) => (drafts[path] === text ? { ...drafts, [path]: undefined } : drafts));
  };
  const unsaved = paths.filter(isUnsaved);
  const mayLoseEdits = !!act && unsaved.length > 0;
  useLayoutEffect(() => {
    const warn = (event: Event) => event.preventDefault();
    if (mayLoseEdits) addEventListener("beforeunload", warn);
    return () => removeEventListener("beforeunload", warn);
  }, [mayLoseEdits]);
  return (
    <>
      <div class="files">
        <nav aria-label="Files">
          {paths.map((each) => (
            <button
              class={files.has(each) ? "read" : undefined}
              aria-current={each === path}
              disabled={!read && !files.has(each)}
              onClick={() => choose(each)}
            >
              {each}
              {isUnsaved(each) && " •"}
            </button>
          ))}
        </nav>
        {text === undefined ? (
          <p class="empty">{read ? "Choose a file. Reading one takes a step." : "No file has been read."}</p>
        ) : (
          <Editor path={path} text={text} onChange={mayEdit ? edit : undefined} />
        )}
      </div>
      {act && (
        <div class="actions">
          <button class="primary" aria-disabled={!isUnsaved(path)} onClick={save}>
            Save the file
          </button>
          <button aria-disabled={!isUnsaved(path)} onClick={() => setDraft(undefined)}>
            Discard edits
          </button>
          {tools.includes("run_visible_tests") && (
            <button onClick={() => act("run_visible_tests", {})}>Run the tests</button>
          )}
          <button aria-disabled={unsaved.length > 0} onClick={() => unsaved.length || act("submit_fix", {})}>
            Submit the fix
          </button>
          <span class="hint" role="status">
            {unsaved.length > 0
              ? `Not saved: ${unsaved.join(", ")}`
              : file && !mayEdit && "This file is read-only."}
          </span>
        </div>
      )}
    </>
  );
}

export function Changes({ files }: { files: File[] }) {
  if (files.length === 0) return <p class="empty">No file has been changed.</p>;
  return (
    <>
      {files.map(({ path, content, original }) => (
        <section class="change" key={path} aria-label={`Changes to ${path}`}>
          <h3>
            <code>{path}</code>{" "}
            {original === undefined && (
              <span class="hint">shown whole, since it was written without being read</span>
            )}
          </h3>
          <Editor key={content} path={path} text={content} original={original} />
        </section>
      ))}
    </>
  );
}
