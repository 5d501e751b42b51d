"""The classifier's peers. Set RGML_CACHE_DIR to keep their results between runs."""

import os

from joblib import Memory
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, cross_val_predict
from sklearn.neighbors import KNeighborsClassifier, NeighborhoodComponentsAnalysis
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import rgml_numba as rg
from rgml_numba.estimators import MetricTransformer

PEERS = {
    "k-NN": lambda: [GridSearchCV(KNeighborsClassifier(), {"n_neighbors": [1, 3, 5, 9, 15, 25, 41]})],
    "LDA": lambda: [LinearDiscriminantAnalysis(solver="lsqr", shrinkage="auto")],
    "NCA": lambda: [NeighborhoodComponentsAnalysis(random_state=0), KNeighborsClassifier(5)],
}

_memory = Memory(os.environ.get("RGML_CACHE_DIR"), verbose=0)


@_memory.cache
def peer_predictions(peer, X, y, X_test):
    """A peer's labels for the test rows, on standardised features."""
    steps = PEERS[peer]()
    if peer == "NCA" and len(X) > 5000:
        # scikit-learn's holds several n×n arrays, and takes minutes on Letters.
        steps[0] = MetricTransformer(rg.NCA(max_iter=50), random_state=0)
    return make_pipeline(StandardScaler(), *steps).fit(X, y).predict(X_test)


@_memory.cache
def cleanlab_trust(X, y):
    """cleanlab's label quality scores, from out-of-fold logistic regression."""
    from cleanlab.rank import get_label_quality_scores

    model = make_pipeline(StandardScaler(), LogisticRegression(max_iter=300))
    return get_label_quality_scores(y, cross_val_predict(model, X, y, cv=5, method="predict_proba"))
