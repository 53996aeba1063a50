import { useId } from "preact/hooks";
import type { Schema } from "../types";
import { choicesOf, kindOf, splitList, type Draft, type Drafts } from "./draft";

/** Values to offer for an argument, by its name. They come from what the episode has shown. */
export type Hints = Record<string, string[]>;

/** A schema does not say which strings run to several lines. */
const LONG_TEXT = /^(content|diff|old|new)(_|$)|summary|_plan$/;

interface Props<Value> {
  schema: Schema;
  hints: Hints;
  value: Value;
  onChange: (value: Value) => void;
}

function Rows({ name, schema, hints, value, onChange }: Props<Drafts[]> & { name: string }) {
  return (
    <fieldset class="rows">
      <legend>{name}</legend>
      {value.map((row, at) => (
        <fieldset class="row" aria-label={`${name} ${at + 1}`}>
          <Inputs
            schema={schema.items!}
            hints={hints}
            value={row}
            onChange={(row) => onChange(value.with(at, row))}
          />
          <button type="button" class="quiet" onClick={() => onChange(value.toSpliced(at, 1))}>
            Remove
          </button>
        </fieldset>
      ))}
      <button type="button" onClick={() => onChange([...value, {}])}>
        Add to {name}
      </button>
      <small class="hint">{schema.description}</small>
    </fieldset>
  );
}

function Toggles({
  offered,
  value,
  onChange,
}: { offered: string[] } & Pick<Props<string>, "value" | "onChange">) {
  const items = splitList(value);
  const toggle = (item: string) =>
    onChange((items.includes(item) ? items.filter((other) => other !== item) : [...items, item]).join(", "));
  // The input above takes the same values by keyboard, so these stay out of the tab order.
  return (
    <div class="toggles">
      {offered.map((item) => (
        <button type="button" tabIndex={-1} aria-pressed={items.includes(item)} onClick={() => toggle(item)}>
          {item}
        </button>
      ))}
    </div>
  );
}

function Input({
  name,
  isRequired,
  schema,
  hints,
  value,
  onChange,
}: Props<string> & { name: string; isRequired: boolean }) {
  const id = useId();
  const kind = kindOf(schema);
  const offered = choicesOf(schema.items ?? schema)?.map(String) ?? hints[name] ?? [];
  const shared = {
    id,
    value,
    "aria-describedby": `${id}-hint`,
    onInput: (event: Event) => onChange((event.target as HTMLInputElement).value),
  };
  const typed = {
    ...shared,
    spellcheck: false,
    autocomplete: "off",
    placeholder: schema.default?.toString(),
  };
  const control = () => {
    if (kind === "choice") {
      return (
        <select {...shared} required={isRequired}>
          <option value="">{schema.default === undefined ? "" : `default: ${schema.default}`}</option>
          {offered.map((choice) => (
            <option>{choice}</option>
          ))}
        </select>
      );
    }
    if (kind === "number") {
      const step = schema.type === "integer" ? 1 : "any";
      return (
        <input
          {...typed}
          type="number"
          required={isRequired}
          step={step}
          min={schema.minimum}
          max={schema.maximum}
        />
      );
    }
    if (kind === "list") return <input {...typed} placeholder="separated by commas" />;
    if (kind === "json") return <textarea {...typed} rows={2} placeholder="JSON" />;
    return LONG_TEXT.test(name) ? <textarea {...typed} rows={3} /> : <input {...typed} list={`${id}-list`} />;
  };
  return (
    <div class="field">
      <label for={id} class={isRequired ? "required" : undefined}>
        {name}
      </label>
      {control()}
      {kind === "list" && offered.length > 0 && (
        <Toggles offered={offered} value={value} onChange={onChange} />
      )}
      {kind === "text" && (
        <datalist id={`${id}-list`}>
          {offered.map((item) => (
            <option value={item} />
          ))}
        </datalist>
      )}
      <small class="hint" id={`${id}-hint`}>
        {schema.description}
      </small>
    </div>
  );
}

/** An input for each property of an object's schema. */
export function Inputs({ schema, hints, value, onChange }: Props<Drafts>) {
  const input = ([name, field]: [string, Schema]) => {
    const shared = {
      name,
      hints,
      schema: field,
      onChange: (draft: Draft) => onChange({ ...value, [name]: draft }),
    };
    return kindOf(field) === "rows" ? (
      <Rows key={name} {...shared} value={(value[name] ?? []) as Drafts[]} />
    ) : (
      <Input
        key={name}
        {...shared}
        value={(value[name] ?? "") as string}
        isRequired={!!schema.required?.includes(name)}
      />
    );
  };
  return <>{Object.entries(schema.properties ?? {}).map(input)}</>;
}
