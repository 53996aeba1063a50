"""Measures `appsec-gym triage`: beside `osv-scanner --offline`, and as the input grows.

    python benchmarks/advisories.py compare --data DIR [--osv-scanner PATH]
    python benchmarks/advisories.py scale --data DIR

DIR holds OSV's `osv/<ecosystem>.zip` archives and, for `compare`, `osv-expected/boundaries.cdx.json`.
"""

import argparse
import json
import os
import shutil
import statistics
import subprocess
import tempfile
import time
import zipfile
from collections.abc import Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import quote

PURL_TYPES = {
    "PyPI": "pypi",
    "npm": "npm",
    "Maven": "maven",
    "RubyGems": "gem",
    "Go": "golang",
    "crates.io": "cargo",
}
OsvRecord = dict[str, Any]


class ResourceUsage(NamedTuple):
    wall_seconds: float
    cpu_seconds: float
    peak_megabytes: float

    def __str__(self) -> str:
        return f"{self.wall_seconds:.3f} s | {self.cpu_seconds:.3f} s | {self.peak_megabytes:.0f} MB"


def measure_command(
    command: Sequence[object], output_path: Path, run_count: int, cache_directory: Path | None = None
) -> ResourceUsage:
    """Runs `command` `run_count` times with stdout in `output_path`, and returns the median usage."""
    environment = {**os.environ, "OSV_SCANNER_LOCAL_DB_CACHE_DIRECTORY": str(cache_directory or "")}
    samples = []
    for _ in range(run_count):
        with output_path.open("wb") as stdout, tempfile.TemporaryFile() as stderr:
            start = time.perf_counter()
            child = subprocess.Popen(
                [str(part) for part in command], stdout=stdout, stderr=stderr, env=environment
            )
            _, status, usage = os.wait4(child.pid, 0)
            wall_seconds = time.perf_counter() - start
            child.returncode = os.waitstatus_to_exitcode(status)
            # osv-scanner exits with 1 when it reports a vulnerability.
            if child.returncode not in (0, 1):
                stderr.seek(0)
                raise SystemExit(f"{command[0]} failed: {stderr.read().decode()[-2000:]}")
        samples.append((wall_seconds, usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024 / 1e6))
    return ResourceUsage(*(statistics.median(column) for column in zip(*samples, strict=True)))


def build_triage_command(binary: Path, inventory: Path, feeds: Sequence[Path]) -> list[object]:
    return [binary, "triage", "--format", "json", "--inventory", inventory, "--advisories", *feeds]


def build_scanner_command(args: argparse.Namespace, inventory: Path, output_format: str) -> list[object]:
    return [
        args.osv_scanner,
        "scan",
        "source",
        "--offline",
        "--format",
        output_format,
        "--lockfile",
        inventory,
    ]


def read_records(archive: Path) -> Iterator[OsvRecord]:
    with zipfile.ZipFile(archive) as members:
        yield from (json.loads(members.read(name)) for name in members.namelist())


def run_comparison(args: argparse.Namespace, work_directory: Path) -> None:
    inventory = args.data / "osv-expected/boundaries.cdx.json"
    feeds = [work_directory / "osv-scanner" / ecosystem / "all.zip" for ecosystem in PURL_TYPES]
    for feed in feeds:
        feed.parent.mkdir(parents=True)
        shutil.copyfile(args.data / f"osv/{feed.parent.name}.zip", feed)
    triage_usage = measure_command(
        build_triage_command(args.binary, inventory, feeds), work_directory / "triage.json", args.runs
    )
    print("| Command | Wall time | CPU time | Peak memory |\n|---|---|---|---|")
    print(f"| `appsec-gym triage --format json` | {triage_usage} |")
    # osv-scanner's JSON embeds each advisory, so its cheapest format, the table, is measured too.
    for output_format in ("json", "table"):
        scanner_usage = measure_command(
            build_scanner_command(args, inventory, output_format),
            work_directory / f"scanner.{output_format}",
            args.runs,
            cache_directory=work_directory,
        )
        ratios = ", ".join(
            f"{scanner / triage:.1f}x" for scanner, triage in zip(scanner_usage, triage_usage, strict=True)
        )
        print(f"| `osv-scanner --offline --format {output_format}` | {scanner_usage} | ({ratios})")
    print(f"\nAs published: {compute_agreement(args, inventory, feeds, work_directory)}")
    for feed in feeds:
        remove_git_ranges(feed)
    agreement = compute_agreement(args, inventory, feeds, work_directory)
    print(f"Without GIT ranges, at which osv-scanner stops reading: {agreement}")


