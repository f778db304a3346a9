"""Finding out what a cluster's hardware classes can run."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from bitsweep.core.errors import UserError
from bitsweep.driver import background
from bitsweep.plan import build
from bitsweep.protocol.plan import Plan
from bitsweep.publish.progress import Bar
from bitsweep.schedule import survey


@dataclass(frozen=True)
class ClusterSurvey:
    classes: list[survey.Survey]
    # Why a node is not used, by its address.
    left_out: dict[str, str]


def plan_for(overrides: Sequence[str]) -> Plan:
    """Compose the default sweep with overrides that may only choose its cluster."""
    for override in overrides:
        if not override.lstrip("+").startswith(("cluster=", "cluster.")):
            raise UserError(f'nodes takes only cluster=NAME and cluster.KEY=VALUE, not "{override}"')
    return build.build(overrides).plan


def survey_cluster(plan: Plan, environment: Mapping[str, str]) -> ClusterSurvey:
    """Try every framework on each class of the plan's cluster. `environment` is the user's own."""
    classes: list[survey.Survey] = []
    thread = background.cluster_thread(plan, dict(environment))
    with Bar() as bar:
        thread.start(lambda: classes.extend(survey.take(thread.cluster, bar)))
        thread.wait()
    return ClusterSurvey(classes, thread.cluster.left_out)
