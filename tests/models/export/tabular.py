"""scikit-learn estimators, fitted to its bundled data sets."""

from pathlib import Path

import numpy as np
import onnx
from common import main, save_tensor
from skl2onnx import to_onnx
from sklearn.base import BaseEstimator
from sklearn.compose import make_column_transformer
from sklearn.datasets import load_diabetes, load_wine
from sklearn.decomposition import PCA
from sklearn.ensemble import GradientBoostingClassifier, GradientBoostingRegressor
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler


def export(estimator: BaseEstimator, rows: np.ndarray, targets: np.ndarray, folder: Path) -> None:
    rows = rows.astype(np.float32)
    estimator.fit(rows[::2], targets[::2])
    save_tensor(rows, folder / "rows.pb")
    onnx.save(to_onnx(estimator, rows[:1]), folder / "model.onnx")


def pipeline(folder: Path) -> None:
    rows, classes = load_wine(return_X_y=True)
    rows[:, 0] = np.floor(rows[:, 0])
    rows[::7, 3] = np.nan
    columns = make_column_transformer(
        (OneHotEncoder(handle_unknown="ignore"), [0]),
        (make_pipeline(SimpleImputer(), StandardScaler(), PCA(6)), list(range(1, rows.shape[1]))),
    )
    labels = np.array(["barolo", "grignolino", "barbera"])[classes]
    export(make_pipeline(columns, LogisticRegression()), rows, labels, folder)


def boosted_classifier(folder: Path) -> None:
    export(GradientBoostingClassifier(random_state=0), *load_wine(return_X_y=True), folder)


def boosted_regressor(folder: Path) -> None:
    export(GradientBoostingRegressor(random_state=0), *load_diabetes(return_X_y=True), folder)


main(
    {
        "sklearn-pipeline": pipeline,
        "boosted-classifier": boosted_classifier,
        "boosted-regressor": boosted_regressor,
    }
)
