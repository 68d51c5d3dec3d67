"""The two forms of `fastntk validate`: of kernels that are named, and a campaign of random ones.

Each prints its report, and returns whether every value was within its bound.
"""

from argparse import Namespace

import fastntk
from fastntk import validation
from fastntk._arguments import checks, limits

_DEFAULT_ORDER = 1000


def named_kernels(args: Namespace) -> bool:
    if not args.kernels:
        raise ValueError("validate needs a KERNEL, or --random N")
    _refuse(args, ["seed", "first", "output", "jobs", "scheduler"], "needs --random")
    if args.dim is None:
        _refuse(args, ["degree"], "needs --dim")
    order = _DEFAULT_ORDER if args.order is None else args.order
    degree = validation.DEGREE if args.degree is None else args.degree
    for kernel in args.kernels:  # all are refused or accepted before the first is checked
        validation.check_request(kernel, order, args.method, args.dim, degree)
    passed = True
    for kernel in args.kernels:
        report = validation.validate(kernel, order, args.method, args.dim, degree)
        print(report, flush=True)
        passed = passed and report.ok
    return passed


def campaign(args: Namespace) -> bool:
    from fastntk.campaign.journal import OtherVersionError
    from fastntk.cli import executors

    reason = "cannot be used with --random, which draws its own"
    _refuse(args, ["order", "dim", "degree"], reason)
    if args.kernels or args.method != "auto":
        raise ValueError(f"KERNEL and --method {reason}")
    checks.whole("--random", args.random, 1, limits.CASES)
    try:
        with executors.choose(args.jobs, args.scheduler) as executor:
            summary = fastntk.campaign.run(
                count=args.random,
                seed=args.seed or 0,
                output=args.output,
                executor=executor,
                first=args.first or 0,
            )
    except OtherVersionError as error:
        print(error.summary, flush=True)
        raise
    except (OSError, MemoryError) as error:
        cause = f"MemoryError {error}".strip() if isinstance(error, MemoryError) else error
        comfort = "; finished cases are kept, and a rerun continues" if args.output else ""
        raise OSError(f"the campaign stopped: {cause}{comfort}") from None
    print(summary)
    return bool(summary.ok)


def _refuse(args: Namespace, options: list[str], reason: str) -> None:
    """Raise an error if any of these options was typed."""
    for option in options:
        if getattr(args, option) is not None:
            raise ValueError(f"--{option} {reason}")
