"""What a paper's reproduction works with: its settings, its folder and its page."""

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from sane_jax.report.page import Page
from sane_jax.storage.durable import train_into_folders
from sane_jax.storage.run_folder import FolderJob
from sane_jax.training.experiment import Experiment
from sane_jax.training.progress import Progress
from sane_jax.training.result import Result


@dataclasses.dataclass
class Study:
    """A module of papers has a `TITLE`, and a `reproduce(study)` that fills the page."""

    folder: Path
    page: Page
    quick: bool = False
    seed: int = 0
    device: str = "auto"
    #: Called a few times a second with the stage's name and its experiments' progress.
    observe: Callable[[str, Sequence[Progress]], None] = lambda stage, progresses: None
    #: Gives the config.yaml of an experiment's folder.
    config_of: Callable[[Experiment], str | None] = lambda experiment: None
    #: Lines for the terminal, once all is done.
    findings: list[str] = dataclasses.field(default_factory=list)

    def report(self, finding: str) -> None:
        """On the page, and on the terminal once all is done."""
        self.page.text(finding)
        self.findings.append(finding)

    def train(
        self,
        stage: str,
        experiments: Mapping[str, Experiment],
        init_from: Mapping[str, Result] | None = None,
    ) -> dict[str, Result]:
        """Train each experiment in the sub-folder of its name, unless that is done already.

        The study's seed is added to each experiment's. Those named in `init_from` start from that
        result's final populations.
        """
        jobs = []
        for name, experiment in experiments.items():
            seeded = experiment.replace(seed=experiment.seed + self.seed)
            config = self.config_of(seeded)
            jobs.append(
                FolderJob(seeded, self.folder / name, (init_from or {}).get(name), config=config)
            )
        self.observe(stage, [])
        results = train_into_folders(
            jobs, device=self.device, observe=lambda each: self.observe(stage, each)
        )
        return dict(zip(experiments, results, strict=True))
