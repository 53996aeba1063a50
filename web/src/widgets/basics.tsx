import type { ComponentChildren } from "preact";
import { useId } from "preact/hooks";

export type Tone = "good" | "warn" | "bad" | "accent";

export const Badge = ({ tone, children }: { tone?: Tone; children: ComponentChildren }) => (
  <span class={`badge ${tone ?? ""}`}>{children}</span>
);

export const Status = ({ code }: { code: number }) => (
  <Badge tone={code >= 500 || !code ? "bad" : code >= 400 ? "warn" : "good"}>{code || "no reply"}</Badge>
);

export const Success = ({ is }: { is: boolean }) => (
  <Badge tone={is ? "good" : "bad"}>{is ? "Solved" : "Not solved"}</Badge>
);

export function Card(props: { title: string; aside?: ComponentChildren; children?: ComponentChildren }) {
  return (
    <section class="card" aria-label={props.title}>
      <header>
        <h2>{props.title}</h2>
        {props.aside}
      </header>
      {props.children}
    </section>
  );
}

/** A table that scrolls inside its card, also by keyboard. A heading that starts with `#` is over numbers. */
export function Table(props: {
  label: string;
  head: string[];
  isTall?: boolean;
  children: ComponentChildren;
}) {
  return (
    <div class={props.isTall ? "scroll tall" : "scroll"} tabIndex={0}>
      <table aria-label={props.label}>
        <thead>
          <tr>
            {props.head.map((name) => (
              <th scope="col" class={name.startsWith("#") ? "number" : undefined}>
                {name.replace(/^#/, "")}
              </th>
            ))}
          </tr>
        </thead>
        <tbody>{props.children}</tbody>
      </table>
    </div>
  );
}

interface ChoiceProps {
  label: string;
  /** Values, or pairs of a value and its text. */
  options: (string | [string, string])[];
  value: string;
  onChange: (value: string) => void;
}

const pairs = (options: ChoiceProps["options"]) =>
  options.map((option): [string, string] => (typeof option === "string" ? [option, option] : option));

/** Radio buttons in a row, which the arrow keys move through. */
export function Segments({ label, options, value, onChange }: ChoiceProps) {
  const name = useId();
  return (
    <div class="segments" role="radiogroup" aria-label={label}>
      {pairs(options).map(([option, text]) => (
        <label key={option}>
          <input type="radio" name={name} checked={option === value} onChange={() => onChange(option)} />
          {text}
        </label>
      ))}
    </div>
  );
}

export function Select({ label, options, value, onChange }: ChoiceProps) {
  const id = useId();
  return (
    <div class="field">
      <label for={id}>{label}</label>
      <select id={id} value={value} onChange={(event) => onChange(event.currentTarget.value)}>
        {pairs(options).map(([option, text]) => (
          <option value={option}>{text}</option>
        ))}
      </select>
    </div>
  );
}

export function Figure({ label, value, note }: { label: string; value: string; note?: string }) {
  return (
    <div class="figure">
      <dt>{label}</dt>
      <dd>{value}</dd>
      <dd class="hint">{note}</dd>
    </div>
  );
}
