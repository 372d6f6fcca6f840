"""`python -m proof`: the long run, on both stores."""

import gc
import os
import shutil
import subprocess
import sys
import tempfile
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from functools import partial
from pathlib import Path

import click
import uvloop

from bench.connection import BenchError
from proof.caller import ProofError
from proof.faults import FAULTS, ONLY_ON_POSTGRES
from proof.run import Outcome, Plan, run

STORES, EVERY_FAULT = ["embedded", "postgres"], ["none", *FAULTS]
IN_NAMESPACE = "PROOF_IN_MOUNT_NAMESPACE"
UNSHARE = ["unshare", "--mount", *(["--map-current-user", "--keep-caps"] if os.geteuid() else [])]


@click.command(context_settings={"show_default": True, "help_option_names": ["-h", "--help"]})
@click.option("--store", "stores", type=click.Choice(STORES), multiple=True, default=STORES)
@click.option(
    "--fault", "faults", type=click.Choice(EVERY_FAULT), multiple=True, default=EVERY_FAULT
)
@click.option("--kills", default=200, help="Times that a node is killed.")
@click.option("--others", default=5, help="Times that each other fault strikes.")
@click.option("--messages", default=1_000_000, help="Least number acknowledged among the faults.")
@click.option("--pause", default=0.0, help="Seconds that a producer rests between calls.")
@click.option("--seed", default=1, help="Fixes the faults' order and the clients' choices.")
@click.option(
    "--scratch",
    type=click.Path(exists=True, file_okay=False, resolve_path=True, path_type=Path),
    default="/var/tmp",
    help="Where stores are kept. It should be on a real disk.",
)
def main(
    stores: tuple[str, ...],
    faults: tuple[str, ...],
    kills: int,
    others: int,
    messages: int,
    pause: float,
    seed: int,
    scratch: Path,
) -> None:
    """Load real fanq processes, strike them with faults, and check the whole history."""
    if "no-space" in faults and IN_NAMESPACE not in os.environ:
        if can_mount(scratch):
            command = [*UNSHARE, sys.executable, *sys.orig_argv[1:]]
            os.execvpe("unshare", command, os.environ | {IN_NAMESPACE: "1"})
        click.echo("no-space is left out: this user may not mount a file system in a namespace")
    gc.set_threshold(1_000_000)  # The history is millions of objects, and none is garbage.
    passed = True
    for store in stores:
        apart = {"none", "no-space"} | (ONLY_ON_POSTGRES if store == "embedded" else set())
        times = Counter({f: kills if f == "kill" else others for f in faults if f not in apart})
        plan = partial(Plan, store, seed=seed, pause=pause)
        if "none" in faults:
            passed &= attempt(plan([], messages // 20), scratch)
        if times.total():
            passed &= attempt(plan(list(times.elements()), messages), scratch)
        if "no-space" in faults and IN_NAMESPACE in os.environ:
            passed &= attempt(plan(["no-space"] * others, min(messages // 20, 50_000)), scratch)
    sys.exit(not passed)


def attempt(plan: Plan, scratch: Path) -> bool:
    folder = Path(tempfile.mkdtemp(prefix="fanq-proof-", dir=scratch))
    folder.chmod(0o711)  # PostgreSQL may run as another user.
    faults = ", ".join(f"{times} {fault}" for fault, times in Counter(plan.faults).items())
    click.echo(f"{plan.store}, seed {plan.seed}, {faults or 'no faults'}")
    with small_disk(folder) if "no-space" in plan.faults else nullcontext(folder) as disk:
        try:
            outcome = uvloop.run(run(plan, folder, disk, lambda x: click.echo(f"  {x}", err=True)))
        except (ProofError, BenchError) as error:
            click.echo(f"  FAILED: {error}\n  logs are in {folder}")
            return False
    click.echo(f"  {summary(outcome)}")
    if outcome.violations:
        for anomaly, times in Counter(v.anomaly for v in outcome.violations).items():
            _, queue, serial = next(v for v in outcome.violations if v.anomaly == anomaly)
            click.echo(f"  FAILED: {anomaly}, {times} times, such as message {serial} in {queue}")
        click.echo(f"  logs and the history are in {folder}")
        return False
    click.echo("  passed: no anomaly")
    shutil.rmtree(folder)
    return True


def summary(outcome: Outcome) -> str:
    shared, history = outcome.shared, outcome.shared.history
    deliveries = [(r.queue, d.receive_count) for r in history.receives for d in r.deliveries]
    dead = sum(queue in history.dead_letter_queues.values() for queue, _ in deliveries)
    return (
        f"{shared.acknowledged:,} messages acknowledged; {len(deliveries):,} deliveries"
        f" ({sum(count > 1 for _, count in deliveries):,} repeated, {dead:,} dead letters);"
        f" {shared.server_errors:,} 5xx; {shared.dropped:,} dropped calls; {outcome.seconds:.0f} s"
    )


def can_mount(folder: Path) -> bool:
    trial = [*UNSHARE, "mount", "-t", "tmpfs", "proof", str(folder)]
    return subprocess.run(trial, capture_output=True).returncode == 0


@contextmanager
def small_disk(folder: Path) -> Iterator[Path]:
    disk = folder / "disk"
    disk.mkdir()
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=256m", "proof", disk], check=True)
    try:
        yield disk
    finally:
        subprocess.run(["umount", "--lazy", disk], check=True)


if __name__ == "__main__":
    main()
