"""CPU time of the group tests beside nilearn's. Run as `python -m benchmarks.group_tests`."""

import time
from functools import partial

import numpy as np
from nilearn.mass_univariate import permuted_ols

from gpukin.release.group_statistics import one_sample, two_samples

SUBJECTS, VOXELS, PERMUTATIONS = 28, 10_000, 2000


def main() -> None:
    random = np.random.default_rng(0)
    values = random.normal(size=(SUBJECTS, VOXELS))
    first, second = np.split(values, 2)
    ones, groups = np.ones((SUBJECTS, 1)), np.repeat([[0.0], [1]], SUBJECTS // 2, axis=0)
    nilearn = partial(permuted_ols, target_vars=values, n_perm=PERMUTATIONS, verbose=0)
    for covariates in (None, random.normal(size=(SUBJECTS, 2))):
        theirs = partial(nilearn, confounding_vars=covariates)
        cases = {
            "one group": partial(one_sample, values, PERMUTATIONS, 0, covariates),
            "one group, nilearn": partial(theirs, ones, model_intercept=False),
            "two groups": partial(two_samples, first, second, PERMUTATIONS, 0, covariates),
            "two groups, nilearn": partial(theirs, groups),
        }
        for name, run in cases.items():
            start = time.process_time()
            run()
            extra = "" if covariates is None else ", two covariates"
            print(f"{name}{extra}: {time.process_time() - start:.2f} s")


if __name__ == "__main__":
    main()
