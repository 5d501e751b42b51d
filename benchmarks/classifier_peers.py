"""The classifier's peers. Set RGML_CACHE_DIR to keep their results, since NCA takes minutes on Letters."""

import os

from joblib import Memory
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, cross_val_predict
from sklearn.neighbors import KNeighborsClassifier, NeighborhoodComponentsAnalysis
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

PEERS = {
    "k-NN": lambda: [GridSearchCV(KNeighborsClassifier(), {"n_neighbors": [1, 3, 5, 9, 15, 25, 41]})],
    "LDA": lambda: [LinearDiscriminantAnalysis(solver="lsqr", shrinkage="auto")],
    "NCA": lambda: [NeighborhoodComponentsAnalysis(random_state=0), KNeighborsClassifier(5)],
}

_memory = Memory(os.environ.get("RGML_CACHE_DIR"), verbose=0)


@_memory.cache
def peer_predictions(peer, X, y, X_test):
    """A peer's labels for the test rows, on standardised features."""
    return make_pipeline(StandardScaler(), *PEERS[peer]()).fit(X, y).predict(X_test)


@_memory.cache
def cleanlab_trust(X, y):
    """cleanlab's label quality scores, from out-of-fold logistic regression."""
    from cleanlab.rank import get_label_quality_scores

    model = make_pipeline(StandardScaler(), LogisticRegression(max_iter=300))
    return get_label_quality_scores(y, cross_val_predict(model, X, y, cv=5, method="predict_proba"))
