import type { ComponentChildren } from "preact";
import { ApiError, type Loading } from "../api";
import { setOperatorToken } from "../token";

/** Asks for the operator's token. Setting it reloads the current view. */
function TokenPrompt({ error }: { error: Error }) {
  const submit = (event: SubmitEvent) => {
    event.preventDefault();
    setOperatorToken(String(new FormData(event.target as HTMLFormElement).get("token")));
  };
  return (
    <form class="notice warn" onSubmit={submit}>
      <div role="alert">
        <p>
          <strong>This needs the operator's token.</strong> Open the address that <code>appsec-gym</code>{" "}
          printed when this server started, or enter the server's <code>APPSEC_GYM_TOKEN</code>.
        </p>
        <details>
          <summary>The server's response</summary>
          <p class="hint">{error.message}</p>
        </details>
      </div>
      <input
        name="token"
        type="password"
        autocomplete="off"
        aria-label="Operator's token"
        placeholder="Operator's token"
      />
      <button>Try again</button>
    </form>
  );
}

/** A failed request. If it needs the operator's token, this asks for it. */
export function Failure({ error, retry }: { error: Error; retry?: () => void }) {
  if (error instanceof ApiError && error.status === 401) return <TokenPrompt error={error} />;
  const submit = (event: SubmitEvent) => {
    event.preventDefault();
    retry?.();
  };
  return (
    <form class="notice bad" onSubmit={submit}>
      <p role="alert">{error.message}</p>
      {retry && <button>Try again</button>}
    </form>
  );
}

export function Loaded<T>({
  from,
  children,
}: {
  from: Loading<T>;
  children: (value: T) => ComponentChildren;
}) {
  if (from.error) return <Failure error={from.error} retry={from.retry} />;
  if (from.value !== undefined) return <>{children(from.value)}</>;
  return (
    <p class="empty loading" role="status">
      Loading…
    </p>
  );
}
