import type { ComponentChildren } from "preact";
import { range, words, type Format } from "../format";
import type { Groups, Interval, RunListing } from "../types";

export type Run = RunListing & { id: number };

export const runName = ({ folder }: RunListing) => folder.split("/").findLast(Boolean) ?? folder;

interface Props {
  value: number | null;
  interval: Interval | null;
  format: Format;
  /** On a scale from -1 to 1, where it matters which side of zero the interval lies on. */
  isDifference?: boolean;
}

/** A figure, with its 95% interval in words and on a scale. */
export function Estimate({ value, interval, format, isDifference }: Props) {
  const place = (at: number) => 100 * (isDifference ? (at + 1) / 2 : at);
  const [low, high] = interval ?? [value ?? 0, value ?? 0];
  const side = interval && low > 0 ? "above" : interval && high < 0 ? "below" : "across";
  return (
    <div class="estimate">
      <b>{format(value)}</b>
      <span class={isDifference ? `scale difference ${side}` : "scale"} aria-hidden="true">
        <span class="span" style={{ left: `${place(low)}%`, right: `${100 - place(high)}%` }} />
        {value !== null && <span class="point" style={{ left: `${place(value)}%` }} />}
      </span>
      <small class="hint">{range(interval, format) || "too few to say"}</small>
    </div>
  );
}

interface GroupProps<T> {
  by: Groups<T>;
  /** The address that lists one group's episodes. */
  link: (group: string, value: string) => string;
  children: (figures: T) => ComponentChildren;
}

/** A row for each value of each grouping. A grouping with one value would only repeat the total. */
export function GroupRows<T>({ by, link, children }: GroupProps<T>) {
  const telling = Object.entries(by).filter(
    ([name, values]) => name === "task" || Object.keys(values).length > 1,
  );
  const showEpisodes = () => document.querySelector("#episodes")?.scrollIntoView();
  return (
    <>
      {telling.map(([name, values]) => (
        <>
          <tr class="grouping">
            <th colSpan={6} scope="rowgroup">
              By {words(name)}
            </th>
          </tr>
          {Object.entries(values).map(([value, figures]) => (
            <tr class="continued">
              <th scope="row">
                <a href={link(name, value)} onClick={showEpisodes}>
                  {value}
                </a>
              </th>
              {children(figures)}
            </tr>
          ))}
        </>
      ))}
    </>
  );
}
