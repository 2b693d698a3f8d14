"""Runs a few seeds of the soak test. `support/soak.py` runs any range of seeds."""

import numpy as np
import pytest
from soak import run_soak
from soak_faults import FAULTS, FLAWS, FaultInjector
from soak_floor import VARIANTS, SoakFloor

SEEDS = [5, 6, 9, 16, 17, 21, 22, 28, 35, 44, 98, 120, 129, 137, 141, 156, 159, 171, 173, 186]


@pytest.mark.parametrize("seed", SEEDS)
def test_invariants_hold_under_random_events(seed, tmp_path):
    assert run_soak(seed, tmp_path).summaries


def test_seeds_cover_every_flaw_fault_and_floor():
    injectors = [FaultInjector(seed) for seed in SEEDS]
    floors = [SoakFloor(np.random.default_rng(seed), has_areas=False) for seed in SEEDS]
    assert {injector.flaw for injector in injectors} == set(FLAWS)
    assert {injector.fault for injector in injectors} == set(FAULTS)
    assert {floor.variant for floor in floors} == set(VARIANTS)
