import numpy as np
import pyarrow as pa
import pytest
from sklearn import metrics

import dmspark as dm


@pytest.mark.parametrize("model_name", ["tree", "bayes"])
def test_measures_agree_with_scikit_learn(mixed_table, model_name):
    model, test_set = dm.train(mixed_table[:2000], target="y", model=model_name), mixed_table[2000:]
    evaluation = model.evaluate(test_set, beta=2, weights=["low,low,3", "low,mid,3", "low,high,3"])
    rows = model.predict(test_set, probabilities=True).to_pandas()
    labels = rows["y"], rows["prediction"]
    assert np.array_equal(evaluation.confusion, metrics.confusion_matrix(*labels))
    assert evaluation.accuracy == pytest.approx(metrics.accuracy_score(*labels))
    balanced = metrics.balanced_accuracy_score(*labels)
    assert evaluation.measure("balanced_accuracy") == pytest.approx(balanced)
    weighted = metrics.accuracy_score(*labels, sample_weight=np.where(rows["y"] == "low", 3, 1))
    assert evaluation.measure("weighted_accuracy") == pytest.approx(weighted)
    for positive in evaluation.classes:
        binary, scores = [column == positive for column in labels], rows[f"probability_{positive}"]
        specificity = metrics.recall_score(*binary, pos_label=False)
        expected = {
            "precision": metrics.precision_score(*binary),
            "recall": metrics.recall_score(*binary),
            "specificity": specificity,
            "false_positive_rate": 1 - specificity,
            "false_negative_rate": 1 - metrics.recall_score(*binary),
            "f": metrics.fbeta_score(*binary, beta=2),
            "roc_area": metrics.roc_auc_score(binary[0], scores),
        }
        actual = {name: evaluation.measure(name, positive) for name in expected}
        assert actual == pytest.approx(expected)
        false_rates, true_rates, thresholds = metrics.roc_curve(
            binary[0], scores, drop_intermediate=False
        )
        assert np.allclose(evaluation.roc(positive), [thresholds, false_rates, true_rates])


@pytest.mark.parametrize(
    ("counts", "accuracy", "total_cost"),
    [((150, 40, 60, 250), 0.8, 3910), ((250, 45, 5, 200), 0.9, 4255)],
)
def test_the_more_accurate_model_can_cost_more(counts, accuracy, total_cost):
    test_set = {
        "x": np.repeat(list("abab"), counts),
        "y": np.repeat(["yes", "yes", "no", "no"], counts),
    }
    training_set = {"x": list("ab" * 9), "y": ["yes", "no"] * 9}
    cost = {("yes", "yes"): -1, ("yes", "no"): 100, ("no", "yes"): 1}
    evaluation = dm.evaluate(training_set, target="y", cost=cost, prune="none", test=test_set)
    assert (evaluation.accuracy, evaluation.measure("total_cost")) == (accuracy, total_cost)


def test_a_report_escapes_class_names(tmp_path):
    table = pa.table({"x": range(20), "y": ["<b>"] * 10 + ["$a$"] * 10})
    evaluation = dm.evaluate(table, target="y", folds=2)
    evaluation.write(tmp_path / "report.html")
    evaluation.write(tmp_path / "saved.parquet")
    html = (tmp_path / "report.html").read_text()
    assert "predicted &lt;b&gt;" in html
    assert "<b>" not in html
    assert "ROC curves" in html
    assert repr(dm.load(tmp_path / "saved.parquet")) == repr(evaluation)
