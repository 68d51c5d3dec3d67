"""One function for each command. Each refuses bad input before it starts any long work."""

import contextlib
import dataclasses
import functools
import inspect
import math
import sys
from argparse import Namespace
from collections.abc import Callable, Iterator
from concurrent.futures import as_completed
from pathlib import Path
from typing import Any

import fastntk
from fastntk._arguments import checks, limits, parameters
from fastntk._runtime import extras, jit, machine, progress
from fastntk.cli import streams
from fastntk.kernels import registry
from fastntk.tables import contents, files, formats

# The most rows that are printed beside a picture, since a picture to order 1e12 has to be quick.
_ROWS_TO_A_TERMINAL, _ROWS_TO_A_PIPE = limits.DEGREE + 1, 10**9


@contextlib.contextmanager
def _picture(path: Path | None, panels: int = 1) -> Iterator[Any]:
    """Yield a list of Axes that are saved on leaving, or an empty one if no picture is wanted."""
    if path is None:
        yield []
        return
    kind = files.suffix("--plot", path, (".png", ".pdf", ".svg"))[1:]
    new_figure = extras.require("matplotlib.figure", "plot").Figure
    with files.atomic("--plot", path) as file:
        figure = new_figure((2 + 4.5 * panels, 4.2), layout="constrained")
        yield list(figure.subplots(1, panels, squeeze=False)[0])
        figure.savefig(file, format=kind, dpi=130)


def _write_and_draw(rows: formats.Table, args: Namespace, draw: Callable[[Any], object]) -> None:
    with _picture(args.plot) as axes:
        if args.output:
            formats.write(rows, args.output)
        for ax in axes:
            draw(ax)
    if args.output:
        return
    most = _ROWS_TO_A_TERMINAL if sys.stdout.isatty() else _ROWS_TO_A_PIPE
    if args.plot and rows.count > most:
        streams.say(f"drew a sample; to get all {rows.count:,} rows too, add -o")
    else:  # last, so that `| head` does not cost the picture
        formats.write(rows, None)


def table(args: Namespace) -> None:
    if args.digits is not None and (formats.is_binary(args.output) or args.method != "auto"):
        raise ValueError("--digits computes text in mpmath, so it takes no --method and only .csv")
    rows = contents.coefficients(
        args.kernels, args.start, args.order, args.method, args.digits, args.log
    )
    _write_and_draw(
        rows, args, lambda ax: fastntk.plots.coefficients(args.kernels, args.order, ax, args.start)
    )


def coefficient(args: Namespace) -> None:
    for order in args.orders:
        checks.whole("order", order, 0, limits.ORDER)
    formats.write(contents.scattered(args.kernel, args.orders, args.digits, args.log), None)


def spectrum(args: Namespace) -> None:
    dim, degree, domain = args.dim, args.degree, args.domain
    logs = functools.cache(lambda kernel: kernel.eigenvalues(dim, degree, log=True, domain=domain))
    rows = contents.spectra(args.kernels, dim, degree, logs, formats.is_binary(args.output), domain)
    _write_and_draw(
        rows,
        args,
        lambda ax: fastntk.plots.draw_spectra(
            ax, {str(k): logs(k) for k in args.kernels}, args.dim
        ),
    )


def _task(args: Namespace) -> dict[str, Any]:
    if len(dict(args.target)) < len(args.target):
        raise ValueError("--target must name each degree once")
    return {"dim": args.dim, "target": dict(args.target), "ridge": args.ridge, "noise": args.noise}


def learning_curve(args: Namespace) -> None:
    from fastntk.learning.curve import sizes_up_to, trusted_sizes

    task = _task(args)
    spaced = sizes_up_to(args.samples)
    sizes = trusted_sizes(args.kernels, sizes=spaced, **task) if args.check else spaced
    parts = ("error", "bias", "variance", "kappa")
    curve = functools.cache(
        lambda k: fastntk.learning_curve(k, samples=sizes, check=args.check, **task)
    )
    _write_and_draw(
        contents.curves(args.kernels, ("samples", sizes.astype("int64")), parts, curve, task),
        args,
        lambda ax: fastntk.plots.draw_curves(
            ax, {str(k): curve(k) for k in args.kernels}, args.dim
        ),
    )
    if left_out := sorted({*spaced} - {*sizes}):
        streams.say(
            f"left out {len(left_out)} of the sizes from {left_out[0]:g} to {left_out[-1]:g}, at "
            "which real errors may be far above the theory's; --no-check keeps them"
        )