def compute_agreement(
    args: argparse.Namespace, inventory: Path, feeds: Sequence[Path], work_directory: Path
) -> str:
    """Compares (package, version, record) triples, matching each ecosystem's archive as osv-scanner does."""
    triage_pairs: set[tuple[str, ...]] = set()
    for feed in feeds:
        measure_command(
            build_triage_command(args.binary, inventory, [feed]), work_directory / "triage.json", run_count=1
        )
        prefix = f"pkg:{PURL_TYPES[feed.parent.name]}/"
        for finding in json.loads((work_directory / "triage.json").read_bytes())["findings"]:
            if finding["verdict"] == "affected" and finding["purl"].startswith(prefix):
                package = (finding["name"].lower(), finding["version"])
                triage_pairs.update((*package, record_id) for record_id in finding["ids"])
    measure_command(
        build_scanner_command(args, inventory, "json"),
        work_directory / "scanner.json",
        run_count=1,
        cache_directory=work_directory,
    )
    scanner_pairs = {
        (result["package"]["name"].lower(), result["package"]["version"], record["id"])
        for result in json.loads((work_directory / "scanner.json").read_bytes())["results"][0]["packages"]
        for record in result["vulnerabilities"]
    }
    shared_count, total_count = len(triage_pairs & scanner_pairs), len(triage_pairs | scanner_pairs)
    return f"{shared_count / total_count:.2%} of {total_count:,} reported pairs agree"


def remove_git_ranges(feed: Path) -> None:
    originals = list(read_records(feed))
    with zipfile.ZipFile(feed, "w") as archive:
        for record in originals:
            for entry in record.get("affected", []):
                entry["ranges"] = [item for item in entry.get("ranges", []) if item["type"] != "GIT"]
            archive.writestr(f"{record['id']}.json", json.dumps(record))


def write_scaled_inputs(
    data_directory: Path, work_directory: Path, advisory_count: int, component_count: int
) -> None:
    """Writes copies of the real records under new ids and names, and components at their range bounds."""
    originals = [
        record for ecosystem in PURL_TYPES for record in read_records(data_directory / f"osv/{ecosystem}.zip")
    ]
    # One component for each package first, so that as many advisories as possible must stay in memory.
    first_versions: dict[str, str] = {}
    additional_purls: dict[str, None] = {}
    with zipfile.ZipFile(work_directory / "feed.zip", "w", zipfile.ZIP_DEFLATED, compresslevel=1) as feed:
        for number in range(advisory_count):
            copy, record_index = divmod(number, len(originals))
            original = originals[record_index]
            record = {
                **original,
                "id": f"{original['id']}-{copy}",
                "aliases": [f"{alias}-{copy}" for alias in original.get("aliases", [])],
                "affected": [
                    {**entry, "package": {**entry["package"], "name": f"{entry['package']['name']}-c{copy}"}}
                    for entry in original.get("affected", [])
                ],
            }
            feed.writestr(f"{number}.json", json.dumps(record))
            for name, version in iterate_range_bounds(record):
                if first_versions.setdefault(name, version) != version:
                    additional_purls[f"{name}@{version}"] = None
    purls = [f"{name}@{version}" for name, version in first_versions.items()] + list(additional_purls)
    components = [{"type": "library", "name": purl, "purl": purl} for purl in purls[:component_count]]
    sbom = {"bomFormat": "CycloneDX", "specVersion": "1.5", "components": components}
    (work_directory / "inventory.json").write_text(json.dumps(sbom))


def iterate_range_bounds(record: OsvRecord) -> Iterator[tuple[str, str]]:
    for entry in record["affected"]:
        purl_type = PURL_TYPES.get(entry["package"]["ecosystem"])
        name = quote(entry["package"]["name"].replace(":", "/"))
        for osv_range in entry.get("ranges", []):
            if purl_type and osv_range["type"] != "GIT":
                versions = (version for event in osv_range["events"] for version in event.values())
                yield from (
                    (f"pkg:{purl_type}/{name}", quote(version)) for version in versions if version != "0"
                )


def run_scaling(args: argparse.Namespace, work_directory: Path) -> None:
    print("| Advisories | Components | Findings | Wall time | CPU time | Peak memory |\n" + "|---" * 6 + "|")
    for divisor in (4, 2, 1):
        # A child's peak memory starts at its parent's, so the input is generated in another process.
        with ProcessPoolExecutor(1) as pool:
            sizes = (args.advisories // divisor, args.components // divisor)
            pool.submit(write_scaled_inputs, args.data, work_directory, *sizes).result()
        usage = measure_command(
            build_triage_command(
                args.binary, work_directory / "inventory.json", [work_directory / "feed.zip"]
            ),
            work_directory / "out",
            args.runs,
        )
        with (work_directory / "out").open() as report:
            summary = json.loads(report.readline().rstrip(",\n") + "}")["summary"]
        finding_count = summary["affected"] + summary["not_affected"] + summary["unknown"]
        print(f"| {summary['records']:,} | {summary['assets']:,} | {finding_count:,} | {usage} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("benchmark", choices=["compare", "scale"])
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--binary", type=Path, default=Path("target/release/appsec-gym"))
    parser.add_argument("--osv-scanner", default="osv-scanner")
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--advisories", type=int, default=300_000)
    parser.add_argument("--components", type=int, default=50_000)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as work_directory:
        {"compare": run_comparison, "scale": run_scaling}[args.benchmark](args, Path(work_directory))


if __name__ == "__main__":
    main()
