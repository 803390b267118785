"""Zhang's Algorithm 3."""

from itertools import count

from mrfkit.core.component import check_positive
from mrfkit.core.problem import Evidence
from mrfkit.criteria.base import StoppingRule, Tuning
from mrfkit.criteria.recorded import Quality
from mrfkit.criteria.stopping import FixedIterations, Slowdown
from mrfkit.solvers import Solver
from mrfkit.solvers.loop import Plan, Stage, run


class BetaLadder(Tuning):
    """Raise β in steps, each time q stops falling: Algorithm 3 of Zhang (1993).

    The schedule of β and sweeps is kept in the estimator's `schedule_`, which `transform` replays.

    Parameters
    ----------
    start, step : float, default=0.1 and 0.05
        The first β, and its increment.
    threshold : float, default=0.009
        Stop once q is below this. The paper's 0.09 stops far too early under strong noise.
    max_beta : float, optional
        The last β. By default 1.1, 0.6, 0.45 or 0.35, for σ below 1, up to 2, up to 3, or above.
    pause : StoppingRule, optional
        When to leave each rung. By default `Slowdown(Quality())`.

    Examples
    --------
    >>> import numpy as np
    >>> from mrfkit import Segmenter
    >>> noisy = np.tri(64) + np.random.default_rng(0).normal(0, 1, (64, 64))
    >>> model = Segmenter(tuning=BetaLadder(max_beta=0.2), levels=(0, 1)).fit(noisy)
    >>> [beta for beta, sweeps in model.schedule_]
    [0.1, 0.15, 0.2]
    """

    uses_stopping = False

    def __init__(
        self,
        start: float = 0.1,
        step: float = 0.05,
        threshold: float = 0.009,
        max_beta: float | None = None,
        pause: StoppingRule | None = None,
    ) -> None:
        self.start = start
        self.step = step
        self.threshold = threshold
        self.max_beta = max_beta
        self.pause = pause

    def check(self) -> None:
        super().check()
        check_positive("start", self.start, zero=True, optional=False)
        check_positive("step", self.step, optional=False)
        check_positive("threshold", self.threshold, zero=True, optional=False)
        check_positive("max_beta", self.max_beta)
        if self.pause is not None:
            self.pause.check()

    def search(self, stage: Stage, solver: Solver, problem: Evidence) -> Plan:
        if stage.prior.models != "labels" or "beta" not in stage.prior.get_params():
            raise ValueError(
                f"BetaLadder needs a prior on labels with a beta, not {stage.prior!r}."
            )
        sigma = problem.intensities.deviation
        usual = 1.1 if sigma < 1 else 0.6 if sigma <= 2 else 0.45 if sigma <= 3 else 0.35
        pause = self.pause or Slowdown(Quality())
        stages, state = [], None
        for rung in count():
            beta = round(self.start + rung * self.step, 10)
            prior = stage.prior.replace(beta=beta)
            outcome = run([Stage(prior, pause)], solver, problem, [Quality()], state)
            stages.append(Stage(prior, FixedIterations(outcome.n_iter)))
            state, is_good = outcome.state, outcome.history["q"][-1] < self.threshold
            if is_good or beta + self.step > (self.max_beta or usual) + 1e-9:
                break
        return Plan(stages, "q fell below the threshold" if is_good else "beta reached its cap")
