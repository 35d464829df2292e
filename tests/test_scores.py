"""Scores say which rows they are of, and splits keep groups whole and time in order."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import log_loss

import fastmlp
from fastmlp.data.sketch import Sketch
from fastmlp.data.splits import splits_of
from fastmlp.training import ensemble, holdout

QUICK = "--epochs", 10, "--ensemble", 2, "-o", "m"


def table(rows=600, seed=0):
    random = np.random.default_rng(seed)
    frame = pd.DataFrame(random.normal(size=(rows, 4)), columns=list("abcd"))
    frame["town"] = random.choice(["Cork", "Bonn"], rows)
    return frame.assign(label=np.where(frame.a + random.normal(size=rows) > 0, "yes", "no"))


def report_text(cli, *arguments):
    cli("report", "m", *arguments, "-o", "r.html")
    return Path("r.html").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    "edit",
    [
        lambda frame: frame.sort_values("b"),
        lambda frame: frame[1:],
        lambda frame: frame.sample(frac=0.4, random_state=0)[frame.columns[::-1]],
        lambda frame: pd.concat([table(seed=1), frame.astype({"a": "float32"})]),
    ],
)
def test_training_rows_are_recognised(cli, edit):
    table().to_csv("a.csv", index=False)
    held_out = cli.json("train", "a.csv", *QUICK)["held_out"]["accuracy"]
    edit(table()).to_parquet("b.parquet")
    result = cli.run("evaluate", "m", "b.parquet")
    assert "trained on" in result.err
    assert result.out.startswith("Training score")
    text = report_text(cli, "b.parquet")
    assert "this is a training score" in text
    assert f"{1 - held_out:.2%} on held-out rows that it never saw" in text
    assert f"<b>{held_out:.2%}</b>" in text


@pytest.mark.parametrize("columns", [list("abcd"), ["town"]])
def test_new_rows_are_not_taken_for_training_rows(cli, columns):
    """With one column of categories, every new row equals some training row by chance."""
    table()[[*columns, "label"]].to_csv("a.csv", index=False)
    cli("train", "a.csv", *QUICK)
    for seed in range(1, 9):
        table(seed=seed).to_csv("b.csv", index=False)
        assert cli.json("evaluate", "m", "b.csv")["training_rows"] == 0


def test_the_sketch_cannot_confirm_one_row():
    X, y = np.random.default_rng(0).normal(size=(6000, 3)), np.zeros(6000, int)
    sketch = Sketch.of(X[:3000], y[:3000], np.arange(3), 3000)
    hashes = sketch.hash_rows(X, y)
    assert sketch.training_rows(hashes[:3000]) == pytest.approx(3000, rel=0.15)
    assert not any(sketch.training_rows(hashes[[row]]) for row in range(3000))
    signs = 1 - 2 * (hashes >> np.uint64(63)).astype(int)
    evidence = signs * sketch.counters[hashes % np.uint64(len(sketch.counters))]
    assert np.mean((evidence > 0) == (np.arange(6000) < 3000)) < 0.65  # the best guess for each row


def test_copies_among_the_held_out_rows_are_said(cli):
    pd.concat([table(200)] * 3).to_csv("a.csv", index=False)
    assert "of the held-out rows repeat a training row" in cli("train", "a.csv", *QUICK)
    assert "never saw" not in report_text(cli, "a.csv")


@pytest.fixture
def splits(monkeypatch):
    """The lines that each network trained on and validated on."""
    seen, train = [], ensemble.Ensemble

    def spy(data, *arguments, **options):
        def record(prepared, *rest):
            for split in prepared.splits:
                seen.append((data.lines[split.train_rows(data.rows)], data.lines[split.scored]))
            return train(prepared, *rest)

        monkeypatch.setattr(fastmlp.training.fit, "Ensemble", record)
        return fit(data, *arguments, **options)

    fit = holdout.fit
    monkeypatch.setattr(holdout, "fit", spy)
    return seen


def test_groups_stay_whole_in_every_split(cli, splits):
    frame = table().assign(patient=[f"p{i % 40}" for i in range(600)])
    frame.to_csv("a.csv", index=False)
    assert cli.json("train", "a.csv", "--group", "patient", *QUICK)["left_out"] == {
        "patient": "the groups"
    }
    data = fastmlp.read_data("a.csv", group="patient")
    for split in splits_of(data, 1 / 4, 4, 0):
        splits.append((data.lines[split.train_rows(600)], data.lines[split.scored]))
    splits.append((np.union1d(*splits[0]), fastmlp.load("m").training.held_out.rows + 2))
    assert len(splits) == 7
    for trained, scored in splits:
        assert len(scored) > 60
        assert set(trained % 40).isdisjoint(scored % 40)


def test_groups_keep_an_estimator_calibrated():
    random = np.random.default_rng(0)
    groups, subjects = np.repeat(np.arange(400), 8), random.normal(size=(400, 8))
    X = subjects[groups] + 0.05 * random.normal(size=(3200, 8))
    y = (subjects[:, 0] + random.logistic(size=400) > 0)[groups]
    model = fastmlp.Classifier(epochs=30, ensemble=2, random_state=0)
    grouped, plain = (
        log_loss(y[2000:], model.fit(X[:2000], y[:2000], groups=given).predict_proba(X[2000:]))
        for given in (groups[:2000].astype(str), None)
    )
    assert grouped < 0.72 < plain


@pytest.fixture
def dated(cli):
    days = np.arange(500) // 2
    sales = np.where(days < 220, np.sin(days / 20), 5)
    frame = pd.DataFrame(
        {"day": pd.Timestamp("2022-01-01") + pd.to_timedelta(days, "D"), "sales": sales}
    )
    frame.to_csv("a.csv", index=False)
    return frame


def test_time_governs_every_split_and_the_saved_model_learns_the_latest_rows(cli, dated, splits):
    result = cli.run(
        "train", "a.csv", "--target", "sales", "--time", "day", "--ensemble", 2, "-o", "m"
    )
    assert "no better than a constant on the held-out rows" in result.err
    for trained, scored in splits[:2]:
        assert trained.max() < scored.min() < scored.max() == 401
    assert [(len(trained), len(scored)) for trained, scored in splits[2:]] == [(500, 0)] * 2
    assert fastmlp.load("m").predict(dated[-20:]) == pytest.approx(5, abs=0.5)
    assert "never saw" not in report_text(cli, "a.csv")
    cli("train", "a.csv", "--target", "sales", "--time", "day", "-o", "blend")
    assert fastmlp.load("blend").predict(dated[-20:]) == pytest.approx(5, abs=0.5)
    folds = splits_of(fastmlp.read_data("a.csv", "sales", time="day"), 1 / 5, 4, 0)
    bounds = [
        (split.train_rows(500).max(), split.scored.min(), split.scored.max()) for split in folds
    ]
    assert bounds == [(399, 400, 499), (299, 300, 399), (199, 200, 299), (99, 100, 199)]


def test_dated_rows_are_scored_on_the_latest_too(cli, dated):
    result = cli.json("train", "a.csv", "--target", "sales", "--ensemble", 2, "-o", "m")
    assert result["held_out"]["r2"] > 0.8 > 0 > result["latest"]["r2"]
    assert "Latest:" in cli("train", "a.csv", "--target", "sales", *QUICK)


def test_a_class_that_appears_only_late_counts_as_a_mistake(cli):
    frame = table().assign(t=np.arange(600))
    frame.loc[570:, "label"] = "new"
    frame.to_csv("a.csv", index=False)
    classes = cli.json("train", "a.csv", "--time", "t", *QUICK)["held_out"]["classes"]
    assert (classes[0]["name"], classes[0]["rows"], classes[0]["recall"]) == ("new", 30, 0)


def test_weights_reach_the_scores_of_every_command(cli):
    frame = table(1000)
    frame["w"] = np.where((frame.a > 0) == (frame.label == "yes"), 1, 1e-9)
    frame.to_csv("a.csv", index=False)
    assert cli.json("train", "a.csv", "--weight", "w", *QUICK)["held_out"]["f1"] > 0.93
    assert cli.json("evaluate", "m", "a.csv")["roc_auc"] > 0.99


def test_noise_gets_a_warning_and_a_signal_none(cli):
    frame = table()
    for labels, is_useless in (frame.label.to_numpy()[::-1], True), (frame.a + frame.b > 2, False):
        frame.assign(label=labels).to_csv("a.csv", index=False)
        result = cli.run("train", "a.csv", "--balance", *QUICK)
        assert ("no better than a constant" in result.err) == is_useless
        assert all(words in result.out for words in ("ROC AUC", "average precision", "a constant"))


def test_the_verdict_on_imbalanced_data(cli):
    frame = table(1500)
    frame.assign(label=frame.a > 1.28).to_csv("a.csv", index=False)
    cli("train", "a.csv", "-o", "m")
    assert "It neither overfits nor underfits" in report_text(cli)
    is_rare = frame.a + 4 * np.random.default_rng(1).normal(size=1500) > 6
    frame.assign(label=is_rare).to_csv("a.csv", index=False)
    cli("train", "a.csv", "-o", "m")
    assert "more epochs" not in report_text(cli)
    cli("train", "a.csv", "-o", "m", "--ensemble", 3, "--epochs", 100)
    text = report_text(cli)
    assert "It overfits" in text
    assert "more epochs" not in text


def test_time_and_groups_together(cli):
    frame = table().assign(day=np.arange(600) // 15, shop=np.arange(600) % 15)
    frame.to_csv("a.csv", index=False)
    for split in splits_of(fastmlp.read_data("a.csv", group="shop", time="day"), 0.2, 3, 0):
        trained, scored = frame.iloc[split.train_rows(600)], frame.iloc[split.scored]
        assert trained.day.max() < scored.day.min()
        assert set(trained.shop).isdisjoint(scored.shop)
        assert len(trained) > 150 > len(scored) > 20


def test_the_latest_rows_are_latest_whatever_the_groups(cli, dated):
    born = pd.Timestamp("1950-01-01") + pd.to_timedelta(np.arange(500) * 37 % 500 * 30, "D")
    dated.assign(shop=np.arange(500) % 10, born=born).to_csv("a.csv", index=False)
    latest = cli.json("train", "a.csv", "--target", "sales", "--group", "shop", *QUICK)["latest"]
    assert (latest["column"], latest["rows"], latest["r2"] < 0) == ("day", 100, True)
    assert "does not predict the future" in report_text(cli)


@pytest.mark.parametrize("kind", ["rounded", "flags", "few rows"])
def test_hard_cases_of_training_rows(cli, kind):
    frame = table(30 if kind == "few rows" else 1000)
    if kind == "flags":
        frame = pd.DataFrame(np.random.default_rng(0).random((1000, 200)) < 0.03).astype(int)
        frame = frame.add_prefix("f").assign(label=table(1000).label)
    frame.to_csv("a.csv", index=False)
    assert "repeat a training row" not in cli("train", "a.csv", *QUICK)
    frame[::-1].round(2 if kind == "rounded" else 20).to_csv("b.csv", index=False)
    assert cli.json("evaluate", "m", "b.csv")["training_rows"] > len(frame) / 2


def test_rare_classes(cli):
    frame = table(1200).assign(site=np.arange(1200) % 40)
    frame["label"] = np.where((frame.a > 0.5) & (frame.site < 5), "fraud", "ok")
    frame.to_csv("a.csv", index=False)
    held_out = cli.json("train", "a.csv", "--group", "site", *QUICK)["held_out"]
    assert held_out["constant"]["average_precision"] == pytest.approx(
        held_out["classes"][0]["rows"] / held_out["rows"]
    )
    frame[frame.label == "ok"].to_csv("b.csv", index=False)
    assert cli.json("evaluate", "m", "b.csv")["roc_auc"] is None


@pytest.mark.parametrize("options", ["--target rare --balance", "--target amount --quantile 0.9"])
def test_the_verdict_judges_a_model_by_its_own_aim(cli, options):
    frame, noise = table(4000), np.random.default_rng(1).normal(size=4000)
    columns = (
        {"rare": frame.a + 0.4 * noise > 2} if "rare" in options else {"amount": frame.a + noise}
    )
    frame[["a"]].assign(**columns).to_csv("a.csv", index=False)
    assert "constant" not in cli.run("train", "a.csv", *options.split(), *QUICK).err
    assert "It neither overfits nor underfits" in report_text(cli)
