import numpy as np
from sklearn.datasets import load_wine
from sklearn.utils.estimator_checks import check_dataframe_column_names_consistency, check_estimator

import rgml_numba as rg
from rgml_numba.estimators import RGMLClassifier
from rgml_numba.evaluation import mislabel


def test_scikit_learns_checks():
    check_estimator(RGMLClassifier(), on_skip=None)
    check_dataframe_column_names_consistency("RGMLClassifier", RGMLClassifier())


def test_the_estimator_is_the_function_with_the_same_seed(tmp_path):
    frame, codes = load_wine(return_X_y=True, as_frame=True)
    y = mislabel(np.array(["red", "rosé", "white"])[codes], 0.1)
    estimator = RGMLClassifier(random_state=3).set_output(transform="pandas").fit(frame, y)
    model = rg.fit(rg.NoiseAware(), frame, y, seed=3)
    assert np.array_equal(estimator.label_trust_, model.label_trust)
    assert np.array_equal(estimator.suggested_labels_, model.suggested_labels)
    assert np.array_equal(estimator.predict(frame), rg.predict(model, frame))
    assert np.array_equal(estimator.transform(frame).to_numpy(), rg.transform(model, frame))
    assert estimator.noise_rate_ == model.noise_rate

    rg.save(estimator.model_, tmp_path / "model")
    turned = frame.iloc[:, ::-1]
    assert np.array_equal(rg.predict_proba(rg.load(tmp_path / "model"), turned), estimator.predict_proba(frame))
