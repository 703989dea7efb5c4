"""Small scikit-learn estimators. A row gives one, the methods that its graph's outputs stand for, and its input."""

from dataclasses import dataclass, field

import numpy as np
from runs import Input, Shape, floats, integers
from sklearn import (
    calibration,
    cluster,
    compose,
    decomposition,
    discriminant_analysis,
    ensemble,
    feature_selection,
    gaussian_process,
    impute,
    linear_model,
    mixture,
    multiclass,
    naive_bayes,
    neighbors,
    neural_network,
    preprocessing,
    svm,
    tree,
)
from sklearn.base import BaseEstimator
from sklearn.feature_extraction import FeatureHasher, text
from sklearn.pipeline import make_pipeline, make_union

WORDS = "the a cat dog sat ran on under Mat RUG it's x2 42 well-known fast, slow.".split()


def missing_values(random: np.random.Generator, shape: Shape) -> np.ndarray:
    return np.where(random.random(shape) < 0.15, np.nan, random.standard_normal(shape)).astype(np.float32)


def categories(random: np.random.Generator, shape: Shape) -> np.ndarray:
    """The numbered ones are too many for a fit to see them all."""
    common = random.choice(["red", "green", "blå", "青"], shape)
    return np.where(random.random(shape) < 0.1, random.integers(0, 50, shape).astype(str), common).astype(object)


def sentences(random: np.random.Generator, shape: Shape) -> np.ndarray:
    """Some are empty."""
    return np.array([" ".join(random.choice(WORDS, random.integers(0, 12))) for _ in range(shape[0])], object)


TABLE = floats("rows", 6)
COUNTS = integers(0, 5, "rows", 6)
GAPS = Input(("rows", 6), missing_values)
CATEGORIES = Input(("rows", 2), categories)
SENTENCES = Input(("rows",), sentences)

TWO, THREE, NAMES = np.array([0, 1]), np.array([3, 5, 9]), np.array(["ash", "elm", "fir", "oak"])


@dataclass
class Model:
    estimator: BaseEstimator
    methods: tuple[str, ...]
    input: Input = field(default_factory=lambda: TABLE)
    classes: np.ndarray | None = None
    targets: int = 1
    options: dict[str, object] = field(default_factory=dict)


def classifier(
    estimator: BaseEstimator,
    classes: np.ndarray,
    input: Input = TABLE,
    scores: str = "predict_proba",
    **options: object,
) -> Model:
    return Model(estimator, ("predict", scores), input, classes, options={"zipmap": False, **options})


def regressor(estimator: BaseEstimator, input: Input = TABLE, targets: int = 1, **options: object) -> Model:
    return Model(estimator, ("predict",), input, targets=targets, options=options)


def transformer(estimator: BaseEstimator, input: Input = TABLE, **options: object) -> Model:
    return Model(estimator, ("transform",), input, options=options)


TREES = {
    "tree": classifier(tree.DecisionTreeClassifier(max_depth=5), NAMES),
    "tree-leaves": Model(
        tree.DecisionTreeClassifier(max_depth=4),
        ("predict", "predict_proba", "apply"),
        classes=THREE,
        options={"zipmap": False, "decision_leaf": True},
    ),
    "tree-two-targets": regressor(tree.DecisionTreeRegressor(max_depth=6), targets=2),
    "forest-binary": classifier(ensemble.RandomForestClassifier(15, max_depth=4), TWO),
    "forest-counts": classifier(ensemble.RandomForestClassifier(15, max_depth=4), THREE, COUNTS),
    "extra-trees": regressor(ensemble.ExtraTreesRegressor(10, max_depth=5)),
    "boosting-binary": classifier(ensemble.GradientBoostingClassifier(n_estimators=20), TWO),
    "boosting-raw-scores": classifier(
        ensemble.GradientBoostingClassifier(n_estimators=10), THREE, scores="decision_function", raw_scores=True
    ),
    "adaboost": classifier(ensemble.AdaBoostClassifier(n_estimators=8), THREE),
    "adaboost-regressor": regressor(ensemble.AdaBoostRegressor(n_estimators=8)),
    "isolation-forest": Model(ensemble.IsolationForest(n_estimators=5), ("predict", "decision_function")),
}

SUPPORT_VECTORS = {
    "svc-binary": classifier(svm.SVC(probability=True), TWO),
    "svc-rbf": classifier(svm.SVC(probability=True), NAMES),
    "svc-polynomial": classifier(svm.SVC(kernel="poly", degree=2, coef0=1), THREE, scores="decision_function"),
    "svc-linear": Model(svm.LinearSVC(), ("predict", "decision_function"), classes=THREE),
    "svr": regressor(svm.SVR()),
    "svr-sigmoid": regressor(svm.NuSVR(kernel="sigmoid", gamma=0.05)),
    "one-class-svm": Model(svm.OneClassSVM(nu=0.1), ("predict", "decision_function")),
}

