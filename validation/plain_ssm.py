"""One pattern by a plain scikit-learn loop over voxels: what the Gram matrices must reproduce."""

from itertools import combinations

import numpy as np
from sklearn.decomposition import PCA
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss


def plain_scores(values, reference, other, share_of_peak, floor=0.01):
    pair, y = np.append(reference, other), np.repeat([0, 1], [len(reference), len(other)])
    peak = values[pair].max(axis=1, keepdims=True)
    mask = np.all(values[pair] >= share_of_peak * peak, axis=0) if share_of_peak else slice(None)
    profiles = np.log(np.maximum(values[:, mask], floor))
    profiles -= profiles.mean(axis=1, keepdims=True)
    pca = PCA(svd_solver="full").fit(profiles[pair])
    count = np.searchsorted(np.cumsum(pca.explained_variance_ratio_), 0.5) + 1
    scores = (profiles - pca.mean_) @ pca.components_[:count].T
    scores = scores.astype(float) / scores[pair].std(axis=0)
    searched = np.argsort(-np.abs((y - 0.5) @ scores[pair]))[:6]

    def fitted(subset):
        model = LogisticRegression(solver="newton-cholesky", tol=1e-8).fit(
            scores[pair][:, subset], y
        )
        loss = log_loss(y, model.predict_proba(scores[pair][:, subset]), normalize=False)
        return 2 * loss + 2 * (len(subset) + 1), model.decision_function(scores[:, subset])

    subsets = (list(one) for n in range(len(searched)) for one in combinations(searched, n + 1))
    best = min(map(fitted, subsets), key=lambda one: one[0])[1]
    return (best - best[reference].mean()) / best[reference].std(ddof=1)
