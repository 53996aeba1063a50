import { useEffect, useRef } from "preact/hooks";
import uPlot from "uplot";
import { THEME_CHANGE } from "../theme";

interface Props {
  label: string;
  x: number[];
  y: number[];
  xLabel: string;
  yLabel: string;
  /** Bars that stand out from the rest. With none given, all do. */
  marked?: boolean[];
  /** The distance between bars. */
  step: number;
  logarithmic?: boolean;
}

/** A canvas takes no CSS variable, so the browser is asked what one comes to. */
function colour(element: HTMLElement, variable: string) {
  element.style.color = `var(${variable})`;
  return getComputedStyle(element).color;
}

function draw(target: HTMLElement, { x, y, xLabel, yLabel, marked, step, logarithmic }: Props) {
  const paint = (variable: string) => () => colour(target, variable);
  const font = `12px ${getComputedStyle(target).fontFamily}`;
  const axis = { stroke: paint("--muted"), font, labelFont: font, labelSize: 18, ticks: { show: false } };
  const bars = (variable: string): uPlot.Series => ({
    fill: paint(variable),
    width: 0,
    paths: uPlot.paths.bars!({ size: [0.8, 64], radius: 0.12 }),
    points: { show: false },
  });
  const [first = 0, last = 0] = [x[0], x.at(-1)];
  const top = Math.max(1, ...y);
  const options: uPlot.Options = {
    width: target.clientWidth,
    height: 220,
    legend: { show: false },
    cursor: { show: false },
    scales: {
      x: { time: false, range: [first - step / 2, Math.max(last, first + 9 * step) + step / 2] },
      y: logarithmic
        ? { distr: 3, range: [1, 10 ** Math.ceil(Math.log10(top + 1))] }
        : { range: [0, 1.05 * top] },
    },
    axes: [
      {
        ...axis,
        label: xLabel,
        size: 28,
        grid: { show: false },
        incrs: [1, 2, 5, 10, 20, 50, 100, 500].map((n) => n * step),
      },
      {
        ...axis,
        label: yLabel,
        grid: { stroke: paint("--line"), width: 1 },
        ...(logarithmic && { splits: [1, 10, 100, 1e3, 1e4, 1e5].filter((split) => split <= 10 * top) }),
      },
    ],
    series: [{}, bars("--bar"), bars("--accent")],
  };
  const only = (wanted: boolean) => y.map((value, at) => ((marked?.[at] ?? true) === wanted ? value : null));
  return new uPlot(options, [x, only(false), only(true)], target);
}

export function BarChart(props: Props) {
  const target = useRef<HTMLDivElement>(null);
  useEffect(() => {
    const element = target.current!;
    const chart = draw(element, props);
    const fit = () => chart.setSize({ width: element.clientWidth, height: chart.height });
    const observer = new ResizeObserver(fit);
    observer.observe(element);
    addEventListener(THEME_CHANGE, fit);
    return () => {
      removeEventListener(THEME_CHANGE, fit);
      observer.disconnect();
      chart.destroy();
    };
  }, [JSON.stringify(props)]);
  return <div class="chart" ref={target} role="img" aria-label={props.label} />;
}
