import { render } from "preact";
import { useEffect, useRef } from "preact/hooks";
import { useRequest } from "./api";
import { Play } from "./episode/play";
import { StoredEpisode, Watch } from "./episode/playback";
import { href, useRoute, type Query } from "./route";
import { Compare } from "./runs/compare";
import { RunList } from "./runs/list";
import { RunReport } from "./runs/report";
import { Start } from "./start";
import { ThemeSwitch } from "./theme";
import { takeTokenFromAddress, useTokenVersion } from "./token";
import type { RunListing } from "./types";
import { Loaded } from "./widgets/notice";

function Runs({ path: [run, view, other], query }: { path: string[]; query: Query }) {
  const show = (runs: RunListing[]) => {
    const [first, second] = [runs[Number(run)], runs[Number(other)]];
    if (!first) return <RunList runs={runs} />;
    const named = { id: Number(run), ...first };
    if (view === "episodes") return <StoredEpisode run={named} number={Number(other)} />;
    if (view === "compare" && second) {
      return <Compare a={named} b={{ id: Number(other), ...second }} query={query} />;
    }
    return <RunReport run={named} query={query} />;
  };
  return <Loaded from={useRequest<RunListing[]>("runs")}>{show}</Loaded>;
}

function View({ path: [view, ...rest], query }: { path: string[]; query: Query }) {
  if (view === "runs") return <Runs path={rest} query={query} />;
  if (view === "play") return <Play key={location.hash} options={query} />;
  if (view === "watch") return <Watch key={location.hash} query={query} />;
  return <Start query={query} />;
}

function App() {
  const { path, query } = useRoute();
  const tokenVersion = useTokenVersion();
  const place = path.join("/");
  const main = useRef<HTMLElement>(null);
  const lastPlace = useRef(place);
  useEffect(() => {
    if (lastPlace.current === place) return;
    lastPlace.current = place;
    main.current?.focus({ preventScroll: true });
    scrollTo(0, 0);
  }, [place]);
  const inRuns = path[0] === "runs";
  return (
    <>
      <header class="masthead">
        <a class="brand" href={href("")}>
          <img src="web/icon.svg" alt="" width="24" height="24" />
          appsec-gym
        </a>
        <nav aria-label="Sections">
          <a href={href("")} aria-current={inRuns ? undefined : "page"}>
            Play
          </a>
          <a href={href("runs")} aria-current={inRuns ? "page" : undefined}>
            Runs
          </a>
          <a href="docs">API</a>
        </nav>
        <ThemeSwitch />
      </header>
      <main ref={main} tabIndex={-1}>
        <View key={`${tokenVersion} ${place}`} path={path} query={query} />
      </main>
      <footer>
        <a href="web/licences.txt">Third-party licences</a>
      </footer>
    </>
  );
}

// This listener is the first, so no view reads an address that has the token.
addEventListener("hashchange", takeTokenFromAddress);
takeTokenFromAddress();
render(<App />, document.body.appendChild(document.createElement("div")));
