"""One Python tool on one model, in a process of its own: `worker TOOL CASE.json`.

Once it has compiled, a worker prints the seconds that it spent on `import pymc` and on loading the
model. It then answers each line `SIZE SEED` with `LOG_M SECONDS`. jags.R does the same.
Imports are local, so that each tool pays for its own alone.
"""

import json
import pickle
import sys
import time
from collections.abc import Callable
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

import numpy as np

Run = Callable[[int, int], float]


def prepare_pbf(model: Any) -> Run:
    import pbf

    def run(size: int, seed: int) -> float:
        return pbf.marginal_likelihood(model, random_seed=seed, progressbar=False).log

    run(0, 0)
    return run


def prepare_smc(model: Any) -> Run:
    """One chain of `pm.sample_smc`'s default kernel, less what that compiles on each call."""
    import pymc as pm

    class Compiled(pm.smc.IMH):
        def set_rng(self, rng: np.random.Generator) -> None:
            self.rng = rng

        def initialize_population(self) -> dict:
            columns = zip(*(prior() for _ in range(self.draws)), strict=True)
            return dict(zip(self._prior_var_names, columns, strict=True))

    kernel = Compiled(draws=2, model=model)
    prior = pm.compile([], kernel._prior_expression, random_seed=0)
    kernel.initialize(None, np.random.default_rng(0))

    def run(size: int, seed: int) -> float:
        kernel.draws = size
        kernel.initialize(None, np.random.default_rng(seed))
        while kernel.beta < 1:
            kernel.update_beta_and_weights()
            # The moves of the last stage do not change the estimate.
            if kernel.beta < 1:
                kernel.step()
        return kernel.log_marginal_likelihood

    return run


def prepare_nautilus(case: dict) -> Run:
    """Without its neural networks, whose training costs more than these likelihoods do."""
    from nautilus import Sampler

    from benchmarks.peers import cubes

    data = {key: np.array(values) for key, values in case["data"].items()}
    dimensions, log_likelihood = getattr(cubes, case["family"])(**data)
    live = max(100, 10 * dimensions)
    options = {"n_live": live, "n_update": 10 * live, "n_batch": 500, "n_networks": 0}

    def run(size: int, seed: int) -> float:
        sampler = Sampler(
            lambda u: u, log_likelihood, dimensions, vectorized=True, seed=seed, **options
        )
        sampler.run(n_eff=size, discard_exploration=True)
        return sampler.log_z

    return run


def prepare_morphz(model: Any) -> Run:
    """One chain of nutpie. Whitened draws spare morphZ a slow search for dependent pairs."""
    import morphZ
    import nutpie
    import pymc as pm

    compiled = nutpie.compile_pymc_model(model)
    start = model.initial_point()
    [logp], vector = pm.pytensorf.join_nonshared_inputs(start, [model.logp()], model.value_vars)
    density = pm.compile([vector], logp, trust_input=True)

    def run(size: int, seed: int) -> float:
        options = {"chains": 1, "tune": 200, "save_warmup": False, "progress_bar": False}
        trace = nutpie.sample(compiled, draws=size, seed=seed, store_unconstrained=True, **options)
        draws = trace.sample_stats["unconstrained_draw"].to_numpy()[0]
        fit = draws[: size // 2]
        covariance = np.cov(fit.T)
        # A full covariance of that size would be mostly noise.
        if len(covariance) > 100:
            covariance = np.diag(np.diag(covariance))
        root = np.linalg.cholesky(covariance)
        np.random.seed(seed)  # noqa: NPY002 (morphZ draws from the global generator)
        [(log, _)] = morphZ.evidence(
            np.linalg.solve(root, draws.T).T,
            lambda z: float(density(root @ z)),
            trace.sample_stats["logp"].to_numpy()[0],
            n_resamples=size // 2,
            kde_fraction=min(0.5, 500 / size),
            morph_type="indep",
            tol=1e-4,
            shuffle=False,
            show_progress=False,
        )
        return log + np.log(np.diag(root)).sum()

    density(np.concatenate([np.ravel(value) for value in start.values()]))
    return run


def prepare(tool: str, path: Path) -> tuple[Run, float, float]:
    if tool == "nautilus":
        return prepare_nautilus(json.loads(path.read_text())), 0, 0
    started = time.perf_counter()
    import pymc  # noqa: F401

    imported = time.perf_counter()
    model = pickle.loads(path.with_name("model.pickle").read_bytes())
    built = time.perf_counter()
    run = {"pbf": prepare_pbf, "smc": prepare_smc, "morphz": prepare_morphz}[tool](model)
    return run, imported - started, built - imported


def main(tool: str, path: str) -> None:
    answers = sys.stdout
    with redirect_stdout(sys.stderr), np.errstate(all="ignore"):
        run, *seconds = prepare(tool, Path(path))
        print(*seconds, file=answers, flush=True)
        for line in sys.stdin:
            started = time.perf_counter()
            log = run(*map(int, line.split()))
            print(log, time.perf_counter() - started, file=answers, flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
