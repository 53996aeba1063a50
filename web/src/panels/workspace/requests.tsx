import { useId, useState } from "preact/hooks";
import type { Act } from "../../episode/game";
import { pretty } from "../../format";
import { Select, Status } from "../../widgets/basics";
import { METHODS, type Project, type Trace } from "./project";

function Composer({ project: { users, routes }, act }: { project: Project; act: Act }) {
  const id = useId();
  const [first] = users;
  const peer = users.find(({ tenant, role }) => tenant !== first?.tenant && role === first?.role);
  const [asked, setAsked] = useState({
    method: "GET",
    path: "",
    first_user_id: first?.user_id ?? "anonymous",
    second_user_id: peer?.user_id ?? "anonymous",
    body: "",
  });
  const bound = (name: keyof typeof asked) => ({
    value: asked[name],
    onChange: (value: string) => setAsked({ ...asked, [name]: value }),
  });
  const typed = (name: keyof typeof asked) => ({
    value: asked[name],
    spellcheck: false,
    onInput: (event: Event) => bound(name).onChange((event.target as HTMLInputElement).value),
  });
  const hasBody = asked.method !== "GET";
  const submit = (event: Event) => {
    event.preventDefault();
    const { body, ...bare } = asked;
    act("compare_identities", hasBody && body ? asked : bare);
  };
  const identities = [...users.map(({ user_id }) => user_id), "anonymous"];
  return (
    <form class="body composer" aria-label="Request" onSubmit={submit}>
      <Select label="Method" options={METHODS} {...bound("method")} />
      <div class="field wide">
        <label for={id}>Path</label>
        <input id={id} list={`${id}-routes`} required autocomplete="off" placeholder="/" {...typed("path")} />
        <datalist id={`${id}-routes`}>
          {routes
            .filter(({ method }) => method === asked.method)
            .map(({ path }) => (
              <option value={path.replace(/\{\w+\}/g, "1")} />
            ))}
        </datalist>
      </div>
      <Select label="First user" options={identities} {...bound("first_user_id")} />
      <Select label="Second user" options={identities} {...bound("second_user_id")} />
      {hasBody && (
        <label class="field whole">
          <span>JSON body</span>
          <textarea rows={2} {...typed("body")} />
        </label>
      )}
      <div class="controls whole">
        <button class="primary">Send as both</button>
        {routes.length === 0 && (
          <button type="button" onClick={() => act("list_routes", {})}>
            List the routes
          </button>
        )}
      </div>
    </form>
  );
}

/** Neighbouring traces of one request, two at most, go side by side. */
function sideBySide(traces: Trace[]) {
  const rows: Trace[][] = [];
  for (const trace of traces) {
    const [left, right] = rows.at(-1) ?? [];
    if (left?.method === trace.method && left.path === trace.path && !right) rows.at(-1)!.push(trace);
    else rows.push([trace]);
  }
  return rows;
}

export function Requests({ project, act }: { project: Project; act?: Act }) {
  const exchange = (traces: Trace[]) => (
    <section class="exchange">
      <h3>
        <code>
          {traces[0]!.method} {traces[0]!.path}
        </code>
      </h3>
      {traces.map(({ trace_id, user_id, status, body }) => (
        <div>
          <p class="badges">
            <Status code={status} />
            <code>{user_id ?? "anonymous"}</code>
            <span class="hint">{trace_id}</span>
          </p>
          <pre class="reply">{pretty(body)}</pre>
        </div>
      ))}
    </section>
  );
  return (
    <>
      {act && <Composer project={project} act={act} />}
      {!act && project.traces.length === 0 && <p class="empty">No request has been sent.</p>}
      <div class="scroll tall">{sideBySide(project.traces).map(exchange).reverse()}</div>
    </>
  );
}