def training_curve(args: Namespace) -> None:
    from fastntk.learning.training import times_up_to

    are_steps, parts = args.learning_rate is not None, ("error", "bias", "variance", "train_error")
    times, task = (
        times_up_to(args.times, are_steps),
        _task(args) | {"learning_rate": args.learning_rate},
    )
    curve = functools.cache(
        lambda k: fastntk.training_curve(
            k, samples=args.samples, times=times, check=args.check, **task
        )
    )
    places = ("steps", times.astype("int64")) if are_steps else ("time", times)
    about = task | {"samples": args.samples if args.samples < math.inf else "inf"}
    _write_and_draw(
        contents.curves(args.kernels, places, parts, curve, about),
        args,
        lambda ax: fastntk.plots.draw_training(
            ax, {str(k): curve(k) for k in args.kernels}, places[0]
        ),
    )


def compare(args: Namespace) -> None:
    from fastntk.rkhs import wording

    with _picture(args.plot) as axes:
        result = fastntk.compare(args.a, args.b, args.dim, args.domain)
        for ax in axes:
            fastntk.plots.ratio(result, ax)
    print(wording.as_json(result) if args.json else result)


def paper(args: Namespace) -> None:
    with _picture(args.plot, len(fastntk.paper.BETAS)) as axes:
        rows = fastntk.paper.table(args.order)
        for ax, beta in zip(axes, fastntk.paper.BETAS, strict=False):
            fastntk.plots.figure1(beta, args.order, ax)
    print(f"a_n * n^1.5 at n = {args.order:,}\n\n{'':24}{'computed':>10}{'limit':>11}{'gap':>11}")
    for row in rows:
        print(f"{row.name:24}{row.value:10.6f}{row.limit:11.6f}{row.value - row.limit:11.1e}")
    print(f"\n{fastntk.paper.REMARK}")


def kernels(args: Namespace) -> None:
    for family in registry.families():
        summary = (inspect.getdoc(family) or "").partition("\n")[0]
        print(f"{family.word}: {summary}")
        for name, allowed, default, _ in parameters.of(family):
            usual = (
                ""
                if default in (None, dataclasses.MISSING)
                else f"; by default {parameters.text(default)}"
            )
            print(f"  {name:18}{allowed}{usual}")
    print("Each also takes normalized=true, for K(x, y)/sqrt(K(x, x) K(y, y)).")


def compile(args: Namespace) -> None:
    from fastntk import rehearsals
    from fastntk.cli import executors

    lost: list[bool] = []
    count = len(rehearsals.ALL)
    jobs = machine.cores() if args.jobs is None else executors.checked_jobs(args.jobs)
    with executors.processes(min(jobs, count)) as pool:
        running = as_completed([pool.submit(rehearsals.run, k) for k in range(count)])
        for done in progress.track(running, "compiling", count):
            done.result()
    with jit.announcing(lambda: lost.append(True)):
        fastntk.Polynomial([1, 1])(0.5)
    if lost:
        raise OSError(
            "the compiled code could not be kept; set NUMBA_CACHE_DIR to a writable folder"
        )
    print("Everything is compiled.")


def _refuse(args: Namespace, names: str, reason: str) -> None:
    for name in names.split():
        if getattr(args, name) is not None:
            raise ValueError(f"--{name} {reason}")


def _campaign(args: Namespace) -> bool:
    from fastntk.campaign.journal import OtherVersionError
    from fastntk.cli import executors

    _refuse(args, "order dim degree", "cannot be used with --random, which draws its own")
    if args.kernels or args.method != "auto":
        raise ValueError("KERNEL and --method cannot be used with --random, which draws its own")
    checks.whole("--random", args.random, 1, limits.CASES)
    try:
        with executors.choose(args.jobs, args.scheduler) as executor:
            summary = fastntk.campaign.run(
                args.random, args.seed or 0, args.output, executor, args.first or 0
            )
    except OtherVersionError as error:
        print(error.summary, flush=True)
        raise
    except (OSError, MemoryError) as error:
        kept = "; finished cases are kept, and a rerun continues" if args.output else ""
        cause = f"MemoryError {error}".strip() if isinstance(error, MemoryError) else error
        raise OSError(f"the campaign stopped: {cause}{kept}") from None
    print(summary)
    return bool(summary.ok)


def _named_kernels(args: Namespace) -> bool:
    from fastntk import validation

    if not args.kernels:
        raise ValueError("validate needs a KERNEL, or --random N")
    _refuse(args, "seed first output jobs scheduler", "needs --random")
    if args.dim is None:
        _refuse(args, "degree", "needs --dim")
    order = 1000 if args.order is None else args.order
    degree = validation.DEGREE if args.degree is None else args.degree
    request = order, args.method, args.dim, degree
    for kernel in args.kernels:
        validation.check_request(kernel, *request)
    passed = True
    for kernel in args.kernels:
        print(report := validation.validate(kernel, *request), flush=True)
        passed &= report.ok
    return passed


def validate(args: Namespace) -> int:
    return 0 if (_named_kernels if args.random is None else _campaign)(args) else 1