OTHER_ESTIMATORS = {
    "logistic-binary": classifier(linear_model.LogisticRegression(), TWO),
    "logistic": classifier(linear_model.LogisticRegression(), NAMES),
    "sgd": classifier(linear_model.SGDClassifier("log_loss", alpha=0.1), THREE),
    "ridge": regressor(linear_model.Ridge(), targets=3),
    "poisson": regressor(linear_model.TweedieRegressor(link="log"), COUNTS),
    "discriminant": classifier(discriminant_analysis.LinearDiscriminantAnalysis(), THREE),
    "gaussian-bayes": classifier(naive_bayes.GaussianNB(), THREE),
    "bernoulli-bayes": classifier(naive_bayes.BernoulliNB(), NAMES),
    "perceptron": classifier(neural_network.MLPClassifier((16, 8), max_iter=50), THREE),
    "gaussian-process": regressor(gaussian_process.GaussianProcessRegressor(gaussian_process.kernels.RBF(), alpha=1)),
    "gaussian-mixture": Model(mixture.GaussianMixture(3), ("predict", "predict_proba")),
    "k-means": Model(cluster.KMeans(4), ("predict", "transform")),
    "calibrated": classifier(calibration.CalibratedClassifierCV(naive_bayes.GaussianNB(), cv=2), THREE),
    "one-versus-rest": classifier(multiclass.OneVsRestClassifier(linear_model.LogisticRegression()), THREE, COUNTS),
    "voting": classifier(
        ensemble.VotingClassifier(
            [("linear", linear_model.LogisticRegression()), ("tree", tree.DecisionTreeClassifier(max_depth=3))],
            voting="soft",
            flatten_transform=False,
        ),
        THREE,
    ),
}

NEIGHBOURS = {
    "neighbours": classifier(neighbors.KNeighborsClassifier(), TWO),
    "neighbours-manhattan": regressor(neighbors.KNeighborsRegressor(p=1)),
    "neighbours-cdist": regressor(neighbors.KNeighborsRegressor(), optim="cdist"),
    "neighbours-imputer": transformer(impute.KNNImputer(), GAPS),
}

PIPELINES = {
    "scalers": transformer(
        make_union(
            preprocessing.StandardScaler(),
            preprocessing.MinMaxScaler(clip=True),
            preprocessing.RobustScaler(),
            preprocessing.Binarizer(),
            *(preprocessing.Normalizer(norm) for norm in ["l1", "l2"]),
        )
    ),
    "features": transformer(
        make_union(
            preprocessing.PolynomialFeatures(),
            preprocessing.PowerTransformer(),
            preprocessing.KBinsDiscretizer(4, encode="onehot-dense", strategy="uniform"),
            decomposition.PCA(3, whiten=True),
        )
    ),
    "columns": classifier(
        make_pipeline(
            compose.make_column_transformer(
                (make_pipeline(impute.SimpleImputer(), preprocessing.StandardScaler()), [0, 2, 4]),
                (impute.SimpleImputer(strategy="median"), [1, 5]),
            ),
            linear_model.LogisticRegression(),
        ),
        NAMES,
        GAPS,
    ),
    "selection": classifier(make_pipeline(feature_selection.SelectKBest(k=4), linear_model.LogisticRegression()), TWO),
    "one-hot": transformer(preprocessing.OneHotEncoder(handle_unknown="ignore", sparse_output=False), CATEGORIES),
    "ordinal": transformer(
        preprocessing.OrdinalEncoder(handle_unknown="use_encoded_value", unknown_value=-1), CATEGORIES
    ),
}

TEXT = {
    "word-counts": transformer(text.CountVectorizer(token_pattern=r"\w+", ngram_range=(1, 2)), SENTENCES, locale="C"),
    "character-counts": transformer(text.CountVectorizer(analyzer="char", ngram_range=(1, 2)), SENTENCES, locale="C"),
    "tf-idf": transformer(text.TfidfVectorizer(stop_words=["the", "on"]), SENTENCES, locale="C"),
    "text-classifier": classifier(make_pipeline(text.TfidfVectorizer(), naive_bayes.MultinomialNB()), THREE, SENTENCES),
    "feature-hasher": transformer(FeatureHasher(16, input_type="string"), CATEGORIES),
}

MODELS = TREES | SUPPORT_VECTORS | OTHER_ESTIMATORS | NEIGHBOURS | PIPELINES | TEXT
